import { asFields, asList, asString, contentText, type Json } from '../../base/json.ts';
import type { Turn } from '../../policy/facts.ts';
import { anthropicError } from '../local-reply.ts';
import { toolCall } from '../reply/calls.ts';
import { ListedHistory, personTurn, resultTurn } from '../request/history.ts';
import type { Dialect } from '../types.ts';
import { MessagesDecoder } from './decoder.ts';
import { MessagesWriter } from './writer.ts';

/** Anthropic's Messages, at Vertex AI too. OpenAI's routes of that name only store and list. */
export const messages: Dialect = {
  name: 'messages',
  route:
    /(?<!\/(?:threads|chat\/completions)\/[^/]+)\/messages$|\/anthropic\/models\/(?!count-tokens:)[^/]+:(?:stream)?rawpredict$/,
  framing: 'sse',
  readRequest: (body) => ({
    history: new ListedHistory(body.list('messages'), readMessage),
    outputLimits: [body.value('max_tokens')],
  }),
  decoder: (tally) => new MessagesDecoder(tally),
  writer: () => new MessagesWriter(),
  error: anthropicError,
};

function readMessage({ role, content }: Json): Turn | undefined {
  const blocks = asList(content).map(asFields);
  if (role === 'assistant') {
    const uses = blocks.filter((block) => block.type === 'tool_use');
    return { role, text: contentText(content), calls: uses.map((use) => toolCall(use.id, use.name, use.input)) };
  }
  if (role !== 'user') return undefined;
  const results = blocks
    .filter((block) => block.type === 'tool_result')
    .flatMap((block) => resultTurn(asString(block.tool_use_id), block.content).results);
  return results.length > 0 ? { role: 'tool', results } : personTurn(content);
}
