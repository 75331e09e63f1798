import type { Spend } from '../policy/budget.ts';
import type { Decision } from '../policy/decision.ts';
import type { Controls } from './controls/controls.ts';
import type { Store } from './store.ts';
import type { Claim, RequestRecord, SessionRecord, SessionUpdate, Slice } from './types.ts';

export interface LedgerHealth {
  readonly state: 'opening' | 'ok' | 'unavailable';
  /** Why the ledger is unavailable, and what to do about it. */
  readonly detail: string | null;
  readonly queued: number;
  readonly dropped: number;
}

/**
 * The store as a running proxy uses it. No method throws or rejects. Writes are queued and land once, in order.
 * A read gives undefined when the store is down or slow, and it need not see writes that are still queued.
 */
export interface Ledger {
  /** True where replicas serve the same sessions, so that what is cached cannot be trusted. */
  readonly shared: boolean;
  /** The secret behind keyed digests. */
  readonly digestKey: string;
  /** Queued updates of one session are merged. */
  noteSession(update: SessionUpdate): void;
  noteRequest(request: RequestRecord): void;
  /** Settles once the decision is stored or dropped. */
  noteDecision(decision: Decision): Promise<void>;
  /** Null for a session that the store does not have. */
  session(id: string): Promise<SessionRecord | null | undefined>;
  /** Waits for the writes that other processes have begun. */
  awaitWrites(): Promise<void>;
  /** The newest requests, 32 at most, whose mark has this `reply`. */
  repliesLike(reply: string): Promise<readonly { session: string; context: string }[] | undefined>;
  /** `since` is the start of a UTC day. With `user`, only that person's spending counts. */
  spentSince(
    client: string,
    since: number,
    user?: string,
  ): Promise<(Spend & { readonly isEstimate: boolean }) | undefined>;
  /**
   * Replaces this process's slices of these budgets, atomically across all processes. Only one call may run at a time.
   */
  lease(claims: readonly Claim[]): Promise<readonly Slice[] | undefined>;
  /** The keys and stops in force. A change by another process shows here within half a second. */
  readonly controls: Controls;
  refreshControls(): Promise<void>;
  /** Calls back, within half a second, with the sessions whose stop, grants or epoch any process has changed. */
  onChange(listener: (sessions: readonly string[]) => void): void;
  /**
   * Runs a query for the console or an operator's command, after the queued writes. It uses a separate connection, so
   * it does not delay requests. Unlike the other methods, it may reject.
   */
  query<Result>(use: (store: Store) => Promise<Result>): Promise<Result>;
  health(): LedgerHealth;
  /** Writes what is queued, for at most the time given. */
  close(deadlineMs: number): Promise<void>;
}
