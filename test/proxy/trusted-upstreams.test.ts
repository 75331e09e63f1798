import { expect, it } from 'vitest';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { CHAT, chatBody, send } from './support.ts';

const KEY = 'key-of-the-upstream';
const EMAIL = 'x-openwebui-user-email';
const PRIVATE = {
  authorization: 'Bearer mine',
  'x-api-key': 'mine',
  cookie: 'mine',
  'openai-organization': 'mine',
  'x-litellm-api-key': 'mine',
  'helicone-auth': 'mine',
  [EMAIL]: 'mine',
  'sec-websocket-protocol': 'openai-insecure-api-key.mine',
};
const NEEDED = { 'anthropic-beta': 'a-feature', 'user-agent': 'an-agent' };
const QUERY = '?key=mine&api-version=1&api-key=mine&alt=sse';

const serving = () => startModelServer((_received, response) => response.end('{}'));

function ask(url: string, path: string, options: { body?: string; headers?: object } = {}) {
  return send(url, path + QUERY, { ...options, headers: { ...PRIVATE, ...NEEDED, ...options.headers } });
}

/** Sends a governed request, embeddings, two kinds of pass-through, a model list and a WebSocket. */
async function receivedOnEveryPath(settings: object, others: object[]) {
  const model = await serving();
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'first', url: model.url, ...settings }, ...others] },
    { env: { KEY } },
  );
  for (const path of [CHAT, '/v1/embeddings', '/v1/files', '/api/show'])
    await ask(proxy.url, path, { body: chatBody() });
  await ask(proxy.url, '/v1/models');
  await ask(proxy.url, '/ws', { headers: { connection: 'upgrade', upgrade: 'websocket' } });
  expect(model.received).toHaveLength(6);
  expect(JSON.stringify([proxy.logs, (await send(proxy.url, '/_uhaa/health')).text])).not.toContain(KEY);
  return model.received;
}

it.each([
  ['the only upstream gets all that the client sent, except who the person is', {}, false, undefined],
  ['the only upstream gets that too, if it is trusted', { trusted: true }, false, 'mine'],
  ['a trusted one of two gets all that the client sent', { trusted: true }, true, 'mine'],
])('%s', async (_, settings, hasOther, person) => {
  const other = await serving();
  for (const { url, headers } of await receivedOnEveryPath(settings, hasOther ? [{ name: 'b', url: other.url }] : [])) {
    expect({ [EMAIL]: undefined, ...headers }).toMatchObject({ ...PRIVATE, ...NEEDED, [EMAIL]: person });
    expect(url).toContain(QUERY);
  }
  expect(JSON.stringify(other.received)).not.toMatch(/mine/);
});

it.each([
  ['one of two upstreams', {}, true],
  ['one of two with a key', { key_env: 'KEY' }, true],
  ['the only upstream, if marked untrusted,', { trusted: false }, false],
])('%s gets only what is known to be needed', async (_, settings, hasOther) => {
  const received = await receivedOnEveryPath(settings, hasOther ? [{ name: 'b', url: (await serving()).url }] : []);
  for (const { url, headers } of received) {
    expect(headers).toMatchObject(NEEDED);
    expect(url).toMatch(/\?api-version=1&alt=sse$/);
  }
  expect(JSON.stringify(received)).not.toContain('mine');
});

it("a trusted upstream's own key replaces the client's, and other headers pass", async () => {
  for (const { url, headers } of await receivedOnEveryPath({ key_env: 'KEY' }, [])) {
    expect(`${headers.authorization} ${headers['x-api-key']} ${headers.cookie}`).not.toContain('mine');
    expect(url).not.toContain('?key=');
    expect(headers['helicone-auth']).toBe('mine');
  }
});

it('a fallback or a classifier at another address gets no credential, even if it is trusted', async () => {
  const [first, second] = [await serving(), await serving()];
  first.script = (_received, response) => response.writeHead(503).end();
  const proxy = await startTestProxy({
    router: 'small',
    upstreams: [
      { name: 'first', url: first.url, trusted: true, models: ['big'], cost_class: 'free', fallback: 'second' },
      { name: 'second', url: second.url, trusted: true, models: ['small'] },
    ],
  });
  await ask(proxy.url, CHAT, { body: chatBody({ model: 'auto' }) });
  expect(first.received).toMatchObject([{ headers: PRIVATE }]);
  expect(second.received.map(({ url }) => url)).toEqual([CHAT, `${CHAT}?api-version=1&alt=sse`]);
  expect(JSON.stringify(second.received)).not.toContain('mine');
});
