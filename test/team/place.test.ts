import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { answering } from '../support/agent.ts';
import { scratchHome } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerOf, commandsAt, HELLO } from './support.ts';

const working = () => startModelServer(answering(() => ({})));

describe('a fallback', () => {
  async function pair(first: object) {
    const [a, b] = [await working(), await working()];
    const upstreams = [
      { name: 'a', url: a.url, models: ['tiny'], cost_class: 'free', key_env: 'A', ...first },
      { name: 'b', url: b.url, models: ['big'], key_env: 'B', fallback: 'a' },
    ];
    return { a, b, proxy: await startTestProxy({ upstreams }, { env: { A: 'key-a', B: 'key-b' } }) };
  }

  it.each([
    ['dead', 200],
    [502, 200],
    [504, 200],
    [500, 500],
    [429, 429],
  ])('after a first upstream that is %s gives %i', async (fault, status) => {
    const { a, b, proxy } = await pair({ fallback: 'b' });
    if (fault === 'dead') await a.close();
    else a.script = (_, response) => response.writeHead(Number(fault)).end('no');
    expect(await answerOf(proxy.url)).toBe(status);
    expect(b.received.map(({ headers }) => headers.authorization)).toEqual(status === 200 ? ['Bearer key-b'] : []);
    const mayBill = fault === 504 ? [{ upstream: 'a', outcome: 'failed' }] : [];
    await expect.poll(proxy.requests).toMatchObject([...mayBill, { upstream: status === 200 ? 'b' : 'a' }]);
  });

  it('is tried once, though two name each other', async () => {
    const { a, b, proxy } = await pair({ fallback: 'b' });
    for (const each of [a, b]) each.script = (_, response) => response.writeHead(503).end();
    expect([await answerOf(proxy.url, {}, HELLO, '/v1/embeddings'), a.received.length, b.received.length]).toEqual([
      503, 1, 1,
    ]);
  });

  it('is not used once a reply has begun', async () => {
    const { a, b, proxy } = await pair({ fallback: 'b' });
    a.script = (_, response) =>
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write(': hi\n\n', () => response.destroy());
    await expect(answerOf(proxy.url, {}, { ...HELLO, stream: true })).rejects.toThrow();
    expect(b.received).toEqual([]);
  });

  it('is never implied, though `auto` avoids the dead upstream', async () => {
    const { a, b, proxy } = await pair({});
    await a.close();
    expect([await answerOf(proxy.url), b.received.length]).toEqual([502, 0]);
    expect([await answerOf(proxy.url, {}, { ...HELLO, model: 'auto' }), b.received.length]).toEqual([200, 1]);
  });

  it('must name another upstream', async () => {
    await expect(pair({ fallback: 'c' })).rejects.toThrow(/fallback is "c".*use b/);
  });
});

it('HTTP_PROXY carries hosted upstreams and the webhook, and never a local address', async () => {
  const [model, gateway] = [await working(), await working()];
  // Like Squid, this proxy makes no tunnel to port 80.
  gateway.script = (received, ...rest) => model.script({ ...received, url: new URL(received.url).pathname }, ...rest);
  const proxied = () => gateway.received.map(({ url }) => url);
  const upstreams = [
    { name: 'local', url: model.url, models: ['tiny'] },
    { name: 'hosted', url: 'http://models.invalid' },
  ];
  const config = { mode: 'enforce', upstreams, notify: 'http://hooks.invalid/x', policy: { budget: { tokens: 1 } } };
  const proxy = await startTestProxy(config, { env: { HTTP_PROXY: gateway.url.replace('http://', '') } });
  expect([await answerOf(proxy.url), proxied()]).toEqual([200, []]);
  const hosted = () => answerOf(proxy.url, { 'x-uhaa-session': 's' }, { ...HELLO, model: 'big' });
  expect([await hosted(), await hosted()]).toEqual([200, 'token_runaway']);
  await expect.poll(proxied).toEqual(['http://models.invalid/v1/chat/completions', 'http://hooks.invalid/x']);
  expect((await (await fetch(`${proxy.url}/_uhaa/health`)).json()).status).toBe('ok');
  await proxy.close();
});

it('an upstream behind HTTP_PROXY is given limits.timeout', async () => {
  const gateway = await startModelServer(() => {});
  const config = { upstream: 'http://models.invalid', limits: { timeout: '50ms' } };
  const proxy = await startTestProxy(config, { env: { HTTP_PROXY: gateway.url } });
  expect(await answerOf(proxy.url)).toBe(504);
});

it("Azure's routes get the key as api-key", async () => {
  const model = await working();
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'a', url: model.url, key_env: 'A' }] },
    { env: { A: 'secret' } },
  );
  await answerOf(proxy.url, { 'api-key': 'mine' }, HELLO, '/openai/deployments/tiny/chat/completions');
  expect(model.received[0]?.headers['api-key']).toBe('secret');
});

it('`uhaa init` finds the server, and writes a file that its schema and the proxy both take', async () => {
  const model = await startModelServer((_, response) => response.end('{"data":[{"id":"tiny"}]}'));
  const home = scratchHome();
  const { run } = commandsAt({ home }, { OLLAMA_HOST: `127.0.0.1:${model.port}` });
  expect((await run('init')).stdout).toContain(`Found a model server at ${model.url}`);
  const text = readFileSync(join(home, 'config.yaml'), 'utf8');
  const schema = z.fromJSONSchema(JSON.parse(readFileSync(join(home, 'config.schema.json'), 'utf8')));
  const manual = /```yaml\n(.*?)```/s.exec(readFileSync('docs/configuration.md', 'utf8'))?.[1] ?? '';
  const files = [text, text.replace(/# (budget|unitares):/g, '$1:'), manual, 'mode: enforse', 'policy: {budgte: off}'];
  expect(files.map((file) => schema.safeParse(parse(file)).success)).toEqual([true, true, true, false, false]);
  expect((await run('check')).code).toBe(0);
  expect(await run('init')).toMatchObject({ code: 1, stderr: expect.stringContaining('left as it is') });
});
