import { raw, type Sql, type SqlDialect, sql, type Value } from './sql.ts';

// Each column converts its value into one that both databases accept, so that no row can make a batch fail.

export interface SqlColumn<Item> {
  readonly type: 'TEXT' | 'BIGINT' | 'DOUBLE PRECISION';
  readonly of: (item: Item) => Value;
}

/** Far above any real count or cost, and far enough below 2^63 that sums cannot overflow. */
const MAX_AMOUNT = 1e10;
/** The last moment that a Date can show. */
const MAX_TIME = 8.64e15;
const MAX_NAME_LENGTH = 256;
const UNSTORABLE = /[\0\p{Cs}]/gu;

export function storable(text: string, maxLength = MAX_NAME_LENGTH): string {
  return text.slice(0, maxLength).replace(UNSTORABLE, '\uFFFD');
}

export function amount(value: number, max = MAX_AMOUNT): number {
  return value > 1e-30 ? Math.min(value, max) : 0;
}

export function moment(value: number): number {
  return Math.round(amount(value, MAX_TIME));
}

export function text<Item>(get: (item: Item) => string | null, maxLength?: number): SqlColumn<Item> {
  return column('TEXT', get, (value) => storable(value, maxLength));
}

/** For counts and times. */
export function whole<Item>(get: (item: Item) => number | null): SqlColumn<Item> {
  return column('BIGINT', get, moment);
}

export function real<Item>(get: (item: Item) => number | null): SqlColumn<Item> {
  return column('DOUBLE PRECISION', get, amount);
}

export function flag<Item>(get: (item: Item) => boolean): SqlColumn<Item> {
  return column('BIGINT', get, Number);
}

/** JSON text, or null for an empty list or object. */
export function json<Item>(get: (item: Item) => object): SqlColumn<Item> {
  return column('TEXT', get, (value) => (Object.keys(value).length === 0 ? null : JSON.stringify(value)));
}

function column<Item, Raw>(
  type: SqlColumn<Item>['type'],
  get: (item: Item) => Raw | null,
  store: (value: Raw) => Value,
): SqlColumn<Item> {
  return {
    type,
    of(item: Item): Value {
      const value = get(item);
      return value === null ? null : store(value);
    },
  };
}

/** Turns records into a table inside a statement. They travel as one JSON string, however many there are. */
export class RowSet<Item> {
  readonly names: Sql;
  readonly #columns: readonly SqlColumn<Item>[];
  readonly #selection: Sql;

  constructor(columns: Readonly<Record<string, SqlColumn<Item>>>) {
    this.names = raw(Object.keys(columns).join(', '));
    this.#columns = Object.values(columns);
    const casts = Object.entries(columns).map(
      ([name, { type }], index) => `CAST(value ->> ${index} AS ${type}) AS ${name}`,
    );
    this.#selection = raw(casts.join(', '));
  }

  /** The table is named `incoming`. */
  from(dialect: SqlDialect, items: readonly Item[]): Sql {
    const rows = JSON.stringify(items.map((item) => this.#columns.map((column) => column.of(item))));
    return sql`(SELECT ${this.#selection} FROM ${dialect.elements(rows)} AS element) AS incoming`;
  }
}

const NAMES = new RowSet<string>({ name: text((name) => name) });

/** The right-hand side of `IN`. */
export function anyOf(dialect: SqlDialect, names: readonly string[]): Sql {
  return sql`(SELECT name FROM ${NAMES.from(dialect, names)})`;
}
