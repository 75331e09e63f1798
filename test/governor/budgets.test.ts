import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { resumeSession } from '../../src/operator/orders.ts';
import { startGoverned } from '../support/agent.ts';
import { startGovernor } from '../support/governor.ts';
import { sendReply } from '../support/model-server.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';
import { DIALECTS, requestBody, scriptedReply } from '../support/wire.ts';

const CHAT = '/v1/chat/completions';
const HI = { model: 'tiny', messages: [{ role: 'user', content: 'hi' }] };
const hundred = () => ({ usage: { input: 10, output: 90 } });
const tokens = (cap: number) => ({ policy: { budget: { tokens: cap } } });

async function refusalOf(proxy: TestProxy, headers = { 'x-uhaa-session': 's' }, body: unknown = HI, path = CHAT) {
  const response = await proxy.post(path, body, headers);
  await response.text();
  return response.headers.get('x-uhaa-refusal');
}

afterEach(() => void vi.useRealTimers());

describe("a session's budget", () => {
  it.each(DIALECTS)('stops it on $name once the tokens are spent', async ({ name, path }) => {
    const { model, proxy } = await startGoverned(tokens(250), hundred);
    const body = requestBody(name, { model: 'tiny', stream: true, turns: [{ role: 'person', text: 'hi' }] });
    const refusals = [];
    for (let n = 0; n < 5; n++) refusals.push(await refusalOf(proxy, undefined, body, path));
    expect(refusals).toEqual([null, null, null, 'token_runaway', 'token_runaway']);
    expect(model.received).toHaveLength(3);
    expect(proxy.logs.filter(({ msg }) => /80%/.test(msg))).toHaveLength(1);
  });

  it('counts dollars by the prices in the file, with cached input at its own price', async () => {
    const prices = { tiny: { input: 1000, output: 4000, cached: 100 } };
    const { model, proxy } = await startGoverned({ prices, policy: { budget: { usd: 0.4 } } });
    const usage = { prompt_tokens: 1000, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 900 } };
    model.script = (_, response) =>
      response.end(JSON.stringify({ choices: [{ message: {}, finish_reason: 'stop' }], usage }));
    expect([await refusalOf(proxy), await refusalOf(proxy), await refusalOf(proxy)]).toEqual([
      null,
      null,
      'token_runaway',
    ]);
    await expect.poll(async () => (await proxy.requests()).map(({ usd }) => usd)).toEqual([0.23, 0.23, 0]);
  });

  it('admits no more of twenty at once than there is room for', async () => {
    const { model, proxy } = await startGoverned(tokens(300), () => sleep(200).then(hundred));
    const refusals = await Promise.all(
      Array.from({ length: 20 }, () => refusalOf(proxy, undefined, { ...HI, max_tokens: 100 })),
    );
    expect(model.received).toHaveLength(3);
    expect(refusals.filter((code) => code === 'token_runaway')).toHaveLength(17);
  });

  it('lets in a request that only a reservation kept out, once that settles', async () => {
    const { proxy } = await startGoverned(tokens(1000), () => sleep(50).then(hundred));
    expect(await Promise.all([refusalOf(proxy), refusalOf(proxy), refusalOf(proxy)])).toEqual([null, null, null]);
  });

  it('refuses a request alone after it has waited thirty seconds', async () => {
    vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
    let finish = () => {};
    const blocked = new Promise<object>((resolve) => {
      finish = () => resolve({});
    });
    const { model, proxy } = await startGoverned(tokens(1000), (n) => (n === 1 ? blocked : {}));
    const first = refusalOf(proxy);
    await expect.poll(() => model.received).toHaveLength(1);
    const hurry = setInterval(() => vi.setSystemTime(Date.now() + 5000), 20);
    expect(await refusalOf(proxy).finally(() => clearInterval(hurry))).toBe('token_runaway');
    finish();
    expect([await first, await refusalOf(proxy)]).toEqual([null, null]);
  });

  it('is not spent by a request that fails', async () => {
    const { model, proxy } = await startGoverned(tokens(10));
    model.script = (_, response) => response.writeHead(500).end();
    expect([await refusalOf(proxy), await refusalOf(proxy)]).toEqual([null, null]);
  });

  it('is spent by sub-agents too, and the refusal names the parent to resume', async () => {
    const { proxy } = await startGoverned(tokens(150), hundred);
    const child = (id: string) => ({ 'x-session-id': id, 'x-parent-session-id': 'parent' });
    expect([await refusalOf(proxy, child('a')), await refusalOf(proxy, child('b'))]).toEqual([null, null]);
    const third = await (await proxy.post(CHAT, HI, child('c'))).json();
    const parent = await proxy.post(CHAT, HI, { 'x-session-id': 'parent' });
    expect(parent.headers.get('x-uhaa-refusal')).toBe('token_runaway');
    expect(third.choices[0].message.content).toContain(`uhaa resume ${parent.headers.get('x-uhaa-session')}`);
  });

  it('survives a restart, and starts afresh at a resume', async () => {
    const { model, proxy } = await startGoverned(tokens(150), hundred);
    await refusalOf(proxy);
    await proxy.close();
    const restarted = await startTestProxy(
      { upstream: model.url, mode: 'enforce', ...tokens(150) },
      { home: proxy.home },
    );
    expect([await refusalOf(restarted), await refusalOf(restarted)]).toEqual([null, 'token_runaway']);
    await expect.poll(restarted.requests).toHaveLength(3);
    await restarted.services.ledger.query((store) => resumeSession(store, 's'));
    await expect.poll(() => refusalOf(restarted)).toBeNull();
    expect([await refusalOf(restarted), await refusalOf(restarted)]).toEqual([null, 'token_runaway']);
  });

  it('asks a chat stream for its usage and keeps the extra chunk from the client, but only when enforced', async () => {
    const script = { model: 'tiny', stream: true, text: 'one two' };
    for (const mode of ['enforce', 'observe']) {
      const { model, proxy } = await startGoverned({ mode, ...tokens(1e6) });
      model.script = ({ body }, response) =>
        sendReply(
          response,
          scriptedReply('chat', { ...script, usage: body.includes('include_usage') ? { input: 77, output: 2 } : null }),
        );
      const text = await (await proxy.post(CHAT, { ...HI, stream: true })).text();
      expect(text).toBe(scriptedReply('chat', { ...script, usage: null }).chunks.join(''));
      await expect
        .poll(proxy.requests)
        .toMatchObject([{ usage: mode === 'enforce' ? { input: 77, estimated: false } : { estimated: true } }]);
    }
  });
});

describe("a client's daily budget", () => {
  it('catches a script that opens a new session for every call, also across a restart, and spares other clients', async () => {
    const clients = [
      { name: 'ci', key_env: 'CI', daily: { tokens: 150 } },
      { name: 'me', key_env: 'ME' },
    ];
    const env = { CI: 'key-of-ci', ME: 'key-of-me' };
    const [ci, me] = [{ 'x-api-key': env.CI }, { 'x-api-key': env.ME }];
    const { model, proxy } = await startGoverned({ clients }, hundred, { env });
    expect([await refusalOf(proxy, ci), await refusalOf(proxy, ci), await refusalOf(proxy, ci)]).toEqual([
      null,
      null,
      'token_runaway',
    ]);
    await proxy.close();
    const restarted = await startTestProxy(
      { upstream: model.url, mode: 'enforce', clients },
      { home: proxy.home, env },
    );
    expect([await refusalOf(restarted, ci), await refusalOf(restarted, me)]).toEqual(['token_runaway', null]);

    const embeddingRefusal = async (headers: Record<string, string>) =>
      (await restarted.post('/v1/embeddings', { model: 'tiny', input: 'hi' }, headers)).headers.get('x-uhaa-refusal');
    expect([await embeddingRefusal(ci), await embeddingRefusal(me)]).toEqual(['token_runaway', null]);
  });
});

describe("a session's time", () => {
  it('counts gaps of up to five minutes, and no longer ones', async () => {
    vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
    const governor = await startGovernor({ policy: { budget: { time: '10m' } } });
    const after = async (minutes: number) => {
      vi.setSystemTime(Date.now() + minutes * 60_000);
      return (await governor.ask(HI, { headers: { 'x-uhaa-session': 's' } })).refusal;
    };
    expect([await after(0), await after(4), await after(600), await after(4), await after(4)]).toEqual([
      null,
      null,
      null,
      null,
      'wall_clock',
    ]);
  });
});
