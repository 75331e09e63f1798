import type { Decision } from '../../policy/decision.ts';
import type { WriteBatch } from '../store.ts';
import type { RequestRecord, SessionUpdate } from '../types.ts';

const MAX_REQUESTS = 50_000;
const MAX_DECISIONS = 10_000;
const BATCH_ROWS = 2000;
const EMPTY: WriteBatch = { sessions: [], requests: [], decisions: [] };

/** A batch on its way to the store. */
export interface PendingBatch {
  readonly batch: WriteBatch;
  /** Tells those who wait for its decisions that they are stored or dropped. */
  readonly settle: readonly (() => void)[];
}

interface QueuedDecision {
  readonly decision: Decision;
  /** The session's update is also kept here, so that a stop still has its session if the queue overflows. */
  readonly session: SessionUpdate | undefined;
  readonly settle: () => void;
}

/** Rows that wait for the store. Decisions have a separate limit, so a flood of requests cannot push one out. */
export class WriteQueue {
  dropped = 0;
  /** Another replica may need one of these rows at any moment. */
  isAwaited = false;
  #sessions = new Map<string, SessionUpdate>();
  readonly #requests: RequestRecord[] = [];
  readonly #decisions: QueuedDecision[] = [];

  get size(): number {
    return this.#sessions.size + this.#requests.length + this.#decisions.length;
  }

  /** True if the next batch must not wait, or is already full. */
  get isUrgent(): boolean {
    return this.isAwaited || this.#decisions.length > 0 || this.#requests.length >= BATCH_ROWS;
  }

  addSession(update: SessionUpdate): void {
    const queued = this.#sessions.get(update.id);
    if (!queued && this.#sessions.size >= MAX_REQUESTS + BATCH_ROWS) this.#shedSessions();
    this.#sessions.set(update.id, queued ? merged(queued, update) : update);
  }

  addRequest(request: RequestRecord): void {
    if (this.#requests.length < MAX_REQUESTS) this.#requests.push(request);
    else this.dropped += 1;
  }

  addDecision(decision: Decision, settle: () => void): void {
    if (this.#decisions.length >= MAX_DECISIONS) {
      this.dropped += 1;
      // A stop must survive a restart, so it takes the place of a decision that neither stops a session nor lifts a
      // stop.
      const spare = decision.effect === 'stopped' ? this.#decisions.findIndex(isSpare) : -1;
      if (spare === -1) {
        settle();
        return;
      }
      this.#decisions.splice(spare, 1)[0]?.settle();
    }
    this.#decisions.push({ decision, session: this.#sessions.get(decision.session), settle });
  }

  /** The oldest rows, with the updates of the sessions that they belong to. */
  take(): PendingBatch {
    const requests = this.#requests.splice(0, BATCH_ROWS);
    const decisions = this.#decisions.splice(0, BATCH_ROWS);
    const sessions = this.#takeSessions(requests, decisions);
    this.isAwaited &&= this.size > 0;
    return {
      batch: { sessions, requests, decisions: decisions.map(({ decision }) => decision) },
      settle: decisions.map(({ settle }) => settle),
    };
  }

  #takeSessions(requests: readonly RequestRecord[], decisions: readonly QueuedDecision[]): SessionUpdate[] {
    let taken = this.#sessions;
    if (taken.size <= BATCH_ROWS) this.#sessions = new Map();
    else {
      taken = new Map();
      const needed = [
        ...requests.flatMap(({ session, ancestors }) => [session, ...ancestors]),
        ...decisions.map(({ decision }) => decision.session),
      ];
      for (const id of needed.length > 0 ? needed : [...this.#sessions.keys()].slice(0, BATCH_ROWS)) {
        const update = this.#sessions.get(id);
        if (update) taken.set(id, update);
        this.#sessions.delete(id);
      }
    }
    for (const { session } of decisions) if (session && !taken.has(session.id)) taken.set(session.id, session);
    return [...taken.values()];
  }

  /** Keeps the updates that queued requests need, and the newest, whose rows may be about to follow. */
  #shedSessions(): void {
    const needed = new Set(this.#requests.map((request) => request.session));
    for (const id of [...this.#sessions.keys()].slice(0, -BATCH_ROWS / 2)) {
      if (!needed.has(id)) this.#sessions.delete(id);
    }
  }
}

/** Splits a batch into one for each row, to find the row that the store rejects. */
export function split({ batch, settle }: PendingBatch): PendingBatch[] {
  const alone = (rows: Partial<WriteBatch>): PendingBatch => ({ batch: { ...EMPTY, ...rows }, settle: [] });
  return [
    ...batch.sessions.map((session) => alone({ sessions: [session] })),
    ...batch.requests.map((request) => alone({ requests: [request] })),
    ...batch.decisions.map((decision) => alone({ decisions: [decision] })),
    { ...alone({}), settle },
  ];
}

export function rowsIn({ sessions, requests, decisions }: WriteBatch): number {
  return sessions.length + requests.length + decisions.length;
}

function isSpare({ decision }: QueuedDecision): boolean {
  return decision.effect !== 'stopped' && decision.effect !== 'lifted';
}

/** Merges two updates into one that has the same effect as storing both in order. */
function merged(earlier: SessionUpdate, later: SessionUpdate): SessionUpdate {
  const current = later.epoch < earlier.epoch ? earlier : later;
  return {
    id: later.id,
    client: earlier.client,
    user: later.user ?? earlier.user,
    name: later.name ?? earlier.name,
    agent: later.agent ?? earlier.agent,
    parent: later.parent ?? earlier.parent,
    folder: later.folder ?? earlier.folder,
    runState: later.runState ?? earlier.runState,
    model: later.model || earlier.model,
    startedAt: earlier.startedAt,
    lastSeenAt: Math.max(earlier.lastSeenAt, later.lastSeenAt),
    budget: later.budget,
    epoch: current.epoch,
    activeMs: later.epoch === earlier.epoch ? Math.max(earlier.activeMs, later.activeMs) : current.activeMs,
    loopState: current.loopState,
  };
}
