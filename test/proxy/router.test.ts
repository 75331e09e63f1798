import { gzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished } from 'vitest';
import { answering } from '../support/agent.ts';
import { type Script, startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { startUnitares } from '../support/unitares.ts';
import { CHAT, chatBody, MODES, send, startPair } from './support.ts';

const AUTO = chatBody({ model: 'auto' });
const TOOLS = [{ type: 'function', function: { name: 'bash' } }];

async function startRouter(config: Record<string, unknown> = {}, classifierScript: Script = () => {}) {
  const model = await startModelServer(answering(() => ({})));
  const classifier = await startModelServer(classifierScript);
  const { url } = model;
  const upstreams = [
    { name: 'premium', url, models: ['best'], cost_class: 'premium', context: 200_000 },
    { name: 'narrow', url, models: ['narrow'], cost_class: 'cheap', context: 8000 },
    { name: 'wide', url, models: ['wide-b', 'wide-a'], cost_class: 'cheap', context: 32_000 },
    { name: 'free', url, models: ['small'], cost_class: 'free', context: 1000, tools: false },
    { name: 'judge', url: classifier.url, models: ['judge*'] },
  ];
  const proxy = await startTestProxy({ upstreams, ...config });
  const choice = async (more = {}) =>
    (await send(proxy.url, CHAT, { body: chatBody({ model: 'auto', ...more }) })).json().model;
  return { model, classifier, proxy, choice };
}

it.each(MODES)('only the model changes in %s mode, and a receipt lists the alternatives', async (mode) => {
  const { model, proxy } = await startRouter({ mode });
  const body =
    '{ "seed":12345678901234567890, "messages":[{"role":"user","content":"é","model":"auto"}], "model" : "auto" }';
  await send(proxy.url, CHAT, { body });
  await send(proxy.url, CHAT, { body: gzipSync(body), headers: { 'content-encoding': 'gzip' } });
  expect(model.received.map(({ body, headers }) => [String(body), headers['content-encoding']])).toEqual(
    Array(2).fill([body.replace(' : "auto"', ' : "small"'), undefined]),
  );
  const evidence = { model: 'small', upstream: 'free', alternatives: ['wide-a', 'wide-b', 'narrow', 'best'] };
  await expect.poll(proxy.decisions).toMatchObject(Array(2).fill({ rule: 'route', effect: 'routed', evidence }));
  await expect.poll(proxy.requests).toMatchObject(Array(2).fill({ model: 'small', upstream: 'free' }));
});

it('a stopped session is told of its stop, though no model fits its request', async () => {
  const { proxy } = await startRouter({ mode: 'enforce', policy: { budget: { tokens: 1 } } });
  const ask = (body: string) => send(proxy.url, CHAT, { body, headers: { 'x-uhaa-session': 's' } });
  await ask(chatBody({ model: 'small' }));
  expect((await ask(chatBody({ model: 'auto', max_tokens: 1e6 }))).headers['x-uhaa-refusal']).toBe('token_runaway');
});

it('picks the cheapest allowed model that fits the size and the tools', async () => {
  const { choice } = await startRouter({ policy: { models: { allow: ['small', 'wide-b', 'narrow', 'best'] } } });
  expect(await choice({ tools: TOOLS })).toBe('wide-b');
  expect(await choice({ max_tokens: 2000 })).toBe('wide-b');
  expect(await choice({ messages: [{ role: 'user', content: 'word '.repeat(50_000) }] })).toBe('best');
});

it('says so when no model fits', async () => {
  const { proxy } = await startRouter();
  const answer = await send(proxy.url, CHAT, { body: chatBody({ model: 'auto', max_tokens: 1e6 }) });
  expect([answer.status, answer.json().error.code]).toEqual([400, 'no_model_fits']);
});

it('leaves "auto" to an upstream when there is nothing to choose from', async () => {
  const { model, proxy } = await startPair();
  await send(proxy.url, CHAT, { body: AUTO });
  expect(String(model.received[0]?.body)).toBe(AUTO);
});

describe('with a classifier', () => {
  const router = { classifier: 'judge', deadline: '20s' };
  const saying = (text: string) => answering(() => ({ text }));

  it('takes confident advice, and charges the question to the same session', async () => {
    const { classifier, proxy, choice } = await startRouter(
      { router },
      saying('```json\n{"model": "best", "confidence": 0.9}\n```'),
    );
    expect(await choice({ tools: TOOLS })).toBe('best');
    const { messages } = JSON.parse(String(classifier.received[0]?.body));
    expect([messages[0].content.includes('small'), messages[1].content]).toEqual([false, 'hi']);
    await expect
      .poll(proxy.decisions)
      .toMatchObject([{ evidence: { model: 'best', classifier: 'recommended best with confidence 0.9' } }]);
    await expect.poll(async () => (await proxy.requests()).map(({ model }) => model).sort()).toEqual(['best', 'judge']);
    expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
  });

  it('is not asked for a request that a spent budget refuses', async () => {
    const config = { router, mode: 'enforce', policy: { budget: { tokens: 1 } } };
    const { classifier, proxy } = await startRouter(config, saying('Hello!'));
    const ask = (body: string) => send(proxy.url, CHAT, { body, headers: { 'x-uhaa-session': 's' } });
    await ask(chatBody({ model: 'small' }));
    expect((await ask(AUTO)).headers['x-uhaa-refusal']).toBe('token_runaway');
    expect(classifier.received).toEqual([]);
  });

  it('is not asked for a request that is refused as ambiguous', async () => {
    const { classifier, proxy } = await startRouter({ router, mode: 'enforce' }, saying('Hello!'));
    const { headers } = await send(proxy.url, CHAT, { body: AUTO.replace('{', '{"stream":true,"stream":false,') });
    expect([headers['x-uhaa-refusal'], classifier.received]).toEqual(['ambiguous_request', []]);
  });

  it.each(MODES)('reports the question to UNITARES once in %s mode', async (mode) => {
    const unitares = await startUnitares();
    onTestFinished(() => unitares.stop());
    const config = { mode, router, unitares: { url: unitares.url, deadline: '20s' } };
    const { proxy, choice } = await startRouter(config, saying('Hello!'));
    await choice();
    await proxy.close();
    expect(
      unitares.summaries
        .join()
        .match(/judge|small/g)
        ?.sort(),
    ).toEqual(['judge', 'small']);
  });

  it.each<[string, Script, object]>([
    ['recommended best with confidence 0.7', saying('{"model":"best","confidence":0.7}'), {}],
    ['named no candidate', saying('{"model":"made-up","confidence":1}'), {}],
    ['named no candidate', saying('Hello!'), {}],
    ['could not be asked', (_received, response) => response.writeHead(500).end(), {}],
    ['could not be asked', (_received, response) => response.destroy(), {}],
    ['gave no answer in time', () => {}, { router: { ...router, deadline: '100ms' } }],
    ['not an allowed model', () => {}, { policy: { models: { allow: ['small', 'best'] } } }],
  ])('falls back to the cheapest, noting "%s"', async (note, script, config) => {
    const { proxy, choice } = await startRouter({ router, ...config }, script);
    expect(await choice()).toBe('small');
    await expect.poll(proxy.decisions).toMatchObject([{ evidence: { model: 'small', classifier: note } }]);
  });
});
