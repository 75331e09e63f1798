import { isObject } from '../../base/json.ts';
import { anthropicError } from '../local-reply.ts';
import type { Body } from '../request/body.ts';
import { ListedHistory } from '../request/history.ts';
import type { Dialect, OwnFacts } from '../types.ts';
import { MessagesDecoder } from './decoder.ts';
import { readMessage } from './request.ts';
import { MessagesWriter } from './writer.ts';

/** Anthropic's Messages, at Vertex AI too. OpenAI's routes of that name only store and list. */
export const messages: Dialect = {
  name: 'messages',
  route:
    /(?<!\/(?:threads|chat\/completions)\/[^/]+)\/messages$|\/anthropic\/models\/(?!count-tokens:)[^/]+:(?:stream)?rawpredict$/,
  framing: 'sse',
  readRequest,
  decoder: (tally) => new MessagesDecoder(tally),
  writer: (asked) => new MessagesWriter(asked),
  error: anthropicError,
};

function readRequest(body: Body): OwnFacts {
  const thread = body.object('thread');
  return {
    history: new ListedHistory(body.list('messages'), readMessage),
    outputLimits: [body.value('max_tokens')],
    isStored: thread !== undefined,
    previousReplyId: thread?.string('previous_message_id') || undefined,
    keepsReplyAsHistory: () => isObject(body.value('compaction')),
  };
}
