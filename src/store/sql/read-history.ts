import type { Decision } from '../../policy/decision.ts';
import type { RequestRecord, SessionRecord } from '../types.ts';
import { anyOf, storable } from './columns.ts';
import { SUMS } from './read-fleet.ts';
import { ofClient } from './read-sessions.ts';
import { type Queryable, type Sql, sql } from './sql.ts';
import { emptyTotals, MINUTE_MS, startOf, type TrafficTotals } from './totals.ts';

/** `seq` counts up in the order in which rows became visible. */
export type StoredRequest = RequestRecord & { readonly seq: number };
export type StoredDecision = Decision & { readonly seq: number };

/** With `after`, the first rows after that `seq`; otherwise the last ones, up to `before`. Always oldest first. */
export interface Page {
  readonly session?: string | undefined;
  readonly limit: number;
  readonly after?: number | undefined;
  readonly before?: number | undefined;
  /** Leaves out rows of a later time. */
  readonly until?: number | undefined;
  readonly since?: number | undefined;
  readonly client?: string | undefined;
}

export interface TrafficBucket extends TrafficTotals {
  readonly at: number;
}

type RequestRow = Pick<
  StoredRequest,
  'seq' | 'at' | 'session' | 'client' | 'dialect' | 'upstream' | 'model' | 'usd' | 'status' | 'outcome' | 'refusal'
> & {
  ancestors: string | null;
  user_id: string | null;
  user_name: string;
  route: string | null;
  served_model: string | null;
  message_count: number;
  input_tokens: number;
  cached_tokens: number;
  cache_write_tokens: number;
  output_tokens: number;
  estimated: number;
  first_byte_ms: number | null;
  duration_ms: number;
  ungoverned: number;
  calls: string | null;
  steps: string | null;
  repetition: number;
  mark_reply: string | null;
  mark_context: string;
};

type DecisionRow = Pick<StoredDecision, 'seq' | 'at' | 'session' | 'rule' | 'effect' | 'reason'> & {
  evidence: string | null;
  decided_by: Decision['by'];
  applied: number;
  inputs_digest: string;
  policy_digest: string | null;
  call: string | null;
};

const MAX_BUCKETS = 10_000;
const SCAN_ROWS = 2000;
/** Keeps the Overview quick on a large ledger. */
const REFUSALS_SEARCHED = 100_000;

export async function requestPage(db: Queryable, page: Page): Promise<StoredRequest[]> {
  return (await paged<RequestRow>(db, sql`uhaa_requests`, ofSession, page)).map(requestOf);
}

function ofSession(id: string): Sql {
  return sql`session_seq = (SELECT seq FROM uhaa_sessions WHERE id = ${id})`;
}

export async function decisionPage(db: Queryable, page: Page): Promise<StoredDecision[]> {
  return (await paged<DecisionRow>(db, sql`uhaa_decisions`, (id) => sql`session = ${id}`, page)).map(decisionOf);
}

async function paged<Row>(db: Queryable, table: Sql, owned: (session: string) => Sql, page: Page): Promise<Row[]> {
  const { session, limit, after, before = Number.MAX_SAFE_INTEGER, until, since, client } = page;
  const rows = await db.read<Row>(sql`SELECT * FROM ${table}
    WHERE ${session === undefined ? sql`true` : owned(storable(session))} AND seq > ${after ?? 0} AND seq < ${before}
      AND ${until === undefined ? sql`true` : sql`at <= ${until}`} AND ${since === undefined ? sql`true` : sql`at >= ${since}`}
      AND ${client === undefined ? sql`true` : sql`session IN (SELECT id FROM uhaa_sessions WHERE ${ofClient(client)})`}
    ORDER BY seq ${after === undefined ? sql`DESC` : sql`ASC`} LIMIT ${limit}`);
  return after === undefined ? rows.reverse() : rows;
}

/** The newest decisions about flagged calls in these sessions, newest first. */
export async function flaggedCalls(
  db: Queryable,
  sessions: readonly string[],
  limit: number,
): Promise<StoredDecision[]> {
  const rows = await db.read<DecisionRow>(sql`SELECT * FROM uhaa_decisions
    WHERE session IN ${anyOf(db.dialect, sessions)} AND rule = 'guard_block' ORDER BY seq DESC LIMIT ${limit}`);
  return rows.map(decisionOf);
}

/** The calls of a session's newest requests, with one list for each request. */
export async function latestCalls(db: Queryable, session: string, limit: number): Promise<RequestRecord['calls'][]> {
  const rows = await db.read<Pick<RequestRow, 'calls'>>(sql`SELECT calls FROM uhaa_requests
    WHERE ${ofSession(session)} ORDER BY seq DESC LIMIT ${limit}`);
  return rows.map(({ calls }) => JSON.parse(calls ?? '[]'));
}

/** A session's newest decisions other than routing, newest first. */
export async function notableDecisions(db: Queryable, session: string, limit: number): Promise<StoredDecision[]> {
  const rows = await db.read<DecisionRow>(sql`SELECT * FROM uhaa_decisions
    WHERE session = ${session} AND effect <> 'routed' ORDER BY seq DESC LIMIT ${limit}`);
  return rows.map(decisionOf);
}

/** When the latest request began, to the minute. */
export async function latestTrafficAt(db: Queryable): Promise<number | null> {
  return (await db.read<{ at: number | null }>(sql`SELECT max(minute) AS at FROM uhaa_traffic`))[0]?.at ?? null;
}

/** The latest refusal of each session since a time, newest first. */
export async function latestRefusals(db: Queryable, since: number, limit: number): Promise<StoredDecision[]> {
  const rows = await db.read<DecisionRow>(sql`SELECT * FROM uhaa_decisions WHERE seq IN (
    SELECT max(seq) FROM uhaa_decisions
    WHERE at >= ${Math.ceil(since)} AND seq > (SELECT max(seq) FROM uhaa_decisions) - ${REFUSALS_SEARCHED}
      AND effect IN ('refused', 'replaced', 'would_refuse')
    GROUP BY session ORDER BY 1 DESC LIMIT ${limit}) ORDER BY seq DESC`);
  return rows.map(decisionOf);
}

/** What a session's requests that began after a time add up to. */
export async function totalsAfter(db: Queryable, session: string, at: number): Promise<SessionRecord['totals']> {
  const [totals] = await db.read<SessionRecord['totals']>(sql`SELECT ${SUMS} FROM (
    SELECT 1 AS requests, input_tokens, output_tokens, usd, estimated, CASE WHEN usd IS NULL THEN 1 ELSE 0 END AS unpriced
    FROM uhaa_requests WHERE ${ofSession(session)} AND at > ${at}) AS later`);
  return totals as SessionRecord['totals'];
}

/** Every request that began at or after a time, in the order in which they began. */
export async function* requestsSince(db: Queryable, since: number): AsyncGenerator<StoredRequest> {
  let last = { at: Math.ceil(since), seq: 0 };
  for (;;) {
    const rows = await db.read<RequestRow>(sql`SELECT * FROM uhaa_requests
      WHERE (at, seq) > (${last.at}, ${last.seq}) ORDER BY at, seq LIMIT ${SCAN_ROWS}`);
    yield* rows.map(requestOf);
    if (rows.length < SCAN_ROWS) return;
    last = rows.at(-1) ?? last;
  }
}

/** Every request that began at or after a time, newest first, each with its session's agent. */
export async function* requestsWithAgents(
  db: Queryable,
  since: number,
): AsyncGenerator<StoredRequest & { readonly agent: string | null }> {
  let last = { at: Number.MAX_SAFE_INTEGER, seq: 0 };
  for (;;) {
    const rows = await db.read<RequestRow & { agent: string | null }>(sql`
      SELECT *, (SELECT agent FROM uhaa_sessions WHERE seq = session_seq) AS agent FROM uhaa_requests
      WHERE at >= ${Math.ceil(since)} AND (at, seq) < (${last.at}, ${last.seq}) ORDER BY at DESC, seq DESC LIMIT ${SCAN_ROWS}`);
    yield* rows.map((row) => ({ ...requestOf(row), agent: row.agent }));
    if (rows.length < SCAN_ROWS) return;
    last = rows.at(-1) ?? last;
  }
}

/** Buckets of whole minutes, empty ones included. */
export async function trafficBuckets(
  db: Queryable,
  since: number,
  until: number,
  bucketMs: number,
): Promise<TrafficBucket[]> {
  const width = Math.ceil(Math.max(1, bucketMs, (until - since) / MAX_BUCKETS) / MINUTE_MS) * MINUTE_MS;
  const first = startOf(since, width);
  const rows = await db.read<TrafficBucket>(sql`SELECT minute - minute % ${width} AS at, ${SUMS},
    coalesce(sum(refused), 0) AS refused, coalesce(sum(ungoverned), 0) AS ungoverned
    FROM uhaa_traffic WHERE minute >= ${first} GROUP BY 1`);
  const byStart = new Map(rows.map((row) => [row.at, row]));
  const buckets: TrafficBucket[] = [];
  for (let at = first; at <= until; at += width) buckets.push(byStart.get(at) ?? { at, ...emptyTotals() });
  return buckets;
}

function requestOf(row: RequestRow): StoredRequest {
  const { seq, at, session, client, dialect, upstream, model, usd, status, outcome, refusal } = row;
  return {
    seq,
    at,
    session,
    ancestors: JSON.parse(row.ancestors ?? '[]'),
    client,
    ...(row.user_id !== null && { user: { id: row.user_id, name: row.user_name } }),
    dialect,
    route: row.route,
    upstream,
    model,
    servedModel: row.served_model,
    messageCount: row.message_count,
    usage: {
      input: row.input_tokens,
      cachedInput: row.cached_tokens,
      cacheWrite: row.cache_write_tokens,
      output: row.output_tokens,
      estimated: row.estimated === 1,
    },
    usd,
    firstByteMs: row.first_byte_ms,
    durationMs: row.duration_ms,
    status,
    outcome,
    refusal,
    ungoverned: row.ungoverned === 1,
    calls: JSON.parse(row.calls ?? '[]'),
    steps: JSON.parse(row.steps ?? '[]'),
    repetition: row.repetition,
    mark: row.mark_reply === null ? null : { reply: row.mark_reply, context: row.mark_context },
  };
}

function decisionOf(row: DecisionRow): StoredDecision {
  const { seq, at, session, rule, effect, reason } = row;
  return {
    seq,
    at,
    session,
    rule,
    effect,
    reason,
    evidence: JSON.parse(row.evidence ?? '{}'),
    by: row.decided_by,
    applied: row.applied === 1,
    inputsDigest: row.inputs_digest,
    policyDigest: row.policy_digest,
    ...(row.call !== null && { call: row.call }),
  };
}
