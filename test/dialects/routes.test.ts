import { describe, expect, it } from 'vitest';
import { dialectFor, errorFor } from '../../src/dialects/index.ts';

describe('dialectFor', () => {
  it.each([
    ['chat', ['/chat/completions', '/chat/completions/batch', '/invocations']],
    ['completions', ['/completions', '/inference/v1/generate']],
    ['responses', ['/responses', '/responses/compact', '/realtime']],
    ['messages', ['/messages']],
    ['ollama-chat', ['/api/chat']],
    ['ollama-generate', ['/api/generate']],
    ['llamacpp', ['/completion', '/infill']],
  ])('finds %s under any prefix', (name, routes) => {
    const paths = ['', '/v1', '/api/v1', '/openai/deployments/x'].flatMap((prefix) =>
      routes.map((end) => prefix + end),
    );
    expect(paths.filter((path) => dialectFor(path)?.name !== name)).toEqual([]);
  });

  it.each([
    '/',
    '/v1/models',
    '/v1/embeddings',
    '/api/tags',
    '/v1/messages/count_tokens',
    '/v1/responses/input_tokens',
    '/v1/responses/resp_1',
    '/v1/responses/resp_1/cancel',
    '/v1/chat/completions/chatcmpl-1/messages',
    '/v1/threads/thread_1/messages',
    '/v1/autocompletions',
  ])('leaves %s alone, which generates nothing', (path) => {
    expect(dialectFor(path)).toBeUndefined();
  });
});

describe('errorFor', () => {
  const openAi = { error: { message: 'why', type: 'api_error', param: null, code: 'down' } };
  const anthropic = { type: 'error', error: { type: 'api_error', message: 'why', code: 'down' } };
  const ollama = { error: 'why', code: 'down' };

  it.each([
    ['/v1/models', openAi],
    ['/api/v1/models', openAi],
    ['/api/chat/completions', openAi],
    ['/v1/messages', anthropic],
    ['/api/v1/messages/count_tokens', anthropic],
    ['/api/chat', ollama],
    ['/api/version', ollama],
  ])('answers %s in the shape that its clients show', (path, shape) => {
    const { status, contentType, body } = errorFor(path, 502, 'down', 'why');
    expect([status, contentType, JSON.parse(body)]).toEqual([502, 'application/json', shape]);
  });
});
