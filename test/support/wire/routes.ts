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
];

export function pathOf(name: DialectName): string {
  const dialect = DIALECTS.find((candidate) => candidate.name === name);
  if (!dialect) throw new Error(`no dialect is named ${name}`);
  return dialect.path;
}
