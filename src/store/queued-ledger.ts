import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { within } from '../base/deadline.ts';
import { describeError } from '../base/errors.ts';
import type { Settings } from '../config/settings.ts';
import type { Decision } from '../policy/decision.ts';
import { pruneCertificates } from './certificate-files.ts';
import { Controls } from './controls/controls.ts';
import { loadDigestKey, newDigestKey } from './home.ts';
import type { Ledger, LedgerHealth } from './ledger.ts';
import { Connection, POLL_MS } from './queue/connection.ts';
import { QueryConnection } from './queue/query-connection.ts';
import { BatchWriter } from './queue/writer.ts';
import { DEFAULT_BOUNDS } from './sql/prune.ts';
import { StoreError } from './sql/sql.ts';
import type { Store } from './store.ts';
import { TrustedClock } from './trusted-clock.ts';
import type { Claim, RequestRecord, SessionRecord, SessionUpdate, Slice } from './types.ts';

type LedgerSettings = Pick<Settings, 'home' | 'store' | 'retentionMs'>;

const READ_MS = 300;
/**
 * If a lease takes longer, each process enforces the cap separately. That matters less with SQLite, which usually has
 * one process.
 */
const LEASE_WAIT_MS = { shared: 5000, local: 3000 };
const FLUSH_FOR_QUERY_MS = 1000;
const REPORT_DROPS_MS = 5000;
const PRUNE_EVERY_MS = 60_000;

/** Returns at once. The store opens in the background, and is opened again whenever it fails. */
export function openLedger(settings: LedgerSettings, log: Logger): Ledger {
  return new QueuedLedger(settings, log);
}

class QueuedLedger implements Ledger {
  readonly shared: boolean;
  readonly controls: Controls;
  digestKey: string;
  readonly #settings: LedgerSettings;
  readonly #log: Logger;
  readonly #connection: Connection;
  readonly #writer: BatchWriter;
  readonly #listeners: ((sessions: readonly string[]) => void)[] = [];
  readonly #timers: NodeJS.Timeout[];
  readonly #queryConnection: QueryConnection;
  readonly #clock = new TrustedClock();
  #isPruning = false;
  #leasing: 'never' | 'under-way' | 'done' | 'failed' = 'never';
  #refreshing: Promise<void> | undefined;
  #controlsVersion: number | undefined;
  #isDelivering = false;
  #closed: Promise<void> | undefined;

  constructor(settings: LedgerSettings, log: Logger) {
    this.#settings = settings;
    this.#log = log;
    this.shared = settings.store !== undefined;
    this.digestKey = digestKeyFor(settings.home, log);
    this.controls = new Controls(settings);
    this.#queryConnection = new QueryConnection(settings);
    this.#connection = new Connection(settings, log, {
      opened: async (store) => {
        // The ledger's file may have been replaced since the last connection.
        await this.#queryConnection.close();
        await this.controls.read(store);
        this.#clock.startAfter(await store.lastWrittenAt());
        if (this.shared) this.digestKey = await store.shareKey(this.digestKey);
      },
      ready: () => {
        this.#writer.flush();
        this.#prune();
      },
      polled: (version) => {
        if (version !== this.#controlsVersion) void this.#readControls(version);
        if (this.controls.hasWaitingOrders) void this.#deliverOrders();
      },
      changed: (sessions) => this.#announce(sessions),
    });
    this.#writer = new BatchWriter(this.#connection, log);
    this.#timers = [
      setInterval(() => this.#writer.reportDrops(), REPORT_DROPS_MS).unref(),
      setInterval(() => this.controls.readOutbox(), POLL_MS).unref(),
      setInterval(() => this.#prune(), Math.max(1000, Math.min(PRUNE_EVERY_MS, settings.retentionMs))).unref(),
    ];
  }

  noteSession(update: SessionUpdate): void {
    this.#writer.queue.addSession(update);
    this.#schedule(update.loopState !== null || update.parent !== null);
  }

  noteRequest(request: RequestRecord): void {
    this.#writer.queue.addRequest(request);
    this.#schedule(request.mark !== null);
  }

  /**
   * A session's next request may reach another replica within milliseconds. That replica needs the session's steps, its
   * parent and the mark of its last reply, so those are written at once. Totals can wait, because leases enforce the
   * caps.
   */
  #schedule(isNeededNext: boolean): void {
    if (isNeededNext && this.shared) this.#writer.queue.isAwaited = true;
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

  async awaitWrites(): Promise<void> {
    // Writes take turns under one lock, so an empty one ends after all that began before it.
    await this.#ask(READ_MS, (store) => store.decide([]));
  }

  repliesLike(reply: string): Promise<readonly { session: string; context: string }[] | undefined> {
    return this.#ask(READ_MS, (store) => store.repliesLike(reply));
  }

  spentSince(client: string, since: number, user?: string): ReturnType<Ledger['spentSince']> {
    return this.#ask(READ_MS, (store) => store.spentSince(client, since, user));
  }

  async lease(claims: readonly Claim[]): Promise<readonly Slice[] | undefined> {
    // If the store takes no writes and requests have already waited for it once, they do not wait again.
    const isBlocked = this.#writer.fault !== undefined && (this.#leasing === 'failed' || !this.shared);
    if (this.#closed || this.#leasing === 'under-way' || isBlocked) return undefined;
    return this.#ask(LEASE_WAIT_MS[this.shared ? 'shared' : 'local'], async (store) => {
      let slices: Slice[] | undefined;
      this.#leasing = 'under-way';
      try {
        // This process's spending must be stored before its slices are worked out.
        await this.#writer.flush();
        if (this.#writer.fault === undefined) slices = await store.lease(this.#writer.id, claims);
        return slices;
      } finally {
        this.#leasing = slices ? 'done' : 'failed';
      }
    });
  }

  refreshControls(): Promise<void> {
    this.controls.readOutbox();
    this.#refreshing ??= this.#readControls().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  async #readControls(version = this.#controlsVersion): Promise<void> {
    await this.#ask(READ_MS, async (store) => {
      await this.controls.read(store);
      this.#controlsVersion = version;
    });
  }

  /** If this fails, the next poll tries again. */
  async #deliverOrders(): Promise<void> {
    const { store } = this.#connection;
    if (!store || this.#isDelivering) return;
    this.#isDelivering = true;
    try {
      // A kill may name a session whose row is still queued.
      await this.#writer.flush();
      if (this.#writer.fault === undefined) await this.controls.deliver(store);
    } catch (error) {
      this.#connection.report(store, error);
    } finally {
      this.#isDelivering = false;
    }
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
    while (this.#writer.backlog > 0 && left() > 0 && !this.#connection.isUnusable) {
      await within(left(), this.#writer.flush());
      if (this.#writer.backlog > 0 && this.health().state !== 'ok') await sleep(Math.min(left(), 50));
    }
    if (this.#leasing === 'done' && this.#writer.backlog === 0)
      await this.#ask(Math.min(left(), READ_MS), (store) => store.endLeases(this.#writer.id));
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

  async #prune(): Promise<void> {
    const { store } = this.#connection;
    if (!store || this.#isPruning) return;
    this.#isPruning = true;
    const { home, retentionMs } = this.#settings;
    try {
      while (
        this.#connection.store === store &&
        (await store.prune({ ms: retentionMs, ...DEFAULT_BOUNDS }, this.#clock.now()))
      ) {
        // The pause lets other processes take the write lock.
        await sleep(20, undefined, { ref: false });
      }
      await pruneCertificates(home, this.#clock.now() - retentionMs);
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
