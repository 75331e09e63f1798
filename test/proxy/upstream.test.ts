import dns from 'node:dns';
import { once } from 'node:events';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { CHAT, chatBody, deadServer, PASSAGES, sayOk, send, startRawServer } from './support.ts';

const body = chatBody();

/** Has `localhost` resolve to IPv6 first, as it does on many machines. */
function preferIpv6() {
  const addresses = [
    { address: '::1', family: 6 },
    { address: '127.0.0.1', family: 4 },
  ];
  const lookup = vi.spyOn(dns, 'lookup').mockImplementation(((_name, options, done) => {
    process.nextTick(() => (options.all ? done(null, addresses) : done(null, '::1', 6)));
  }) as (name: string, options: dns.LookupOptions, done: (...answer: unknown[]) => void) => void as never);
  onTestFinished(() => lookup.mockRestore());
}

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  it('finds a server on IPv4 behind localhost, and names both addresses when there is none', async () => {
    const model = await startModelServer(sayOk);
    const proxy = await startTestProxy({ mode, upstream: `localhost:${model.port}` });
    preferIpv6();
    expect((await send(proxy.url, path, { body })).status).toBe(200);
    await model.close();
    await expect
      .poll(async () => (await send(proxy.url, path, { body })).text)
      .toMatch(new RegExp(`::1:${model.port}.*127.0.0.1:${model.port}.*the container itself`));
  });

  it.each([
    ['hangs up', ''],
    ['does not speak HTTP', 'SSH-2.0-OpenSSH\r\n'],
  ])('gives 502 when the upstream %s, and does not try again', async (_what, bytes) => {
    const upstream = await startRawServer((socket) => socket.end(bytes));
    const proxy = await startTestProxy({ mode, upstream: upstream.url });
    expect(await send(proxy.url, path, { body })).toMatchObject({
      status: 502,
      text: expect.stringContaining('upstream_broke_off'),
    });
    expect(upstream.sockets).toHaveLength(1);
  });

  it('stops a request that comes round to the same proxy', async () => {
    const model = await startModelServer(async ({ url, headers }, response) => {
      const { status = 0, text } = await send(proxy.url, url, { body, headers: { via: headers.via } });
      response.writeHead(status).end(text);
    });
    const proxy = await startTestProxy({ mode, upstream: model.url });
    expect((await send(proxy.url, path, { body })).status).toBe(508);
    expect(model.received).toHaveLength(1);
  });
});

it.each([
  ['', [CHAT, '/chat/completions', '/v1/models', '/api/tags']],
  ['/v1', [CHAT, CHAT, '/v1/models', '/api/tags']],
  ['/v1/', [CHAT, CHAT, '/v1/models', '/api/tags']],
  ['/api/v1', [`/api${CHAT}`, `/api${CHAT}`, '/api/v1/models', '/api/api/tags']],
  ['/llm', [`/llm${CHAT}`, '/llm/chat/completions', '/llm/v1/models', '/llm/api/tags']],
  [
    '/backend-api/codex',
    ['chat/completions', 'chat/completions', 'models', 'api/tags'].map((route) => `/backend-api/codex/${route}`),
  ],
  [
    '/v1beta/openai',
    [
      '/v1beta/openai/chat/completions',
      '/v1beta/openai/chat/completions',
      '/v1beta/openai/models',
      '/v1beta/openai/api/tags',
    ],
  ],
])('keeps the prefix of an upstream that ends in "%s", with its version once', async (suffix, expected) => {
  const model = await startModelServer(sayOk);
  const proxy = await startTestProxy({ upstream: model.url + suffix });
  for (const path of [CHAT, '/chat/completions']) await send(proxy.url, path, { body });
  for (const path of ['/v1/models', '/api/tags']) await send(proxy.url, path);
  expect(model.received.map(({ url }) => url)).toEqual(expected);
});

it.each([
  ['enforce', undefined],
  ['observe', 'chat-1'],
])('in %s mode, llama.cpp gets %s as the id under which it would replay a reply', async (mode, id) => {
  const model = await startModelServer(sayOk);
  const proxy = await startTestProxy({ mode, upstream: model.url });
  await send(proxy.url, CHAT, { body, headers: { 'X-Conversation-Id': 'chat-1' } });
  expect(model.received.map(({ headers }) => headers['x-conversation-id'])).toEqual([id]);
});

it('logs an outage and its end once each, and shows both in health', async () => {
  const model = await deadServer();
  const proxy = await startTestProxy({ upstream: model.url });
  const health = async () => (await send(proxy.url, '/_uhaa/health')).json();
  for (const path of [CHAT, CHAT, '/api/pull']) await send(proxy.url, path, { body });
  expect(await health()).toMatchObject({ status: 'degraded', upstreams: [{ state: 'unreachable' }] });

  await once(model.server.listen(model.port, '127.0.0.1'), 'listening');
  for (const path of [CHAT, CHAT]) await send(proxy.url, path, { body });
  await expect
    .poll(health)
    .toMatchObject({ status: 'ok', mode: 'observe', upstreams: [{ state: 'ok' }], governance: { state: 'off' } });
  expect(proxy.logs.filter(({ upstream }) => upstream).map(({ level }) => level)).toEqual(['warn', 'info']);
});
