import type { DialectName } from '../../../src/dialects/types.ts';

/** A dialect without `tools` has no history either: its request is one prompt. */
export const DIALECTS: readonly { name: DialectName; path: string; tools: boolean }[] = [
  { name: 'chat', path: '/v1/chat/completions', tools: true },
  { name: 'responses', path: '/v1/responses', tools: true },
  { name: 'messages', path: '/v1/messages', tools: true },
  { name: 'ollama-chat', path: '/api/chat', tools: true },
  { name: 'ollama-generate', path: '/api/generate', tools: false },
  { name: 'completions', path: '/v1/completions', tools: false },
  { name: 'llamacpp', path: '/completion', tools: false },
  { name: 'gemini', path: '/v1beta/models/tiny:streamGenerateContent?alt=sse', tools: true },
];

/** Only Gemini has the model and the streaming in its URL. */
export function pathOf(name: DialectName, { model = 'tiny', stream = true } = {}): string {
  if (name === 'gemini') {
    return `/v1beta/models/${model}:${stream ? 'streamGenerateContent?alt=sse' : 'generateContent'}`;
  }
  const dialect = DIALECTS.find((candidate) => candidate.name === name);
  if (!dialect) throw new Error(`no dialect is named ${name}`);
  return dialect.path;
}

/** What a model server makes of a request. Undefined off the dialects' routes. */
export function askedOf(url: string, body: Buffer): { name: DialectName; model: string; stream: boolean } | undefined {
  const [, inUrl, method] = /\/models\/(.+):(generate|streamGenerate)Content/.exec(url) ?? [];
  if (inUrl) return { name: 'gemini', model: inUrl, stream: method === 'streamGenerate' };
  const dialect = DIALECTS.find(({ path }) => url.split('?')[0] === path);
  if (!dialect) return undefined;
  const { model, stream = false } = JSON.parse(body.toString());
  return { name: dialect.name, model, stream };
}
