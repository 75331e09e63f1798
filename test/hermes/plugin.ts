import { readOrCreateToken } from '../../src/operator/tokens.ts';
import type { TestProxy } from '../support/proxy.ts';

const ELSEWHERE = 'http://127.0.0.1:9/v1';

let made = 0;

/** Posts what the plugin posts for one Hermes session. Nothing is ever executed. */
export function pluginFor(proxy: TestProxy, session: string, always: Record<string, unknown> = {}) {
  const authorization = `Bearer ${readOrCreateToken(proxy.home, 'plugin.token')}`;
  const headers = { authorization, 'content-type': 'application/json' };
  const ids = { process: 'p1', session_id: session, conversation: session, task_id: `task-${session}`, turn_id: '' };
  const send = async (event: string, fields: Record<string, unknown> = {}) => {
    const body = { event, ...ids, ...always, ...fields, args: JSON.stringify(fields.args) };
    const response = await fetch(`${proxy.url}/_uhaa/hermes`, { method: 'POST', headers, body: JSON.stringify(body) });
    return (await response.json()) as { block?: string; prefix?: string; headers?: Record<string, string> };
  };
  const begin = () => {
    ids.turn_id = `turn-${++made}`;
    return send('pre_llm_call');
  };

  return {
    send,
    begin,
    async turn() {
      await begin();
      await send('post_llm_call');
    },
    /** A model request whose reply is one call, then that call. Returns why it was blocked, if it was. */
    async step(args: unknown, { tool = 'terminal', result = 'same', unheard, ...more }: Record<string, unknown> = {}) {
      const usage = { input_tokens: 70, cache_read_tokens: 20, output_tokens: 10 };
      const request = {
        api_request_id: `request-${++made}`,
        model: 'm',
        base_url: ELSEWHERE,
        usage,
        ...always,
        ...more,
      };
      // The same id each time, as some models give.
      const call = { api_request_id: request.api_request_id, tool_call_id: 'call_0', tool_name: tool, args };
      if (!unheard) await send('llm_request', request);
      await send('post_api_request', {
        ...request,
        calls: [{ id: 'call_0', name: tool, arguments: JSON.stringify(args) }],
      });
      const { block } = await send('pre_tool_call', call);
      const status = block ? 'blocked' : (more.status ?? 'ok');
      await send('post_tool_call', { ...call, result: block ?? result, status, duration_ms: 7 });
      return block;
    },
  };
}
