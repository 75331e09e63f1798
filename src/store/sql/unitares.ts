// What the ledger keeps of UNITARES: the blocks that a proxy sees, and the findings that are still open there.

import type { SessionBlock } from '../types.ts';
import { json, RowSet, storable, text, whole } from './columns.ts';
import { type Queryable, required, type Sql, type SqlDialect, sql } from './sql.ts';
import { DAY_MS } from './totals.ts';

/** Identities end with their process, so a block lapses unless that process renews it. */
export const BLOCK_LEASE_MS = 15_000;

export interface FindingPart {
  readonly session: string;
  readonly topic: string;
  readonly at: number;
}

const BLOCKS = new RowSet<readonly [string, SessionBlock | null]>({
  id: text(([id]) => id),
  block: json(([, block]) => block ?? {}),
});
const PARTS = new RowSet<FindingPart>({
  session: text(({ session }) => session),
  topic: text(({ topic }) => topic),
  at: whole(({ at }) => at),
});

export function blockWrite(dialect: SqlDialect, blocks: ReadonlyMap<string, SessionBlock | null>): Sql {
  return sql`UPDATE uhaa_sessions AS kept SET block = incoming.block,
      block_until = CASE WHEN incoming.block IS NOT NULL THEN CAST(${Date.now() + BLOCK_LEASE_MS} AS BIGINT) END
    FROM ${BLOCKS.from(dialect, [...blocks])} WHERE kept.id = incoming.id`;
}

export function findingWrite(dialect: SqlDialect, server: string, id: string, parts: readonly FindingPart[]): Sql {
  return sql`INSERT INTO uhaa_findings (id, server, ${PARTS.names})
    SELECT CAST(${storable(id)} AS TEXT), CAST(${storable(server)} AS TEXT), * FROM ${PARTS.from(dialect, parts)}`;
}

/** The findings whose incidents have all since been resumed, lifted, granted, approved or dismissed. */
export function settledFindings(db: Queryable, server: string): Promise<{ id: string; session: string }[]> {
  return db.read(sql`SELECT id, min(session) AS session FROM uhaa_findings AS part WHERE server = ${storable(server)}
    AND id <> '' GROUP BY id HAVING count(*) = sum(CASE WHEN topic = '' OR EXISTS (
      SELECT 1 FROM uhaa_decisions AS later WHERE later.session = part.session AND later.at >= part.at AND (
        effect = 'resumed' OR (effect = 'lifted' AND topic = 'loop')
        OR (effect IN ('approved', 'granted') AND evidence LIKE '%"' || topic || '"%'))
    ) THEN 1 ELSE 0 END) LIMIT 100`);
}

/**
 * The last day's kills that no process has claimed for filing. A claim is a row of `uhaa_findings` with an empty id.
 */
export function unclaimedKills(server: string): Sql {
  return sql`SELECT id AS session, stop_code AS topic, stop_at AS at FROM uhaa_sessions AS killed
    WHERE attention = 2 AND last_seen_at > ${Date.now() - 30 * DAY_MS} AND stop_code = 'manual_kill'
      AND stop_at > ${Date.now() - DAY_MS} AND stop_evidence IS NULL AND NOT EXISTS (SELECT 1 FROM uhaa_findings
        WHERE server = ${storable(server)} AND session = killed.id AND at = killed.stop_at)`;
}

export function killClaim(server: string, session: string): Sql {
  return required(sql`INSERT INTO uhaa_findings (id, server, session, topic, at)
    SELECT '', CAST(${storable(server)} AS TEXT), * FROM (${unclaimedKills(server)}) AS kills
    WHERE session = ${session} RETURNING 1`);
}
