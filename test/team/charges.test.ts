import { expect, it, onTestFinished, vi } from 'vitest';
import { Agent, answering, startGoverned } from '../support/agent.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerNext, inTurn, nextQuestion, RESET } from '../support/steering.ts';
import { answerOf, bearer } from './support.ts';

const ENV = { env: { KEY: 'k' } };

it.each(['daily', 'monthly'])(
  'a request that spans midnight is charged only to the %s period in which it began',
  async (period) => {
    const now = new Date();
    const midnight = Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + 1, 1);
    vi.useFakeTimers({ toFake: ['Date'], now: midnight - 1000 });
    onTestFinished(() => void vi.useRealTimers());
    const caps = { [period]: { tokens: 100 } };
    const clients = [{ name: 'dev', key_env: 'KEY', ...caps, per_user: caps }];
    const answer = () => {
      vi.setSystemTime(midnight + 1000);
      return { usage: { input: 90, output: 10 } };
    };
    const { proxy } = await startGoverned({ clients }, answer, ENV);
    const ask = () => answerOf(proxy.url, bearer('k'));
    expect([await ask(), await ask(), await ask()]).toEqual([200, 200, 'token_runaway']);
  },
);

it("a reply that waits for approval holds only what it cost, so the key's other sessions go on", async () => {
  const clients = [{ name: 'dev', key_env: 'KEY', daily: { tokens: 1000 } }];
  const { proxy } = await startGoverned({ policy: { on_block: 'ask' }, clients }, inTurn(RESET), ENV);
  const waiting = new Agent(proxy.url, { headers: bearer('k') }).say('go');
  await nextQuestion(proxy);
  expect(await answerOf(proxy.url, bearer('k'))).toBe(200);
  await answerNext(proxy, 'denied');
  await waiting;
});

const FAILURES = [
  ['times out', () => {}, true],
  ['breaks off', (_, response) => response.destroy(), true],
  ["answers with a gateway's timeout", (_, response) => response.writeHead(504).end(), true],
  ['turns the request away', (_, response) => response.writeHead(503).end(), false],
];
const PRICES = { tiny: { input: 1e6, output: 0 } };

it.each(FAILURES)(
  'an upstream that %s before its fallback answers is charged if it may bill',
  async (_, script, mayBill) => {
    const [first, second] = [await startModelServer(script), await startModelServer(answering(() => ({})))];
    const upstreams = [
      { name: 'first', url: first.url, fallback: 'second' },
      { name: 'second', url: second.url },
    ];
    const proxy = await startTestProxy({ upstreams, prices: PRICES, limits: { timeout: '1s' } });
    expect(await answerOf(proxy.url)).toBe(200);
    const lost = {
      upstream: 'first',
      outcome: 'failed',
      usage: { estimated: true },
      usd: expect.toSatisfy((usd) => usd > 0),
    };
    await expect
      .poll(proxy.requests)
      .toMatchObject([...(mayBill ? [lost] : []), { upstream: 'second', outcome: 'completed' }]);
  },
);

it.each(FAILURES)('an upstream that %s and has no fallback is charged if it may bill', async (_, script, mayBill) => {
  const { url } = await startModelServer(script);
  const proxy = await startTestProxy({ upstream: url, prices: PRICES, limits: { timeout: '1s' } });
  expect(await answerOf(proxy.url)).toBeGreaterThan(500);
  await expect
    .poll(proxy.requests)
    .toMatchObject([{ outcome: 'failed', usd: expect.toSatisfy((usd) => usd > 0 === mayBill) }]);
});
