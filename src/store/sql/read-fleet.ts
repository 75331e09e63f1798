import { FATE_WORDS, FATES } from '../../policy/decision.ts';
import { REFUSAL_CODES, RULES } from '../../policy/rules/index.ts';
import type { SessionRecord } from '../types.ts';
import { storable } from './columns.ts';
import { idStartsWith, ofClient, sessionsById } from './read-sessions.ts';
import { joined, type Queryable, raw, type Sql, sql } from './sql.ts';

/** A session that has been silent for longer is idle. */
const ACTIVE_FOR_MS = 5 * 60_000;
const RUN_SILENT_MS = 30_000;
const NOT_ENDED = sql`coalesce(run_state, 'running') IN ('running', 'waiting')`;
const MAX_DEPTH = 32;

/** The last four are only for a `uhaa run`. It is `cut off` if uhaa itself was killed, or its machine went down. */
export type SessionState = 'active' | 'idle' | 'stopped' | 'finished' | 'failed' | 'interrupted' | 'cut off';

export interface FleetFilter {
  /** Last seen at or after this. */
  readonly since?: number | undefined;
  readonly client?: string | undefined;
  /** The start of an id, part of a name, folder, agent, client, person, model or stop code, or words of a state. Case-blind. */
  readonly search?: string | undefined;
  /**
   * `troubled`: it would have been stopped, has a flagged call, or has only failed. `flagged`: that, or `stopped`.
   * `brief`: not flagged, at most one request, and no sub-agents. `ordinary`: the rest.
   */
  readonly kinds?: readonly (keyof typeof KINDS)[] | undefined;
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

type Totals = SessionRecord['totals'];

export interface FleetSummary extends Totals {
  readonly sessions: number;
  readonly active: number;
  readonly stopped: number;
  readonly wouldStop: number;
}

const BRIEF = sql`requests <= 1 AND id NOT IN (SELECT parent FROM uhaa_sessions WHERE parent IS NOT NULL)`;
const KINDS = {
  flagged: sql`attention > 0`,
  stopped: sql`attention = 2`,
  troubled: sql`attention = 1`,
  ordinary: sql`(attention = 0 AND NOT (${BRIEF}))`,
  brief: sql`(attention = 0 AND ${BRIEF})`,
};

export function stateOf({ stop, lastSeenAt, runState }: SessionRecord, now: number): SessionState {
  if (stop) return 'stopped';
  if (runState === 'running') return now - lastSeenAt < RUN_SILENT_MS ? 'active' : 'cut off';
  if (runState !== undefined && runState !== 'waiting') return runState;
  return now - lastSeenAt < ACTIVE_FOR_MS ? 'active' : 'idle';
}

/** Stopped sessions, then the troubled, then the rest; the most recent of each first. */
export async function fleetIds(db: Queryable, query: FleetQuery): Promise<string[]> {
  const rows = await db.read<{ id: string }>(sql`SELECT id FROM uhaa_sessions WHERE ${matching(query)}
    ORDER BY attention DESC, last_seen_at DESC, seq DESC LIMIT ${query.limit} OFFSET ${query.offset ?? 0}`);
  return rows.map((row) => row.id);
}

/** Stopped and troubled sessions share the limit, so that old stops cannot hide an agent that is in trouble now. */
export async function flaggedIds(db: Queryable, limit: number, filter: FleetFilter = {}): Promise<string[]> {
  const stopped = await fleetIds(db, { ...filter, kinds: ['stopped'], limit });
  const troubled = await fleetIds(db, {
    ...filter,
    kinds: ['troubled'],
    limit: limit - Math.min(stopped.length, Math.ceil(limit / 2)),
  });
  return [...stopped.slice(0, limit - troubled.length), ...troubled];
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
      // Clients name their own parents, so the parents can form a cycle. The link that would close it is ignored.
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
      count(*) FILTER (WHERE attention < 2 AND ${NOT_ENDED} AND last_seen_at > ${Date.now() - ACTIVE_FOR_MS}) AS active,
      count(*) FILTER (WHERE attention = 2) AS stopped,
      count(*) FILTER (WHERE attention = 1 AND would_stop <> '') AS "wouldStop",
      ${SUMS}
    FROM uhaa_sessions WHERE ${matching(filter)}`);
  return summary as FleetSummary;
}

/** The totals that sessions and minutes of traffic both have. */
export const SUMS = sql`coalesce(sum(requests), 0) AS requests, coalesce(sum(input_tokens), 0) AS "inputTokens",
  coalesce(sum(output_tokens), 0) AS "outputTokens", coalesce(sum(usd), 0) AS usd,
  coalesce(sum(unpriced), 0) AS unpriced, coalesce(sum(estimated), 0) AS estimated`;

function matching({ search, kinds, since, client }: FleetFilter): Sql {
  const ofKind = joined(
    [
      kinds ? sql`(${joined([sql`false`, ...kinds.map((kind) => KINDS[kind])], ' OR ')})` : sql`true`,
      ...(since === undefined ? [] : [sql`last_seen_at >= ${since}`]),
      ...(client === undefined ? [] : [ofClient(client)]),
    ],
    ' AND ',
  );
  if (!search) return ofKind;
  const pattern = `%${storable(search).replace(/[!%_]/g, '!$&')}%`;
  const labels = sql`coalesce(name, '') || ' ' || coalesce(agent, '') || ' ' || client || ' ' || model || ' ' ||
    coalesce(user_name, '') || ' ' || coalesce(folder, '') || ' ' || coalesce(stop_code, '') || ' ' || would_stop`;
  const matches = [idStartsWith(search), sql`lower(${labels}) LIKE lower(${pattern}) ESCAPE '!'`, inStates(search)];
  return sql`(${ofKind}) AND (${joined(matches, ' OR ')})`;
}

/** Sessions whose state is shown with these words, such as "Stopped · over budget". */
function inStates(search: string): Sql {
  const words =
    search
      .toLowerCase()
      .match(/[^\s·]+/g)
      ?.join(' ') ?? '';
  const isShownIn = (shown: string): boolean => words.length > 2 && ` ${shown}`.toLowerCase().includes(` ${words}`);
  const ofRules = (state: string): string =>
    RULES.flatMap(({ code, label }) => (isShownIn(`${state} ${label}`) ? code : [])).join(' ');
  // Each is a bound value, so that the statement's text stays the same.
  const when = (shown: string, condition: Sql): Sql => sql`(${Number(isShownIn(shown))} = 1 AND ${condition})`;
  const recently = Date.now() - ACTIVE_FOR_MS;
  const wouldStop = ofRules('would stop').split(' ');
  return joined(
    [
      sql`${` ${ofRules('stopped')} `} LIKE '% ' || stop_code || ' %'`,
      ...REFUSAL_CODES.map(
        (code) => sql`(${Number(wouldStop.includes(code))} = 1 AND attention = 1 AND would_stop LIKE ${`%${code}%`})`,
      ),
      ...[...new Set(Object.values(FATES))].map((fate) =>
        when(`flagged calls ${FATE_WORDS[fate]} flagged call ${FATE_WORDS[fate]}`, raw(`${fate} > 0`)),
      ),
      when('blocked by UNITARES', sql`block IS NOT NULL`),
      when('every request failed', sql`failed > 0 AND failed = requests`),
      when('active', sql`attention = 0 AND ${NOT_ENDED} AND last_seen_at > ${recently}`),
      when('idle', sql`attention = 0 AND ${NOT_ENDED} AND last_seen_at <= ${recently}`),
      ...['finished', 'failed', 'interrupted'].map((state) => when(state, sql`run_state = ${state}`)),
    ],
    ' OR ',
  );
}
