import { describeError } from '../base/errors.ts';
import type { Decision, Effect, Finding, Refusal, StandIn, StandInWriter } from '../policy/decision.ts';
import type { ToolCall } from '../policy/facts.ts';
import type { Digest } from '../policy/marks.ts';
import type { Objection } from '../policy/objection.ts';
import type { Policy } from '../policy/policy.ts';
import { refusalFor } from '../policy/refusal.ts';
import { activeRules, type ListedRule, ruleThatStops } from '../policy/rules/index.ts';
import type { Facts, Phase } from '../policy/rules/rule.ts';
import type { SessionContext } from './sessions/context.ts';
import { keyedDigest } from './sessions/digest.ts';
import type { Session } from './sessions/session.ts';
import type { Surroundings } from './surroundings.ts';

const CAUSES_NOTED = 32;
const policyDigests = new WeakMap<Policy, string>();

type Ruling = Finding & { readonly rule: ListedRule };
type Decided = Pick<Decision, 'rule' | 'effect' | 'reason' | 'evidence' | 'by'>;

/** Applies the rules. It turns an objection into an effect, by the mode and the grants, and records a receipt. */
export class Decider {
  ungoverned = 0;
  readonly #around: Surroundings;
  readonly #digest: Digest;

  constructor(around: Surroundings, digest: Digest) {
    this.#around = around;
    this.#digest = digest;
  }

  /** Applies the rules of one phase in order, until one refuses. */
  apply<Now extends Phase>(context: SessionContext, phase: Now, facts: Facts[Now]): Refusal | undefined {
    const { policy } = context.client;
    for (const rule of activeRules(policy, phase)) {
      const objection = rule.check(facts, policy);
      const refusal = objection && this.#decide(context, rule, objection);
      if (refusal) return refusal;
    }
    return undefined;
  }

  /** Returns the first objection of a phase that no grant lifts. It records nothing. */
  findingIn<Now extends Phase>(context: SessionContext, phase: Now, facts: Facts[Now]): Ruling | undefined {
    const { policy } = context.client;
    for (const rule of activeRules(policy, phase)) {
      const objection = rule.check(facts, policy);
      if (objection && effectOf(context, rule, objection) !== 'warned') return { ...objection, code: rule.code, rule };
    }
    return undefined;
  }

  /** A call that prints the note, if the client has a tool for it that the policy allows. */
  standIn(context: SessionContext, write: StandInWriter, note: string): StandIn | undefined {
    const isAllowed = (call: ToolCall): boolean =>
      !this.findingIn(context, 'reply', { unreadable: undefined, actions: context.actionsIn([call]) });
    try {
      return write(note, isAllowed);
    } catch (error) {
      // To fail open here would deliver the very call that is to be replaced.
      this.#around.log.error({ session: context.session.id }, `a note could not be written: ${describeError(error)}`);
      return undefined;
    }
  }

  /** A kill acts in both modes, and on the session's sub-agents too. Any other stop acts when enforcing. */
  standingStop(context: SessionContext): Refusal | undefined {
    const { session, lineage, enforcing } = context;
    const killed = lineage.findLast(({ isKilled }) => isKilled);
    const kill = killed?.stop && killed !== session ? { ancestor: killed.id, reason: killed.stop.reason } : undefined;
    const inherited = this.apply(context, 'standing', { kill });
    const { stop } = session;
    return (
      inherited ?? (stop && (enforcing || killed) ? refusalFor(stop, session, ruleThatStops(stop.code)) : undefined)
    );
  }

  halted(context: SessionContext): Refusal | undefined {
    const halt = this.#around.ledger.controls.haltOn(context.client.name);
    return halt && this.apply(context, 'halt', { halt });
  }

  /** Handles a check that could not be made. The request goes through and counts as ungoverned, unless `on_error` is closed. */
  unchecked(context: SessionContext, cause: string, onError = context.client.policy.onError): Refusal | undefined {
    const refusal = this.apply(context, 'outage', { cause, onError });
    if (!refusal) this.passUnchecked(context);
    return refusal;
  }

  /** Counts the request as ungoverned at once, since a stream or a WebSocket may stay open for hours. */
  passUnchecked(context: SessionContext): void {
    if (!context.ungoverned) this.ungoverned++;
    context.ungoverned = true;
  }

  threw(context: SessionContext, error: unknown): Refusal | undefined {
    this.#around.log.error({ session: context.session.id }, `a rule failed: ${describeError(error)}`);
    return this.unchecked(context, 'a rule failed while judging this request');
  }

  receipt({ session, client, steps }: SessionContext, what: Decided): Decision {
    return {
      ...what,
      at: this.#around.now(),
      session: session.id,
      applied: !['would_stop', 'would_refuse', 'would_mask', 'warned'].includes(what.effect),
      inputsDigest: this.#digest(JSON.stringify([session.id, what.rule, what.evidence, steps])),
      policyDigest: digestOfPolicy(client.policy),
    };
  }

  /** Records a decision. The text of `call` goes only to the ledger, never to a listener. */
  record(context: SessionContext, what: Decided, call?: string): void {
    const { ledger, events } = this.#around;
    const { session, client } = context;
    const decision = this.receipt(context, what);
    ledger.noteSession(session.toUpdate(client.policy.budget));
    session.decisionsMade++;
    if (this.#around.settings.tracing) context.decisions.push(decision);
    const stored = ledger.noteDecision({ ...decision, call }).then(() => void session.decisionsStored++);
    events.emit('decision', decision);
    if (what.effect === 'stopped' && session.stop) events.emit('stop', session.id, session.stop, stored);
  }

  #decide(context: SessionContext, rule: ListedRule, objection: Objection): Refusal | undefined {
    const { session } = context;
    const { code, decidedBy } = rule;
    const { reason, evidence } = objection;
    const effect = effectOf(context, rule, objection);
    if (isNew(session, rule, objection, effect)) {
      if (effect === 'stopped') session.stop = { code, reason, evidence, at: this.#around.now() };
      if (effect === 'stopped' && code === 'loop') session.loopStops++;
      if (effect === 'would_stop') session.wouldStop = [...session.wouldStop, code];
      this.record(context, { rule: code, effect, reason, evidence, by: decidedBy });
      // End the session's pending approvals, since a stopped session's calls cannot be delivered.
      const waiting =
        effect === 'stopped' ? session.contexts.filter((each) => each.isWaiting && each.session === session) : [];
      for (const each of waiting) each.abort(refusalFor({ ...objection, code }, session, rule));
    }
    // Reread the session at its next request, because an operator may answer this refusal with a grant.
    if (effect === 'refused') for (const each of context.lineage) each.syncedAt = 0;
    return effect === 'stopped' || effect === 'refused' ? refusalFor({ ...objection, code }, session, rule) : undefined;
  }
}

function effectOf(context: SessionContext, rule: ListedRule, { isFinal }: Objection): Effect {
  if (!isFinal && context.isGranted(rule.code)) return 'warned';
  const acts = context.enforcing || rule.decidedBy === 'operator';
  if (rule.effect === 'stop' || (rule.endsRun && context.session.isRun)) return acts ? 'stopped' : 'would_stop';
  return acts ? 'refused' : 'would_refuse';
}

/** Whether to record a receipt. Every refusal gets one, but a lasting stop or warning is recorded only once. */
function isNew(session: Session, { code }: ListedRule, { evidence }: Objection, effect: Effect): boolean {
  if (effect === 'stopped') return session.stop === null || (code === 'manual_kill' && !session.isKilled);
  if (effect === 'would_stop') return !session.wouldStop.includes(code);
  if (effect === 'refused') return true;
  const cause = `${effect} ${code} ${evidence.model ?? evidence.kind ?? ''}`;
  if (session.noted.includes(cause)) return false;
  session.noted = [...session.noted.slice(1 - CAUSES_NOTED), cause];
  return true;
}

function digestOfPolicy(policy: Policy): string {
  const digest = policyDigests.get(policy) ?? keyedDigest('', JSON.stringify(policy));
  policyDigests.set(policy, digest);
  return digest;
}
