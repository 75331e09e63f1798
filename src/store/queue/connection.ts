import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { within } from '../../base/deadline.ts';
import { describeError } from '../../base/errors.ts';
import type { StoreSettings } from '../home.ts';
import { openStore } from '../open.ts';
import { faultOf } from '../sql/sql.ts';
import type { Store } from '../store.ts';

export const POLL_MS = 200;
/** If the store does not answer a poll within this time, it counts as down, and requests stop waiting for it. */
const SILENCE_MS = 2000;
const STEADY_MS = 10_000;
const OPENING_MS = 3000;
const RETRY_MS = { first: 250, most: 2000, unusable: 5000 };

export interface ConnectionEvents {
  /** Runs before the store is used for anything else. */
  readonly opened: (store: Store) => Promise<void>;
  readonly ready: () => void;
  /** After each poll, with a number that changes whenever the store's controls do. */
  readonly polled: (controlsVersion: number) => void;
  readonly changed: (sessions: readonly string[]) => void;
}

/** Keeps a store open: connects, polls it for changes, notices when it fails, and connects again. */
export class Connection {
  /** Undefined until the store is open, and while it is down or silent. */
  store: Store | undefined;
  /** Why the store is down. */
  fault: string | undefined;
  /** The store is damaged, belongs to another program or has a newer format. Waiting will not fix that. */
  isUnusable = false;
  /** Settles when the first attempt to open has ended, or has taken too long for a request to wait. */
  opening: Promise<unknown> | undefined;
  readonly #settings: StoreSettings;
  readonly #log: Logger;
  readonly #events: ConnectionEvents;
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  #attempted: () => void = () => {};
  #failure: { readonly error: unknown } | undefined;
  #revision: number | undefined;

  constructor(settings: StoreSettings, log: Logger, events: ConnectionEvents) {
    this.#settings = settings;
    this.#log = log;
    this.#events = events;
    const attempt = new Promise<void>((resolve) => {
      this.#attempted = resolve;
    });
    this.opening = within(OPENING_MS, attempt).then(() => {
      this.opening = undefined;
    });
    this.#running = this.#run();
  }

  /** Drops the connection if the store's error shows that it can no longer be used. */
  report(store: Store, error: unknown): void {
    const fault = faultOf(error);
    if (store !== this.store || (fault !== 'unusable' && fault !== 'unreachable')) return;
    this.#failure = { error };
    this.#down(describeError(error));
  }

  close(): Promise<void> {
    this.#closing.abort();
    this.#attempted();
    return this.#running;
  }

  async #run(): Promise<void> {
    let retryMs = RETRY_MS.first;
    while (!this.#closing.signal.aborted) {
      const startedAt = performance.now();
      let store: Store | undefined;
      try {
        store = await openStore(this.#settings, 'proxy');
        await this.#events.opened(store);
        await this.#watch(store);
      } catch (error) {
        this.#down(describeError(error));
        // The delay is reset only after the store has worked for a while, so one that fails at once is not retried in a
        // tight loop.
        if (store && performance.now() - startedAt > STEADY_MS) retryMs = RETRY_MS.first;
        this.isUnusable = faultOf(error) === 'unusable';
        if (this.isUnusable) retryMs = RETRY_MS.unusable;
      }
      this.store = undefined;
      this.#failure = undefined;
      await store?.close();
      await this.#pause(retryMs);
      retryMs = Math.min(retryMs * 2, RETRY_MS.most);
    }
  }

  async #watch(store: Store): Promise<void> {
    while (!this.#closing.signal.aborted) {
      const poll = store.changes(this.#revision);
      const silence = setTimeout(() => this.#down(`The ledger ${store.place} does not answer.`), SILENCE_MS).unref();
      const { revision, sessions, controlsVersion } = await poll.finally(() => clearTimeout(silence));
      if (this.#failure) throw this.#failure.error;
      this.#revision = revision;
      if (this.store === undefined) this.#up(store);
      if (sessions.length > 0) this.#events.changed(sessions);
      this.#events.polled(controlsVersion);
      await this.#pause(POLL_MS);
    }
  }

  #up(store: Store): void {
    if (this.fault !== undefined) this.#log.info(`The ledger ${store.place} is back.`);
    this.store = store;
    this.fault = undefined;
    this.isUnusable = false;
    this.#attempted();
    this.#events.ready();
  }

  #down(fault: string): void {
    if (fault !== this.fault) this.#log.error(`${fault} Traffic goes on; its records wait in memory.`);
    this.store = undefined;
    this.fault = fault;
    this.#attempted();
  }

  async #pause(ms: number): Promise<void> {
    await sleep(ms, undefined, { ref: false, signal: this.#closing.signal }).catch(() => {});
  }
}
