import type { Logger } from 'pino';
import { describeError } from '../base/errors.ts';
import type { Decision, Effect, Finding, Refusal } from '../policy/decision.ts';
import type { Policy } from '../policy/policy.ts';
import { refusalFor } from '../policy/refusal.ts';
import type { Ledger } from '../store/types.ts';
import { isGranted, type SessionContext } from './sessions/context.ts';
import { type Digest, keyedDigest } from './sessions/digest.ts';
import type { Session } from './sessions/session.ts';

const CAUSES_NOTED = 32;
const policyDigests = new WeakMap<Policy, string>();

/** Turns a rule's finding into what happens, given the mode and the grants, and leaves the receipt. */
export class Decider {
  readonly #ledger: Ledger;
  readonly #digest: Digest;
  readonly #log: Logger;
  readonly #onDecision: (decision: Decision, stored: Promise<void>) => void;

  constructor(
    ledger: Ledger,
    digest: Digest,
    log: Logger,
    onDecision: (decision: Decision, stored: Promise<void>) => void,
  ) {
    this.#ledger = ledger;
    this.#digest = digest;
    this.#log = log;
    this.#onDecision = onDecision;
  }

  /** For a finding that ends the session. */
  stop(context: SessionContext, finding: Finding): Refusal | undefined {
    const { session } = context;
    if (this.#isExcused(context, finding)) return undefined;
    if (!context.enforcing && finding.code !== 'manual_kill') {
      if (session.wouldStop.includes(finding.code)) return undefined;
      session.wouldStop = [...session.wouldStop, finding.code];
      this.#recordFinding(context, finding, 'would_stop');
      return undefined;
    }
    // Of requests that meet the same cause at once, the first records it.
    if (session.stop === null || (finding.code === 'manual_kill' && !session.isKilled)) {
      session.stop = { ...finding, at: Date.now() };
      if (finding.code === 'loop') session.loopStops++;
      this.#recordFinding(context, finding, 'stopped');
    }
    return refusalFor(finding, session);
  }

  /** For a finding against this request alone. */
  refuse(context: SessionContext, finding: Finding): Refusal | undefined {
    if (this.#isExcused(context, finding)) return undefined;
    if (context.enforcing) {
      this.#recordFinding(context, finding, 'refused');
      // An operator may answer with a grant, which the next request should not miss by coming before the poll.
      for (const session of context.lineage) session.syncedAt = 0;
      return refusalFor(finding, context.session);
    }
    if (isFirst(context.session, finding, 'would_refuse')) this.#recordFinding(context, finding, 'would_refuse');
    return undefined;
  }

  /** For a check that could not be made: the request goes through and is counted, unless `on_error` is closed. */
  failed(context: SessionContext, reason: string, onError: 'open' | 'closed'): Refusal | undefined {
    const finding: Finding = { code: 'governance_unavailable', reason, evidence: {} };
    const refusal = onError === 'closed' ? this.refuse(context, finding) : undefined;
    context.ungoverned ||= !refusal;
    return refusal;
  }

  threw(context: SessionContext, error: unknown): Refusal | undefined {
    this.#log.error({ session: context.session.id }, `a rule failed: ${describeError(error)}`);
    return this.failed(context, 'a rule failed while judging this request', context.client.policy.onError);
  }

  record(context: SessionContext, what: Pick<Decision, 'rule' | 'effect' | 'reason' | 'evidence' | 'by'>): void {
    const { session, client } = context;
    const decision: Decision = {
      ...what,
      at: Date.now(),
      session: session.id,
      applied: !['would_stop', 'would_refuse', 'warned'].includes(what.effect),
      inputsDigest: this.#digest(JSON.stringify([session.id, what.rule, what.evidence, context.steps])),
      policyDigest: digestOfPolicy(client.policy),
    };
    this.#ledger.noteSession(session.toUpdate(client.policy.budget));
    session.decisionsMade++;
    const stored = this.#ledger.noteDecision(decision).then(() => void session.decisionsStored++);
    this.#onDecision(decision, stored);
  }

  #isExcused(context: SessionContext, finding: Finding): boolean {
    if (finding.evidence.guard === 'self-protection' || !isGranted(context, finding.code)) return false;
    if (isFirst(context.session, finding, 'warned')) this.#recordFinding(context, finding, 'warned');
    return true;
  }

  #recordFinding(context: SessionContext, { code, reason, evidence }: Finding, effect: Effect): void {
    this.record(context, { rule: code, effect, reason, evidence, by: deciderOf(code) });
  }
}

/** A standing cause is recorded once. Each guarded call is an event of its own. */
function isFirst(session: Session, finding: Finding, effect: Effect): boolean {
  if (finding.code === 'guard_block') return true;
  const cause = `${effect} ${finding.code} ${finding.evidence.model ?? ''}`;
  if (session.noted.includes(cause)) return false;
  session.noted = [...session.noted.slice(1 - CAUSES_NOTED), cause];
  return true;
}

function deciderOf(code: Finding['code']): Decision['by'] {
  if (code === 'unitares_block') return 'unitares';
  if (code === 'guard_block') return 'guard';
  return code === 'manual_kill' ? 'operator' : 'policy';
}

function digestOfPolicy(policy: Policy): string {
  const digest = policyDigests.get(policy) ?? keyedDigest('', JSON.stringify(policy));
  policyDigests.set(policy, digest);
  return digest;
}
