// Daily totals by client, person, model, agent and upstream. They outlive the rows that they were added up from.

import { storable } from './columns.ts';
import { SUMS } from './read-fleet.ts';
import { ofClient } from './read-sessions.ts';
import { atFormat } from './schema.ts';
import { type Database, joined, type Queryable, raw, type Sql, sql } from './sql.ts';
import { DAY_MS, startOf, type TrafficTotals } from './totals.ts';
import { USER_LABELS } from './users.ts';

export const USAGE_FIELDS = ['client', 'user', 'model', 'agent', 'upstream', 'day'] as const;
export type UsageField = (typeof USAGE_FIELDS)[number];
type NameField = Exclude<UsageField, 'day'>;
export type UsageTotals = TrafficTotals & Partial<Record<NameField, string> & { day: number }>;

/** A name that is given, such as `model`, keeps only the rows that have it. */
export interface UsageQuery extends Readonly<Partial<Record<NameField, string | undefined>>> {
  readonly by: readonly UsageField[];
  readonly since: number;
  /** The start of the first UTC day that is left out. */
  readonly until?: number | undefined;
}

/** Thirteen months of any length. */
export const USAGE_KEPT_MS = 397 * DAY_MS;
/**
 * Clients choose the names of models, agents and people. If a day has more rows than this, the cheapest are merged
 * under "(other)".
 */
const ROWS_A_DAY = 10_000;

const COUNTS = ['requests', 'input_tokens', 'output_tokens', 'usd', 'unpriced', 'estimated', 'refused', 'ungoverned'];
const KEYS = ['client', 'day', 'model', 'agent', 'upstream', 'user_id'];
const KEY = raw(KEYS.join(', '));
const COLUMNS = raw([...KEYS, ...COUNTS].join(', '));

/** Adds rows that have these columns to the totals. */
export function usageWrite(rows: Sql): Sql {
  return sql`INSERT INTO uhaa_usage AS kept (${COLUMNS})
    SELECT ${raw([...KEYS, ...COUNTS.map((count) => `sum(${count})`)].join(', '))}
    FROM (${rows}) AS added WHERE true GROUP BY ${KEY}
    ON CONFLICT (${KEY})
    DO UPDATE SET ${raw(COUNTS.map((count) => `${count} = kept.${count} + excluded.${count}`).join(', '))}`;
}

/** Rows of `uhaa_requests`, in the columns of the totals. */
export function usageOfRequests(condition: Sql): Sql {
  return sql`SELECT client, at - at % ${raw(String(DAY_MS))} AS day, model,
      coalesce((SELECT agent FROM uhaa_sessions WHERE seq = session_seq), '') AS agent,
      coalesce(upstream, '') AS upstream, coalesce(user_id, '') AS user_id, 1 AS requests, input_tokens, output_tokens,
      coalesce(usd, 0) AS usd, CASE WHEN usd IS NULL THEN 1 ELSE 0 END AS unpriced, estimated,
      CASE WHEN outcome = 'refused' THEN 1 ELSE 0 END AS refused, ungoverned
    FROM uhaa_requests WHERE ${condition}`;
}

/**
 * Returns totals with the most expensive first, or in order of day if `day` is the first field. A start in the middle
 * of a day is exact only while that day's requests are kept.
 */
export async function usageTotals(db: Queryable, query: UsageQuery): Promise<UsageTotals[]> {
  const { by, since, until = Number.MAX_SAFE_INTEGER, client } = query;
  const firstDay = startOf(since, DAY_MS);
  const [oldest] = await db.read<{ at: number | null }>(sql`SELECT min(at) AS at FROM uhaa_requests`);
  const isSplit = since > firstDay && (oldest?.at ?? since) < since;
  const wholeDaysFrom = isSplit ? firstDay + DAY_MS : firstDay;
  const own = client === undefined ? sql`true` : ofClient(client);
  const sources = [
    sql`SELECT ${COLUMNS} FROM uhaa_usage WHERE day >= ${wholeDaysFrom} AND day < ${until} AND ${own}`,
    ...(isSplit
      ? [usageOfRequests(sql`at >= ${Math.ceil(since)} AND at < ${Math.min(wholeDaysFrom, until)} AND ${own}`)]
      : []),
  ];
  const used = sql`(${joined(sources, ' UNION ALL ')}) AS used`;
  const named =
    by.includes('user') || query.user !== undefined
      ? sql`(SELECT used.*, coalesce(label, CASE WHEN user_id = '' THEN '' ELSE '(other)' END) AS "user"
          FROM ${used} LEFT JOIN ${USER_LABELS} ON labels.id = user_id) AS named`
      : used;
  const filters = (['user', 'model', 'agent', 'upstream'] as const).flatMap((field) => {
    const wanted = query[field];
    return wanted === undefined ? [] : sql`${raw(`"${field}"`)} = ${storable(wanted)}`;
  });
  // `user` is a reserved word in PostgreSQL.
  const fields = raw(by.map((field) => `"${field}"`).join(', '));
  return db.read(sql`SELECT ${fields}, ${SUMS}, sum(refused) AS refused, sum(ungoverned) AS ungoverned
    FROM ${named} WHERE ${joined([sql`true`, ...filters], ' AND ')} GROUP BY ${fields}
    ORDER BY ${raw(by[0] === 'day' ? 'day, ' : '')}sum(usd) DESC, sum(input_tokens + output_tokens) DESC, ${fields}`);
}

export async function foldUsage(db: Database, now: number): Promise<void> {
  const crowded = await db.read<{ day: number }>(sql`SELECT day FROM uhaa_usage WHERE day >= ${now - 2 * DAY_MS}
    GROUP BY day HAVING count(*) > ${ROWS_A_DAY}`);
  for (const { day } of crowded) {
    // This avoids `NOT IN`, with which SQLite would compare each row with every row that is kept.
    const lesser = sql`day = ${day} AND (${KEY}) IN (
      SELECT ${KEY} FROM uhaa_usage WHERE day = ${day} AND model <> '(other)'
      ORDER BY usd DESC, input_tokens + output_tokens DESC, ${KEY} LIMIT ${10 * ROWS_A_DAY} OFFSET ${ROWS_A_DAY / 2})`;
    await db.transact([
      atFormat(db),
      usageWrite(sql`SELECT client, '(other)' AS model, '(other)' AS agent, upstream, day,
          CASE WHEN user_id = '' THEN '' ELSE '(other)' END AS user_id, ${raw(COUNTS.join(', '))}
        FROM uhaa_usage WHERE ${lesser}`),
      sql`DELETE FROM uhaa_usage WHERE ${lesser}`,
    ]);
  }
}
