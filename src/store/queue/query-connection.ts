import type { StoreSettings } from '../home.ts';
import { openStore } from '../open.ts';
import { faultOf } from '../sql/sql.ts';
import type { Store } from '../store.ts';

const IDLE_MS = 60_000;

interface Opened {
  readonly store: Promise<Store>;
  users: number;
  idleTimer?: NodeJS.Timeout;
}

/** A second connection, for queries that may be slow. It is opened when needed, and closed when idle or broken. */
export class QueryConnection {
  readonly #settings: StoreSettings;
  #current: Opened | undefined;

  constructor(settings: StoreSettings) {
    this.#settings = settings;
  }

  async use<Result>(work: (store: Store) => Promise<Result>): Promise<Result> {
    this.#current ??= { store: openStore(this.#settings), users: 0 };
    const opened = this.#current;
    opened.users += 1;
    clearTimeout(opened.idleTimer);
    try {
      return await work(await opened.store);
    } catch (error) {
      if (faultOf(error) !== undefined && this.#current === opened) this.#current = undefined;
      throw error;
    } finally {
      opened.users -= 1;
      if (this.#current !== opened) await closeIfUnused(opened);
      else if (opened.users === 0) opened.idleTimer = setTimeout(() => this.close(), IDLE_MS).unref();
    }
  }

  /** Work that has begun is finished first. Later work opens a new connection. */
  async close(): Promise<void> {
    const opened = this.#current;
    this.#current = undefined;
    if (opened) await closeIfUnused(opened);
  }
}

async function closeIfUnused({ store, users, idleTimer }: Opened): Promise<void> {
  clearTimeout(idleTimer);
  if (users === 0) await (await store.catch(() => undefined))?.close();
}
