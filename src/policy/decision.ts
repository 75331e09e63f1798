import type { RefusalCode } from './rules/index.ts';
import type { Evidence, Objection } from './rules/rule.ts';

export type { Evidence, RefusalCode };

/** An objection, with the code of the rule that made it. */
export interface Finding extends Objection {
  readonly code: RefusalCode;
}

/** What the client is told. */
export interface Refusal {
  readonly code: RefusalCode;
  /** The whole message, from its `[uhaa] ` or `[UNITARES] ` prefix to the way to lift it. */
  readonly text: string;
  /** Its rule's, where that is not the first rule with this code. */
  readonly fixedWording?: string;
}

export type Effect =
  /** The session ends here, and later requests in it are refused. */
  | 'stopped'
  /** This request or turn alone was refused. */
  | 'refused'
  /** Observing: what enforcing would have done. */
  | 'would_stop'
  | 'would_refuse'
  /** A grant turned the finding into a warning. */
  | 'warned'
  /** A loop stop ended at a person's next message. */
  | 'lifted'
  /** The operator's orders, other than a kill. */
  | 'resumed'
  | 'granted'
  | 'revoked'
  /** The router filled in `model: "auto"`. */
  | 'routed';

/** The receipt that every decision leaves in the ledger. */
export interface Decision {
  readonly at: number;
  readonly session: string;
  readonly rule: RefusalCode | 'resume' | 'grant' | 'route';
  readonly effect: Effect;
  readonly reason: string;
  readonly evidence: Evidence;
  readonly by: 'policy' | 'guard' | 'unitares' | 'operator' | 'person' | 'router';
  readonly applied: boolean;
  readonly inputsDigest: string;
  /** Null for an operator's order, which no policy shaped. */
  readonly policyDigest: string | null;
}
