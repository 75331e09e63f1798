import type { DialectName } from '../dialects/types.ts';
import type { Action } from '../guard/actions/types.ts';
import type { Period, Spend, Spender } from '../policy/budget.ts';
import type { Evidence, Fate, RefusalCode } from '../policy/decision.ts';
import type { Usage, User } from '../policy/facts.ts';
import type { Step } from '../policy/loop.ts';
import type { Budget } from '../policy/policy.ts';
import type { GrantableCode } from '../policy/rules/index.ts';

// Times are milliseconds since 1970. Only a question and a kept call hold conversation text.

export interface Stop {
  readonly code: RefusalCode;
  readonly at: number;
  readonly reason: string;
  readonly evidence: Evidence;
}

export interface Grant {
  readonly id: string;
  readonly session: string;
  readonly symptoms: readonly GrantableCode[];
  readonly reason: string;
  readonly expiresAt: number;
  /** The guards that its `guard_block` covers, if not all. */
  readonly guards?: readonly string[] | undefined;
  /** It ends with the first call that it lets through. */
  readonly once?: true | undefined;
  /** With `once`, the id of the withheld call. No other call is let through. */
  readonly call?: string | undefined;
}

/** A held reply that waits for a person. This shape is public. */
export interface Question {
  readonly id: string;
  readonly session: string;
  readonly tool: string;
  readonly guard: string;
  /** All that an approval releases, with hidden characters spelled out. */
  readonly call: string;
  /** The numbers, from 1, of the lines of `call` that the guard objects to. */
  readonly flaggedLines: readonly number[];
  readonly expiresAt: number;
}

/** UNITARES has paused or archived the identity that the session's requests go under. */
export interface SessionBlock {
  readonly identity: string;
  readonly reason: string;
  /** How to lift it, as a sentence. */
  readonly lift: string;
}

/**
 * The state of a `uhaa run`. A `running` one writes its row every second, and a `waiting` one is waiting for a person.
 */
export type RunState = 'running' | 'waiting' | 'finished' | 'failed' | 'interrupted';

/** What a proxy knows of a session besides its requests and decisions. Written when a request starts and when it ends. */
export interface SessionUpdate {
  /** Twelve lower-case letters and digits. */
  readonly id: string;
  /** The name of the client key; empty where there are no keys. */
  readonly client: string;
  /** The name of the person that its latest request was from, if it named one. */
  readonly user?: string | undefined;
  /** What the client or `uhaa run --name` called it; null for an inferred session. */
  readonly name: string | null;
  /** The product in the `User-Agent`, such as `opencode`. */
  readonly agent: string | null;
  readonly parent: string | null;
  /** Where a `uhaa run` began. */
  readonly folder?: string | undefined;
  readonly runState?: RunState | undefined;
  readonly model: string;
  readonly startedAt: number;
  readonly lastSeenAt: number;
  /** The caps in force. */
  readonly budget: Budget;
  /** Counts resumes. An update from an earlier epoch changes neither `activeMs` nor `loopState`. */
  readonly epoch: number;
  /** The store keeps the greater figure. */
  readonly activeMs: number;
  /**
   * The loop rule's state, which the store does not read. A resume keeps it. Only a batch's last update is turned into
   * text.
   */
  readonly loopState: { toString(): string } | null;
}

export interface SessionRecord extends SessionUpdate {
  readonly loopState: string | null;
  /** The session's own requests, since it began. */
  readonly totals: {
    readonly requests: number;
    readonly inputTokens: number;
    readonly outputTokens: number;
    readonly usd: number;
    /** Requests whose model has no known price, and requests whose usage is an estimate. */
    readonly unpriced: number;
    readonly estimated: number;
  };
  /** How many of its requests failed, and what came of its flagged calls. */
  readonly failed: number;
  readonly flagged: Readonly<Record<Fate, number>>;
  readonly block?: SessionBlock | undefined;
  /** Its `activeMs` when it was stopped. */
  readonly activeMsAtStop: number | null;
  /** What counts against the budget: the session and its sub-agents, since the last resume. */
  readonly spent: Spend;
  /** Set by a `stopped` decision: the first cause is kept, but a kill replaces any other. `lifted` clears a loop stop. */
  readonly stop: Stop | null;
  /** Loop stops since the last resume. */
  readonly loopStops: number;
  /** The rules of its `would_stop` decisions since the last resume. */
  readonly wouldStop: readonly RefusalCode[];
  /** The grants that have neither expired nor been revoked. */
  readonly grants: readonly Grant[];
}

/** A round of tool calls with their results, as the loop rule sees it. */
export interface StepRecord extends Step {
  /** The id of the step's chain, which all the steps after one person's message share. It is not a `uhaa run`. */
  readonly run: string;
}

/** How a later request shows that it continues a reply. Both are keyed digests. */
export interface ReplyMark {
  readonly reply: string;
  readonly context: string;
}

export interface CallRecord {
  readonly name: string;
  /** A keyed digest of its name and arguments. */
  readonly digest: string;
  /**
   * The kind of action that the guard read it as, or null if the guard does not judge it. The first release recorded no
   * kind.
   */
  readonly kind: NonNullable<Action['kind']> | 'unrecorded' | null;
  /** The names of the arguments that hold text, if `kind` is null or comes from `tool_map`. */
  readonly arguments?: readonly string[] | undefined;
}

export interface RequestRecord {
  readonly at: number;
  readonly session: string;
  /** Its session's ancestors, whose `spent` grows with it, the parent first. */
  readonly ancestors: readonly string[];
  readonly client: string;
  readonly user?: User | undefined;
  /** `hermes` is traffic that the host's plugin reported and that never passed the proxy. */
  readonly dialect: DialectName | 'hermes' | 'unread' | 'embeddings';
  /** Where the dialect is `unread`: the method and the path's plain words, as in `GET /v1/responses/*`. */
  readonly route: string | null;
  readonly upstream: string | null;
  readonly model: string;
  readonly servedModel: string | null;
  readonly messageCount: number;
  readonly usage: Usage;
  /** Null for a hosted model with no known price. */
  readonly usd: number | null;
  readonly firstByteMs: number | null;
  readonly durationMs: number;
  readonly status: number | null;
  /** `replaced`: the client got a note as a call, and went on. */
  readonly outcome: 'completed' | 'refused' | 'replaced' | 'failed' | 'abandoned';
  readonly refusal: RefusalCode | null;
  /** It passed without a verdict that it should have had. */
  readonly ungoverned: boolean;
  /** The calls in the reply, including the inner calls of a script that calls tools. */
  readonly calls: readonly CallRecord[];
  /** The steps that this request was the first to carry. */
  readonly steps: readonly StepRecord[];
  /** For how many characters its streamed reply went on with nothing new, as the loop rule counts them. */
  readonly repetition: number;
  /** Lets a later request be matched to this session. */
  readonly mark: ReplyMark | null;
}

/** A cap on a session's `spent`, or on a client's or a person's spend in the current UTC day or month. */
export interface Limit {
  readonly scope: 'session' | Period;
  /** Unique in its scope: the session's id, the client's name, or a name made from `spender`. */
  readonly key: string;
  /** Whose usage counts, unless the scope is a session. By default, the client named `key`. */
  readonly spender?: Spender | undefined;
  readonly cap: Pick<Budget, 'usd' | 'tokens'>;
}

export interface Claim extends Limit {
  /** The amount that the process has reserved for requests in flight. */
  readonly held: Spend;
  /** The amount that it wants for a new request. If this is undefined, its slice shrinks to `held`. */
  readonly wanted: Spend | undefined;
}

/** A process's part of a budget, and the rest of what counts against the cap. */
export interface Slice extends Pick<Limit, 'scope' | 'key'> {
  readonly amount: Spend;
  readonly spent: Spend;
  readonly others: Spend;
}
