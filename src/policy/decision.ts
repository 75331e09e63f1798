export const REFUSAL_CODES = [
  'unitares_block',
  'governance_unavailable',
  'loop',
  'token_runaway',
  'wall_clock',
  'tool_scope_violation',
  'manual_kill',
  'model_not_allowed',
  'route_mismatch',
  'guard_block',
  'ambiguous_request',
] as const;

export type RefusalCode = (typeof REFUSAL_CODES)[number];

/** The symptoms that an operator's grant can turn into warnings. */
export const GRANTABLE_CODES = [
  'loop',
  'token_runaway',
  'wall_clock',
  'tool_scope_violation',
  'model_not_allowed',
  'route_mismatch',
  'guard_block',
] as const satisfies readonly RefusalCode[];

export type GrantableCode = (typeof GRANTABLE_CODES)[number];

/** Names and counts that back a finding. Never conversation text. */
export type Evidence = Readonly<Record<string, string | number | boolean | readonly string[]>>;

/** What a rule objects to. Whether that refuses anything depends on the mode and on grants. */
export interface Finding {
  readonly code: RefusalCode;
  /** The cause as one clause, fit to show to the client: it quotes no model output. */
  readonly reason: string;
  readonly evidence: Evidence;
}

/** What the client is told. */
export interface Refusal {
  readonly code: RefusalCode;
  /** The whole message, from its `[uhaa] ` or `[UNITARES] ` prefix to the way to lift it. */
  readonly text: string;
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
