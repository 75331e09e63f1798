import type { ToolCall } from './facts.ts';
import type { Evidence, Objection } from './objection.ts';
import type { RefusalCode } from './rules/index.ts';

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
  /** The fixed wording, if it differs from that of the first rule with this code. */
  readonly fixedWording?: string;
  /** What the client gets in place of the text, so that its work goes on. */
  readonly standIn?: StandIn;
}

/** A harmless call that only prints a note. It is either a native call, or text that the client runs. */
export interface StandIn {
  /** `said` is the reply's whole text as the client will have it. `text` is the part of it that is still to be sent. */
  readonly said: string;
  readonly text: string;
  readonly call?: OwnCall | undefined;
}

/** A call that the proxy writes itself. `type` is the tool's type. It has the id of the call that it replaces, if any. */
export interface OwnCall extends ToolCall {
  readonly type: string;
  readonly namespace?: string | undefined;
}

/** Writes a call that prints the note. Returns undefined if the client has no shell tool that `allows` accepts. */
export type StandInWriter = (note: string, allows: (call: ToolCall) => boolean) => StandIn | undefined;

export type Effect =
  /** The session ends here, and later requests in it are refused. */
  | 'stopped'
  /** This request or turn alone was refused. */
  | 'refused'
  /** A note took the place of a call, and the work went on. */
  | 'replaced'
  /** A call waits for a person. Another receipt says what came of it. */
  | 'asked'
  | 'approved'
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
  | 'routed'
  /** Credentials were replaced by placeholders, or would have been. The evidence counts them by kind. */
  | 'masked'
  | 'would_mask';

/** The receipt that every decision leaves in the ledger. */
export interface Decision {
  readonly at: number;
  readonly session: string;
  readonly rule: RefusalCode | 'resume' | 'grant' | 'route' | 'mask';
  readonly effect: Effect;
  readonly reason: string;
  readonly evidence: Evidence;
  readonly by: 'policy' | 'guard' | 'unitares' | 'operator' | 'person' | 'router';
  readonly applied: boolean;
  readonly inputsDigest: string;
  /** Null for an operator's order, which no policy shaped. */
  readonly policyDigest: string | null;
  /** With `keep_flagged`, the flagged call. It is conversation text, and goes only to the ledger and the operator. */
  readonly call?: string | undefined;
}

/** What happened to a flagged call, by its receipt's effect. */
export const FATES = {
  refused: 'withheld',
  replaced: 'replaced',
  approved: 'approved',
  warned: 'delivered',
  would_refuse: 'delivered',
} as const satisfies Partial<Record<Effect, string>>;

export type Fate = (typeof FATES)[keyof typeof FATES];

/** Each completes "2 flagged calls …". */
export const FATE_WORDS: Readonly<Record<Fate, string>> = {
  withheld: 'withheld',
  replaced: 'withheld',
  approved: 'approved',
  delivered: 'let through',
};

/** Returns undefined unless the receipt is for a flagged call. */
export function fateOf({ rule, effect }: Pick<Decision, 'rule' | 'effect'>): Fate | undefined {
  const fates: Partial<Record<Effect, Fate>> = FATES;
  return rule === 'guard_block' ? fates[effect] : undefined;
}
