import { describe, expect, it } from 'vitest';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { CHAT, chatBody, dial, MODES, PASSAGES, sayOk, send, startPair } from './support.ts';

const body = chatBody();
const allow = { hosts: ['llm.example.com', '*.corp.example'], origins: ['https://chat.example.com'] };

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  it('accepts local and listed hosts, and names the setting for any other', async () => {
    const { model, proxy } = await startPair({ mode, allow }, sayOk);
    const local = [
      'localhost',
      'LocalHost.:80',
      'a.localhost',
      '10.0.0.5:1',
      '[::1]:1',
      'proxy:11435',
      'box.local',
      'host.docker.internal',
    ];
    const accepted = [...local, 'LLM.example.com:443', 'a.corp.example'];
    for (const host of accepted)
      expect((await send(proxy.url, path, { body, headers: { host } })).status, host).toBe(200);
    for (const host of [
      'example.com',
      'localhost.example.com',
      '127.0.0.1.example.com',
      'llm.example.com.example.org',
      'xcorp.example',
    ]) {
      expect(await send(proxy.url, path, { body, headers: { host } }), host).toMatchObject({
        status: 403,
        text: expect.stringContaining('allow.hosts'),
      });
    }
    expect(model.received).toHaveLength(accepted.length);
  });

  it('lets local and listed origins read replies, and keeps others out', async () => {
    const { model, proxy } = await startPair({ mode, allow }, (_received, response) =>
      response.writeHead(200, { 'access-control-allow-origin': '*', vary: 'Accept' }).end('{}'),
    );
    const accepted = [
      'http://localhost:3000',
      'https://127.0.0.1',
      'app://x',
      'vscode-webview://x',
      'https://chat.example.com',
    ];
    for (const origin of accepted) {
      expect((await send(proxy.url, path, { body, headers: { origin } })).headers).toMatchObject({
        'access-control-allow-origin': origin,
        vary: 'Accept, Origin',
      });
    }
    for (const origin of [
      'https://example.com',
      'null',
      'chrome-extension://x',
      'http://localhost.example.com',
      'http://10.0.0.5',
      'http://chat.example.com',
    ]) {
      const { status, text, headers } = await send(proxy.url, path, { body, headers: { origin } });
      expect([status, text, headers['access-control-allow-origin']], origin).toEqual([
        403,
        expect.stringContaining('allow.origins'),
        undefined,
      ]);
    }
    expect(model.received.map(({ headers }) => headers.origin)).toEqual(accepted.map(() => undefined));
  });
});

it('answers a preflight with whatever headers were asked for, and needs no key for it', async () => {
  const model = await startModelServer(sayOk);
  const proxy = await startTestProxy(
    { upstream: model.url, clients: [{ name: 'a', key_env: 'A' }] },
    { env: { A: 'key-of-client-a' } },
  );
  const asked = 'authorization, x-stainless-helper-method';
  const preflight = (origin: string) =>
    send(proxy.url, CHAT, {
      method: 'OPTIONS',
      headers: { origin, 'access-control-request-method': 'POST', 'access-control-request-headers': asked },
    });
  expect(await preflight('http://localhost:3000')).toMatchObject({
    status: 204,
    headers: {
      'access-control-allow-origin': 'http://localhost:3000',
      'access-control-allow-headers': asked,
      'access-control-allow-methods': 'POST',
    },
  });
  expect((await preflight('https://example.com')).status).toBe(403);
  expect(model.received).toEqual([]);
});

it("holds the proxy's own routes to the same rules", async () => {
  const { proxy } = await startPair();
  const statusWith = async (headers: Record<string, string>) =>
    (await send(proxy.url, '/_uhaa/health', { headers })).status;
  expect(await statusWith({ host: 'example.com' })).toBe(403);
  expect(await statusWith({ origin: 'https://example.com' })).toBe(403);
  expect(await statusWith({ host: 'box.local:1', origin: 'http://box.local:1' })).toBe(200);
});

describe.each(MODES)('with client keys in %s mode', (mode) => {
  const env = { CI_KEY: 'key-of-the-ci-job', DEV_KEY: 'key-of-a-developer' };
  const clients = [
    { name: 'ci', key_env: 'CI_KEY', policy: { models: { allow: ['small'] } } },
    { name: 'dev', key_env: 'DEV_KEY' },
  ];
  async function startKeyed() {
    const model = await startModelServer(sayOk);
    return { model, proxy: await startTestProxy({ upstream: model.url, mode, clients }, { env }) };
  }

  it('every proxied route gets 401 without one, and health stays open', async () => {
    const { model, proxy } = await startKeyed();
    for (const authorization of [
      '',
      'Bearer ',
      'Bearer wrong',
      `Bearer ${env.CI_KEY}x`,
      `Bearer ${env.CI_KEY.slice(0, -1)}`,
    ]) {
      for (const [method, path] of [
        ['POST', CHAT],
        ['POST', '/api/embed'],
        ['GET', '/v1/models'],
        ['HEAD', '/'],
        ['DELETE', '/api/delete'],
        ['OPTIONS', CHAT],
      ] as const) {
        expect(await send(proxy.url, path, { method, headers: { authorization } })).toMatchObject({
          status: 401,
          headers: { 'www-authenticate': 'Bearer' },
        });
      }
    }
    await expect
      .poll(dial(proxy.url, 'GET /ws HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n').text)
      .toMatch(/^HTTP\/1.1 401/);
    expect(model.received).toEqual([]);
    expect((await send(proxy.url, '/_uhaa/health')).status).toBe(200);
  });

  it('a key works wherever an SDK puts it, under any host, and goes no further', async () => {
    const { model, proxy } = await startKeyed();
    const key = env.DEV_KEY;
    for (const headers of [
      { authorization: `bearer ${key}` },
      { 'x-api-key': key },
      { 'api-key': key },
      { authorization: `Bearer ${key}`, 'x-api-key': key },
    ]) {
      for (const path of [CHAT, '/v1/embeddings', '/api/show']) {
        expect(
          (await send(proxy.url, path, { body, headers: { ...headers, host: 'tunnel.example.com' } })).status,
        ).toBe(200);
      }
    }
    await expect.poll(proxy.requests).toMatchObject(Array(8).fill({ client: 'dev' }));
    expect(JSON.stringify([model.received, proxy.logs, await proxy.requests()])).not.toContain(key);
  });

  it('each client has its own policy and its own sessions', async () => {
    const { proxy } = await startKeyed();
    const ask = (key: string) =>
      send(proxy.url, CHAT, { body, headers: { 'x-api-key': key, 'x-uhaa-session': 'same' } });
    const [ci, dev] = [await ask(env.CI_KEY), await ask(env.DEV_KEY)];
    expect(ci.headers['x-uhaa-session']).not.toBe(dev.headers['x-uhaa-session']);
    await expect
      .poll(proxy.decisions)
      .toMatchObject([
        { rule: 'model_not_allowed', session: ci.headers['x-uhaa-session'], applied: mode === 'enforce' },
      ]);
  });
});
