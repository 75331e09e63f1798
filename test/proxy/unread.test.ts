import { describe, expect, it } from 'vitest';
import { uhaa } from '../support/cli.ts';
import { type Script, startModelServer } from '../support/model-server.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { MODES } from './support.ts';

const sharedPair = shareProxies();
const startClosed = () =>
  sharedPair({ mode: 'enforce', policy: { on_error: 'closed' } }, (_received, response) => response.end(ANSWER));

const messages = [{ role: 'user', content: 'Hello' }];
const ANSWER = '{"id":"resp_9f2","object":"response","status":"queued","output":[]}';

const GENERATING: [route: string, path: string, body?: object][] = [
  ['POST /api/v1/chat', '/api/v1/chat', { model: 'm', input: 'Hello' }],
  ['POST /v1/messages/batches', '/v1/messages/batches', { requests: [{ params: { model: 'm', messages } }] }],
  ['POST /v1/batches', '/v1/batches', { input_file_id: 'file-1', endpoint: '/v1/responses' }],
  ['POST /v1/threads/*/runs', '/v1/threads/thread_1/runs', { assistant_id: 'asst_1' }],
  ['POST /model/*/converse-stream', '/model/us.amazon.nova-pro-v1%3A0/converse-stream', { messages }],
  ['POST /v2/models/m/generate', '/v2/models/m/generate', { text_input: 'Hello' }],
  ['POST /api/extra/generate/stream', '/api/extra/generate/stream', { prompt: 'Hello' }],
  ['POST /v1beta/interactions', '/v1beta/interactions', { agent: 'a', input: 'Hello' }],
  ['POST /v1/alpha/search', '/v1/alpha/search', { id: 'search_1', commands: {} }],
  ['POST /v2/chat', '/v2/chat', { messages }],
  ['POST /*/think', '/bot123secret/think?key=secret', { Model: 'm', Prompt: 'Hello' }],
  ['GET /v1/responses/*', '/v1/responses/resp_9f2?stream=true'],
  ['GET /v1/messages/batches/*/results', '/v1/messages/batches/msgbatch_1/results'],
];

async function start(config: object = {}, script: Script = (_received, response) => response.end(ANSWER), env = {}) {
  const model = await startModelServer(script);
  return { model, proxy: await startTestProxy({ upstream: model.url, mode: 'enforce', ...config }, { env }) };
}

async function ask(proxy: TestProxy, path: string, body?: object, headers = {}) {
  const response = await (body ? proxy.post(path, body, headers) : fetch(proxy.url + path, { headers }));
  return { text: await response.text(), refusal: response.headers.get('x-uhaa-refusal') };
}

const ungoverned = async (proxy: TestProxy) => JSON.parse((await ask(proxy, '/_uhaa/health')).text).ungoverned;

async function kill(proxy: TestProxy) {
  await expect.poll(async () => (await uhaa(['fleet', '--json'], { home: proxy.home })).stdout).toContain('"id"');
  const [{ id }] = JSON.parse((await uhaa(['fleet', '--json'], { home: proxy.home })).stdout);
  await uhaa(['kill', id, '--reason', 'enough'], { home: proxy.home });
  await expect.poll(() => proxy.logs).toContainEqual(expect.objectContaining({ code: 'manual_kill' }));
}

describe.each(GENERATING)('%s', (route, path, body) => {
  it('passes as it came, counted each time and logged once', async () => {
    const { model, proxy } = await start();
    expect([(await ask(proxy, path, body)).text, (await ask(proxy, path, body)).text]).toEqual([ANSWER, ANSWER]);
    expect(model.received[0]?.body.toString()).toBe(JSON.stringify(body) ?? '');
    expect(await ungoverned(proxy)).toBe(2);
    const row = { dialect: 'unread', route, ungoverned: true, outcome: 'completed', status: 200 };
    await expect.poll(proxy.requests).toMatchObject([row, row]);
    expect(proxy.logs.filter((line) => line.route === route)).toHaveLength(1);
    expect(JSON.stringify([proxy.logs, await proxy.requests()])).not.toMatch(/secret|Hello/);
  });

  it('is refused when on_error is closed', async () => {
    const { model, proxy } = await startClosed();
    expect(await ask(proxy, path, body)).toEqual({
      refusal: 'governance_unavailable',
      text: expect.stringContaining('cannot read what this route generates'),
    });
    expect([model.received.length, await ungoverned(proxy)]).toEqual([0, 0]);
  });
});

it.each([
  ['/v1/messages/count_tokens', { model: 'm', messages }],
  ['/v1beta/models/m:countTokens', { contents: [] }],
  ['/tokenize', { model: 'm', prompt: 'Hello' }],
  ['/v1/chat/completions/render', { model: 'm', messages }],
  ['/v1/completions/render', { model: 'm', prompt: 'Hello' }],
  ['/v1/moderations', { model: 'm', input: 'Hello' }],
  ['/api/create', { model: 'm', from: 'n', messages }],
  ['/api/pull', { model: 'm' }],
  ['/v1/responses/resp_9f2/cancel', {}],
  ['/v1/models/m', undefined],
])('%s generates nothing, and passes uncounted even when on_error is closed', async (path, body) => {
  const { proxy } = await startClosed();
  expect(await ask(proxy, path, body)).toEqual({ text: ANSWER, refusal: null });
  expect([await ungoverned(proxy), await proxy.requests()]).toEqual([0, []]);
});

it.each(MODES)('a kill cuts one that is under way, and refuses the next, in %s mode', async (mode) => {
  const { model, proxy } = await start({ mode }, (_received, response) => response.write('{'));
  const send = () => ask(proxy, '/api/v1/chat', { model: 'm', input: 'Hello' }, { 'x-uhaa-session': 'night' });
  const cut = expect(send()).rejects.toThrow();
  await kill(proxy);
  await cut;
  expect(await model.received[0]?.cancelled).toBe(true);
  expect((await send()).refusal).toBe('manual_kill');
  expect(model.received).toHaveLength(1);
});

it("a background response is fetched in its own session, so that session's kill refuses it", async () => {
  const { proxy } = await start();
  await ask(proxy, '/v1/responses', { model: 'm', input: 'Hello', background: true });
  await kill(proxy);
  expect((await ask(proxy, '/v1/responses/resp_9f2')).refusal).toBe('manual_kill');
});

it("charges an estimate of its prompt, and is refused once the client's day is spent", async () => {
  const key = 'the-client-key-0123456789';
  const { model, proxy } = await start(
    { clients: [{ name: 'ci', key_env: 'KEY', daily: { tokens: 100 } }] },
    undefined,
    { KEY: key },
  );
  const send = () =>
    ask(proxy, '/api/v1/chat', { model: 'm', input: 'word '.repeat(200) }, { authorization: `Bearer ${key}` });
  expect((await send()).refusal).toBeNull();
  await expect.poll(proxy.requests).toMatchObject([{ usage: { estimated: true } }]);
  expect((await send()).refusal).toBe('token_runaway');
  expect(model.received).toHaveLength(1);
});

it("is not lent the upstream's key", async () => {
  const model = await startModelServer((_received, response) => response.end(ANSWER));
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'a', url: model.url, key_env: 'KEY' }] },
    { env: { KEY: 'upstream-key' } },
  );
  await ask(proxy, '/api/v1/chat', { model: 'm', input: 'Hello' });
  expect(model.received).toHaveLength(1);
  expect(JSON.stringify(model.received[0]?.headers)).not.toContain('upstream-key');
});

it('a request for embeddings that is too large has a row, as one for a completion does', async () => {
  const { proxy } = await start({ limits: { body: '1KB' } });
  for (const path of ['/v1/embeddings', '/v1/chat/completions'])
    await ask(proxy, path, { input: 'word '.repeat(1000) });
  await expect
    .poll(proxy.requests)
    .toMatchObject(['embeddings', 'chat'].map((dialect) => ({ dialect, status: 413, outcome: 'failed' })));
});

it.each(['/v1/embeddings', '/api/v1/chat'])('a request to %s that is redirected costs nothing', async (path) => {
  const { proxy, model } = await start({});
  model.script = (_, response) => response.writeHead(307, { location: '/elsewhere' }).end();
  await proxy.post(path, { model: 'm', input: 'Hello' }, {}, { redirect: 'manual' });
  await expect.poll(proxy.requests).toMatchObject([{ status: 307, outcome: 'failed', usage: { input: 0 } }]);
});
