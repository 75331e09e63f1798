import { expect, it } from 'vitest';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { CHAT, chatBody, MODES, send } from './support.ts';

const KEY = 'key-of-the-hosted-upstream';

const serving = (...models: string[]) =>
  startModelServer((_received, response) =>
    response.end(JSON.stringify({ data: models.map((id) => ({ id })), models: models.map((name) => ({ name })) })),
  );

async function startTwo(config: Record<string, unknown> = {}) {
  const local = await serving('tiny:latest', 'embedder', 'unlisted');
  const hosted = await serving('org/big', 'tiny');
  const upstreams = [
    { name: 'local', url: local.url, models: ['tiny', 'embedder'] },
    { name: 'hosted', url: `${hosted.url}/api/v1`, key_env: 'KEY', models: ['org/*', 'tiny', 'secret-model'] },
  ];
  const proxy = await startTestProxy({ upstreams, ...config }, { env: { KEY } });
  const ask = (path: string, model: string, headers = {}) =>
    send(proxy.url, path, { body: chatBody({ model }), headers });
  return { local, hosted, proxy, ask };
}

it.each(MODES)('a request goes to the first upstream that lists its model in %s mode', async (mode) => {
  const { local, hosted, proxy, ask } = await startTwo({ mode });
  for (const model of ['tiny', 'TINY:latest', 'org/big']) await ask(CHAT, model);
  await ask('/v1/embeddings', 'org/embedder');
  await ask('/api/embed', 'embedder');
  expect(local.received.map(({ url }) => url)).toEqual([CHAT, CHAT, '/api/embed']);
  expect(hosted.received.map(({ url }) => url)).toEqual([`/api${CHAT}`, '/api/v1/embeddings']);
  await expect
    .poll(async () => (await proxy.requests()).map(({ upstream }) => upstream).sort())
    .toEqual(['hosted', 'hosted', 'local', 'local', 'local']);
  for (const path of [CHAT, '/v1/embeddings']) {
    expect(await ask(path, 'nowhere')).toMatchObject({
      status: 404,
      text: expect.stringContaining('No upstream lists'),
    });
  }
});

it('the model lists are merged, and one upstream being down hides nothing of the other', async () => {
  const { hosted, proxy } = await startTwo();
  const ids = async () => (await send(proxy.url, '/v1/models')).json().data.map(({ id }: { id: string }) => id);
  expect(await ids()).toEqual(['tiny:latest', 'embedder', 'org/big', 'secret-model']);
  expect(hosted.received).toMatchObject([{ url: '/api/v1/models', headers: { authorization: `Bearer ${KEY}` } }]);
  await hosted.close();
  expect(await ids()).toEqual(['tiny:latest', 'embedder', 'secret-model']);
  expect((await send(proxy.url, '/api/tags')).json()).toEqual({
    models: [{ name: 'tiny:latest' }, { name: 'embedder' }],
  });
});

it('a model list of over 16 MB is left out', async () => {
  const modest = await serving('small');
  const vast = await serving('large', 'x'.repeat(9 * 1024 * 1024));
  const upstreams = [
    { name: 'modest', url: modest.url, models: ['s*'] },
    { name: 'vast', url: vast.url, models: ['l*'] },
  ];
  const proxy = await startTestProxy({ upstreams });
  expect((await send(proxy.url, '/v1/models')).json().data).toEqual([{ id: 'small' }]);
});

it('embeddings are admitted by model when enforcing', async () => {
  const policy = { models: { allow: ['embedder'] } };
  const { hosted, proxy, ask } = await startTwo({ mode: 'enforce', policy });
  expect((await send(proxy.url, '/v1/embeddings', { body: '{"model":"embedder","input":[[1,2]]}' })).status).toBe(200);
  for (const path of ['/v1/embeddings', '/embeddings', '/api/embed', '/api/Embeddings/']) {
    expect(await ask(path, 'org/big')).toMatchObject({
      status: 400,
      headers: { 'x-uhaa-refusal': 'model_not_allowed' },
    });
  }
  const twins = await send(proxy.url, '/v1/embeddings', { body: '{"model":"org/big","model":"embedder"}' });
  const headers = { 'content-encoding': 'lzma' };
  expect((await ask('/v1/embeddings', 'embedder', headers)).headers['x-uhaa-refusal']).toBe('ambiguous_request');
  expect([twins.headers['x-uhaa-refusal'], hosted.received]).toEqual(['ambiguous_request', []]);
});

it('embeddings pass when observing, and what enforcing would have refused is recorded', async () => {
  const { proxy, ask } = await startTwo({ policy: { models: { allow: ['embedder'] } } });
  for (const model of ['embedder', 'org/big']) expect((await ask('/v1/embeddings', model)).status).toBe(200);
  await expect
    .poll(proxy.decisions)
    .toMatchObject([{ rule: 'model_not_allowed', effect: 'would_refuse', evidence: { model: 'org/big' } }]);
});

it("an upstream's key is lent to governed routes, model lists, embeddings and Codex's search, and to nothing else", async () => {
  const hosted = await serving();
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'hosted', url: hosted.url, key_env: 'KEY' }] },
    { env: { KEY } },
  );
  const lent = [
    `POST ${CHAT}`,
    'POST /v1/embeddings',
    'GET /v1/models',
    'GET /v1/files%2f..%2fmodels',
    'POST /v1/keys;/..;/embeddings',
    'POST /v1/alpha/search',
  ];
  const others = [
    `GET ${CHAT}`,
    'GET /v1/keys',
    'POST /v1/batches',
    'POST /v1/models',
    'DELETE /v1/models/x',
    'GET /v1/models/../keys',
    'POST /v1/messages/batches',
    'POST /v1/keys;/..;/alpha/search',
  ];
  for (const line of [...lent, ...others]) {
    const [method, path = ''] = line.split(' ');
    await send(proxy.url, path, { method, body: method === 'POST' ? chatBody() : undefined });
  }
  const withKey = hosted.received.filter(({ headers }) => JSON.stringify(headers).includes(KEY));
  expect(withKey.map(({ url }) => url)).toEqual([
    CHAT,
    '/v1/embeddings',
    '/v1/models',
    '/v1/models',
    '/v1/embeddings',
    '/v1/alpha/search',
  ]);
});

it('a provider that wants the key on a route that is not lent it is answered for, with the reason', async () => {
  const hosted = await startModelServer((_received, response) => response.writeHead(401).end('Wrong key.'));
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'hosted', url: hosted.url, key_env: 'KEY' }] },
    { env: { KEY } },
  );
  const body = chatBody();
  const notLent = [
    await send(proxy.url, '/v1/conversations', { body: '{}' }),
    await send(proxy.url, '/v1/messages/count_tokens', { body }),
    await send(proxy.url, '/v1/responses/resp_1'),
    await send(proxy.url, '/v1/realtime', { headers: { connection: 'upgrade', upgrade: 'websocket' } }),
  ];
  for (const { status, json } of notLent) expect([status, json().error.code]).toEqual([403, 'key_not_lent']);
  const lent = [await send(proxy.url, CHAT, { body }), await send(proxy.url, '/v1/models')];
  for (const { status, text } of lent) expect([status, text]).toEqual([401, 'Wrong key.']);
});

it("Anthropic's OAuth token goes only as a bearer", async () => {
  const hosted = await serving();
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'hosted', url: hosted.url, key_env: 'KEY' }] },
    { env: { KEY: 'sk-ant-oat01-token' } },
  );
  await send(proxy.url, '/v1/messages', { body: chatBody(), headers: { 'anthropic-version': '2023-06-01' } });
  const [{ headers }] = hosted.received;
  expect([headers.authorization, headers['x-api-key']]).toEqual(['Bearer sk-ant-oat01-token', undefined]);
});

it("an Anthropic client's request carries the key where Anthropic reads it", async () => {
  const { hosted, ask } = await startTwo();
  await ask('/v1/messages', 'org/big', { 'anthropic-version': '2023-06-01', 'x-api-key': 'mine' });
  expect(hosted.received[0]?.headers['x-api-key']).toBe(KEY);
});

it("an Azure request goes by its body's model, whatever its deployment is called", async () => {
  const { local, hosted, ask } = await startTwo();
  for (const route of ['chat/completions', 'embeddings']) await ask(`/openai/deployments/prod/${route}`, 'org/big');
  expect([local.received.length, hosted.received.length]).toEqual([0, 2]);
});

it('a model in the path that no upstream lists gets 404', async () => {
  const { local, hosted, proxy } = await startTwo();
  expect((await proxy.post('/v1beta/models/other:generateContent', { contents: [] })).status).toBe(404);
  expect([local.received, hosted.received]).toEqual([[], []]);
});
