import { describe, expect, it } from 'vitest';
import { Replay } from '../../src/governor/replay.ts';
import { grantSymptoms } from '../../src/operator/grants.ts';
import { killSession } from '../../src/operator/orders.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { startGovernor, type TestGovernor } from '../support/governor.ts';

const COSTLY = () => ({ usage: { input: 1500, output: 500 } });

/** A sub-agent names only its own parent. */
const headersAt = (depth: number) => ({
  'x-session-id': `s${depth}`,
  ...(depth > 0 && { 'x-parent-session-id': `s${depth - 1}` }),
});

async function askAt(governor: TestGovernor, depth: number) {
  const body = { model: 'tiny', max_tokens: 500, messages: [{ role: 'user', content: 'Do the task.' }] };
  return governor.ask(body, { headers: headersAt(depth) });
}

async function nest(governor: TestGovernor, from: number, to: number) {
  const answers = [];
  for (let depth = from; depth < to; depth++) answers.push(await askAt(governor, depth));
  return answers;
}

describe('sub-agents that nest without end', () => {
  it('are refused past ten deep, while those above go on, and replay agrees', async () => {
    const governor = await startGovernor({});
    expect((await nest(governor, 0, 12)).map(({ refusal }) => refusal)).toEqual([...Array(11).fill(null), 'loop']);
    expect((await askAt(governor, 10)).refusal).toBeNull();
    await expect.poll(governor.decisions).toMatchObject([{ evidence: { kind: 'nesting', depth: 11 } }]);

    const replay = new Replay(governor.services.settings, governor.services.log);
    for (const row of await governor.requests()) await replay.add(row);
    expect(replay.interventions).toMatchObject([{ effect: 'refused', code: 'loop' }]);
  });

  it('are refused on the wire too', async () => {
    const { model, proxy } = await startGoverned({});
    const sayAt = (depth: number) => new Agent(proxy.url, { headers: headersAt(depth) }).say('Do the task.');
    for (let depth = 0; depth <= 10; depth++) await sayAt(depth);
    expect(await sayAt(11)).toMatch(/nested 11 deep.*\(loop, /);
    expect(model.received).toHaveLength(11);
  });

  it('go on under a grant to the topmost, but never past 32 deep', async () => {
    const governor = await startGovernor({});
    const [top] = await nest(governor, 0, 11);
    const terms = { symptoms: ['loop'], durationMs: 60_000, reason: 'a deep task' };
    await governor.services.ledger.query((store) => grantSymptoms(store, top.session, terms));
    await expect.poll(async () => (await askAt(governor, 11)).refusal).toBeNull();
    expect((await nest(governor, 12, 34)).map(({ refusal }) => refusal)).toEqual([...Array(21).fill(null), 'loop']);
  });
});

describe('at any depth', () => {
  const config = { policy: { loop: false, budget: { tokens: 50_000 } } };

  it.each([false, true])('the budget holds (with a restart on the way: %s)', async (restarts) => {
    const governor = await startGovernor(config, COSTLY);
    await nest(governor, 0, 20);
    if (restarts) await governor.restart();
    await nest(governor, 20, 60);
    expect(governor.replies).toBe(25);
  });

  it('a kill in the middle of the line holds those below it', async () => {
    const governor = await startGovernor({ policy: { loop: false } });
    const line = await nest(governor, 0, 30);
    await governor.services.ledger.query((store) => killSession(store, governor.home, line[3].session, 'enough'));
    await expect.poll(async () => (await askAt(governor, 30)).refusal).toBe('manual_kill');
    expect((await askAt(governor, 2)).refusal).toBeNull();
  });
});

describe.each([
  ['an id', 'conv_1'],
  ['an object', { id: 'conv_1' }],
])('a Responses conversation, given as %s', (_form, conversation) => {
  async function send(governor: TestGovernor, input: unknown) {
    const { calls, refusal } = await governor.ask({ model: 'tiny', conversation, input }, { dialect: 'responses' });
    return { callId: calls.at(-1)?.id, refusal };
  }

  /** Until a refusal, or thirty requests. */
  async function work(governor: TestGovernor, next: (callId: string, step: number) => unknown, prompt = 'Build it.') {
    let last = await send(governor, prompt);
    for (let step = 1; step < 30 && !last.refusal; step++) last = await send(governor, next(last.callId, step));
    return last.refusal;
  }
  const result = (call_id: string, output: string) => [{ type: 'function_call_output', call_id, output }];
  const making = () => ({ calls: [call('bash', { command: 'make' })] });

  it('is one session, whose loop is stopped until a person speaks', async () => {
    const governor = await startGovernor({}, making);
    expect(await work(governor, (id) => result(id, 'Error 2'))).toBe('loop');
    expect(governor.replies).toBe(5);
    expect(await work(governor, (id, step) => result(id, `built ${step}`), 'Try again.')).toBeNull();
    expect(new Set((await governor.requests()).map(({ session }) => session)).size).toBe(1);
  });

  it('is stopped when its talk goes round, and not while it says new things', async () => {
    const governor = await startGovernor({});
    expect(await work(governor, (_id, step) => `Fact ${step}.`)).toBeNull();
    expect(await work(governor, () => 'Keep going.')).toBe('loop');
  });

  it('has one budget', async () => {
    const governor = await startGovernor({ policy: { budget: { tokens: 10_000 } } }, COSTLY);
    expect(await work(governor, (_id, step) => `Fact ${step}.`)).toBe('token_runaway');
    expect(governor.replies).toBe(5);
  });
});
