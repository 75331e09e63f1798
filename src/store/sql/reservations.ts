import type { Limit, Reservation, ReservationAnswer } from '../types.ts';
import { amount, anyOf, RowSet, real, storable, text } from './columns.ts';
import { atFormat } from './schema.ts';
import { type Database, required, type Sql, type SqlDialect, sql } from './sql.ts';
import { DAY_MS, startOf } from './totals.ts';

/** A reservation lapses this long after its process last renewed it. */
export const LEASE_MS = 5000;

const LIMITS = new RowSet<Limit>({
  scope: text((limit) => limit.scope),
  subject: text((limit) => limit.key),
  // A cap is compared, never added up, so it is not cut to size as an amount is.
  cap_tokens: { type: 'DOUBLE PRECISION', of: (limit) => limit.cap.tokens ?? null },
  cap_usd: real((limit) => limit.cap.usd ?? null),
});

export async function reserve(db: Database, writer: string, reservation: Reservation): Promise<ReservationAnswer> {
  const { dialect } = db;
  const { limits } = reservation;
  if (limits.length === 0) return 'granted';
  const id = storable(reservation.id);
  const held = (column: Sql): Sql => sql`(SELECT coalesce(sum(${column}), 0) FROM uhaa_reservations AS other
    WHERE other.scope = spending.scope AND other.subject = spending.subject AND other.expires_at > ${dialect.now}
      AND NOT (other.writer = ${writer} AND other.id = ${id}))`;
  // One statement sees spend and reservations at one moment, so a request that is being settled counts exactly once.
  const claim = sql`
    INSERT INTO uhaa_reservations (writer, id, scope, subject, tokens, usd, expires_at)
    SELECT DISTINCT ${writer}, ${id}, scope, subject, CAST(${Math.round(amount(reservation.amount.tokens))} AS BIGINT),
      CAST(${amount(reservation.amount.usd)} AS DOUBLE PRECISION), ${dialect.now} + ${LEASE_MS}
    FROM ${LIMITS.from(dialect, limits)}
    WHERE NOT EXISTS (SELECT 1 FROM ${spending(dialect, limits)}
      WHERE spent_tokens + ${held(sql`tokens`)} >= cap_tokens OR spent_usd + ${held(sql`usd`)} >= cap_usd)
    ON CONFLICT (writer, id, scope, subject) DO UPDATE SET expires_at = excluded.expires_at
    RETURNING 1`;
  if (await db.transact([atFormat(db), required(claim)], 'reservations')) return 'granted';
  const reached = await db.read(sql`SELECT 1 FROM ${spending(dialect, limits)}
    WHERE spent_tokens >= cap_tokens OR spent_usd >= cap_usd`);
  return reached.length > 0 ? 'spent' : 'wait';
}

/** Each limit with what has been spent against it. */
function spending(dialect: SqlDialect, limits: readonly Limit[]): Sql {
  return sql`(
    SELECT incoming.*, coalesce(session.spent_tokens, daily.tokens, 0) AS spent_tokens,
      coalesce(session.spent_usd, daily.usd, 0) AS spent_usd
    FROM ${LIMITS.from(dialect, limits)}
    LEFT JOIN uhaa_sessions AS session ON scope = 'session' AND session.id = subject
    LEFT JOIN uhaa_daily_spend AS daily
      ON scope = 'daily' AND daily.client = subject AND daily.day = ${startOf(Date.now(), DAY_MS)}
  ) AS spending`;
}

export function releaseWrites(dialect: SqlDialect, writer: string, ids: readonly string[]): Sql[] {
  if (ids.length === 0) return [];
  return [sql`DELETE FROM uhaa_reservations WHERE writer = ${writer} AND id IN ${anyOf(dialect, ids)}`];
}

/** Renews only what the process knows that it holds: a reservation whose answer was lost lapses. */
export function renewal(dialect: SqlDialect, writer: string, ids: readonly string[]): Sql {
  return sql`UPDATE uhaa_reservations SET expires_at = ${dialect.now} + ${LEASE_MS}
    WHERE writer = ${writer} AND id IN ${anyOf(dialect, ids)}`;
}
