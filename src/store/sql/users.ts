// The people behind keys. Usage is kept by their ids, so a person who changes their name keeps their spend.

import type { User } from '../../policy/facts.ts';
import type { RequestRecord } from '../types.ts';
import { RowSet, text, whole } from './columns.ts';
import { type Sql, type SqlDialect, sql } from './sql.ts';

const USERS = new RowSet<User & { readonly at: number }>({
  id: text(({ id }) => id),
  name: text(({ name }) => name),
  seen_at: whole(({ at }) => at),
});

/** A table of each person's `id` and `label`. People with the same name are told apart, as in `Alex (3fa2)`. */
export const USER_LABELS = sql`(SELECT id,
  name || CASE WHEN count(*) OVER (PARTITION BY name) > 1 THEN ' (' || substr(id, 1, 4) || ')' ELSE '' END AS label
  FROM uhaa_users) AS labels`;

export function userWrites(dialect: SqlDialect, requests: readonly RequestRecord[]): Sql[] {
  const latest = new Map(requests.flatMap(({ user, at }) => (user ? [[user.id, { ...user, at }] as const] : [])));
  if (latest.size === 0) return [];
  return [
    sql`INSERT INTO uhaa_users AS kept (${USERS.names}) SELECT * FROM ${USERS.from(dialect, [...latest.values()])} WHERE true
      ON CONFLICT (id) DO UPDATE SET name = excluded.name, seen_at = excluded.seen_at WHERE kept.seen_at <= excluded.seen_at`,
  ];
}
