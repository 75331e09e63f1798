import { expect, it } from 'vitest';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';

const messages = [{ role: 'user', content: 'Hello' }];
const chat = (more: object) => ({ model: 'small', messages, ...more });

/** Each puts a name in one place, and the allowed name in any other. */
const PLACES: Record<string, (name: string) => [path: string, body: object]> = {
  "OpenRouter's models": (name) => ['/api/v1/chat/completions', chat({ models: ['small', name] })],
  "OpenRouter's models alone": (name) => ['/api/v1/chat/completions', { messages, models: [name] }],
  "Anthropic's fallbacks": (name) => ['/v1/messages', chat({ fallbacks: [{ model: name }] })],
  "LiteLLM's fallbacks": (name) => ['/chat/completions', chat({ fallbacks: [{ small: [name] }] })],
  'the query': (name) => [`/v1/chat/completions?model=${name}`, chat({})],
  "a tool's own model": (name) => [
    '/v1/messages',
    chat({ tools: [{ type: 'advisor', name: 'advisor', model: name }] }),
  ],
  "Azure's deployment": (name) => [`/openai/deployments/${name}/chat/completions?api-version=1`, chat({})],
  "Azure's deployment alone": (name) => [`/openai/deployments/${name}/chat/completions`, { messages }],
  "Azure's deployment, for embeddings": (name) => [`/openai/deployments/${name}/embeddings`, { input: 'a' }],
  "Gemini's path": (name) => [`/v1beta/models/${name}:generateContent`, { contents: [] }],
  "Bedrock's path": (name) => [`/model/${name}/converse`, { messages }],
  "Anthropic's batches": (name) => [
    '/v1/messages/batches',
    { requests: [{ params: chat({}) }, { params: chat({ model: name }) }] },
  ],
  'a route that no dialect reads': (name) => ['/api/v1/chat', { model: name, input: 'Hello' }],
};

it.each(Object.entries(PLACES))('admits only a listed model in %s', async (_place, requestFor) => {
  const model = await startModelServer((_received, response) => response.end('{}'));
  const proxy = await startTestProxy({
    upstream: model.url,
    mode: 'enforce',
    policy: { models: { allow: ['small'] } },
  });
  const refusalOf = async (name: string) => (await proxy.post(...requestFor(name))).headers.get('x-uhaa-refusal');

  expect(await refusalOf('costly')).toBe('model_not_allowed');
  expect(model.received).toEqual([]);
  expect(await refusalOf('small')).toBeNull();
  expect(model.received).toHaveLength(1);
});

it("takes no parameter of a tool's for a model", async () => {
  const model = await startModelServer((_received, response) => response.end('{}'));
  const proxy = await startTestProxy({
    upstream: model.url,
    mode: 'enforce',
    policy: { models: { allow: ['small'] } },
  });
  const parameters = { type: 'object', properties: { model: { type: 'string', enum: ['costly'] } } };
  const tools = [{ type: 'function', name: 'task', parameters }];
  expect(
    (await proxy.post('/v1/responses', { model: 'small', input: 'Hi', tools })).headers.get('x-uhaa-refusal'),
  ).toBeNull();
});
