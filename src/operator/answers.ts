import { UserError } from '../base/errors.ts';
import { type Answer, NO_APPROVAL } from '../policy/notes.ts';
import { type QuestionState, questionsById, questionsLike } from '../store/sql/questions.ts';
import type { Store } from '../store/store.ts';
import { MATCHES_SHOWN, theOnly } from './orders.ts';

export type PersonsAnswer = Extract<Answer, 'approved' | 'denied'>;

/** It came too late, or second. */
export class NoLongerWaiting extends UserError {}

/** By the question's id, or a unique start of it. The proxy that holds the reply writes the receipt, when it acts. */
export async function answerQuestion(store: Store, reference: string, answer: PersonsAnswer): Promise<QuestionState> {
  const wanted = reference.trim();
  const matches = wanted === '' ? [] : await questionsLike(store, wanted, MATCHES_SHOWN + 1);
  const labels = matches.map(({ id }) => id);
  const question = theOnly('question', wanted, matches, labels, '`uhaa pending` lists those that wait.');
  if (await store.answer(question.id, answer)) return { ...question, answer };
  const earlier = (await questionsById(store, [question.id]))[0]?.answer;
  const why =
    earlier === 'approved'
      ? 'It was approved already.'
      : earlier
        ? NO_APPROVAL[earlier]
        : 'Its time is up, or its proxy has gone.';
  throw new NoLongerWaiting(`Call ${question.id} is no longer waiting. ${why}`);
}
