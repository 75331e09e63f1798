import { uhaa } from '../support/cli.ts';
import type { TestProxy } from '../support/proxy.ts';

export const CHAT = '/v1/chat/completions';
export const HELLO = { model: 'tiny', messages: [{ role: 'user', content: 'hi' }] };

export function bearer(key: string) {
  return { authorization: `Bearer ${key}` };
}

/** The headers by which Open WebUI names a person. */
export function person(name: string, id = `id-of-${name}`) {
  return {
    'x-openwebui-user-name': encodeURIComponent(name),
    'x-openwebui-user-id': encodeURIComponent(id),
    'x-openwebui-user-email': 'somebody@example.com',
    'x-openwebui-user-role': 'user',
  };
}

/** The refusal's code, or else the status. */
export async function answerOf(url: string, headers = {}, body: object = HELLO, path = CHAT) {
  const response = await fetch(url + path, { method: 'POST', headers, body: JSON.stringify(body) });
  await response.arrayBuffer();
  return response.headers.get('x-uhaa-refusal') ?? response.status;
}

export function commandsAt({ home }: Pick<TestProxy, 'home'>, env = {}) {
  const run = (...args: string[]) => uhaa(args, { home, env });
  const json = async (...args: string[]) => JSON.parse((await run(...args, '--json')).stdout);
  return { run, json, addKey: async (...args: string[]) => bearer((await json('keys', 'add', ...args)).key) };
}
