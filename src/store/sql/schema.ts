import { type Database, raw, required, type Sql, type SqlDialect, StoreError, sql } from './sql.ts';

/** Migration N turns format N - 1 into format N. One that has been released is never edited. */
const MIGRATIONS: readonly ((dialect: SqlDialect) => readonly string[])[] = [
  ({ serial, key }) => [
    `CREATE TABLE uhaa_sessions (
      seq ${serial},
      id ${key} NOT NULL UNIQUE,
      client TEXT NOT NULL,
      name TEXT,
      agent TEXT,
      parent ${key},
      model TEXT NOT NULL,
      started_at BIGINT NOT NULL,
      last_seen_at BIGINT NOT NULL,
      budget TEXT,
      epoch BIGINT NOT NULL,
      active_ms BIGINT NOT NULL,
      trail TEXT,
      requests BIGINT NOT NULL,
      input_tokens BIGINT NOT NULL,
      output_tokens BIGINT NOT NULL,
      usd DOUBLE PRECISION NOT NULL,
      unpriced BIGINT NOT NULL,
      estimated BIGINT NOT NULL,
      spent_tokens BIGINT NOT NULL,
      spent_usd DOUBLE PRECISION NOT NULL,
      stop_code TEXT,
      stop_at BIGINT,
      stop_reason TEXT,
      stop_evidence TEXT,
      loop_stops BIGINT NOT NULL DEFAULT 0,
      would_stop TEXT NOT NULL DEFAULT '',
      attention INTEGER NOT NULL GENERATED ALWAYS AS
        (CASE WHEN stop_code IS NOT NULL THEN 2 WHEN would_stop <> '' THEN 1 ELSE 0 END) STORED
    )`,
    'CREATE INDEX uhaa_sessions_by_rank ON uhaa_sessions (attention, last_seen_at)',
    'CREATE INDEX uhaa_sessions_by_parent ON uhaa_sessions (parent) WHERE parent IS NOT NULL',
    `CREATE TABLE uhaa_requests (
      seq ${serial},
      session_seq BIGINT,
      at BIGINT NOT NULL,
      session ${key} NOT NULL,
      ancestors TEXT,
      client TEXT NOT NULL,
      dialect TEXT NOT NULL,
      upstream TEXT,
      model TEXT NOT NULL,
      served_model TEXT,
      message_count BIGINT NOT NULL,
      input_tokens BIGINT NOT NULL,
      cached_tokens BIGINT NOT NULL,
      cache_write_tokens BIGINT NOT NULL,
      output_tokens BIGINT NOT NULL,
      estimated BIGINT NOT NULL,
      usd DOUBLE PRECISION,
      first_byte_ms DOUBLE PRECISION,
      duration_ms DOUBLE PRECISION NOT NULL,
      status BIGINT,
      outcome TEXT NOT NULL,
      refusal TEXT,
      ungoverned BIGINT NOT NULL,
      calls TEXT,
      steps TEXT,
      mark_reply ${key},
      mark_context TEXT
    )`,
    // This index uses the session's number and not its random id, so that the rows of new sessions are added together
    // at its end.
    'CREATE INDEX uhaa_requests_by_session ON uhaa_requests (session_seq, seq)',
    'CREATE INDEX uhaa_requests_by_time ON uhaa_requests (at, seq)',
    'CREATE INDEX uhaa_requests_by_reply ON uhaa_requests (mark_reply, seq) WHERE mark_reply IS NOT NULL',
    `CREATE TABLE uhaa_decisions (
      seq ${serial},
      at BIGINT NOT NULL,
      session ${key} NOT NULL,
      rule TEXT NOT NULL,
      effect TEXT NOT NULL,
      reason TEXT NOT NULL,
      evidence TEXT,
      decided_by TEXT NOT NULL,
      applied BIGINT NOT NULL,
      inputs_digest TEXT NOT NULL,
      policy_digest TEXT
    )`,
    'CREATE INDEX uhaa_decisions_by_session ON uhaa_decisions (session, seq)',
    'CREATE INDEX uhaa_decisions_by_time ON uhaa_decisions (at)',
    `CREATE TABLE uhaa_grants (
      id ${key} PRIMARY KEY,
      session ${key} NOT NULL,
      symptoms TEXT NOT NULL,
      reason TEXT NOT NULL,
      expires_at BIGINT NOT NULL,
      revoked_at BIGINT
    )`,
    'CREATE INDEX uhaa_grants_by_session ON uhaa_grants (session)',
    `CREATE TABLE uhaa_traffic (
      minute BIGINT PRIMARY KEY,
      requests BIGINT NOT NULL,
      input_tokens BIGINT NOT NULL,
      output_tokens BIGINT NOT NULL,
      usd DOUBLE PRECISION NOT NULL,
      unpriced BIGINT NOT NULL,
      estimated BIGINT NOT NULL,
      refused BIGINT NOT NULL,
      ungoverned BIGINT NOT NULL
    )`,
    `CREATE TABLE uhaa_daily_spend (
      client TEXT NOT NULL,
      day BIGINT NOT NULL,
      tokens BIGINT NOT NULL,
      usd DOUBLE PRECISION NOT NULL,
      PRIMARY KEY (client, day)
    )`,
    `CREATE TABLE uhaa_reservations (
      id TEXT NOT NULL,
      scope TEXT NOT NULL,
      subject TEXT NOT NULL,
      tokens BIGINT NOT NULL,
      usd DOUBLE PRECISION NOT NULL,
      writer TEXT NOT NULL,
      expires_at BIGINT NOT NULL,
      PRIMARY KEY (writer, id, scope, subject)
    )`,
    'CREATE TABLE uhaa_writers (id TEXT PRIMARY KEY, batch BIGINT NOT NULL, seen_at BIGINT NOT NULL)',
    'CREATE TABLE uhaa_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)',
  ],
  () => [
    'ALTER TABLE uhaa_requests ADD COLUMN route TEXT',
    'ALTER TABLE uhaa_requests ADD COLUMN repetition BIGINT NOT NULL DEFAULT 0',
  ],
  ({ serial, key, generated }) => [
    'ALTER TABLE uhaa_decisions ADD COLUMN call TEXT',
    'ALTER TABLE uhaa_grants ADD COLUMN guards TEXT',
    'ALTER TABLE uhaa_grants ADD COLUMN once BIGINT NOT NULL DEFAULT 0',
    'DROP INDEX uhaa_sessions_by_rank',
    'ALTER TABLE uhaa_sessions DROP COLUMN attention',
    'ALTER TABLE uhaa_sessions ADD COLUMN folder TEXT',
    'ALTER TABLE uhaa_sessions ADD COLUMN stop_active_ms BIGINT',
    'ALTER TABLE uhaa_sessions ADD COLUMN block TEXT',
    'ALTER TABLE uhaa_sessions ADD COLUMN block_until BIGINT',
    'CREATE INDEX uhaa_sessions_by_block ON uhaa_sessions (block_until) WHERE block_until IS NOT NULL',
    ...['failed', 'withheld', 'replaced', 'approved', 'delivered'].map(
      (count) => `ALTER TABLE uhaa_sessions ADD COLUMN ${count} BIGINT NOT NULL DEFAULT 0`,
    ),
    `UPDATE uhaa_sessions SET failed = past.total
      FROM (SELECT session, count(*) AS total FROM uhaa_requests WHERE outcome = 'failed' GROUP BY session) AS past
      WHERE id = past.session`,
    `UPDATE uhaa_sessions SET withheld = past.kept_back, delivered = past.total - past.kept_back
      FROM (SELECT session, count(*) AS total, count(*) FILTER (WHERE effect = 'refused') AS kept_back
        FROM uhaa_decisions WHERE rule = 'guard_block' GROUP BY session) AS past
      WHERE id = past.session`,
    `ALTER TABLE uhaa_sessions ADD COLUMN attention INTEGER GENERATED ALWAYS AS (CASE WHEN stop_code IS NOT NULL THEN 2
      WHEN block IS NOT NULL OR would_stop <> '' OR withheld + replaced + approved + delivered > 0 OR (failed > 0 AND failed = requests) THEN 1
      ELSE 0 END) ${generated}`,
    'CREATE INDEX uhaa_sessions_by_rank ON uhaa_sessions (attention, last_seen_at)',
    `CREATE TABLE uhaa_questions (
      id ${key} PRIMARY KEY,
      session ${key} NOT NULL,
      tool TEXT NOT NULL,
      guard TEXT NOT NULL,
      call TEXT,
      expires_at BIGINT NOT NULL,
      held_until BIGINT NOT NULL,
      answer TEXT
    )`,
    `CREATE TABLE uhaa_findings (
      seq ${serial},
      id TEXT NOT NULL,
      server TEXT NOT NULL,
      session ${key} NOT NULL,
      topic TEXT NOT NULL,
      at BIGINT NOT NULL
    )`,
    'CREATE INDEX uhaa_findings_by_session ON uhaa_findings (session)',
    `CREATE TABLE uhaa_sign_outs (claim ${key} PRIMARY KEY, expires_at BIGINT NOT NULL)`,
    `CREATE TABLE uhaa_controls (name ${key} PRIMARY KEY, value TEXT, revision BIGINT NOT NULL)`,
    `INSERT INTO uhaa_controls SELECT 'kill:' || id, stop_reason, stop_at FROM uhaa_sessions
      WHERE stop_code = 'manual_kill' AND stop_evidence IS NULL`,
    'CREATE INDEX uhaa_reservations_by_subject ON uhaa_reservations (scope, subject)',
    `CREATE TABLE uhaa_usage (
      client TEXT NOT NULL,
      model TEXT NOT NULL,
      agent TEXT NOT NULL,
      upstream TEXT NOT NULL,
      day BIGINT NOT NULL,
      requests BIGINT NOT NULL,
      input_tokens BIGINT NOT NULL,
      output_tokens BIGINT NOT NULL,
      usd DOUBLE PRECISION NOT NULL,
      unpriced BIGINT NOT NULL,
      estimated BIGINT NOT NULL,
      refused BIGINT NOT NULL,
      ungoverned BIGINT NOT NULL,
      PRIMARY KEY (client, day, model, agent, upstream)
    )`,
    'CREATE INDEX uhaa_usage_by_day ON uhaa_usage (day)',
    `INSERT INTO uhaa_usage
      SELECT past.client, past.model, coalesce(agent, ''), coalesce(upstream, ''), at - at % 86400000, count(*),
        sum(past.input_tokens), sum(past.output_tokens), coalesce(sum(past.usd), 0), count(*) - count(past.usd),
        sum(past.estimated), count(*) FILTER (WHERE outcome = 'refused'), sum(ungoverned)
      FROM uhaa_requests AS past LEFT JOIN uhaa_sessions ON uhaa_sessions.seq = session_seq GROUP BY 1, 2, 3, 4, 5`,
    // This keeps the spend of requests that have since been pruned.
    `INSERT INTO uhaa_usage
      SELECT old.client, '(other)', '(other)', '', old.day, 0, tokens - coalesce(sum(input_tokens + output_tokens), 0), 0,
        old.usd - coalesce(sum(kept.usd), 0), 0, 0, 0, 0
      FROM uhaa_daily_spend AS old LEFT JOIN uhaa_usage AS kept ON kept.client = old.client AND kept.day = old.day
      GROUP BY old.client, old.day, tokens, old.usd HAVING tokens > coalesce(sum(input_tokens + output_tokens), 0)
      ON CONFLICT DO NOTHING`,
    'DROP TABLE uhaa_daily_spend',
  ],
  () => [
    'ALTER TABLE uhaa_sessions RENAME COLUMN trail TO loop_state',
    // Inside a JSON string a quote is escaped, so these patterns match only keys.
    `UPDATE uhaa_sessions SET loop_state = replace(replace(loop_state, '"runs":', '"chains":'), '"issued":', '"pendingCalls":')
      WHERE loop_state IS NOT NULL`,
    `UPDATE uhaa_requests SET calls = replace(calls, '"digest":', '"kind":"unrecorded","digest":')
      WHERE calls NOT LIKE '%"kind":%'`,
    // A kill was also a control, which named its session by id, by name or by the start of its id. Now it is only a stop.
    `CREATE TABLE uhaa_old_kills AS SELECT substr(name, 6) AS reference, value AS reason, revision AS given_at
      FROM uhaa_controls WHERE name LIKE 'kill:%' AND value IS NOT NULL`,
    `DELETE FROM uhaa_controls WHERE name LIKE 'kill:%' OR name LIKE 'reply:%'`,
    ...[
      'id = reference',
      `started_at <= given_at
        AND (name = reference OR (length(reference) >= 4 AND substr(id, 1, length(reference)) = reference))`,
    ].flatMap((isNamed) => [
      `UPDATE uhaa_sessions SET stop_code = 'manual_kill', stop_at = given_at, stop_reason = reason, stop_evidence = NULL
        FROM uhaa_old_kills WHERE ${isNamed} AND coalesce(stop_code, '') <> 'manual_kill'`,
      `DELETE FROM uhaa_old_kills WHERE EXISTS (SELECT 1 FROM uhaa_sessions WHERE ${isNamed})`,
    ]),
    // The control outlived a session that was pruned. A reference with a character that no id has was a name.
    `INSERT INTO uhaa_sessions (id, client, model, started_at, last_seen_at, epoch, active_ms, requests, input_tokens,
        output_tokens, usd, unpriced, estimated, spent_tokens, spent_usd, stop_code, stop_at, stop_reason)
      SELECT reference, '', '', given_at, given_at, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'manual_kill', given_at, reason
      FROM uhaa_old_kills WHERE length(reference) = 12 ${[...'ilou-'].map((other) => `AND reference NOT LIKE '%${other}%'`).join(' ')}`,
    'DROP TABLE uhaa_old_kills',
  ],
  ({ key }) => [
    'ALTER TABLE uhaa_requests ADD COLUMN user_id TEXT',
    'ALTER TABLE uhaa_requests ADD COLUMN user_name TEXT',
    'ALTER TABLE uhaa_sessions ADD COLUMN user_name TEXT',
    'ALTER TABLE uhaa_sessions ADD COLUMN run_state TEXT',
    `CREATE TABLE uhaa_users (id ${key} PRIMARY KEY, name TEXT NOT NULL, seen_at BIGINT NOT NULL)`,
    'CREATE INDEX uhaa_users_by_time ON uhaa_users (seen_at)',
    'ALTER TABLE uhaa_grants ADD COLUMN call TEXT',
    // These grants do not say which call they were given for, so they could let any call through.
    'UPDATE uhaa_grants SET revoked_at = expires_at WHERE once = 1 AND revoked_at IS NULL',
    'ALTER TABLE uhaa_questions ADD COLUMN flagged_lines TEXT',
    'ALTER TABLE uhaa_questions ADD COLUMN outcome TEXT',
    'UPDATE uhaa_questions SET outcome = answer',
    // SQLite cannot change a primary key, so the table is copied.
    `CREATE TABLE uhaa_new_usage (
      client TEXT NOT NULL,
      model TEXT NOT NULL,
      agent TEXT NOT NULL,
      upstream TEXT NOT NULL,
      day BIGINT NOT NULL,
      requests BIGINT NOT NULL,
      input_tokens BIGINT NOT NULL,
      output_tokens BIGINT NOT NULL,
      usd DOUBLE PRECISION NOT NULL,
      unpriced BIGINT NOT NULL,
      estimated BIGINT NOT NULL,
      refused BIGINT NOT NULL,
      ungoverned BIGINT NOT NULL,
      user_id ${key} NOT NULL DEFAULT '',
      PRIMARY KEY (client, day, model, agent, upstream, user_id)
    )`,
    `INSERT INTO uhaa_new_usage SELECT *, '' FROM uhaa_usage`,
    'DROP TABLE uhaa_usage',
    'ALTER TABLE uhaa_new_usage RENAME TO uhaa_usage',
    'CREATE INDEX uhaa_usage_by_day ON uhaa_usage (day)',
    'CREATE INDEX uhaa_usage_by_user ON uhaa_usage (user_id, client, day)',
  ],
];

export const FORMAT_VERSION = MIGRATIONS.length;

/** As a transaction's first statement, this cancels it if another process has changed the format. */
export function atFormat({ dialect }: Database, version = FORMAT_VERSION): Sql {
  return required(sql`SELECT 1 WHERE ${dialect.format} = ${version}`);
}

export function assertKnownFormat({ place }: Database, version: number): void {
  if (version >= 0 && version <= FORMAT_VERSION) return;
  throw new StoreError(
    'unusable',
    `The ledger ${place} has format ${version}, newer than this uhaa-proxy's format ${FORMAT_VERSION}, so it is left as it is. Upgrade uhaa-proxy.`,
  );
}

/** Of several processes that start together, one runs each migration and the others find it done. */
export async function migrate(db: Database, from: number): Promise<void> {
  const { dialect } = db;
  for (const [version, migration] of MIGRATIONS.entries()) {
    if (version < from) continue;
    const steps = [...migration(dialect).map(raw), ...dialect.setFormat(version + 1)];
    await db.transact([...dialect.bootstrap, atFormat(db, version), ...steps]);
  }
}
