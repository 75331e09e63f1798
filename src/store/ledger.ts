import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { within } from '../base/deadline.ts';
import { describeError } from '../base/errors.ts';
import type { Settings } from '../config/settings.ts';
import type { Spend } from '../policy/budget.ts';
import type { Decision } from '../policy/decision.ts';
import { pruneCertificates } from './certificate-files.ts';
import { loadDigestKey, newDigestKey } from './home.ts';
import { Connection } from './queue/connection.ts';
import { QueryConnection } from './queue/query-connection.ts';
import { BatchWriter } from './queue/writer.ts';
import { DEFAULT_BOUNDS } from './sql/prune.ts';
import { LEASE_MS } from './sql/reservations.ts';
import { StoreError } from './sql/sql.ts';
import type { Store } from './store.ts';
import type {
  Ledger,
  LedgerHealth,
  RequestRecord,
  Reservation,
  ReservationAnswer,
  SessionRecord,
  SessionUpdate,
} from './types.ts';

type LedgerSettings = Pick<Settings, 'home' | 'store' | 'retentionMs'>;

const READ_MS = 300;
/** A reservation stands in line for a lock, and giving up on it lets a request past its budget. */
const RESERVE_MS = 1000;
const FLUSH_FOR_QUERY_MS = 1000;
const SQLITE_FLUSH_MS = 200;
const REPORT_DROPS_MS = 5000;
const PRUNE_EVERY_MS = 60_000;

/** Returns at once. The store opens in the background, and is opened again whenever it fails. */
export function openLedger(settings: LedgerSettings, log: Logger): Ledger {
  return new QueuedLedger(settings, log);
}

class QueuedLedger implements Ledger {
  readonly shared: boolean;
  digestKey: string;
  readonly #settings: LedgerSettings;
  readonly #log: Logger;
  readonly #connection: Connection;
  readonly #writer: BatchWriter;
  readonly #listeners: ((sessions: readonly string[]) => void)[] = [];
  /** The reservations that are renewed. */
  readonly #held = new Set<string>();
  readonly #timers: NodeJS.Timeout[];
  readonly #queryConnection: QueryConnection;
  #isPruning = false;
  #closed: Promise<void> | undefined;

  constructor(settings: LedgerSettings, log: Logger) {
    this.#settings = settings;
    this.#log = log;
    this.shared = settings.store !== undefined;
    this.digestKey = digestKeyFor(settings.home, log);
    this.#queryConnection = new QueryConnection(settings);
    this.#connection = new Connection(settings, log, {
      opened: async (store) => {
        // The file may be another one now.
        await this.#queryConnection.close();
        if (this.shared) this.digestKey = await store.shareKey(this.digestKey);
      },
      ready: () => {
        this.#writer.flush();
        this.#prune();
      },
      changed: (sessions) => this.#announce(sessions),
    });
    // A session's next request may reach another replica within milliseconds.
    this.#writer = new BatchWriter(this.#connection, log, this.shared ? 0 : SQLITE_FLUSH_MS);
    this.#timers = [
      setInterval(() => this.#writer.reportDrops(), REPORT_DROPS_MS).unref(),
      setInterval(() => this.#renew(), LEASE_MS / 5).unref(),
      setInterval(() => this.#prune(), Math.max(1000, Math.min(PRUNE_EVERY_MS, settings.retentionMs))).unref(),
    ];
  }

  noteSession(update: SessionUpdate): void {
    this.#writer.queue.addSession(update);
    this.#writer.schedule();
  }

  noteRequest(request: RequestRecord): void {
    const { reservation } = request;
    const isQueued = this.#writer.queue.addRequest(request);
    if (reservation !== null && isQueued) this.#held.delete(reservation);
    else if (reservation !== null) this.#release(reservation);
    this.#writer.schedule();
  }

  noteDecision(decision: Decision): Promise<void> {
    if (this.#writer.isAbandoned) return Promise.resolve();
    return new Promise((resolve) => {
      this.#writer.queue.addDecision(decision, resolve);
      this.#writer.schedule();
    });
  }

  session(id: string): Promise<SessionRecord | null | undefined> {
    return this.#ask(READ_MS, (store) => store.session(id));
  }

  repliesLike(reply: string): Promise<readonly { session: string; context: string }[] | undefined> {
    return this.#ask(READ_MS, (store) => store.repliesLike(reply));
  }

  spentToday(client: string): Promise<Spend | undefined> {
    return this.#ask(READ_MS, (store) => store.spentToday(client));
  }

  async reserve(reservation: Reservation): Promise<ReservationAnswer | undefined> {
    if (this.#writer.fault !== undefined) return undefined;
    let isAbandoned = false;
    const answer = await this.#ask(RESERVE_MS, async (store) => {
      // What this process has spent counts first.
      await this.#writer.flush();
      if (isAbandoned) return undefined;
      const outcome = await store.reserve(this.#writer.id, reservation);
      if (outcome === 'granted') this.#held.add(reservation.id);
      if (isAbandoned) this.#release(reservation.id);
      return outcome;
    });
    isAbandoned = true;
    if (answer === undefined) this.#release(reservation.id);
    return answer;
  }

  /** For a reservation that no request row will settle. */
  #release(reservation: string): void {
    if (!this.#held.delete(reservation)) return;
    this.#writer.queue.addRelease(reservation);
    this.#writer.schedule();
  }

  onChange(listener: (sessions: readonly string[]) => void): void {
    this.#listeners.push(listener);
  }

  health(): LedgerHealth {
    const detail = this.#connection.fault ?? this.#writer.fault ?? null;
    const state = detail !== null ? 'unavailable' : this.#connection.store ? 'ok' : 'opening';
    return { state, detail, queued: this.#writer.backlog, dropped: this.#writer.queue.dropped };
  }

  async query<Result>(use: (store: Store) => Promise<Result>): Promise<Result> {
    await this.#connection.opening;
    if (!this.#connection.store)
      throw new StoreError('unreachable', this.#connection.fault ?? 'The ledger is not open.');
    if (this.#writer.fault === undefined) await within(FLUSH_FOR_QUERY_MS, this.#writer.flush());
    return this.#queryConnection.use(use);
  }

  close(deadlineMs: number): Promise<void> {
    this.#closed ??= this.#close(performance.now() + deadlineMs);
    return this.#closed;
  }

  async #close(giveUpAt: number): Promise<void> {
    const left = (): number => Math.max(0, giveUpAt - performance.now());
    for (const id of this.#held) this.#release(id);
    while (this.#writer.backlog > 0 && left() > 0 && !this.#connection.isUnusable) {
      await within(left(), this.#writer.flush());
      if (this.#writer.backlog > 0 && this.health().state !== 'ok') await sleep(Math.min(left(), 50));
    }
    for (const timer of this.#timers) clearInterval(timer);
    const lost = this.#writer.abandon();
    if (lost > 0) this.#log.warn(`The ledger closed with ${lost} records unwritten.`);
    await within(left(), Promise.all([this.#connection.close(), this.#queryConnection.close()]));
  }

  async #ask<Result>(deadlineMs: number, use: (store: Store) => Promise<Result>): Promise<Result | undefined> {
    if (this.#connection.opening) await this.#connection.opening;
    const { store } = this.#connection;
    if (!store) return undefined;
    const work = use(store).catch((error: unknown) => void this.#connection.report(store, error));
    return within(deadlineMs, work);
  }

  #announce(sessions: readonly string[]): void {
    for (const listener of this.#listeners) {
      try {
        listener(sessions);
      } catch (error) {
        this.#log.error(`A change in the ledger was not applied: ${describeError(error)}`);
      }
    }
  }

  #renew(): void {
    if (this.#held.size === 0 || this.#writer.fault !== undefined) return;
    this.#ask(LEASE_MS, (store) => store.renew(this.#writer.id, [...this.#held]));
  }

  async #prune(): Promise<void> {
    const { store } = this.#connection;
    if (!store || this.#isPruning) return;
    this.#isPruning = true;
    const { home, retentionMs } = this.#settings;
    try {
      while (
        this.#connection.store === store &&
        (await store.prune({ ms: retentionMs, ...DEFAULT_BOUNDS }, Date.now()))
      ) {
        // Leaves the lock free for other processes.
        await sleep(20, undefined, { ref: false });
      }
      await pruneCertificates(home, Date.now() - retentionMs);
    } catch (error) {
      this.#connection.report(store, error);
      if (!this.#closed) this.#log.debug(`Pruning is put off: ${describeError(error)}`);
    } finally {
      this.#isPruning = false;
    }
  }
}

function digestKeyFor(home: string, log: Logger): string {
  try {
    return loadDigestKey(home);
  } catch (error) {
    log.warn(
      `The digest key is kept in memory, so unnamed sessions will not be recognised after a restart: ${describeError(error)}`,
    );
    return newDigestKey();
  }
}
