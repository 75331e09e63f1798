import type { GuardPlace } from '../../guard/types.ts';
import type { Decision, Refusal, StandInWriter } from '../../policy/decision.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { keptCall, shownCalls } from '../../policy/kept-call.ts';
import { type Answer, type CallEffect, noteOnCall, withOutcome } from '../../policy/notes.ts';
import type { Evidence } from '../../policy/objection.ts';
import { refusalFor } from '../../policy/refusal.ts';
import { guardsIn } from '../../policy/rules/calls.ts';
import type { Decider } from '../decider.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Surroundings } from '../surroundings.ts';
import { grantsFor, useUp } from './grants.ts';
import { type Flagged, Inspector } from './inspector.ts';
import { Questions } from './questions.ts';

/** A reply that the wire holds. */
export interface Holder {
  /** False if the reply broke off, so that no call of it can be delivered. */
  readonly isWhole: boolean;
  /** Keeps the client's connection alive through a long wait. */
  keepWaiting(): void;
  readonly standIn: StandInWriter;
}

export interface CallsToJudge {
  readonly calls: readonly ToolCall[];
  readonly place?: GuardPlace;
  readonly holder?: Holder;
}

const RECEIPTS_PER_REPLY = 16;

/** Decides what comes of a reply's calls: they are all delivered, or none is, since some may depend on a flagged one. */
export class CallJudge {
  readonly #around: Surroundings;
  readonly #decider: Decider;
  readonly #inspector: Inspector;
  readonly #questions: Questions;

  constructor(around: Surroundings, decider: Decider) {
    this.#around = around;
    this.#decider = decider;
    this.#inspector = new Inspector(around, decider);
    this.#questions = new Questions(around.ledger);
  }

  async judge(context: SessionContext, { calls, place, holder }: CallsToJudge): Promise<Refusal | undefined> {
    const { flagged, remember } = await this.#inspector.inspect(context, calls, place);
    const refusal = flagged.length > 0 ? await this.#decide(context, flagged, calls, holder) : undefined;
    if (refusal || (context.enforcing && isLost(context, holder))) return refusal;
    remember();
    this.#endRowOfBlocks(context);
    return undefined;
  }

  /** A request beside the work, as for a title, has no shell and ends no row of blocks. */
  noteAnswer(context: SessionContext, holder: Holder | undefined): void {
    if (context.session.loopState.blocks?.running && !isLost(context, holder) && holder?.standIn('', () => true))
      this.#endRowOfBlocks(context);
  }

  endQuestions(): void {
    this.#questions.close();
  }

  async #decide(
    context: SessionContext,
    flagged: readonly Flagged[],
    calls: readonly ToolCall[],
    holder: Holder | undefined,
  ): Promise<Refusal | undefined> {
    const { enforcing, client } = context;
    const isMoot = enforcing && isLost(context, holder);
    const barred = isMoot ? flagged : await this.#withoutGrants(context, flagged);
    const [first] = barred.filter(({ finding }) => finding.isFinal).concat(barred);
    if (!first || !enforcing) {
      this.#record(context, barred, 'would_refuse');
      this.#record(
        context,
        flagged.filter((each) => !barred.includes(each)),
        'warned',
      );
      return undefined;
    }

    let answer: Answer | undefined;
    const asked: { question?: string } = {};
    if (client.policy.onBlock === 'ask' && !first.finding.isFinal && !isMoot) {
      answer = holder ? await this.#ask(context, barred, calls, holder, asked) : 'unasked';
    }
    if (answer === 'approved') {
      this.#record(context, flagged, 'approved', undefined, asked);
      return undefined;
    }
    const steered =
      isMoot || answer === 'left' || answer === 'stopped' ? undefined : this.#steer(context, first, holder, answer);
    this.#record(context, barred, steered?.standIn ? 'replaced' : 'refused', answer, { ...asked, ...together(barred) });
    // An operator may answer with a grant, which the next request should not miss by coming before the poll.
    for (const session of context.lineage) session.syncedAt = 0;

    const withheld = withOutcome(first.finding, 'refused', answer);
    const evidence = { ...withheld.evidence, ...together(barred) };
    const refusal = refusalFor({ ...first.finding, ...withheld, evidence }, context.session);
    const standing = (answer === 'stopped' ? this.#decider.standingStop(context) : undefined) ?? context.refusal;
    const stop = standing ?? steered?.stop?.();
    return stop ?? (steered?.standIn ? { ...refusal, standIn: steered.standIn } : refusal);
  }

  /** Those that no grant lets through. A grant for one call is used up only if the reply then goes out. */
  async #withoutGrants(context: SessionContext, flagged: readonly Flagged[]): Promise<readonly Flagged[]> {
    const guards = flagged.map(({ finding }) => guardsIn(finding.evidence));
    const [used, uncovered] = grantsFor(context.lineage, guards);
    if (uncovered.length > 0) return flagged.filter((_, index) => uncovered.includes(index));
    for (const grant of used) {
      const reason = `grant ${grant.id} was for one call, and is used up`;
      const what = { rule: 'grant', effect: 'revoked', reason, evidence: { grant: grant.id }, by: 'guard' } as const;
      const receipt: Decision = { ...this.#decider.receipt(context, what), session: grant.session };
      if (!(await useUp(this.#around.ledger, context.lineage, grant, receipt))) return flagged;
    }
    return [];
  }

  async #ask(
    context: SessionContext,
    barred: readonly Flagged[],
    calls: readonly ToolCall[],
    holder: Holder,
    asked: { question?: string },
  ): Promise<Answer> {
    const { session, client } = context;
    const findings = barred.map(({ finding }) => finding);
    const question = {
      session: session.id,
      tool: [...new Set(findings.map(({ evidence }) => evidence.tool))].join(', '),
      guard: guardsOf(barred).join(', '),
      call: context.conceal(shownCalls(calls, [...new Map(barred.flatMap(({ scripts }) => scripts))])),
      expiresAt: Date.now() + client.policy.askTimeoutMs,
    };
    const answer = await context.whileWaiting(() =>
      this.#questions.ask(question, (id) => {
        asked.question = id;
        this.#record(context, barred.slice(0, 1), 'asked', undefined, { ...asked, ...together(barred) });
        holder.keepWaiting();
        return new Promise((resolve) => context.onAbort((refusal) => resolve(refusal ? 'stopped' : 'left')));
      }),
    );
    if (context.refusal || this.#decider.standingStop(context)) return 'stopped';
    return context.signal.aborted ? 'left' : answer;
  }

  /** Counts a block that the agent goes on from. A host gives the model the refusal as the call's result. */
  #steer(
    context: SessionContext,
    { finding }: Flagged,
    holder: Holder | undefined,
    answer: Answer | undefined,
  ): { readonly standIn?: Refusal['standIn']; stop?(): Refusal | undefined } | undefined {
    const { session, client } = context;
    if (client.policy.onBlock === 'end') return undefined;
    const standIn = holder && this.#decider.standIn(context, holder.standIn, noteOnCall(finding, answer));
    if (holder && !standIn) return undefined;
    const { running = 0, total = 0 } = session.loopState.blocks ?? {};
    const blocks = { running: running + 1, total: total + 1 };
    session.loopState = { ...session.loopState, blocks };
    const facts = { ...blocks, guards: guardsIn(finding.evidence) };
    if (!this.#decider.findingIn(context, 'steering', facts)) return { standIn };
    return { stop: () => this.#decider.apply(context, 'steering', facts) };
  }

  #endRowOfBlocks({ session }: SessionContext): void {
    const { blocks } = session.loopState;
    if (blocks?.running) session.loopState = { ...session.loopState, blocks: { ...blocks, running: 0 } };
  }

  #record(
    context: SessionContext,
    flagged: readonly Flagged[],
    effect: CallEffect,
    answer?: Answer,
    more: Evidence = {},
  ): void {
    const by = effect === 'approved' || answer === 'denied' ? 'operator' : 'guard';
    for (const { call, finding } of flagged.slice(0, RECEIPTS_PER_REPLY)) {
      const { reason, evidence } = withOutcome(finding, effect, answer);
      const kept =
        context.client.policy.keepFlagged && effect !== 'asked' ? keptCall(context.conceal(call.arguments)) : undefined;
      this.#decider.record(
        context,
        { rule: finding.code, effect, reason, evidence: { ...evidence, ...more }, by },
        kept,
      );
    }
  }
}

/** The reply broke off, its client has left, or its session is killed. */
function isLost({ signal }: SessionContext, holder: Holder | undefined): boolean {
  return signal.aborted || holder?.isWhole === false;
}

function guardsOf(flagged: readonly Flagged[]): string[] {
  return [...new Set(flagged.flatMap(({ finding }) => guardsIn(finding.evidence)))];
}

/** Of a reply with several flagged calls, all of which a grant must cover. */
function together(flagged: readonly Flagged[]): Evidence {
  return flagged.length > 1 ? { calls: flagged.length, guards: guardsOf(flagged) } : {};
}
