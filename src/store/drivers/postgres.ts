import { unescape as decoded } from 'node:querystring';
import pg from 'pg';
import { describeError, errorCode } from '../../base/errors.ts';
import { type Database, type Lock, raw, type Sql, type SqlDialect, StoreError, sql } from '../sql/sql.ts';

/** Advisory locks, in the space named "uhaa" in ASCII. */
const LOCKS: Record<Lock, string> = { ledger: '1969774945, 1', reservations: '1969774945, 2' };
const NUMERIC_TYPES = new Set<number>([pg.types.builtins.INT8, pg.types.builtins.NUMERIC]);

const POSTGRES: SqlDialect = {
  serial: 'BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY',
  key: 'TEXT COLLATE "C"',
  generated: 'STORED',
  greatest: raw('greatest'),
  now: raw('CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)'),
  format: raw('(SELECT coalesce(max(version), 0) FROM uhaa_format)'),
  bootstrap: [raw('CREATE TABLE IF NOT EXISTS uhaa_format (version INTEGER PRIMARY KEY)')],
  setFormat: (version) => [sql`INSERT INTO uhaa_format (version) VALUES (${version})`],
  elements: (json) => sql`jsonb_array_elements(CAST(${json} AS jsonb))`,
};

class PostgresDatabase implements Database {
  readonly dialect = POSTGRES;
  readonly place: string;
  readonly #secrets: readonly string[];
  readonly #reads: pg.Pool;
  /** One connection for each lock: more would only wait in the server, and none of them can starve a read. */
  readonly #writes: Record<Lock, pg.Pool>;

  constructor(url: string, timeoutMs: number) {
    this.#secrets = passwordsIn(url);
    this.place = placeOf(url);
    this.#reads = poolFor(url, 4, timeoutMs);
    this.#writes = { ledger: poolFor(url, 1, timeoutMs), reservations: poolFor(url, 1, timeoutMs) };
  }

  async inspect(): Promise<number> {
    const [found] = await this.read<{ ours: boolean }>(sql`SELECT to_regclass('uhaa_format') IS NOT NULL AS ours`);
    if (!found?.ours) return 0;
    const [format] = await this.read<{ version: number }>(sql`SELECT ${POSTGRES.format} AS version`);
    return format?.version ?? 0;
  }

  async read<Row>(query: Sql): Promise<Row[]> {
    try {
      return (await this.#reads.query(numbered(query))).rows;
    } catch (error) {
      throw this.#explain(error);
    }
  }

  async transact(statements: readonly Sql[], lock: Lock = 'ledger'): Promise<boolean> {
    let client: pg.PoolClient | undefined;
    try {
      client = await this.#writes[lock].connect();
      await client.query(opening(lock));
      const isDone = await runAll(client, statements);
      await client.query(isDone ? 'COMMIT' : 'ROLLBACK');
      client.release();
      return isDone;
    } catch (error) {
      // Dropping the connection rolls back, also where the server no longer answers.
      client?.release(true);
      throw this.#explain(error);
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#reads, ...Object.values(this.#writes)].map((pool) => pool.end()));
  }

  #explain(error: unknown): StoreError {
    const cause = this.#secrets.reduce((text, secret) => text.replaceAll(secret, '***'), describeError(error));
    const ledger = `The ledger at ${this.place}`;
    const state = error instanceof pg.DatabaseError ? (errorCode(error) ?? '') : '';
    if (/^(22|23|54)/.test(state)) return new StoreError('rejected', `${ledger} rejected a row (${cause}).`);
    if (/^(55P03|53100|40)/.test(state)) {
      return new StoreError(
        'blocked',
        `${ledger} cannot be written (${cause}). Check the server's locks and free space.`,
      );
    }
    return new StoreError(
      'unreachable',
      `${ledger} cannot be used (${cause}). Check the server and the \`store\` setting.`,
    );
  }
}

/** Connects, reading `sslmode` as libpq does. `prefer` and `allow` go without TLS if the server has none. */
export async function connectPostgres(url: string, timeoutMs: number): Promise<Database> {
  const mode = /[?&]sslmode=(prefer|allow|require|verify-ca)(?=&|$)/.exec(url)?.[1];
  // The driver supports `verify-ca` only with `sslrootcert`. Without that, the stricter `verify-full` is used.
  const isStrict = mode === 'verify-ca' && !url.includes('sslrootcert=');
  const as = (used: string): Database =>
    new PostgresDatabase(url.replace(`sslmode=${mode}`, `sslmode=${used}&uselibpqcompat=true`), timeoutMs);
  if (mode !== 'prefer' && mode !== 'allow') return as(isStrict ? 'verify-full' : (mode ?? ''));
  const secure = as('prefer');
  try {
    await secure.read(sql`SELECT 1`);
    return secure;
  } catch (error) {
    await secure.close();
    if (/does not support SSL/.test(describeError(error))) return as('disable');
    throw error;
  }
}

function poolFor(connectionString: string, max: number, timeoutMs: number): pg.Pool {
  const pool = new pg.Pool({
    connectionString,
    max,
    fallback_application_name: 'uhaa-proxy',
    connectionTimeoutMillis: 5000,
    query_timeout: timeoutMs,
    idleTimeoutMillis: 60_000,
    allowExitOnIdle: true,
    keepAlive: true,
    types: {
      getTypeParser: (type, format) => (NUMERIC_TYPES.has(type) ? Number : pg.types.getTypeParser(type, format)),
    },
  });
  // A lost connection fails its next query, which reports it. Without a listener, the error event would end the
  // process.
  pool.on('error', () => {});
  pool.on('connect', (client) => client.on('error', () => {}));
  return pool;
}

/** A replica that freezes while it holds a lock is cut off. Reservations need not outlive a crash of the server. */
function opening(lock: Lock): string {
  return `BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '5s';
    SET LOCAL idle_in_transaction_session_timeout = '4s';
    ${lock === 'reservations' ? 'SET LOCAL synchronous_commit = off;' : ''}
    SELECT pg_advisory_xact_lock(${LOCKS[lock]})`;
}

async function runAll(client: pg.PoolClient, statements: readonly Sql[]): Promise<boolean> {
  for (const statement of statements) {
    const { rows } = await client.query(numbered(statement));
    if (statement.required && rows.length === 0) return false;
  }
  return true;
}

function numbered({ text, values }: Sql): pg.QueryConfig {
  let count = 0;
  return { text: text.replaceAll('?', () => `$${++count}`), values: [...values] };
}

function placeOf(url: string): string {
  const parsed = URL.parse(url);
  // An unescaped `/`, `?` or `#` in a password makes part of it look like the host or the path.
  if (!parsed || `${parsed.pathname}${parsed.search}${parsed.hash}`.includes('@')) return 'the PostgreSQL URL';
  return `postgres://${parsed.host}${parsed.pathname}`;
}

function passwordsIn(url: string): string[] {
  const written = [/^[^:]+:\/\/[^:]*:(.*)@/.exec(url)?.[1], /[?&]password=([^&]*)/.exec(url)?.[1]];
  return written.flatMap((password) => (password ? [password, decoded(password)] : []));
}
