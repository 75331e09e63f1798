import { type Decision, type Effect, FATES, type Fate, fateOf } from '../../policy/decision.ts';
import type { Grant } from '../types.ts';
import { flag, json, RowSet, storable, text, whole } from './columns.ts';
import { raw, type Sql, type SqlDialect, sql } from './sql.ts';

const MAX_REASON_LENGTH = 2000;
const MAX_CALL_LENGTH = 8192;

const DECISIONS = new RowSet<Decision>({
  at: whole((decision) => decision.at),
  session: text((decision) => decision.session),
  rule: text((decision) => decision.rule),
  effect: text((decision) => decision.effect),
  reason: text((decision) => decision.reason, MAX_REASON_LENGTH),
  evidence: json((decision) => decision.evidence),
  decided_by: text((decision) => decision.by),
  applied: flag((decision) => decision.applied),
  inputs_digest: text((decision) => decision.inputsDigest),
  policy_digest: text((decision) => decision.policyDigest),
  call: text((decision) => decision.call ?? null, MAX_CALL_LENGTH),
});

const FATE_NAMES = [...new Set(Object.values(FATES))];
/** A session's id, and the fates of its flagged calls. */
const FLAGGED = new RowSet<readonly [string, readonly Fate[]]>({
  id: text(([id]) => id),
  ...Object.fromEntries(
    FATE_NAMES.map((name) => [name, whole(([, fates]) => fates.filter((fate) => fate === name).length)]),
  ),
});

const NO_STOP = sql`stop_code = NULL, stop_at = NULL, stop_reason = NULL, stop_evidence = NULL, stop_active_ms = NULL`;

/** A proxy may decide a stop in the moment before it hears of a grant, which must then lift that stop too. */
const IS_GRANTED = sql`(rule <> 'guard_block' AND EXISTS (
  WITH RECURSIVE lineage (id) AS (
    SELECT kept.id UNION SELECT child.parent FROM uhaa_sessions AS child JOIN lineage ON child.id = lineage.id
  ) SELECT 1 FROM lineage JOIN uhaa_grants AS given ON given.session = lineage.id
    WHERE revoked_at IS NULL AND expires_at > incoming.at AND symptoms LIKE '%"' || incoming.rule || '"%'))`;

/** What a decision does to its session, `kept`. */
const CONSEQUENCES: Partial<Record<Effect, { readonly set: Sql; readonly when: Sql }>> = {
  stopped: {
    set: sql`stop_code = rule, stop_at = at, stop_reason = reason, stop_evidence = evidence, stop_active_ms = active_ms,
      loop_stops = loop_stops + CASE WHEN rule = 'loop' THEN 1 ELSE 0 END`,
    when: sql`(stop_code IS NULL AND NOT ${IS_GRANTED}) OR (rule = 'manual_kill' AND stop_code <> rule)`,
  },
  would_stop: {
    set: sql`would_stop = ltrim(would_stop || ' ' || rule)`,
    when: sql`' ' || would_stop || ' ' NOT LIKE '% ' || rule || ' %'`,
  },
  lifted: { set: NO_STOP, when: sql`stop_code = 'loop'` },
  resumed: {
    set: sql`${NO_STOP}, epoch = epoch + 1, spent_tokens = 0, spent_usd = 0, active_ms = 0, loop_stops = 0, would_stop = ''`,
    when: sql`true`,
  },
};

/** The statements that store the decisions, and then apply them to their sessions in order. */
export function decisionWrites(dialect: SqlDialect, decisions: readonly Decision[]): Sql[] {
  if (decisions.length === 0) return [];
  const writes = [
    sql`INSERT INTO uhaa_decisions (${DECISIONS.names}) SELECT * FROM ${DECISIONS.from(dialect, decisions)}`,
  ];
  for (const round of rounds(decisions.filter(({ effect }) => effect in CONSEQUENCES))) {
    for (const [effect, { set, when }] of Object.entries(CONSEQUENCES)) {
      const alike = round.filter((decision) => decision.effect === effect);
      if (alike.length === 0) continue;
      writes.push(sql`UPDATE uhaa_sessions AS kept SET ${set}
        FROM ${DECISIONS.from(dialect, alike)} WHERE kept.id = incoming.session AND (${when})`);
    }
  }
  return [...writes, ...flaggedCounts(dialect, decisions)];
}

function flaggedCounts(dialect: SqlDialect, decisions: readonly Decision[]): Sql[] {
  const bySession = new Map<string, Fate[]>();
  for (const decision of decisions) {
    const fate = fateOf(decision);
    if (fate) bySession.set(decision.session, [...(bySession.get(decision.session) ?? []), fate]);
  }
  if (bySession.size === 0) return [];
  const sums = raw(FATE_NAMES.map((name) => `${name} = kept.${name} + incoming.${name}`).join(', '));
  return [
    sql`UPDATE uhaa_sessions AS kept SET ${sums} FROM ${FLAGGED.from(dialect, [...bySession])} WHERE kept.id = incoming.id`,
  ];
}

/** A statement changes a row once, so round N holds each session's Nth decision: a1 b1 a2 gives [a1 b1] [a2]. */
function rounds(decisions: readonly Decision[]): Decision[][] {
  const result: Decision[][] = [];
  const seen = new Map<string, number>();
  for (const decision of decisions) {
    const round = seen.get(decision.session) ?? 0;
    seen.set(decision.session, round + 1);
    result[round] ??= [];
    result[round].push(decision);
  }
  return result;
}

/**
 * Stores or extends a grant, and lifts the stops that it covers in these sessions. A stop for blocked calls needs a
 * resume.
 */
export function grantWrites({ greatest }: SqlDialect, grant: Grant, sessions: Sql): Sql[] {
  const symptoms = JSON.stringify(grant.symptoms);
  const guards = grant.guards ? JSON.stringify(grant.guards) : null;
  const reason = storable(grant.reason, MAX_REASON_LENGTH);
  return [
    sql`INSERT INTO uhaa_grants AS kept (id, session, symptoms, guards, once, call, reason, expires_at)
      VALUES (${grant.id}, ${grant.session}, ${symptoms}, ${guards}, ${grant.once ? 1 : 0}, ${grant.call ?? null},
        ${reason}, ${grant.expiresAt})
      ON CONFLICT (id) DO UPDATE SET revoked_at = NULL,
        expires_at = ${greatest}(excluded.expires_at, CASE WHEN kept.revoked_at IS NULL THEN kept.expires_at ELSE 0 END)`,
    sql`UPDATE uhaa_sessions SET ${NO_STOP}
      WHERE id IN ${sessions} AND stop_code <> 'guard_block' AND ${symptoms} LIKE '%"' || stop_code || '"%'`,
  ];
}
