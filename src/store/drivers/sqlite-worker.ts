// The thread that owns one SQLite connection. It never waits for a lock: its caller tries again, and reads go on.
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { parentPort, workerData } from 'node:worker_threads';
import type Libsql from 'libsql';
import type { Sql } from '../sql/sql.ts';

export type WorkerJob =
  { readonly kind: 'read'; readonly query: Sql } | { readonly kind: 'transact'; readonly statements: readonly Sql[] };

export type WorkerReply =
  { readonly result: unknown } | { readonly failure: { readonly code: string; readonly message: string } };

const file: string = workerData;
// libsql is slow to free statements, so each is prepared once and kept. There are few, and none comes from a client.
const prepared = new Map<string, Libsql.Statement>();
let opened: { readonly connection: Libsql.Database; readonly inode: number } | undefined;

/** libsql is a native module, and has no build for some machines, such as Windows on Arm. */
function loadSqlite(): typeof Libsql {
  try {
    return createRequire(import.meta.url)('libsql');
  } catch (error) {
    const [message] = (error as Error).message.split('\n');
    throw Object.assign(new Error(message), { code: 'NO_BUILD' });
  }
}

function statementFor(connection: Libsql.Database, text: string): Libsql.Statement {
  const statement = prepared.get(text) ?? connection.prepare(text);
  prepared.set(text, statement);
  return statement;
}

/** libsql binds every number as a float, so integers are passed as BigInt to keep their arithmetic exact. */
function bound({ values }: Sql): unknown[] {
  return values.map((value) => (typeof value === 'number' && Number.isSafeInteger(value) ? BigInt(value) : value));
}

function transact(connection: Libsql.Database, statements: readonly Sql[]): boolean {
  connection.exec('BEGIN IMMEDIATE');
  try {
    for (const step of statements) {
      const statement = statementFor(connection, step.text);
      if (!step.required) statement.run(bound(step));
      else if (statement.all(bound(step)).length === 0) return false;
    }
    connection.exec('COMMIT');
    return true;
  } finally {
    if (connection.inTransaction) connection.exec('ROLLBACK');
  }
}

function perform(job: WorkerJob): unknown {
  opened ??= { inode: statSync(file).ino, connection: new (loadSqlite())(file) };
  if (job.kind === 'read') return statementFor(opened.connection, job.query.text).all(bound(job.query));
  // SQLite would go on writing to a file that has been deleted.
  if (statSync(file).ino !== opened.inode) throw new Error('the file was replaced');
  return transact(opened.connection, job.statements);
}

function answer(job: WorkerJob): WorkerReply {
  try {
    return { result: perform(job) };
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    return { failure: { code, message } };
  }
}

parentPort?.on('message', (job: WorkerJob | 'close') => {
  if (job !== 'close') return parentPort?.postMessage(answer(job));
  opened?.connection.close();
  parentPort?.close();
});
