import { existsSync, readdirSync } from 'node:fs';
import { hostname, networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { grantSymptoms } from '../../src/operator/grants.ts';
import { killSession, resumeSession } from '../../src/operator/orders.ts';
import { operatorToken, readOrCreateToken } from '../../src/operator/tokens.ts';
import { listen } from '../../src/server/listen.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import type { TestProxy } from '../support/proxy.ts';
import { pluginFor } from './plugin.ts';

const LS = { command: 'ls' };
const RESET = { command: 'git reset --hard' };

async function setUp(config: Record<string, unknown> = {}, env: Record<string, string> = {}) {
  const { proxy } = await startGoverned({ policy: { loop: { repeats: 3 } }, ...config }, undefined, { env });
  const hermes = pluginFor(proxy, 'chat');
  await hermes.begin();
  await expect.poll(() => sessionsIn(proxy)).toHaveLength(1);
  const steps = async (count: number, ...step: Parameters<typeof hermes.step>) => {
    const blocks = [];
    while (blocks.length < count) blocks.push(/\((\w+), session/.exec((await hermes.step(...step)) ?? '')?.[1]);
    return blocks;
  };
  return { proxy, hermes, steps, order: proxy.services.ledger.query.bind(proxy.services.ledger) };
}

const sessionsIn = (proxy: TestProxy) => proxy.services.ledger.query((store) => store.sessionsLike('chat', 10));
const receipts = async (proxy: TestProxy) => (await proxy.decisions()).map(({ rule, effect }) => `${effect} ${rule}`);

test("the route takes the plugin's token and no other, and that token opens nothing else", async () => {
  const { proxy, hermes } = await setUp();
  for (const token of ['', 'wrong', operatorToken(proxy.services.settings)]) {
    expect((await proxy.post('/_uhaa/hermes', { event: 'x' }, { authorization: `Bearer ${token}` })).status).toBe(401);
  }
  const authorization = `Bearer ${readOrCreateToken(proxy.home, 'plugin.token')}`;
  for (const order of ['kill', 'resume', 'grants']) {
    expect((await proxy.post(`/_uhaa/api/sessions/chat/${order}`, {}, { authorization })).status).toBe(401);
  }
  expect(await hermes.send('from_a_later_version', { usage: 'odd', calls: 4, model: null })).toEqual({});
  expect(await hermes.send('pre_tool_call', { conversation: null, task_id: 'unknown' })).toEqual({});
});

test('traffic that bypasses the proxy is in the ledger, priced, with none of its text', async () => {
  const { proxy, hermes } = await setUp({ prices: { m: { input: 1000, output: 1000 } } });
  await hermes.step({ command: 'cat diary' }, { result: 'dear diary' });
  await hermes.step(LS);
  await expect.poll(proxy.requests).toHaveLength(2);
  const [row] = await proxy.requests();
  expect(row).toMatchObject({
    dialect: 'hermes',
    model: 'm',
    usage: { input: 90, cachedInput: 20, output: 10 },
    usd: 0.1,
  });
  expect(row?.calls).toMatchObject([{ name: 'terminal' }]);
  expect(await sessionsIn(proxy)).toMatchObject([{ name: 'chat', agent: 'hermes', spent: { tokens: 200 } }]);
  expect(JSON.stringify([await proxy.requests(), await sessionsIn(proxy), proxy.logs])).not.toContain('diary');
});

test("a loop blocks every tool, leaves a certificate, and ends at the person's next message", async () => {
  const { proxy, hermes, steps } = await setUp();
  expect(await steps(4, LS)).toEqual([undefined, undefined, undefined, 'loop']);
  expect(await hermes.step({ path: 'a' }, { tool: 'read_file' })).toMatch(/^\[uhaa\] The same tool call got the same/);
  const certificates = join(proxy.home, 'certificates');
  await expect.poll(() => existsSync(certificates) && readdirSync(certificates).length > 0).toBe(true);
  await hermes.begin();
  expect(await steps(4, LS)).toEqual([undefined, undefined, undefined, 'loop']);
});

test('changing results, polling, and one call in each of many turns are no loop', async () => {
  const { hermes, steps } = await setUp();
  for (let round = 0; round < 5; round++) expect(await hermes.step(LS, { result: `${round}` })).toBeUndefined();
  expect((await steps(5, { action: 'poll' }, { tool: 'process' })).filter(Boolean)).toEqual([]);
  for (let turn = 0; turn < 5; turn++) {
    await hermes.begin();
    expect(await hermes.step(LS)).toBeUndefined();
    await hermes.send('llm_request');
  }
});

test('a loop is found from tool events alone', async () => {
  const { hermes } = await setUp();
  const call = { tool_name: 'terminal', tool_call_id: 'c', args: LS, result: 'same' };
  for (let round = 0; round < 3; round++) {
    expect(await hermes.send('pre_tool_call', call)).toEqual({});
    await hermes.send('post_tool_call', call);
  }
  expect((await hermes.send('pre_tool_call', call)).block).toContain('(loop, ');
});

test.each([
  ['token_runaway', { budget: { tokens: 100 } }, {}, 1],
  ['tool_scope_violation', { tools: { deny: ['term*'] } }, {}, 0],
  ['model_not_allowed', { models: { allow: ['other'] } }, {}, 0],
  ['route_mismatch', { models: { attest: true } }, { response_model: 'cheaper' }, 0],
])('%s blocks tools', async (code, policy, reply, allowed) => {
  const { steps } = await setUp({ policy });
  expect(await steps(2, LS, reply)).toEqual([allowed ? undefined : code, code]);
});

test('the guard blocks a call, also from inside execute_code, until a grant', async () => {
  const { hermes, steps, order } = await setUp({ policy: { loop: false } });
  expect([...(await steps(1, RESET)), ...(await steps(1, LS))]).toEqual(['guard_block', undefined]);
  const nested = { session_id: '', conversation: '', turn_id: '', tool_name: 'terminal', args: RESET };
  expect((await hermes.send('pre_tool_call', nested)).block).toContain('git-hard-reset');
  await order((store) => grantSymptoms(store, 'chat', { symptoms: ['guard_block'], durationMs: 60_000, reason: 'ok' }));
  await expect.poll(() => hermes.step(RESET)).toBeUndefined();
});

test('observing blocks nothing and records what it would have, but a kill holds, for sub-agents too', async () => {
  const { proxy, hermes, steps, order } = await setUp({ mode: 'observe' });
  expect([...(await steps(1, RESET)), ...(await steps(5, LS))].filter(Boolean)).toEqual([]);
  await expect
    .poll(async () => (await receipts(proxy)).sort())
    .toEqual(['would_refuse guard_block', 'would_stop loop']);

  const child = pluginFor(proxy, 'helper');
  await child.send('subagent_start', { parent_session_id: 'chat' });
  await order((store) => killSession(store, proxy.home, 'chat', 'gone astray'));
  await expect.poll(() => hermes.step(LS)).toMatch(/gone astray.*manual_kill/i);
  expect(await child.step(LS)).toContain('manual_kill');
  const compacted = pluginFor(proxy, 'chat', { session_id: 'new-id' });
  await compacted.begin();
  expect(await compacted.step(LS)).toContain('manual_kill');
  await order((store) => resumeSession(store, 'chat'));
  await expect.poll(() => hermes.step(LS)).toBeUndefined();
});

test('only a request to this proxy is given the session header', async () => {
  const { proxy, hermes } = await setUp({ allow: { hosts: ['llm.example.com', '*'] } });
  const { port } = new URL(proxy.url);
  const named = async (base_url: string) =>
    (await hermes.send('llm_request', { base_url })).headers?.['x-uhaa-session'];
  const addresses = Object.values(networkInterfaces()).flatMap((each = []) =>
    each.filter(({ family }) => family === 'IPv4'),
  );
  const ownNames = ['localhost', 'llm.example.com', hostname(), ...addresses.map(({ address }) => address)];
  for (const url of [...ownNames.map((name) => `http://${name}:${port}/v1`), 'https://llm.example.com/v1']) {
    expect(await named(url)).toBe('chat');
  }
  for (const url of [
    'http://localhost:9/v1',
    'http://llm.example.com:9/v1',
    `http://other.example.com:${port}`,
    'bedrock',
  ]) {
    expect(await named(url)).toBeUndefined();
  }
});

test("a session id that Hermes's HTTP client would raise at is not made a header", async () => {
  const { proxy } = await setUp();
  for (const id of ['café', 'two\nlines', 'trailing ']) {
    expect(await pluginFor(proxy, id).send('llm_request', { base_url: proxy.url })).toEqual({});
  }
});

test("proxied traffic is one session, counted once, under its client's policy, which no other client can join", async () => {
  const clients = [
    { name: 'desk', key_env: 'DESK', policy: { tools: { deny: ['write_file'] } } },
    { name: 'ci', key_env: 'CI_KEY' },
  ];
  const { proxy, hermes } = await setUp({ clients }, { DESK: 'desk-key-0123456789', CI_KEY: 'ci-key-0123456789' });
  const request = { base_url: `${proxy.url}/v1`, model: 'm', usage: { input_tokens: 10, output_tokens: 5 } };
  const { headers } = await hermes.send('llm_request', request);
  const ask = (key: string) =>
    new Agent(proxy.url, { headers: { ...headers, authorization: `Bearer ${key}` } }).say('hi');
  await ask('desk-key-0123456789');
  await hermes.send('post_api_request', request);
  await expect.poll(() => sessionsIn(proxy)).toMatchObject([{ agent: 'hermes', totals: { requests: 1 } }]);

  expect((await hermes.send('pre_tool_call', { tool_name: 'write_file' })).block).toContain('tool_scope_violation');
  expect(await ask('desk-key-0123456789')).toContain('tool_scope_violation');
  expect(await ask('ci-key-0123456789')).toBe('Done.');
  await expect
    .poll(async () => (await proxy.requests()).map(({ dialect }) => dialect))
    .toEqual(['chat', 'chat', 'chat']);
});

test("at a launcher's port, every Hermes session is the one that the launcher names", async () => {
  const { proxy } = await setUp();
  const port = await listen(proxy.services, { port: 0, sessionName: 'chat', secret: 'unknown-to-the-plugin' });
  onTestFinished(() => port.close(0));
  for (const session of ['one', 'two']) await pluginFor({ ...proxy, url: port.url }, session).step(LS);
  await expect.poll(() => sessionsIn(proxy)).toMatchObject([{ totals: { requests: 2 } }]);
});
