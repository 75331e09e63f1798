import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { describeError } from '../../base/errors.ts';
import { faultOf } from '../sql/sql.ts';
import type { Store } from '../store.ts';
import type { Connection } from './connection.ts';
import { type PendingBatch, rowsIn, split, WriteQueue } from './queue.ts';

const GATHER_MS = 200;
const RETRY_MS = 500;
/** A write that has taken this long is reported as a fault, though it may yet succeed. */
const STALL_MS = 2000;

/** Moves the queue to the store, one batch at a time and each exactly once. */
export class BatchWriter {
  readonly id = randomUUID();
  readonly queue = new WriteQueue();
  /** Why writes fail while the store is otherwise up. */
  fault: string | undefined;
  isAbandoned = false;
  readonly #connection: Connection;
  readonly #log: Logger;
  /**
   * Batches that have left the queue and are not yet known to be stored. The first is sent again, unchanged, until it
   * is.
   */
  readonly #pendingBatches: PendingBatch[] = [];
  #sequence = 1;
  #dropsReported = 0;
  #timer: NodeJS.Timeout | undefined;
  #isDue = false;
  #sending: Promise<void> | undefined;
  #next: Promise<void> | undefined;

  constructor(connection: Connection, log: Logger) {
    this.#connection = connection;
    this.#log = log;
  }

  get backlog(): number {
    return this.#pendingBatches.reduce((rows, { batch }) => rows + Math.max(1, rowsIn(batch)), this.queue.size);
  }

  /** Schedules a write. Call it after adding to the queue. */
  schedule(): void {
    if (this.#isDue || !this.#connection.store) return;
    if (this.fault === undefined && this.queue.isUrgent) {
      this.#isDue = true;
      // Rows that are added in the same turn of the event loop go in the same batch.
      setImmediate(() => this.flush());
    } else {
      this.#timer ??= setTimeout(() => this.flush(), this.fault === undefined ? GATHER_MS : RETRY_MS);
      if (this.fault !== undefined) this.#timer.unref();
    }
  }

  /**
   * Settles once the next batch is stored or has failed. That batch holds all that is queued now, unless there is a
   * backlog.
   */
  flush(): Promise<void> {
    if (this.#sending) {
      this.#next ??= this.#sending.then(() => {
        this.#next = undefined;
        return this.flush();
      });
      return this.#next;
    }
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#isDue = false;
    const { store } = this.#connection;
    if (!store || this.backlog === 0) return Promise.resolve();
    if (this.#pendingBatches.length === 0) this.#pendingBatches.push(this.queue.take());
    this.#sending = this.#send(store).finally(() => {
      this.#sending = undefined;
      if (this.backlog > 0) this.schedule();
    });
    return this.#sending;
  }

  reportDrops(): void {
    const { dropped } = this.queue;
    if (dropped > this.#dropsReported) this.#log.warn(`The ledger has had to drop records: ${dropped} so far.`);
    this.#dropsReported = dropped;
  }

  /** Drops what is left, and returns how many rows that was. */
  abandon(): number {
    this.isAbandoned = true;
    clearTimeout(this.#timer);
    const rows = this.backlog;
    while (this.queue.size > 0) this.#pendingBatches.push(this.queue.take());
    for (const pending of this.#pendingBatches.splice(0)) this.#drop(pending);
    return rows;
  }

  async #send(store: Store): Promise<void> {
    for (let pending = this.#pendingBatches[0]; pending; pending = this.#pendingBatches[0]) {
      const stall = setTimeout(
        () => this.#fail(`The ledger ${store.place} is locked or slow, so writes are waiting.`, false),
        STALL_MS,
      );
      try {
        await store.write(this.id, this.#sequence, pending.batch);
        this.#sequence += 1;
        this.#pendingBatches.shift();
        for (const settle of pending.settle) settle();
        if (this.fault !== undefined) this.#log.info(`The ledger ${store.place} takes writes again.`);
        this.fault = undefined;
      } catch (error) {
        const fault = faultOf(error) ?? 'rejected';
        if (fault === 'rejected') this.#isolate(pending, error);
        else {
          if (fault === 'blocked') this.#fail(describeError(error), true);
          this.#connection.report(store, error);
          return;
        }
      } finally {
        clearTimeout(stall);
      }
    }
  }

  #fail(fault: string, isCertain: boolean): void {
    if (fault === this.fault || (!isCertain && this.fault !== undefined)) return;
    this.fault = fault;
    this.#log.error(`${fault} Traffic goes on; its records wait in memory.`);
  }

  /** Splits a rejected batch, so that only the row that cannot be stored is dropped. */
  #isolate(pending: PendingBatch, error: unknown): void {
    this.#pendingBatches.shift();
    if (rowsIn(pending.batch) > 1) this.#pendingBatches.unshift(...split(pending));
    else {
      this.#drop(pending);
      this.#log.warn(`A record was dropped. ${describeError(error)}`);
    }
  }

  #drop({ batch, settle }: PendingBatch): void {
    this.queue.dropped += batch.requests.length + batch.decisions.length;
    for (const done of settle) done();
  }
}
