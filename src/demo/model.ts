import { randomUUID } from 'node:crypto';
import Fastify from 'fastify';
import { CAST, MODEL, TIDIER } from './cast.ts';

export interface Message {
  readonly role: string;
  readonly content: string | null;
  readonly tool_call_id?: string;
  readonly tool_calls?: readonly { id: string; function: { name: string; arguments: string } }[];
}

const OUTPUT_TOKENS = 60;

/** Starts a model server that follows the script of the role whose task is the conversation's first message. */
export async function startScriptedModel(): Promise<{ url: string; close(): Promise<void> }> {
  const app = Fastify({ forceCloseConnections: true });
  app.post<{ Body: { messages?: readonly Message[] } }>('/v1/chat/completions', ({ body: { messages = [] } }) => {
    const role = [...CAST, TIDIER].find(({ task }) => task === messages[0]?.content);
    const step = messages.filter((message) => message.role === 'assistant').length;
    const {
      call,
      text = null,
      inputTokens,
    } = role?.move(step) ?? { text: 'I only follow the script.', inputTokens: 1 };
    const calls = call && [
      { id: randomUUID(), type: 'function', function: { name: call.name, arguments: JSON.stringify(call.arguments) } },
    ];
    return {
      id: randomUUID(),
      object: 'chat.completion',
      model: MODEL,
      choices: [
        {
          index: 0,
          message: { role: 'assistant', content: text, tool_calls: calls },
          finish_reason: call ? 'tool_calls' : 'stop',
        },
      ],
      usage: { prompt_tokens: inputTokens, completion_tokens: OUTPUT_TOKENS },
    };
  });
  return { url: await app.listen({ host: '127.0.0.1', port: 0 }), close: () => app.close() };
}
