// Daily totals by client, model, agent and upstream. They outlive the rows that they were added up from.

import { SUMS } from './read-fleet.ts';
import { ofClient } from './read-sessions.ts';
import { atFormat } from './schema.ts';
import { type Database, joined, type Queryable, raw, type Sql, sql } from './sql.ts';
import { DAY_MS, startOf, type TrafficTotals } from './totals.ts';

export const USAGE_FIELDS = ['client', 'model', 'agent', 'upstream', 'day'] as const;
export type UsageField = (typeof USAGE_FIELDS)[number];
export type UsageTotals = TrafficTotals & Partial<Record<Exclude<UsageField, 'day'>, string> & { day: number }>;

export interface UsageQuery {
  readonly by: readonly UsageField[];
  readonly since: number;
  /** The start of the first UTC day that is left out. */
  readonly until?: number | undefined;
  readonly client?: string | undefined;
}

/** Thirteen months of any length. */
export const USAGE_KEPT_MS = 397 * DAY_MS;
/** Clients choose the names of models and agents. Past this many rows in a day, the lesser half lose theirs. */
const ROWS_A_DAY = 10_000;

const COUNTS = ['requests', 'input_tokens', 'output_tokens', 'usd', 'unpriced', 'estimated', 'refused', 'ungoverned'];
const COLUMNS = raw([...USAGE_FIELDS, ...COUNTS].join(', '));

/** Adds rows that have these columns to the totals. */
export function usageWrite(rows: Sql): Sql {
  return sql`INSERT INTO uhaa_usage AS kept (${COLUMNS})
    SELECT ${raw([...USAGE_FIELDS, ...COUNTS.map((count) => `sum(${count})`)].join(', '))}
    FROM (${rows}) AS added WHERE true GROUP BY ${raw(USAGE_FIELDS.join(', '))}
    ON CONFLICT (client, day, model, agent, upstream, user_id)
    DO UPDATE SET ${raw(COUNTS.map((count) => `${count} = kept.${count} + excluded.${count}`).join(', '))}`;
}

/** Rows of `uhaa_requests`, in the columns of the totals. */
export function usageOfRequests(condition: Sql): Sql {
  return sql`SELECT client, model, coalesce((SELECT agent FROM uhaa_sessions WHERE seq = session_seq), '') AS agent,
      coalesce(upstream, '') AS upstream, at - at % ${raw(String(DAY_MS))} AS day, 1 AS requests, input_tokens, output_tokens,
      coalesce(usd, 0) AS usd, CASE WHEN usd IS NULL THEN 1 ELSE 0 END AS unpriced, estimated,
      CASE WHEN outcome = 'refused' THEN 1 ELSE 0 END AS refused, ungoverned
    FROM uhaa_requests WHERE ${condition}`;
}

/** The dearest first, or by day where that comes first. A start in mid-day is exact while that day's rows are kept. */
export async function usageTotals(
  db: Queryable,
  { by, since, until = Number.MAX_SAFE_INTEGER, client }: UsageQuery,
): Promise<UsageTotals[]> {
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
  const fields = raw(by.join(', '));
  return db.read(sql`SELECT ${fields}, ${SUMS}, sum(refused) AS refused, sum(ungoverned) AS ungoverned
    FROM (${joined(sources, ' UNION ALL ')}) AS used GROUP BY ${fields}
    ORDER BY ${raw(by[0] === 'day' ? 'day, ' : '')}sum(usd) DESC, sum(input_tokens + output_tokens) DESC, ${fields}`);
}

export async function foldUsage(db: Database, now: number): Promise<void> {
  const crowded = await db.read<{ day: number }>(sql`SELECT day FROM uhaa_usage WHERE day >= ${now - 2 * DAY_MS}
    GROUP BY day HAVING count(*) > ${ROWS_A_DAY}`);
  for (const { day } of crowded) {
    // Not `NOT IN` the greater half: for rows of several values, SQLite would compare each row with all of those.
    const lesser = sql`day = ${day} AND (client, model, agent, upstream) IN (
      SELECT client, model, agent, upstream FROM uhaa_usage WHERE day = ${day} AND model <> '(other)'
      ORDER BY usd DESC, requests DESC, client, model, agent, upstream LIMIT ${10 * ROWS_A_DAY} OFFSET ${ROWS_A_DAY / 2})`;
    await db.transact([
      atFormat(db),
      usageWrite(sql`SELECT client, '(other)' AS model, '(other)' AS agent, upstream, day, ${raw(COUNTS.join(', '))}
        FROM uhaa_usage WHERE ${lesser}`),
      sql`DELETE FROM uhaa_usage WHERE ${lesser}`,
    ]);
  }
}
