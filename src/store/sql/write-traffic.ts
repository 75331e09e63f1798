import type { RequestRecord, SessionUpdate } from '../types.ts';
import { amount, flag, json, RowSet, real, type SqlColumn, storable, text, whole } from './columns.ts';
import { raw, type Sql, type SqlDialect, sql } from './sql.ts';
import { addTo, emptyTotals, MINUTE_MS, startOf, type WrittenTotals } from './totals.ts';
import { usageOfRequests, usageWrite } from './usage.ts';
import { userWrites } from './users.ts';

const MAX_LOOP_STATE_LENGTH = 1 << 20;
const MAX_LISTED = 256;
const MAX_PATH_LENGTH = 1024;
const NOTHING = { ...emptyTotals(), failed: 0 };

type Keyed<Key> = readonly [Key, WrittenTotals];

const TOTALS: Record<string, SqlColumn<Keyed<unknown>>> = {
  requests: whole(([, totals]) => totals.requests),
  input_tokens: whole(([, totals]) => totals.inputTokens),
  output_tokens: whole(([, totals]) => totals.outputTokens),
  usd: real(([, totals]) => totals.usd),
  unpriced: whole(([, totals]) => totals.unpriced),
  estimated: whole(([, totals]) => totals.estimated),
};

const SESSION_TOTALS = { ...TOTALS, failed: whole(([, totals]: Keyed<unknown>) => totals.failed) };

const SESSIONS = new RowSet<Keyed<SessionUpdate>>({
  id: text(([session]) => session.id),
  client: text(([session]) => session.client),
  user_name: text(([session]) => session.user ?? null),
  name: text(([session]) => session.name),
  agent: text(([session]) => session.agent),
  parent: text(([session]) => session.parent),
  folder: text(([session]) => session.folder ?? null, MAX_PATH_LENGTH),
  run_state: text(([session]) => session.runState ?? null),
  model: text(([session]) => session.model),
  started_at: whole(([session]) => session.startedAt),
  last_seen_at: whole(([session]) => session.lastSeenAt),
  budget: json(([session]) => session.budget),
  epoch: whole(([session]) => session.epoch),
  active_ms: whole(([session]) => session.activeMs),
  loop_state: text(([session]) => session.loopState?.toString() ?? null, MAX_LOOP_STATE_LENGTH),
  ...SESSION_TOTALS,
});

const CHARGES = new RowSet<Keyed<string>>({ id: text(([id]) => id), ...SESSION_TOTALS });

const TRAFFIC = new RowSet<Keyed<number>>({
  minute: whole(([minute]) => minute),
  ...TOTALS,
  refused: whole(([, totals]) => totals.refused),
  ungoverned: whole(([, totals]) => totals.ungoverned),
});

const REQUESTS = new RowSet<RequestRecord>({
  at: whole((request) => request.at),
  session: text((request) => request.session),
  ancestors: json((request) => request.ancestors),
  client: text((request) => request.client),
  user_id: text((request) => request.user?.id ?? null),
  user_name: text((request) => request.user?.name ?? null),
  dialect: text((request) => request.dialect),
  route: text((request) => request.route),
  upstream: text((request) => request.upstream),
  model: text((request) => request.model),
  served_model: text((request) => request.servedModel),
  message_count: whole((request) => request.messageCount),
  input_tokens: whole((request) => amount(request.usage.input)),
  cached_tokens: whole((request) => amount(request.usage.cachedInput)),
  cache_write_tokens: whole((request) => amount(request.usage.cacheWrite)),
  output_tokens: whole((request) => amount(request.usage.output)),
  estimated: flag((request) => request.usage.estimated),
  usd: real((request) => request.usd),
  first_byte_ms: real((request) => request.firstByteMs),
  duration_ms: real((request) => request.durationMs),
  status: whole((request) => request.status),
  outcome: text((request) => request.outcome),
  refusal: text((request) => request.refusal),
  ungoverned: flag((request) => request.ungoverned),
  calls: json(({ calls }) =>
    calls
      .slice(0, MAX_LISTED)
      .map(({ name, digest, kind, arguments: texts }) => ({ name: storable(name), digest, kind, arguments: texts })),
  ),
  steps: json(({ steps }) =>
    steps.slice(-MAX_LISTED).map(({ digest, tools, waited, run, gist, familiar, call, error, form }) => {
      const names = tools.slice(0, MAX_LISTED).map((name) => storable(name));
      return { digest, tools: names, waited, run, gist, familiar, call, error, form };
    }),
  ),
  repetition: whole((request) => request.repetition),
  mark_reply: text((request) => request.mark?.reply ?? null),
  mark_context: text((request) => request.mark?.context ?? null),
});

/** The statements that store these sessions and requests and keep every sum in step. At most one update a session. */
export function trafficWrites(
  dialect: SqlDialect,
  updates: readonly SessionUpdate[],
  requests: readonly RequestRecord[],
): Sql[] {
  const bySession = new Map<string, WrittenTotals>();
  const byAncestor = new Map<string, WrittenTotals>();
  const byMinute = new Map<number, WrittenTotals>();
  for (const request of requests) {
    addTo(bySession, request.session, request);
    for (const ancestor of request.ancestors) addTo(byAncestor, ancestor, request);
    addTo(byMinute, startOf(request.at, MINUTE_MS), request);
  }
  // A session's totals go in the same statement as its update, so that a new session is written once.
  const sessions = updates.map((update): Keyed<SessionUpdate> => [update, bySession.get(update.id) ?? NOTHING]);
  for (const { id } of updates) bySession.delete(id);

  const writes: Sql[] = [];
  if (sessions.length > 0) writes.push(upsertSessions(dialect, sessions));
  if (bySession.size > 0) writes.push(chargeSessions(dialect, [...bySession]));
  if (byAncestor.size > 0) writes.push(chargeAncestors(dialect, [...byAncestor], requests));
  if (requests.length === 0) return writes;
  writes.push(...userWrites(dialect, requests));
  // SQLite needs a WHERE to tell an upsert's ON from a join's.
  return [
    ...writes,
    sql`INSERT INTO uhaa_requests (session_seq, ${REQUESTS.names})
      SELECT (SELECT seq FROM uhaa_sessions WHERE id = incoming.session), * FROM ${REQUESTS.from(dialect, requests)}`,
    sql`INSERT INTO uhaa_traffic AS kept (${TRAFFIC.names}) SELECT * FROM ${TRAFFIC.from(dialect, [...byMinute])} WHERE true
      ON CONFLICT (minute) DO UPDATE SET ${added('excluded', [...Object.keys(TOTALS), 'refused', 'ungoverned'])}`,
    usageWrite(usageOfRequests(sql`seq IN (SELECT seq FROM uhaa_requests ORDER BY seq DESC LIMIT ${requests.length})`)),
  ];
}

function upsertSessions(dialect: SqlDialect, sessions: readonly Keyed<SessionUpdate>[]): Sql {
  const { greatest } = dialect;
  return sql`
    INSERT INTO uhaa_sessions AS kept (${SESSIONS.names}, spent_tokens, spent_usd)
    SELECT *, input_tokens + output_tokens, usd FROM ${SESSIONS.from(dialect, sessions)} WHERE true
    ON CONFLICT (id) DO UPDATE SET
      name = coalesce(excluded.name, kept.name),
      user_name = coalesce(excluded.user_name, kept.user_name),
      agent = coalesce(excluded.agent, kept.agent),
      parent = coalesce(excluded.parent, kept.parent),
      folder = coalesce(excluded.folder, kept.folder),
      run_state = coalesce(excluded.run_state, kept.run_state),
      model = coalesce(nullif(excluded.model, ''), kept.model),
      budget = excluded.budget,
      last_seen_at = ${greatest}(kept.last_seen_at, excluded.last_seen_at),
      epoch = ${greatest}(kept.epoch, excluded.epoch),
      active_ms = CASE WHEN excluded.epoch < kept.epoch THEN kept.active_ms
        ELSE ${greatest}(kept.active_ms, excluded.active_ms) END,
      loop_state = CASE WHEN excluded.epoch < kept.epoch THEN kept.loop_state
        ELSE coalesce(excluded.loop_state, kept.loop_state) END,
      ${added('excluded', Object.keys(SESSION_TOTALS))}, ${spent('excluded')}`;
}

function chargeSessions(dialect: SqlDialect, charges: readonly Keyed<string>[]): Sql {
  return sql`UPDATE uhaa_sessions AS kept SET ${added('incoming', Object.keys(SESSION_TOTALS))}, ${spent('incoming')}
    FROM ${CHARGES.from(dialect, charges)} WHERE kept.id = incoming.id`;
}

/** A parent counts as seen while its sub-agents work, so it is listed with them and is not pruned before them. */
function chargeAncestors(
  dialect: SqlDialect,
  charges: readonly Keyed<string>[],
  requests: readonly RequestRecord[],
): Sql {
  const latest = new Map(requests.flatMap(({ ancestors, at }) => ancestors.map((id) => [id, at] as const)));
  const rows = new RowSet<Keyed<string>>({
    id: text(([id]) => id),
    at: whole(([id]) => latest.get(id) ?? 0),
    ...TOTALS,
  });
  return sql`UPDATE uhaa_sessions AS kept
    SET ${spent('incoming')}, last_seen_at = ${dialect.greatest}(kept.last_seen_at, incoming.at)
    FROM ${rows.from(dialect, charges)} WHERE kept.id = incoming.id`;
}

function added(source: string, columns: readonly string[]): Sql {
  return raw(columns.map((name) => `${name} = kept.${name} + ${source}.${name}`).join(', '));
}

function spent(source: string): Sql {
  return raw(`spent_tokens = kept.spent_tokens + ${source}.input_tokens + ${source}.output_tokens,
    spent_usd = kept.spent_usd + ${source}.usd`);
}
