import { setTimeout as sleep } from 'node:timers/promises';
import { UserError } from '../base/errors.ts';
import { type Answer, NO_APPROVAL } from '../policy/notes.ts';
import { type PersonsAnswer, type QuestionState, questionsById, questionsLike } from '../store/sql/questions.ts';
import type { Store } from '../store/store.ts';
import { MATCHES_SHOWN, theOnly } from './orders.ts';

/** The question had already ended or been answered, or the proxy that holds the call did not act on the answer. */
export class NoLongerWaiting extends UserError {}

const CONFIRM_WITHIN_MS = 5000;
const LOOK_EVERY_MS = 50;

/**
 * Answers a question, named by its id or a unique start of it. This resolves only when the proxy that holds the reply
 * has acted on the answer. If that proxy stays silent, the answer is taken back, so that it cannot act later.
 */
export async function answerQuestion(
  store: Store,
  reference: string,
  answer: PersonsAnswer,
  confirmWithinMs = CONFIRM_WITHIN_MS,
): Promise<Omit<QuestionState, 'outcome'>> {
  const wanted = reference.trim();
  const matches = wanted === '' ? [] : await questionsLike(store, wanted, MATCHES_SHOWN + 1);
  const labels = matches.map(({ id }) => id);
  const { id, session, tool, guard } = theOnly(
    'question',
    wanted,
    matches,
    labels,
    '`uhaa pending` lists those that wait.',
  );
  const stateNow = async (): Promise<QuestionState | undefined> => (await questionsById(store, [id]))[0];
  if (!(await store.answer(id, answer))) {
    const earlier = await stateNow();
    throw new NoLongerWaiting(`Call ${id} is no longer waiting. ${inWords(earlier?.outcome ?? earlier?.answer)}`);
  }

  const giveUpAt = performance.now() + confirmWithinMs;
  while (performance.now() < giveUpAt && (await stateNow())?.outcome === null) await sleep(LOOK_EVERY_MS);
  if (await store.withdrawAnswer(id)) {
    const cause = `The proxy that holds call ${id} did not respond, so your answer was taken back and nothing was released.`;
    throw new NoLongerWaiting(`${cause} If \`uhaa pending\` still lists the call, answer it again.`);
  }
  const outcome = (await stateNow())?.outcome;
  if (outcome !== answer) throw new NoLongerWaiting(`Call ${id} was not released. ${inWords(outcome)}`);
  return { id, session, tool, guard, answer };
}

function inWords(ending: Answer | null | undefined): string {
  if (!ending) return 'Its time is up, or its proxy has gone.';
  return ending === 'approved' ? 'It was approved already.' : NO_APPROVAL[ending];
}
