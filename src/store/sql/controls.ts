import { CONTROL, type Control } from '../controls/control.ts';
import { RowSet, text, whole } from './columns.ts';
import { raw, required, type Sql, type SqlDialect, sql } from './sql.ts';

/** Changes whenever a control does, so that a poll need not read them all. The remainder keeps the sum exact. */
export const CONTROLS_VERSION = raw('(SELECT coalesce(sum(revision % 1000000000), 0) FROM uhaa_controls)');

const CONTROLS = new RowSet<Control>({
  name: text(({ name }) => name),
  value: text(({ value }) => value, 2000),
  revision: whole(({ revision }) => revision),
});

export function controlWrites(dialect: SqlDialect, controls: readonly Control[]): Sql[] {
  if (controls.length === 0) return [];
  return [
    sql`INSERT INTO uhaa_controls AS kept (${CONTROLS.names}) SELECT * FROM ${CONTROLS.from(dialect, controls)} WHERE true
      ON CONFLICT (name) DO UPDATE SET value = excluded.value, revision = excluded.revision
      WHERE kept.revision < excluded.revision`,
  ];
}

/** As a transaction's first statement, this cancels it if a key has this name. With no name, any key cancels it. */
export function unlessKeyIssued(name?: string): Sql {
  const named = name === undefined ? sql`name LIKE 'key:%'` : sql`name = ${CONTROL.key(name)}`;
  return required(sql`SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM uhaa_controls WHERE ${named} AND value IS NOT NULL)`);
}

/**
 * As a transaction's first statement, this cancels it unless the control's revision directly follows the stored one.
 */
export function ifNextRevision({ name, revision }: Control): Sql {
  return required(sql`SELECT 1 FROM uhaa_controls WHERE name = ${name} AND revision = ${revision - 1}`);
}
