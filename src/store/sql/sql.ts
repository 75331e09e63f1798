import { UserError } from '../../base/errors.ts';

export type Value = string | number | null;

/** SQL text with a `?` for each value. */
export interface Sql {
  readonly text: string;
  readonly values: readonly Value[];
  /** If this statement returns no row, its whole transaction is rolled back. */
  readonly required?: boolean;
}

/** A template whose values are bound as parameters, and whose fragments are spliced in. */
export function sql(strings: TemplateStringsArray, ...parts: readonly (Value | Sql)[]): Sql {
  let text = strings[0] ?? '';
  const values: Value[] = [];
  parts.forEach((part, index) => {
    const fragment = part !== null && typeof part === 'object' ? part : { text: '?', values: [part] };
    text += fragment.text + strings[index + 1];
    values.push(...fragment.values);
  });
  return { text, values };
}

/** Makes SQL from text with no escaping. Never pass it text from outside this package. */
export function raw(text: string): Sql {
  return { text, values: [] };
}

export function joined(fragments: readonly Sql[], separator: string): Sql {
  return { text: fragments.map(({ text }) => text).join(separator), values: fragments.flatMap(({ values }) => values) };
}

export function required(statement: Sql): Sql {
  return { ...statement, required: true };
}

/** All that SQLite and PostgreSQL spell differently. */
export interface SqlDialect {
  /** The type of a primary key that counts up and never reuses a number. */
  readonly serial: string;
  /** The type of text that sorts by its bytes. */
  readonly key: string;
  /** How a generated column that is added to a table with rows is kept. */
  readonly generated: string;
  readonly greatest: Sql;
  /** The database's clock in milliseconds, on which all replicas agree. */
  readonly now: Sql;
  /** The ledger's format version: 0 before the first migration. */
  readonly format: Sql;
  /** Makes `format` readable in a new database. */
  readonly bootstrap: readonly Sql[];
  setFormat(version: number): readonly Sql[];
  /** A table with one `value` for each element of a JSON array. */
  elements(json: string): Sql;
}

/**
 * Transactions on one lock run one at a time, so rows become visible in the order of their ids. Reservations have a
 * lock of their own where the database can offer one.
 */
export type Lock = 'ledger' | 'reservations';

export interface Queryable {
  readonly dialect: SqlDialect;
  read<Row>(query: Sql): Promise<Row[]>;
}

export interface Database extends Queryable {
  /** The file's path, or the URL without its password. */
  readonly place: string;
  /** The format version, found without writing. Rejects if this is something other than a ledger. */
  inspect(): Promise<number>;
  /**
   * Sets up the connection before the first write, once the format is known. With `isDurable`, commits survive a power
   * cut.
   */
  adopt?(isDurable: boolean): Promise<void>;
  /** Removes deleted data from the files on disk, unless a reader is using them. */
  scrub?(): Promise<void>;
  /**
   * Runs the statements in one transaction. Returns false, and changes nothing, if a required statement returned no
   * row.
   */
  transact(statements: readonly Sql[], lock?: Lock): Promise<boolean>;
  close(): Promise<void>;
}

export type Fault =
  /** Writes fail for now (a lock, a full disk), while reads may still work. */
  | 'blocked'
  /** The database will never take these values. */
  | 'rejected'
  /** The database is damaged, belongs to another program or has a newer format. It must not be written to. */
  | 'unusable'
  | 'unreachable'
  /** No proxy has made a ledger here yet. */
  | 'absent';

export class StoreError extends UserError {
  readonly fault: Fault;

  constructor(fault: Fault, message: string) {
    super(message);
    this.fault = fault;
  }
}

export function faultOf(error: unknown): Fault | undefined {
  return error instanceof StoreError ? error.fault : undefined;
}
