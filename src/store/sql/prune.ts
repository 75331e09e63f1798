import { atFormat } from './schema.ts';
import { type Database, raw, type Sql, sql } from './sql.ts';
import { DAY_MS, MINUTE_MS } from './totals.ts';
import { foldUsage, USAGE_KEPT_MS } from './usage.ts';

export interface Retention {
  readonly ms: number;
  /** The most requests, and the most decisions, that are kept. Beyond that the oldest go, however recent they are. */
  readonly rows: number;
  /** The most stopped sessions that are kept. They are kept for longer than other sessions. */
  readonly stops: number;
  /** The most people whose names are kept. Those seen longest ago go first. */
  readonly users: number;
}

export const DEFAULT_BOUNDS = { rows: 2_000_000, stops: 100_000, users: 100_000 };
/** Pruning a stopped session lets it run again, so a short retention does not apply to it. */
const STOP_KEPT_MS = 30 * DAY_MS;
const STEP_ROWS = 500;

/** Deletes a few hundred old rows from each table, in a short transaction each. True if there may be more. */
export async function pruneStep(db: Database, retention: Retention, now: number): Promise<boolean> {
  const expired = Math.round(now - retention.ms);
  const [edges] = await db.read<Record<'requests' | 'decisions' | 'stops' | 'users', number | null>>(sql`SELECT
    (SELECT max(seq) FROM uhaa_requests) - ${retention.rows} AS requests,
    (SELECT max(seq) FROM uhaa_decisions) - ${retention.rows} AS decisions,
    (SELECT last_seen_at FROM uhaa_sessions WHERE attention = 2
      ORDER BY last_seen_at DESC LIMIT 1 OFFSET ${retention.stops}) AS stops,
    (SELECT seen_at FROM uhaa_users ORDER BY seen_at DESC LIMIT 1 OFFSET ${retention.users}) AS users`);
  const surplus = { requests: edges?.requests ?? 0, decisions: edges?.decisions ?? 0 };
  // Past `retention.rows` requests, the sessions last seen before the oldest request that is kept go as well.
  const [oldest] = await db.read<{ at: number }>(sql`SELECT at FROM uhaa_requests
    WHERE seq > ${surplus.requests} AND ${surplus.requests > 0 ? sql`true` : sql`false`} ORDER BY seq LIMIT 1`);
  const sessionsExpired = Math.max(expired, Math.min(oldest?.at ?? 0, now));
  const stopsExpired = Math.min(expired, now - STOP_KEPT_MS);
  const usageExpired = Math.min(expired, now - USAGE_KEPT_MS) - DAY_MS;
  // A session that an operator killed by name stays for good. Its sub-agents' stops name it in their evidence.
  const isPrunableStop = sql`attention = 2 AND (stop_code <> 'manual_kill' OR stop_evidence IS NOT NULL)`;
  const explainsStop = sql`effect = 'stopped' AND EXISTS (SELECT 1 FROM uhaa_sessions
    WHERE id = uhaa_decisions.session AND stop_at = uhaa_decisions.at)`;

  const doomed: readonly [table: string, key: string, condition: Sql][] = [
    ['uhaa_requests', 'seq', sql`at < ${expired}`],
    ['uhaa_requests', 'seq', sql`seq <= ${surplus.requests}`],
    ['uhaa_sessions', 'seq', sql`attention IN (0, 1) AND last_seen_at < ${sessionsExpired}`],
    ['uhaa_sessions', 'seq', sql`${isPrunableStop} AND last_seen_at < ${stopsExpired} AND stop_at < ${stopsExpired}`],
    ['uhaa_sessions', 'seq', sql`${isPrunableStop} AND last_seen_at <= ${edges?.stops ?? -1}`],
    ['uhaa_decisions', 'seq', sql`at < ${expired} AND NOT (${explainsStop})`],
    ['uhaa_decisions', 'seq', sql`seq <= ${surplus.decisions} AND NOT (${explainsStop})`],
    ['uhaa_grants', 'id', sql`expires_at < ${expired}`],
    // A lapsed question goes at once, with its call. One that ended is kept for an hour, to tell a late answer why.
    ['uhaa_questions', 'id', sql`held_until < ${db.dialect.now} - CASE WHEN outcome IS NULL THEN 0 ELSE 3600000 END`],
    ['uhaa_findings', 'seq', sql`at < ${stopsExpired}`],
    ['uhaa_sign_outs', 'claim', sql`expires_at < ${now}`],
    ['uhaa_traffic', 'minute', sql`minute < ${expired - MINUTE_MS}`],
    ['uhaa_usage', 'day', sql`day < ${usageExpired}`],
    ['uhaa_users', 'id', sql`seen_at <= ${Math.max(usageExpired, edges?.users ?? 0)}`],
    ['uhaa_reservations', 'expires_at', sql`expires_at < ${db.dialect.now} - ${10 * MINUTE_MS}`],
    ['uhaa_writers', 'id', sql`seen_at < ${now - 30 * DAY_MS}`],
  ];
  const lapsed = sql`block_until IS NOT NULL AND block_until < ${now}`;
  if ((await db.read(sql`SELECT 1 FROM uhaa_sessions WHERE ${lapsed} LIMIT 1`)).length > 0) {
    await db.transact([atFormat(db), sql`UPDATE uhaa_sessions SET block = NULL, block_until = NULL WHERE ${lapsed}`]);
  }
  await foldUsage(db, now);
  let hasMore = false;
  for (const [table, key, condition] of doomed) {
    const some = sql`SELECT ${raw(key)} FROM ${raw(table)} WHERE ${condition} LIMIT ${STEP_ROWS}`;
    // Looking first keeps an idle ledger from taking the write lock.
    const [found] = await db.read<{ total: number }>(sql`SELECT count(*) AS total FROM (${some}) AS doomed`);
    if (!found?.total) continue;
    const isDone = await db.transact([atFormat(db), sql`DELETE FROM ${raw(table)} WHERE ${raw(key)} IN (${some})`]);
    hasMore ||= isDone && found.total === STEP_ROWS;
  }
  return hasMore;
}
