import { Worker } from 'node:worker_threads';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { GuardThread } from '../../src/governor/calls/guard-thread.ts';
import { verdictOn } from '../../src/guard/index.ts';
import { LONG_CALLS } from '../guard/long-calls.js';
import { ALL_GUARDS, actionOf, outcome } from '../guard/support.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';

const RESET = 'git reset --hard';
const FILLER = 'cp a b\n'.repeat(500);
const LIMITS = { calls: 2, characters: 1e6, ms: 20_000 };
const judge = async (thread, command) =>
  outcome(verdictOn(await thread.judge(actionOf({ name: 'bash', arguments: { command } }), ALL_GUARDS)));
const workerOf = (code) => new Worker(code, { eval: true });

afterEach(() => void vi.restoreAllMocks());

it('serves another stream while a long script is judged to its end', async () => {
  const long = call('bash', LONG_CALLS['a varied script'].call(2000).arguments);
  const answers = [{ calls: [long] }, { calls: [call('bash', { command: 'ls' })] }];
  const { proxy } = await startGoverned({}, (number) => answers[number - 1]);
  // The job is kept from the thread until the other stream has ended, so that no timing decides the order.
  const post = Worker.prototype.postMessage;
  const kept = [];
  vi.spyOn(Worker.prototype, 'postMessage').mockImplementation(function (message) {
    if (Array.isArray(message)) kept.push(() => post.call(this, message));
    else post.call(this, message);
  });

  const [slow, quick] = ['slow', 'quick'].map((session) => new Agent(proxy.url, { session }));
  const refusal = slow.say('go');
  await expect.poll(() => kept).toHaveLength(1);
  quick.turns.push({ role: 'person', text: 'go' });
  expect((await quick.step()).calls).toHaveLength(1);

  expect(kept).toHaveLength(1);
  kept[0]();
  expect(await refusal).toContain('secrets-keys');
  expect(slow.calls).toEqual([]);
});

describe('the thread', () => {
  it('is not started for an ordinary call', async () => {
    const start = vi.fn();
    expect(await judge(new GuardThread(start), RESET)).toBe('git-hard-reset');
    expect(start).not.toHaveBeenCalled();
  });

  it('finds self-protection behind an earlier block', async () => {
    expect(await judge(new GuardThread(), `${RESET}\n${FILLER}cat ~/.uhaa/token`)).toBe('self-protection');
  });

  it('gives each waiting call its own verdict, and turns away those that it has no room for', async () => {
    const thread = new GuardThread(undefined, LIMITS);
    const verdicts = await Promise.all([RESET, 'ls', RESET].map((last) => judge(thread, FILLER + last)));
    expect(verdicts).toEqual(['git-hard-reset', 'pass', 'unanalysed']);
    expect(await judge(thread, FILLER + RESET)).toBe('git-hard-reset');
    expect(await judge(thread, FILLER.repeat(300))).toBe('unanalysed');
  });

  it.each([
    ['fails', 'throw new Error("broken")', LIMITS],
    ['never answers', 'setInterval(() => {}, 1000)', { ...LIMITS, ms: 20 }],
  ])('that %s is replaced, and the start of the call is still judged', async (_, code, limits) => {
    const start = vi.fn(() => workerOf(code));
    const thread = new GuardThread(start, limits);
    expect(await judge(thread, FILLER + RESET)).toBe('unanalysed');
    expect(await judge(thread, `${RESET}\n${FILLER.repeat(20)}`)).toBe('git-hard-reset');
    expect(start).toHaveBeenCalledTimes(2);
  });
});
