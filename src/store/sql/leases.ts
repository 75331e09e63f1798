import { type Period, startOfPeriod } from '../../policy/budget.ts';
import type { Claim, Slice } from '../types.ts';
import { amount, flag, RowSet, real, text, whole } from './columns.ts';
import { atFormat } from './schema.ts';
import { type Database, raw, type Sql, type SqlDialect, sql } from './sql.ts';

/**
 * A slice is the part of a budget that one process may spend. It lapses this long after that process last renewed it.
 */
const LEASE_MS = 5000;
/** Besides what it asks for, a process gets this part of what is free, so slices shrink as the cap comes near. */
const SPARE_PARTS = 8;

const CLAIMS = new RowSet<Claim>({
  scope: text(({ scope }) => scope),
  subject: text(({ key }) => key),
  spender: text(({ spender, key }) => spender?.client ?? key),
  person: text(({ spender }) => spender?.user ?? null),
  since: whole(({ scope }) => (scope === 'session' ? null : startOfPeriod(scope satisfies Period, Date.now()))),
  // A cap is only compared and never summed, so it is not limited to the largest amount.
  cap_tokens: { type: 'DOUBLE PRECISION', of: ({ cap }) => cap.tokens ?? null },
  cap_usd: real(({ cap }) => cap.usd ?? null),
  held_tokens: whole(({ held }) => amount(held.tokens)),
  held_usd: real(({ held }) => held.usd),
  asks: flag(({ wanted }) => wanted !== undefined),
  wanted_tokens: whole(({ wanted }) => amount(wanted?.tokens ?? 0) + 1),
  wanted_usd: real(({ wanted }) => wanted?.usd ?? 0),
});

type SliceRow = Pick<Slice, 'scope'> & { subject: string } & Record<
    `${'own' | 'spent' | 'others'}_${'tokens' | 'usd'}`,
    number
  >;

/** Sets this process's slices. All that it has spent must be in the store by now. */
export async function lease(db: Database, writer: string, claims: readonly Claim[]): Promise<Slice[]> {
  const { dialect } = db;
  const slice = (unit: string): Sql => {
    const free = `(cap_${unit} - spent_${unit} - others_${unit} - held_${unit})`;
    const asked = `(wanted_${unit} + ${free} / ${SPARE_PARTS})`;
    return raw(
      `held_${unit} + CASE WHEN asks = 0 OR coalesce(${free}, 0) <= 0 THEN 0 WHEN ${asked} < ${free} THEN ${asked} ELSE ${free} END`,
    );
  };
  // A single statement reads spend and slices at the same moment. A slice shrinks only after its spend is stored, so
  // none is missed.
  const claim = sql`INSERT INTO uhaa_reservations (writer, id, scope, subject, tokens, usd, expires_at)
    SELECT ${writer}, '', scope, subject, CAST(${slice('tokens')} AS BIGINT), ${slice('usd')}, ${dialect.now} + ${LEASE_MS}
    FROM ${standing(dialect, writer, claims)} WHERE true
    ON CONFLICT (writer, id, scope, subject)
    DO UPDATE SET tokens = excluded.tokens, usd = excluded.usd, expires_at = excluded.expires_at`;
  const dropEmpty = sql`DELETE FROM uhaa_reservations WHERE writer = ${writer} AND tokens = 0 AND usd = 0`;
  await db.transact([atFormat(db), claim, dropEmpty], 'reservations');
  const rows =
    await db.read<SliceRow>(sql`SELECT standing.*, coalesce(own.tokens, 0) AS own_tokens, coalesce(own.usd, 0) AS own_usd
    FROM ${standing(dialect, writer, claims)} LEFT JOIN uhaa_reservations AS own
      ON own.writer = ${writer} AND own.scope = standing.scope AND own.subject = standing.subject`);
  return rows.map((row) => ({
    scope: row.scope,
    key: row.subject,
    amount: { tokens: row.own_tokens, usd: row.own_usd },
    spent: { tokens: row.spent_tokens, usd: row.spent_usd },
    others: { tokens: row.others_tokens, usd: row.others_usd },
  }));
}

/** Each claim with what has been spent against its cap, and what other processes hold. */
function standing(dialect: SqlDialect, writer: string, claims: readonly Claim[]): Sql {
  const spent = (ofSession: string, ofDay: string): Sql => sql`coalesce(CASE WHEN scope = 'session'
    THEN (SELECT ${raw(ofSession)} FROM uhaa_sessions WHERE id = subject)
    WHEN person IS NULL THEN (SELECT sum(${raw(ofDay)}) FROM uhaa_usage WHERE client = spender AND day >= since)
    ELSE (SELECT sum(${raw(ofDay)}) FROM uhaa_usage WHERE user_id = person AND client = spender AND day >= since) END, 0)`;
  const others = (unit: string): Sql => sql`(SELECT coalesce(sum(${raw(unit)}), 0) FROM uhaa_reservations AS other
    WHERE other.scope = incoming.scope AND other.subject = incoming.subject
      AND other.expires_at > ${dialect.now} AND other.writer <> ${writer})`;
  // The limit keeps the planner from working each sum out again wherever it is used.
  return sql`(SELECT incoming.*,
      ${spent('spent_tokens', 'input_tokens + output_tokens')} AS spent_tokens, ${spent('spent_usd', 'usd')} AS spent_usd,
      ${others('tokens')} AS others_tokens, ${others('usd')} AS others_usd
    FROM ${CLAIMS.from(dialect, claims)} LIMIT ${claims.length} OFFSET 0) AS standing`;
}
