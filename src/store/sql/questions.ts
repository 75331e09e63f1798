import type { Answer } from '../../policy/notes.ts';
import type { Question } from '../types.ts';
import { anyOf, storable } from './columns.ts';
import { idStartsWith } from './read-sessions.ts';
import { type Queryable, required, type Sql, type SqlDialect, sql } from './sql.ts';

/** A question lapses this long after the process that holds its reply last renewed it. */
export const QUESTION_LEASE_MS = 10_000;

export interface QuestionState extends Omit<Question, 'call' | 'expiresAt'> {
  /** Null while it waits, and where its process has died. */
  readonly answer: Answer | null;
}

export function asking({ now }: SqlDialect, { id, session, tool, guard, call, expiresAt }: Question): Sql {
  return sql`INSERT INTO uhaa_questions (id, session, tool, guard, call, expires_at, held_until)
    VALUES (${id}, ${session}, ${storable(tool)}, ${guard}, ${call}, ${expiresAt}, ${now} + ${QUESTION_LEASE_MS})`;
}

export function holding(dialect: SqlDialect, ids: readonly string[]): Sql {
  return sql`UPDATE uhaa_questions SET held_until = ${dialect.now} + ${QUESTION_LEASE_MS} WHERE id IN ${anyOf(dialect, ids)}`;
}

/** The first answer stands. A person's counts only while the reply is still held. */
export function answering(dialect: SqlDialect, id: string, answer: Answer): Sql {
  const isPersons = answer === 'approved' || answer === 'denied';
  return required(sql`UPDATE uhaa_questions SET answer = ${answer}, call = NULL
    WHERE id = ${id} AND ${isPersons ? isOpen(dialect) : sql`answer IS NULL`} RETURNING 1`);
}

/** The most urgent first. */
export function pendingQuestions(db: Queryable): Promise<Question[]> {
  return db.read(sql`SELECT id, session, tool, guard, call, expires_at AS "expiresAt" FROM uhaa_questions
    WHERE ${isOpen(db.dialect)} ORDER BY expires_at, id`);
}

export function questionsById(db: Queryable, ids: readonly string[]): Promise<QuestionState[]> {
  return statesWhere(db, sql`id IN ${anyOf(db.dialect, ids)}`);
}

/** Answered ones included. */
export function questionsLike(db: Queryable, prefix: string, limit: number): Promise<QuestionState[]> {
  return statesWhere(db, sql`${idStartsWith(prefix)} ORDER BY id LIMIT ${limit}`);
}

function statesWhere(db: Queryable, condition: Sql): Promise<QuestionState[]> {
  return db.read(sql`SELECT id, session, tool, guard, answer FROM uhaa_questions WHERE ${condition}`);
}

function isOpen({ now }: SqlDialect): Sql {
  return sql`answer IS NULL AND held_until > ${now} AND expires_at > ${Date.now()}`;
}
