import type { Answer } from '../../policy/notes.ts';
import type { Question } from '../types.ts';
import { anyOf, storable } from './columns.ts';
import { idStartsWith } from './read-sessions.ts';
import { type Queryable, required, type Sql, type SqlDialect, sql } from './sql.ts';

/** A question lapses this long after the process that holds its reply last renewed it. */
export const QUESTION_LEASE_MS = 10_000;

export type PersonsAnswer = Extract<Answer, 'approved' | 'denied'>;

export interface QuestionState extends Pick<Question, 'id' | 'session' | 'tool' | 'guard'> {
  /** What a person said. */
  readonly answer: PersonsAnswer | null;
  /** What the process that held the reply did. Null while it waits, and if that process has died. */
  readonly outcome: Answer | null;
}

export function asking({ now }: SqlDialect, question: Question): Sql {
  const { id, session, tool, guard, call, flaggedLines, expiresAt } = question;
  return sql`INSERT INTO uhaa_questions (id, session, tool, guard, call, flagged_lines, expires_at, held_until)
    VALUES (${id}, ${session}, ${storable(tool)}, ${guard}, ${call}, ${JSON.stringify(flaggedLines)}, ${expiresAt},
      ${now} + ${QUESTION_LEASE_MS}) ON CONFLICT DO NOTHING`;
}

export function holding(dialect: SqlDialect, ids: readonly string[]): Sql {
  return sql`UPDATE uhaa_questions SET held_until = ${dialect.now} + ${QUESTION_LEASE_MS} WHERE id IN ${anyOf(dialect, ids)}`;
}

/** The first answer stands, and counts only while the reply is still held. */
export function answering(dialect: SqlDialect, id: string, answer: PersonsAnswer): Sql {
  return required(
    sql`UPDATE uhaa_questions SET answer = ${answer} WHERE id = ${id} AND ${isOpen(dialect)} RETURNING 1`,
  );
}

export function withdrawing(id: string): Sql {
  return required(sql`UPDATE uhaa_questions SET answer = NULL WHERE id = ${id} AND outcome IS NULL RETURNING 1`);
}

/** An approval that has been withdrawn cannot become the outcome. */
export function ending(id: string, outcome: Answer): Sql {
  return required(sql`UPDATE uhaa_questions SET outcome = ${outcome}, call = NULL
    WHERE id = ${id} AND ${outcome === 'approved' ? sql`answer = 'approved'` : sql`true`} RETURNING 1`);
}

/** Lists the open questions, starting with the one that expires first. */
export async function pendingQuestions(db: Queryable): Promise<Question[]> {
  const rows = await db.read<Omit<Question, 'flaggedLines'> & { lines: string | null }>(sql`
    SELECT id, session, tool, guard, call, flagged_lines AS lines, expires_at AS "expiresAt" FROM uhaa_questions
    WHERE ${isOpen(db.dialect)} ORDER BY expires_at, id`);
  return rows.map(({ lines, ...question }) => ({ ...question, flaggedLines: JSON.parse(lines ?? '[]') }));
}

/** The ids of the sessions that have a question open. */
export async function waitingSessions(db: Queryable): Promise<Set<string>> {
  const rows = await db.read<{ session: string }>(sql`SELECT session FROM uhaa_questions WHERE ${isOpen(db.dialect)}`);
  return new Set(rows.map(({ session }) => session));
}

export function questionsById(db: Queryable, ids: readonly string[]): Promise<QuestionState[]> {
  return statesWhere(db, sql`id IN ${anyOf(db.dialect, ids)}`);
}

/** Finds questions by the start of their id, including those that have been answered. */
export function questionsLike(db: Queryable, prefix: string, limit: number): Promise<QuestionState[]> {
  return statesWhere(db, sql`${idStartsWith(prefix)} ORDER BY id LIMIT ${limit}`);
}

function statesWhere(db: Queryable, condition: Sql): Promise<QuestionState[]> {
  return db.read(sql`SELECT id, session, tool, guard, answer, outcome FROM uhaa_questions WHERE ${condition}`);
}

function isOpen({ now }: SqlDialect): Sql {
  return sql`answer IS NULL AND outcome IS NULL AND held_until > ${now} AND expires_at > ${Date.now()}`;
}
