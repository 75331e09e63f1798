import type { Fate, RefusalCode } from '../../policy/decision.ts';
import type { Grant, RunState, SessionRecord } from '../types.ts';
import { anyOf, storable } from './columns.ts';
import { type Queryable, type Sql, sql } from './sql.ts';

interface SessionRow extends Record<Fate, number> {
  id: string;
  client: string;
  user_name: string | null;
  name: string | null;
  agent: string | null;
  parent: string | null;
  model: string;
  started_at: number;
  last_seen_at: number;
  budget: string | null;
  epoch: number;
  active_ms: number;
  loop_state: string | null;
  requests: number;
  input_tokens: number;
  output_tokens: number;
  usd: number;
  unpriced: number;
  estimated: number;
  spent_tokens: number;
  spent_usd: number;
  stop_code: RefusalCode | null;
  stop_at: number;
  stop_reason: string;
  stop_evidence: string | null;
  loop_stops: number;
  would_stop: string;
  folder: string | null;
  run_state: RunState | null;
  block: string | null;
  block_until: number;
  failed: number;
  stop_active_ms: number | null;
  grants: number;
}

interface GrantRow {
  id: string;
  session: string;
  symptoms: string;
  guards: string | null;
  once: number;
  call: string | null;
  reason: string;
  expires_at: number;
}

/** The sessions that a condition on `uhaa_sessions` selects, each with its standing grants. */
export async function sessionsWhere(db: Queryable, condition: Sql): Promise<SessionRecord[]> {
  const standing = isStanding();
  const rows = await db.read<SessionRow>(sql`
    SELECT *, (SELECT count(*) FROM uhaa_grants WHERE session = uhaa_sessions.id AND ${standing}) AS grants
    FROM uhaa_sessions WHERE ${condition}`);
  const granted = rows.filter((row) => row.grants > 0).map((row) => row.id);
  const grants =
    granted.length === 0
      ? []
      : await grantsWhere(db, sql`session IN ${anyOf(db.dialect, granted)} AND ${standing} ORDER BY expires_at`);
  return rows.map((row) =>
    sessionOf(
      row,
      grants.filter((grant) => grant.session === row.id),
    ),
  );
}

/** Returns the sessions in the order of `ids`, and leaves out those that the store does not have. */
export async function sessionsById(db: Queryable, ids: readonly string[]): Promise<SessionRecord[]> {
  const found = await sessionsWhere(db, sql`id IN ${anyOf(db.dialect, ids)}`);
  const byId = new Map(found.map((session) => [session.id, session]));
  return ids.flatMap((id) => byId.get(id) ?? []);
}

export async function wasResumedSince(db: Queryable, id: string, since: number): Promise<boolean> {
  const resumes = sql`SELECT 1 FROM uhaa_decisions WHERE session = ${id} AND effect = 'resumed' AND at >= ${since}`;
  return (await db.read(resumes)).length > 0;
}

export function blockedSessions(db: Queryable): Promise<SessionRecord[]> {
  return sessionsWhere(db, sql`block_until IS NOT NULL LIMIT 50`);
}

export async function grantsWhere(db: Queryable, condition: Sql): Promise<Grant[]> {
  const rows = await db.read<GrantRow>(sql`SELECT * FROM uhaa_grants WHERE ${condition}`);
  return rows.map(({ id, session, symptoms, guards, once, call, reason, expires_at }) => ({
    id,
    session,
    symptoms: JSON.parse(symptoms),
    reason,
    expiresAt: expires_at,
    ...(guards !== null && { guards: JSON.parse(guards) }),
    ...(once === 1 && { once: true as const }),
    ...(call !== null && { call }),
  }));
}

/** A range of `id`, which an index can serve where LIKE cannot. */
export function idStartsWith(prefix: string): Sql {
  const start = storable(prefix.toLowerCase());
  return sql`(id >= ${start} AND id < ${`${start}~`})`;
}

/** Returns the session's id, and then its descendants' ids. UNION ends the recursion if parents form a cycle. */
export async function familyOf(db: Queryable, id: string): Promise<string[]> {
  const rows = await db.read<{ id: string }>(sql`
    WITH RECURSIVE family (id) AS (
      SELECT id FROM uhaa_sessions WHERE parent = ${id}
      UNION SELECT child.id FROM uhaa_sessions AS child JOIN family ON child.parent = family.id
    ) SELECT id FROM family WHERE id <> ${id}`);
  return [id, ...rows.map((row) => row.id)];
}

function isStanding(): Sql {
  return sql`revoked_at IS NULL AND expires_at > ${Date.now()}`;
}

function sessionOf(row: SessionRow, grants: readonly Grant[]): SessionRecord {
  const { id, client, name, agent, parent, model, epoch, requests, usd, unpriced, estimated } = row;
  return {
    id,
    client,
    name,
    agent,
    parent,
    ...(row.user_name !== null && { user: row.user_name }),
    ...(row.folder !== null && { folder: row.folder }),
    ...(row.run_state !== null && { runState: row.run_state }),
    model,
    startedAt: row.started_at,
    lastSeenAt: row.last_seen_at,
    budget: JSON.parse(row.budget ?? '{}'),
    epoch,
    activeMs: row.active_ms,
    loopState: row.loop_state,
    totals: { requests, inputTokens: row.input_tokens, outputTokens: row.output_tokens, usd, unpriced, estimated },
    ...(row.block !== null && row.block_until > Date.now() && { block: JSON.parse(row.block) }),
    failed: row.failed,
    flagged: { withheld: row.withheld, replaced: row.replaced, approved: row.approved, delivered: row.delivered },
    activeMsAtStop: row.stop_active_ms,
    spent: { tokens: row.spent_tokens, usd: row.spent_usd },
    stop: row.stop_code && {
      code: row.stop_code,
      at: row.stop_at,
      reason: row.stop_reason,
      evidence: JSON.parse(row.stop_evidence ?? '{}'),
    },
    loopStops: row.loop_stops,
    wouldStop: row.would_stop === '' ? [] : (row.would_stop.split(' ') as RefusalCode[]),
    grants,
  };
}

/** Matches a client's name in any letter case. No two clients have names that differ only in case. */
export function ofClient(client: string): Sql {
  return sql`lower(client) = lower(${storable(client)})`;
}
