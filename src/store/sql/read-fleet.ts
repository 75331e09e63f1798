import type { SessionRecord } from '../types.ts';
import { storable } from './columns.ts';
import { idStartsWith, sessionsById } from './read-sessions.ts';
import { joined, type Queryable, type Sql, sql } from './sql.ts';

/** A session that has been silent for longer is idle. */
const ACTIVE_FOR_MS = 5 * 60_000;
const MAX_DEPTH = 32;

export type SessionState = 'active' | 'idle' | 'stopped';

export interface FleetFilter {
  /** The start of an id, or part of a name, agent, client, model or stop code. Case-blind. */
  readonly search?: string | undefined;
  /**
   * `flagged`: stopped, or would have been. `brief`: not flagged, at most one request, and no sub-agents.
   * `ordinary`: the rest.
   */
  readonly kinds?: readonly ('flagged' | 'ordinary' | 'brief')[] | undefined;
}

export interface FleetQuery extends FleetFilter {
  readonly limit: number;
  readonly offset?: number | undefined;
}

export interface FleetEntry {
  readonly session: SessionRecord;
  /** 0 for a session that is listed under no parent. */
  readonly depth: number;
}

export interface FleetSummary {
  readonly sessions: number;
  readonly active: number;
  readonly stopped: number;
  readonly wouldStop: number;
  readonly requests: number;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly usd: number;
  readonly unpriced: number;
  readonly estimated: number;
}

const BRIEF = sql`requests <= 1 AND id NOT IN (SELECT parent FROM uhaa_sessions WHERE parent IS NOT NULL)`;
const KINDS = {
  flagged: sql`attention > 0`,
  ordinary: sql`(attention = 0 AND NOT (${BRIEF}))`,
  brief: sql`(attention = 0 AND ${BRIEF})`,
};

export function stateOf({ stop, lastSeenAt }: SessionRecord, now: number): SessionState {
  if (stop) return 'stopped';
  return now - lastSeenAt < ACTIVE_FOR_MS ? 'active' : 'idle';
}

/** Stopped sessions, then those that would have been, then the rest; the most recent of each first. */
export async function fleetIds(db: Queryable, query: FleetQuery): Promise<string[]> {
  const rows = await db.read<{ id: string }>(sql`SELECT id FROM uhaa_sessions WHERE ${matching(query)}
    ORDER BY attention DESC, last_seen_at DESC, seq DESC LIMIT ${query.limit} OFFSET ${query.offset ?? 0}`);
  return rows.map((row) => row.id);
}

/** These sessions and their ancestors as a tree. A family is placed where its first member is in `ids`. */
export async function fleetTree(db: Queryable, ids: readonly string[]): Promise<FleetEntry[]> {
  const sessions = new Map<string, SessionRecord>();
  let wanted = ids;
  for (let depth = 0; wanted.length > 0 && depth < MAX_DEPTH; depth++) {
    const found = await sessionsById(db, wanted);
    for (const session of found) sessions.set(session.id, session);
    wanted = [...new Set(found.flatMap(({ parent }) => (parent === null || sessions.has(parent) ? [] : parent)))];
  }

  const childrenOf = new Map<SessionRecord | undefined, SessionRecord[]>();
  const placed = new Set<SessionRecord>();
  for (const first of sessions.values()) {
    const line = new Set<SessionRecord>();
    let session: SessionRecord | undefined = first;
    while (session && !placed.has(session)) {
      placed.add(session);
      line.add(session);
      const named: SessionRecord | undefined = sessions.get(session.parent ?? '');
      // Clients name parents, so they can form a ring; it is cut where it closes.
      const parent: SessionRecord | undefined = named && line.has(named) ? undefined : named;
      const siblings = childrenOf.get(parent) ?? [];
      siblings.push(session);
      childrenOf.set(parent, siblings);
      session = parent;
    }
  }

  const entries: FleetEntry[] = [];
  const below = (parent: SessionRecord | undefined, depth: number): FleetEntry[] =>
    (childrenOf.get(parent) ?? []).map((session) => ({ session, depth })).reverse();
  const stack = below(undefined, 0);
  for (let entry = stack.pop(); entry; entry = stack.pop()) {
    entries.push(entry);
    for (const child of below(entry.session, entry.depth + 1)) stack.push(child);
  }
  return entries;
}

export async function fleetSummary(db: Queryable, filter: FleetFilter = {}): Promise<FleetSummary> {
  const [summary] = await db.read<FleetSummary>(sql`
    SELECT count(*) AS sessions,
      count(*) FILTER (WHERE attention < 2 AND last_seen_at > ${Date.now() - ACTIVE_FOR_MS}) AS active,
      count(*) FILTER (WHERE attention = 2) AS stopped,
      count(*) FILTER (WHERE attention = 1) AS "wouldStop",
      ${SUMS}
    FROM uhaa_sessions WHERE ${matching(filter)}`);
  return summary as FleetSummary;
}

/** The totals that sessions and minutes of traffic both have. */
export const SUMS = sql`coalesce(sum(requests), 0) AS requests, coalesce(sum(input_tokens), 0) AS "inputTokens",
  coalesce(sum(output_tokens), 0) AS "outputTokens", coalesce(sum(usd), 0) AS usd,
  coalesce(sum(unpriced), 0) AS unpriced, coalesce(sum(estimated), 0) AS estimated`;

function matching({ search, kinds }: FleetFilter): Sql {
  const ofKind = kinds ? joined([sql`false`, ...kinds.map((kind) => KINDS[kind])], ' OR ') : sql`true`;
  if (!search) return ofKind;
  const pattern = `%${storable(search).replace(/[!%_]/g, '!$&')}%`;
  const labels = sql`coalesce(name, '') || ' ' || coalesce(agent, '') || ' ' || client || ' ' || model || ' ' ||
    coalesce(stop_code, '') || ' ' || would_stop`;
  return sql`(${ofKind}) AND (${idStartsWith(search)} OR lower(${labels}) LIKE lower(${pattern}) ESCAPE '!')`;
}
