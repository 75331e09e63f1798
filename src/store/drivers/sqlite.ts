import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { describeError } from '../../base/errors.ts';
import { type Database, raw, type Sql, type SqlDialect, StoreError, sql } from '../sql/sql.ts';
import type { WorkerJob, WorkerReply } from './sqlite-worker.ts';

/** "uhaa" in ASCII, kept in the file's header. */
const APPLICATION_ID = 0x75686161;
const LOCK_WAIT_MS = 5000;
/** A larger file takes too long to check at every start, so it is checked only once it has shown damage. */
const CHECKED_BYTES = 16 * 1024 * 1024;
const damagedFiles = new Set<string>();

const PRAGMAS = [
  // A new session dirties a page of its own in two indexes, and small pages make that cheaper.
  'page_size = 1024',
  'journal_mode = WAL',
  'cache_size = -4000',
  'wal_autocheckpoint = 12000',
  'journal_size_limit = 33554432',
  'temp_store = MEMORY',
  // Deleted rows are overwritten, so that a question's call does not stay in the file after it is answered.
  'secure_delete = ON',
];

const SQLITE: SqlDialect = {
  serial: 'INTEGER PRIMARY KEY AUTOINCREMENT',
  key: 'TEXT',
  generated: 'VIRTUAL',
  greatest: raw('max'),
  now: raw("CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
  format: raw('(SELECT user_version FROM pragma_user_version)'),
  bootstrap: [],
  setFormat: (version) => [raw(`PRAGMA application_id = ${APPLICATION_ID}`), raw(`PRAGMA user_version = ${version}`)],
  // The OFFSET keeps the subquery whole, so that each element is parsed once and not once for every column.
  elements: (json) => sql`(SELECT jsonb(value) AS value FROM json_each(${json}) LIMIT -1 OFFSET 0)`,
};

interface FileFacts {
  readonly application: number;
  readonly version: number;
  readonly objects: number;
  readonly bytes: number;
}

/** A SQLite file, used through a thread of its own so that no query or lock stalls the event loop. */
export class SqliteDatabase implements Database {
  readonly dialect = SQLITE;
  readonly place: string;
  readonly #worker: Worker;
  readonly #exited: Promise<void>;
  /** The worker answers in the order asked. */
  readonly #waiting: ((answer: WorkerReply) => void)[] = [];
  #ended: WorkerReply | undefined;

  constructor(file: string) {
    this.place = file;
    this.#worker = new Worker(createRequire(import.meta.url).resolve('#sqlite-worker'), {
      workerData: file,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 2, codeRangeSizeMb: 16 },
    });
    this.#worker.on('message', (answer: WorkerReply) => {
      this.#waiting.shift()?.(answer);
      if (this.#waiting.length === 0 && !this.#ended) this.#worker.unref();
    });
    this.#worker.on('error', (error) => this.#end(describeError(error)));
    this.#exited = new Promise((resolve) => {
      this.#worker.once('exit', () => {
        const ended = this.#end('its thread ended');
        for (const settle of this.#waiting.splice(0)) settle(ended);
        resolve();
      });
    });
  }

  async inspect(): Promise<number> {
    const [found] = await this.read<FileFacts>(sql`
      SELECT application_id AS application, user_version AS version, page_count * page_size AS bytes,
        (SELECT count(*) FROM sqlite_schema) AS objects
      FROM pragma_application_id, pragma_user_version, pragma_page_count, pragma_page_size`);
    const isEmpty = found?.application === 0 && found.version === 0 && found.objects === 0;
    if (!found || !(isEmpty || found.application === APPLICATION_ID))
      throw this.#unusable("is another program's database");
    if (found.bytes <= CHECKED_BYTES || damagedFiles.has(this.place)) {
      const [check] = await this.read<{ quick_check: string }>(raw('PRAGMA quick_check(1)'));
      if (check?.quick_check !== 'ok') throw this.#unusable('is damaged');
      damagedFiles.delete(this.place);
    }
    return found.version;
  }

  async adopt(isDurable: boolean): Promise<void> {
    for (const setting of [`synchronous = ${isDurable ? 'FULL' : 'NORMAL'}`, ...PRAGMAS])
      await this.read(raw(`PRAGMA ${setting}`));
  }

  async scrub(): Promise<void> {
    await this.read(raw('PRAGMA wal_checkpoint(TRUNCATE)'));
  }

  read<Row>(query: Sql): Promise<Row[]> {
    return this.#perform({ kind: 'read', query });
  }

  transact(statements: readonly Sql[]): Promise<boolean> {
    return this.#perform({ kind: 'transact', statements });
  }

  close(): Promise<void> {
    this.#end('it was closed');
    this.#worker.ref();
    this.#worker.postMessage('close');
    return this.#exited;
  }

  async #perform<Result>(job: WorkerJob): Promise<Result> {
    const giveUpAt = performance.now() + LOCK_WAIT_MS;
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, 25)) {
      const answer = await this.#ask(job);
      if ('result' in answer) return answer.result as Result;
      const { code, message } = answer.failure;
      if (!isLocked(code) || performance.now() > giveUpAt) throw this.#explain(code, message);
      await sleep(pauseMs);
    }
  }

  #ask(job: WorkerJob): WorkerReply | Promise<WorkerReply> {
    if (this.#ended) return this.#ended;
    this.#worker.ref();
    this.#worker.postMessage(job);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #end(message: string): WorkerReply {
    this.#ended ??= { failure: { code: '', message } };
    return this.#ended;
  }

  #explain(code: string, message: string): StoreError {
    const ledger = `The ledger ${this.place}`;
    if (code === 'NO_BUILD') {
      return new StoreError(
        'unreachable',
        `${ledger} cannot be opened, because libsql, the SQLite library, has no build installed for ${process.platform} on ${process.arch} (${message}). To keep the ledger in PostgreSQL instead, set store to its URL.`,
      );
    }
    if (isLocked(code)) {
      return new StoreError('blocked', `${ledger} is locked by another program. Close that program's transaction.`);
    }
    if (/^SQLITE_(FULL|IOERR|READONLY)/.test(code)) {
      return new StoreError(
        'blocked',
        `${ledger} cannot be written (${message}). Check the disk's free space and the file's permissions.`,
      );
    }
    if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) {
      damagedFiles.add(this.place);
      return this.#unusable(`is damaged (${message})`);
    }
    if (/^SQLITE_(CONSTRAINT|TOOBIG|MISMATCH)/.test(code)) {
      return new StoreError('rejected', `${ledger} rejected a row (${message}).`);
    }
    return new StoreError(
      'unreachable',
      `${ledger} cannot be used (${message}). Check the file and its permissions, or set UHAA_HOME to another folder.`,
    );
  }

  #unusable(problem: string): StoreError {
    const fix = 'Move it away, with its -wal and -shm files, and a new ledger is made.';
    return new StoreError('unusable', `The ledger ${this.place} ${problem}, so it is left as it is. ${fix}`);
  }
}

function isLocked(code: string): boolean {
  return /^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(code);
}
