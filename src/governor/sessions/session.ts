import type { Client } from '../../config/settings.ts';
import { activePart, NO_SPEND, type Spend } from '../../policy/budget.ts';
import type { Refusal, RefusalCode } from '../../policy/decision.ts';
import type { Bill, Usage } from '../../policy/facts.ts';
import type { Budget } from '../../policy/policy.ts';
import type { Grant, RunState, SessionRecord, SessionUpdate, Stop } from '../../store/types.ts';
import { type LoopState, NO_LOOP_STATE, withCountsReset } from '../loops/loop-state.ts';

export type SessionIdentity = Pick<SessionUpdate, 'id' | 'client' | 'name' | 'agent' | 'parent' | 'folder'>;

/** Something that spends under a cap: a session, or a client in one day or month. */
export interface Account {
  spent: Spend;
  /** What requests in flight in this process may still spend. */
  reserved: Spend;
  /** Part of the dollar amount is an estimate. */
  isEstimate: boolean;
  warnedOfCap: boolean;
}

/** What a request in flight has reserved. */
export interface Reserved {
  readonly amount: Spend;
  readonly accounts: readonly Account[];
  /** The most that a reply with this usage costs, at any upstream that the request may have gone to. */
  costOf(usage: Usage, bill?: Bill): Spend;
}

/** A session, then its parent, and so on up. */
export type Lineage = readonly [Session, ...Session[]];

/** What a session needs to know of a request that is in flight. */
interface OpenRequest {
  readonly session: Session;
  readonly client: Client;
  readonly isWaiting: boolean;
  readonly signal: AbortSignal;
  abort(refusal: Refusal): void;
}

const CLOCK_JUMP_MS = 5 * 60_000;

/** This process's view of a session. The store decides on an operator's orders, and for spending the greater figure wins. */
export class Session implements Account {
  readonly id: string;
  identity: SessionIdentity;
  startedAt: number;
  lastSeenAt: number;
  model = '';
  epoch = 0;
  activeMs = 0;
  spent = NO_SPEND;
  reserved = NO_SPEND;
  isEstimate = false;
  warnedOfCap = false;
  stop: Stop | null = null;
  loopStops = 0;
  wouldStop: readonly RefusalCode[] = [];
  grants: readonly Grant[] = [];
  loopState = NO_LOOP_STATE;
  /** Causes already recorded as a warning, so that each is recorded once. */
  noted: readonly string[] = [];
  /**
   * The requests open in this session or below it. This is not a Set, because V8 links each table that a Set outgrows
   * to the next, which keeps ended requests in memory until a full collection.
   */
  readonly contexts: OpenRequest[] = [];
  /** When the session was last read from the store. */
  syncedAt = 0;
  /** Decisions made here, and how many of them the store has. While they differ, its view of the stop is stale. */
  decisionsMade = 0;
  decisionsStored = 0;
  /** False until a request in it has come to this process. */
  isSeenHere = false;
  /** Set if the session is a `uhaa run` of this process. */
  runState: RunState | undefined;
  /** An agent's host, which has no client key, reports on this session to this process. */
  isHosted = false;
  /** For a hosted session, the first client whose requests named it. No other client may join it. */
  keyHolder: string | undefined;
  /** When this process last saw the session, by the steady clock. Unset if another process has seen it since. */
  #steadyAt: number | undefined;

  constructor(identity: SessionIdentity, now: number) {
    this.id = identity.id;
    this.identity = identity;
    this.startedAt = now;
    this.lastSeenAt = now;
  }

  /** Whether this is a `uhaa run`, which any stop ends for good. */
  get isRun(): boolean {
    return this.runState !== undefined;
  }

  get isKilled(): boolean {
    return this.stop?.code === 'manual_kill';
  }

  /**
   * Adds the time since the last activity. If the wall clock has jumped, uses `steady`, which cannot be set and pauses
   * during sleep.
   */
  touch(now: number, steady = performance.now()): void {
    const [wallGap, steadyGap] = [now - this.lastSeenAt, steady - (this.#steadyAt ?? Number.NaN)];
    const hasJumped = wallGap < 0 ? steadyGap > 0 : wallGap - steadyGap > CLOCK_JUMP_MS;
    this.#steadyAt = steady;
    this.isSeenHere = true;
    const isBusy = this.contexts.length > 0;
    const onlyWaits = isBusy && this.contexts.every(({ isWaiting }) => isWaiting);
    if (!onlyWaits) this.activeMs += activePart(hasJumped ? steadyGap : wallGap, isBusy);
    this.lastSeenAt = Math.max(now, this.lastSeenAt);
  }

  /** Merges in the store's record. `isCurrent` is false if the record may predate a decision made here. */
  absorb(record: SessionRecord, isCurrent: boolean, now: number): void {
    if (record.epoch < this.epoch) return;
    const wasResumed = record.epoch > this.epoch;
    const { id, client, name, agent, parent } = record;
    const known = this.identity;
    this.identity = { ...known, id, client, name, agent: agent ?? known.agent, parent: parent ?? known.parent };
    this.startedAt = Math.min(this.startedAt, record.startedAt);
    if (!this.isSeenHere || record.lastSeenAt > this.lastSeenAt) {
      this.model = record.model;
      this.lastSeenAt = record.lastSeenAt;
      this.#steadyAt = undefined;
      this.loopState = parseLoopState(record.loopState) ?? this.loopState;
    }
    if (wasResumed) this.#startAfresh(record, now);
    this.activeMs = Math.max(this.activeMs, record.activeMs);
    this.spent = greater(this.spent, record.spent);
    this.isEstimate ||= record.totals.estimated > 0;
    this.grants = record.grants;
    if (isCurrent || record.stop?.code === 'manual_kill') {
      this.stop = record.stop;
      this.loopStops = record.loopStops;
      this.wouldStop = record.wouldStop;
    }
  }

  toUpdate(budget: Budget): SessionUpdate {
    const { id, client, name, agent, parent, folder } = this.identity;
    const { model, startedAt, lastSeenAt, epoch, activeMs } = this;
    const state = this.loopState;
    const loopState = state === NO_LOOP_STATE ? null : { toString: () => JSON.stringify(state) };
    return {
      id,
      client,
      name,
      agent,
      parent,
      folder,
      runState: this.runState,
      model,
      startedAt,
      lastSeenAt,
      budget,
      epoch,
      activeMs,
      loopState,
    };
  }

  #startAfresh(record: SessionRecord, now: number): void {
    this.epoch = record.epoch;
    this.spent = NO_SPEND;
    this.activeMs = 0;
    this.warnedOfCap = false;
    this.noted = [];
    // The time spent stopped is not active time.
    if (record.activeMs === 0) this.lastSeenAt = now;
    this.#steadyAt = undefined;
    if (this.loopState.epoch < record.epoch)
      this.loopState = { ...withCountsReset(this.loopState), epoch: record.epoch };
  }
}

export function greater(one: Spend, other: Spend): Spend {
  return { tokens: Math.max(one.tokens, other.tokens), usd: Math.max(one.usd, other.usd) };
}

function parseLoopState(stored: string | null): LoopState | undefined {
  try {
    return stored === null ? undefined : { ...NO_LOOP_STATE, ...JSON.parse(stored) };
  } catch {
    return undefined;
  }
}
