import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { killSession } from '../../src/operator/orders.ts';
import { OutageWatch } from '../../src/operator/sinks/notify.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { scratchHome } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { startUnitares } from '../support/unitares.ts';

const looping = () => ({ calls: [call('bash')] });

async function notifying(config = {}, answer = undefined, options = {}) {
  const hook = await startModelServer((_, response) => response.end('ok'));
  const { proxy } = await startGoverned({ notify: `${hook.url}/secret-path`, ...config }, answer, options);
  const texts = () => hook.received.map(({ body }) => JSON.parse(body.toString()).text);
  const stop = (session) =>
    proxy.services.events.emit(
      'stop',
      session,
      { code: 'loop', at: 0, reason: 'why', evidence: {} },
      Promise.resolve(),
    );
  return { hook, proxy, texts, stop, said: () => texts().join('\n') };
}

test('a stop is posted once, with names that cannot mention or link', async () => {
  const { hook, proxy, texts } = await notifying({}, looping);
  const agent = new Agent(proxy.url, { session: '<!channel> & @here' });
  await agent.say('go');
  await agent.resend();
  await expect.poll(texts).toHaveLength(1);
  await proxy.close();
  expect(texts()).toEqual([expect.stringMatching(/^\[uhaa\] Session \w{12} \(.*\) was stopped, loop: /)]);
  expect(texts()[0]).toContain('&lt;!channel&gt; &amp; @\u200Bhere');
  expect(hook.received[0].headers['content-type']).toBe('application/json');
});

test("an operator's kill is posted", async () => {
  const { proxy, said } = await notifying();
  await new Agent(proxy.url, { session: 'worker' }).say('hi');
  await expect.poll(proxy.requests).toHaveLength(1);
  await proxy.services.ledger.query((store) => killSession(store, proxy.home, 'worker', 'enough'));
  await expect.poll(said).toContain('manual_kill: enough');
});

test('a pause and an outage of UNITARES are posted', async () => {
  const unitares = await startUnitares();
  const { proxy, said } = await notifying({ unitares: { url: unitares.url, deadline: '20s' } });
  const agent = new Agent(proxy.url);
  await agent.say('hi');
  unitares.pause();
  await agent.say('hi');
  await expect.poll(said).toContain(`UNITARES paused identity ${unitares.identities[0].uuid}`);

  const other = await startUnitares();
  await other.stop();
  const second = await notifying({ unitares: { url: other.url } });
  await new Agent(second.proxy.url).say('hi');
  await expect.poll(second.said).toContain('UNITARES is unavailable');
});

test('an outage of the ledger is posted', async () => {
  const home = scratchHome();
  writeFileSync(join(home, 'ledger.db'), 'not a database'.repeat(100));
  const { proxy, said } = await notifying({}, undefined, { home });
  await expect.poll(() => proxy.services.ledger.health().state).toBe('unavailable');
  await new Agent(proxy.url).say('hi');
  await expect.poll(said).toContain('The ledger is unavailable');
});

test('a thousand stops make one message, which is sent before the proxy ends', async () => {
  const { proxy, texts, stop } = await notifying();
  for (let n = 0; n < 1000; n++) stop(`s${n}`);
  await proxy.close();
  expect(texts()).toHaveLength(1);
  expect(texts()[0].split('\n')).toHaveLength(21);
  expect(texts()[0]).toContain('980 more');
});

test("long notices are spread over messages that are within Discord's limit, and none is lost", async () => {
  const { proxy, texts, said, stop } = await notifying();
  const sessions = Array.from({ length: 20 }, (_, n) => `s${n}-${(n === 0 ? '&' : 'x').repeat(n === 0 ? 700 : 60)}`);
  for (const session of sessions) stop(session);
  await proxy.close();
  expect(Math.max(...texts().map(({ length }) => length))).toBeLessThanOrEqual(2000);
  expect(said().match(/^\[uhaa\] Session s\d+/gm)).toEqual(sessions.map((_, n) => `[uhaa] Session s${n}`));
});

test('a webhook that hangs delays neither a request nor the end', async () => {
  const { hook, proxy, stop } = await notifying();
  hook.script = () => {};
  stop('a');
  await expect.poll(() => hook.received).toHaveLength(1);
  expect(await new Agent(proxy.url).say('hi')).toBe('Done.');
  await proxy.close();
  expect(await hook.received[0].cancelled).toBe(true);
});

test('a busy webhook is tried again, and a refusal is logged without the URL', async () => {
  const { hook, proxy, texts, stop } = await notifying();
  hook.script = (_, response) => response.writeHead(hook.received.length === 1 ? 429 : 404).end();
  stop('a');
  await expect.poll(() => JSON.stringify(proxy.logs)).toContain('not delivered (status 404)');
  expect(texts()).toEqual([texts()[0], texts()[0]]);
  expect(JSON.stringify(proxy.logs)).not.toContain('secret-path');
});

test('a blip is not announced, and an outage that keeps returning only every five minutes', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const said = [];
  const watch = new OutageWatch('It', (text) => said.push(text));
  const outage = (ms) => {
    watch.down('why');
    vi.advanceTimersByTime(ms);
    watch.up();
  };
  outage(2000);
  expect(said).toEqual([]);
  for (let n = 0; n < 29; n++) outage(10_000);
  expect(said).toEqual(['Governance outage. It is unavailable: why', 'It is available again.']);
  outage(60_000);
  expect(said).toHaveLength(4);
});
