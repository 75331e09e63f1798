import { expect } from 'vitest';
import { answerQuestion } from '../../src/operator/answers.ts';
import { pendingQuestions } from '../../src/store/sql/questions.ts';
import { type Answer, call } from './agent.ts';
import type { TestProxy } from './proxy.ts';

export const RESET = 'git reset --hard';
/** One line, with nothing in it that a shell would act on. */
export const NOTE = /^echo '\[uhaa\] Not run: [\w .,:-]+'$/;

export const running = (...commands: string[]): Answer => ({
  calls: commands.map((command) => call('bash', { command })),
});
/** A model that runs these in turn, and then says that it is done. */
export const inTurn =
  (...commands: string[]) =>
  (number: number) =>
    commands[number - 1] ? running(commands[number - 1]) : {};
export const commandsOf = (calls) => calls.map((each) => JSON.parse(each.arguments).command);
export const effectsIn = async (proxy: TestProxy) => (await proxy.decisions()).map(({ effect }) => effect);
export const pending = (proxy: TestProxy) => proxy.services.ledger.query(pendingQuestions);

export async function nextQuestion(proxy: TestProxy, timeout = 20_000) {
  await expect.poll(() => pending(proxy), { timeout }).not.toEqual([]);
  return (await pending(proxy))[0];
}

export async function answerNext(proxy: TestProxy, answer: 'approved' | 'denied') {
  const { id } = await nextQuestion(proxy);
  return proxy.services.ledger.query((store) => answerQuestion(store, id, answer));
}
