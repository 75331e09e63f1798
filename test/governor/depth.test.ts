import { describe, expect, it } from 'vitest';
import { Replay } from '../../src/governor/replay.ts';
import { grantSymptoms } from '../../src/operator/grants.ts';
import { killSession } from '../../src/operator/orders.ts';
import { call, startGoverned } from '../support/agent.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';

const COSTLY = () => ({ usage: { input: 1500, output: 500 } });

/** A request of the sub-agent at this depth, which names only its own parent. */
async function askAt(proxy: TestProxy, depth: number) {
  const headers = { 'x-session-id': `s${depth}`, ...(depth > 0 && { 'x-parent-session-id': `s${depth - 1}` }) };
  const body = { model: 'tiny', max_tokens: 500, messages: [{ role: 'user', content: 'Do the task.' }] };
  const response = await proxy.post('/v1/chat/completions', body, headers);
  await response.text();
  return { id: response.headers.get('x-uhaa-session') as string, refusal: response.headers.get('x-uhaa-refusal') };
}

async function nest(proxy: TestProxy, from: number, to: number) {
  const answers = [];
  for (let depth = from; depth < to; depth++) answers.push(await askAt(proxy, depth));
  return answers;
}

describe('sub-agents that nest without end', () => {
  it('are refused past ten deep, while those above go on, and replay agrees', async () => {
    const { proxy } = await startGoverned({});
    expect((await nest(proxy, 0, 12)).map(({ refusal }) => refusal)).toEqual([...Array(11).fill(null), 'loop']);
    expect((await askAt(proxy, 10)).refusal).toBeNull();
    await expect.poll(proxy.decisions).toMatchObject([{ evidence: { kind: 'nesting', depth: 11 } }]);

    const replay = new Replay(proxy.services.settings, proxy.services.log);
    for (const row of await proxy.requests()) await replay.add(row);
    expect(replay.interventions).toMatchObject([{ effect: 'refused', code: 'loop' }]);
  });

  it('go on under a grant to the topmost, but never past 32 deep', async () => {
    const { proxy } = await startGoverned({});
    const [top] = await nest(proxy, 0, 11);
    const terms = { symptoms: ['loop'], durationMs: 60_000, reason: 'a deep task' };
    await proxy.services.ledger.query((store) => grantSymptoms(store, top.id, terms));
    await expect.poll(async () => (await askAt(proxy, 11)).refusal).toBeNull();
    expect((await nest(proxy, 12, 34)).map(({ refusal }) => refusal)).toEqual([...Array(21).fill(null), 'loop']);
  });
});

describe('at any depth', () => {
  const config = { policy: { loop: false, budget: { tokens: 50_000 } } };

  it.each([false, true])('the budget holds (with a restart on the way: %s)', async (restarts) => {
    const { model, proxy } = await startGoverned(config, COSTLY);
    await nest(proxy, 0, 20);
    if (restarts) await proxy.close();
    const again = { upstream: model.url, mode: 'enforce', ...config };
    await nest(restarts ? await startTestProxy(again, { home: proxy.home }) : proxy, 20, 60);
    expect(model.received).toHaveLength(25);
  });

  it('a kill in the middle of the line holds those below it', async () => {
    const { proxy } = await startGoverned({ policy: { loop: false } });
    const line = await nest(proxy, 0, 30);
    await proxy.services.ledger.query((store) => killSession(store, proxy.home, line[3].id, 'enough'));
    await expect.poll(async () => (await askAt(proxy, 30)).refusal).toBe('manual_kill');
    expect((await askAt(proxy, 2)).refusal).toBeNull();
  });
});

describe.each([
  ['an id', 'conv_1'],
  ['an object', { id: 'conv_1' }],
])('a Responses conversation, given as %s', (_form, conversation) => {
  async function send(proxy: TestProxy, input: unknown) {
    const response = await proxy.post('/v1/responses', { model: 'tiny', conversation, input });
    const { output } = await response.json();
    return { callId: output.at(-1).call_id, refusal: response.headers.get('x-uhaa-refusal') };
  }

  /** Until a refusal, or thirty requests. */
  async function work(proxy: TestProxy, next: (callId: string, step: number) => unknown, prompt = 'Build it.') {
    let last = await send(proxy, prompt);
    for (let step = 1; step < 30 && !last.refusal; step++) last = await send(proxy, next(last.callId, step));
    return last.refusal;
  }
  const result = (call_id: string, output: string) => [{ type: 'function_call_output', call_id, output }];
  const making = () => ({ calls: [call('bash', { command: 'make' })] });

  it('is one session, whose loop is stopped until a person speaks', async () => {
    const { model, proxy } = await startGoverned({}, making);
    expect(await work(proxy, (id) => result(id, 'Error 2'))).toBe('loop');
    expect(model.received).toHaveLength(5);
    expect(await work(proxy, (id, step) => result(id, `built ${step}`), 'Try again.')).toBeNull();
    expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
  });

  it('is stopped when its talk goes round, and not while it says new things', async () => {
    const { proxy } = await startGoverned({});
    expect(await work(proxy, (_id, step) => `Fact ${step}.`)).toBeNull();
    expect(await work(proxy, () => 'Keep going.')).toBe('loop');
  });

  it('has one budget', async () => {
    const { model, proxy } = await startGoverned({ policy: { budget: { tokens: 10_000 } } }, COSTLY);
    expect(await work(proxy, (_id, step) => `Fact ${step}.`)).toBe('token_runaway');
    expect(model.received).toHaveLength(5);
  });
});
