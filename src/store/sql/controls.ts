import { RowSet, text, whole } from './columns.ts';
import { raw, type Sql, type SqlDialect, sql } from './sql.ts';

export interface Control {
  readonly name: string;
  readonly value: string | null;
  /** When it was set, or just after the revision before. */
  readonly revision: number;
}

/** Keeps the sum of all revisions exact. */
export const CHECKSUM_MODULUS = 1_000_000_000;
export const CONTROLS_CHECKSUM = raw(`(SELECT coalesce(sum(revision % ${CHECKSUM_MODULUS}), 0) FROM uhaa_controls)`);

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
