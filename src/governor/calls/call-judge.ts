import { describeError } from '../../base/errors.ts';
import type { GuardPlace } from '../../guard/types.ts';
import type { Decision, Refusal, StandInWriter } from '../../policy/decision.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { keptCall } from '../../policy/kept-call.ts';
import type { Digest } from '../../policy/marks.ts';
import { type Answer, type CallEffect, noteOnCall, withOutcome } from '../../policy/notes.ts';
import type { Evidence } from '../../policy/objection.ts';
import { refusalFor } from '../../policy/refusal.ts';
import { guardsIn } from '../../policy/rules/calls.ts';
import { MOST_SHOWN } from '../../policy/shown-call.ts';
import type { Decider } from '../decider.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Surroundings } from '../surroundings.ts';
import { callIdOf, grantForCall, notGranted, useUp } from './grants.ts';
import { type Flagged, type Inspection, Inspector } from './inspector.ts';
import { flaggedLineNumbers, questionText } from './question-text.ts';
import { Questions } from './questions.ts';

/** A reply that the proxy is holding back from its client. */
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

/** Decides whether a reply's calls are delivered. It is all or none, since other calls may depend on a flagged one. */
export class CallJudge {
  readonly #around: Surroundings;
  readonly #decider: Decider;
  readonly #digest: Digest;
  readonly #inspector: Inspector;
  readonly #questions: Questions;

  constructor(around: Surroundings, decider: Decider, digest: Digest) {
    this.#digest = digest;
    this.#around = around;
    this.#decider = decider;
    this.#inspector = new Inspector(around, decider);
    this.#questions = new Questions(around.ledger);
  }

  async judge(context: SessionContext, reply: CallsToJudge): Promise<Refusal | undefined> {
    const inspection = await this.#inspector.inspect(context, reply.calls, reply.place);
    const refusal = inspection.flagged.length > 0 ? await this.#decide(context, inspection, reply) : undefined;
    if (refusal || (context.enforcing && isLost(context, reply.holder))) return refusal;
    inspection.remember();
    this.#resetBlocksInARow(context);
    return undefined;
  }

  /**
   * A reply with no calls resets the count of blocks in a row, unless its request offered no shell, like a request for
   * a title.
   */
  noteAnswer(context: SessionContext, holder: Holder | undefined): void {
    if (context.session.loopState.blocks?.running && !isLost(context, holder) && holder?.standIn('', () => true))
      this.#resetBlocksInARow(context);
  }

  endQuestions(): void {
    this.#questions.close();
  }

  async #decide(context: SessionContext, inspection: Inspection, reply: CallsToJudge): Promise<Refusal | undefined> {
    const { enforcing, client } = context;
    const { flagged } = inspection;
    const { holder } = reply;
    const call = callIdOf(flagged, this.#digest);
    const isMoot = (): boolean => enforcing && isLost(context, holder);
    const barred = isMoot() ? flagged : await this.#withoutGrants(context, flagged, call, isMoot);
    const [first] = barred.filter(({ finding }) => finding.isFinal).concat(barred);
    if (!first || !enforcing) {
      const granted = flagged.filter((each) => !barred.includes(each));
      this.#record(context, barred, 'would_refuse', undefined, { call, ...together(barred) });
      this.#record(context, granted, 'warned', undefined, { call });
      return undefined;
    }

    let answer: Answer | undefined;
    let about: Evidence = { call, ...together(barred) };
    if (client.policy.onBlock === 'ask' && !first.finding.isFinal && !isMoot()) {
      answer = await this.#ask(context, inspection, barred, reply, (question) => {
        about = { ...about, question };
        this.#record(context, barred.slice(0, 1), 'asked', undefined, about);
      });
    }
    if (answer === 'approved') {
      this.#record(context, flagged, 'approved', undefined, about);
      return undefined;
    }
    const steered = isMoot() || answer === 'stopped' ? undefined : this.#steer(context, first, holder, answer);
    this.#record(context, barred, steered?.standIn ? 'replaced' : 'refused', answer, about);
    // Reread the session at its next request, because an operator may answer this refusal with a grant.
    for (const session of context.lineage) session.syncedAt = 0;

    const withheld = withOutcome(first.finding, 'refused', answer);
    const evidence = { ...withheld.evidence, ...about };
    const refusal = refusalFor({ ...first.finding, ...withheld, evidence }, context.session);
    const standing = (answer === 'stopped' ? this.#decider.standingStop(context) : undefined) ?? context.refusal;
    const stop = standing ?? steered?.stop?.();
    return stop ?? (steered?.standIn ? { ...refusal, standIn: steered.standIn } : refusal);
  }

  /** Returns the flagged calls that no grant allows. A one-call grant is used up only if the reply is then delivered. */
  async #withoutGrants(
    context: SessionContext,
    flagged: readonly Flagged[],
    call: string,
    isMoot: () => boolean,
  ): Promise<readonly Flagged[]> {
    const { ledger } = this.#around;
    const barred = notGranted(context.lineage, flagged);
    const grant = grantForCall(context.lineage, call);
    if (!grant || barred.length === 0 || barred.some(({ finding }) => finding.isFinal)) return barred;
    const receipt = (effect: 'revoked' | 'granted', what: string): Decision => {
      const [reason, evidence] = [`grant ${grant.id} ${what}`, { grant: grant.id }];
      const decided = { rule: 'grant', effect, reason, evidence, by: 'guard' } as const;
      return { ...this.#decider.receipt(context, decided), session: grant.session };
    };
    if (!(await useUp(ledger, context.lineage, grant, receipt('revoked', 'was for one call, and is used up'))))
      return barred;
    if (!isMoot()) return [];
    const back = receipt('granted', 'was restored, because its call was not delivered');
    await ledger
      .query((store) => store.grant(grant, [back]))
      .catch((error: unknown) =>
        this.#around.log.warn(
          `grant ${grant.id} was not used, but could not be restored (${describeError(error)}); grant it again`,
        ),
      );
    return barred;
  }

  async #ask(
    context: SessionContext,
    inspection: Inspection,
    barred: readonly Flagged[],
    { calls, place, holder }: CallsToJudge,
    onAsked: (question: string) => void,
  ): Promise<Answer> {
    const { session, client } = context;
    const text = questionText(context, inspection);
    if (!holder || text.length > MOST_SHOWN) return 'unasked';
    const question = {
      session: session.id,
      tool: [...new Set(barred.map(({ finding }) => finding.evidence.tool))].join(', '),
      guard: guardsOf(barred).join(', '),
      call: text,
      flaggedLines: await flaggedLineNumbers(context, inspection, place),
      expiresAt: Date.now() + client.policy.askTimeoutMs,
    };
    const interruption = (): Answer | undefined => {
      if (context.refusal || this.#decider.standingStop(context)) return 'stopped';
      return context.signal.aborted ? 'left' : undefined;
    };
    const answer = await context.whileWaiting(() =>
      this.#questions.ask(question, {
        onAsked(id) {
          onAsked(id);
          holder.keepWaiting();
          return new Promise((resolve) => context.onAbort((refusal) => resolve(refusal ? 'stopped' : 'left')));
        },
        // Another reply of the session may have rewritten a script while this one waited.
        checkApproval: async () => {
          const isSame = questionText(context, await this.#inspector.inspect(context, calls, place)) === text;
          return interruption() ?? (isSame ? 'approved' : 'changed');
        },
      }),
    );
    return interruption() ?? answer;
  }

  /**
   * Counts a block that the agent will continue after, and writes the note for it. A host needs no note, because it
   * gives the model the refusal as the call's result.
   */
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
    const facts = { inARow: blocks.running, total: blocks.total, guards: guardsIn(finding.evidence) };
    if (!this.#decider.findingIn(context, 'steering', facts)) return { standIn };
    return { stop: () => this.#decider.apply(context, 'steering', facts) };
  }

  #resetBlocksInARow({ session }: SessionContext): void {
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

/** For a reply with several flagged calls: how many there are, and all the guards that flagged them. */
function together(flagged: readonly Flagged[]): Evidence {
  return flagged.length > 1 ? { calls: flagged.length, guards: guardsOf(flagged) } : {};
}
