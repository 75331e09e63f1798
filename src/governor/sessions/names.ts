import type { IncomingHttpHeaders } from 'node:http';
import { printable } from '../../base/text.ts';

const PLAIN_ID_HEADERS = [
  'x-opencode-session-id',
  'x-session-id',
  'x-session-affinity',
  'session_id',
  'x-openwebui-chat-id',
];

/** What the client calls its session, then that session's parent, and so on up. Empty if it sends no id. */
export function sessionNames(headers: IncomingHttpHeaders, bodyHint: string | undefined): string[] {
  const header = (name: string): string | undefined => {
    const value = headers[name];
    return typeof value === 'string' && value !== '' ? value : undefined;
  };

  const chosen = header('x-uhaa-session');
  if (chosen) return [chosen];

  const claude = header('x-claude-code-session-id');
  if (claude) {
    const agents = chain(header('x-claude-code-agent-id'), header('x-claude-code-parent-agent-id'));
    return [...agents.map((agent) => `${claude}/${agent}`), claude];
  }

  const codex = header('thread-id');
  if (codex) {
    const parent = header('x-codex-parent-thread-id');
    const isSubAgent = parent !== undefined || header('x-openai-subagent') !== undefined;
    return chain(codex, parent ?? (isSubAgent ? header('session-id') : undefined));
  }

  const own = PLAIN_ID_HEADERS.map(header).find(Boolean) ?? header('session-id') ?? bodyHint;
  return own ? chain(own, header('x-parent-session-id')) : [];
}

/** The first product in a `User-Agent`, without its version. */
export function agentOf(userAgent: string | undefined): string | null {
  // OpenAI's and Anthropic's SDKs send their class's name, which a bundler shortens to something like `ls`.
  if (/^[\w$]{1,3}\/JS /.test(userAgent ?? '')) return 'JavaScript SDK';
  const product = userAgent?.match(/^[^\s/(]+/)?.[0];
  return product ? printable(product, 40) : null;
}

function chain(...names: (string | undefined)[]): string[] {
  return [...new Set(names)].filter((name) => name !== undefined);
}
