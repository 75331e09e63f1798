// Recognises the library calls in inline code that drop or empty a database, a table or a collection.

const SQL_TEXT = /'[^']*'?|-- .*|\/\*[\s\S]*?(?:\*\/|$)/g;
/** `truncate -s 0 FILE` is the shell's, and may be given to a function such as `subprocess.run`. */
const SQL_DROP = /(?:^|[;=\n]|^-[ceQ]) {0,80}(?:drop\s+(?:database|schema|table|keyspace)|truncate(?!\s+-\S))\s/i;

/** Placeholder names for a connection and everything reached through it. An in-memory database has no data to lose. */
export const DATABASE = '<database>';
export const IN_MEMORY = '<in memory>';

export const CONNECTS =
  /(?:MongoClient|MotorClient|MongoClient\.connect|create_(?:async_)?engine)$|^(?:sqlite3|duckdb|psycopg2?|asyncpg|pymysql|mysql\.connector)\.connect$|(?:^|\.)Database(?:Sync)?$|^better-sqlite3$/;

const DROPS = /(?:^|\.)(?:drop_?(?:database|collection|tables?|all)|delete_?(?:collection|table)|flush(?:all|db))$/i;
const RUNS_SQL = /\.(?:exec(?:ute(?:script)?|_driver_sql|_sql|Sync)?|query|sql|raw|run|prepare|\$executeRaw\w*)$/;
/** A notebook's cell may use a connection that an earlier cell made, so the usual names count too. */
const USUAL_NAME = /(?:^|[._])(?:db|database|mongo\w*|coll(?:ection)?|table)(?:[._]|$)/i;

export function isSqlDrop(sql: string): boolean {
  return /drop|truncate/i.test(sql) && SQL_DROP.test(sql.replace(SQL_TEXT, ' '));
}

/** The placeholder name to pass on to the result of a call or subscript, if `name` belongs to a database. */
export function databaseBehind(name = ''): string | undefined {
  return [DATABASE, IN_MEMORY].find((each) => name.startsWith(each));
}

/** Whether a call drops data. `name` is the dotted name of the function. */
export function dropsData(name: string, args: readonly { name?: string | undefined; text: string }[]): boolean {
  const [own, given] = [databaseBehind(name), databaseBehind(args[0]?.name)];
  if (own === IN_MEMORY || given === IN_MEMORY) return false;
  if (DROPS.test(name)) return true;
  if (RUNS_SQL.test(name)) return isSqlDrop(args[0]?.text ?? '');
  // A data frame's `drop` always takes rows or columns. SQLAlchemy's takes a connection, and its table, unlike a frame
  // from a query, does not come from one. Spark's `na.drop` only filters out empty rows.
  if (!name.endsWith('.drop') || name.endsWith('.na.drop')) return false;
  return args.length === 0 ? own === DATABASE || USUAL_NAME.test(name) : given === DATABASE && own !== DATABASE;
}
