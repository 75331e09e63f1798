import { openAiError } from '../local-reply.ts';
import { ListedHistory } from '../request/history.ts';
import { inputHistory } from '../responses/request.ts';
import type { Dialect } from '../types.ts';
import { ChatDecoder } from './decoder.ts';
import { completionFacts, readChatMessage } from './request.ts';
import { ChatWriter } from './writer.ts';

/** OpenAI's chat completions. vLLM also serves them in batches, and as SageMaker's `/invocations`. */
export const chat: Dialect = {
  name: 'chat',
  route: /\/(?:chat\/completions(?:\/batch)?|invocations)$/,
  framing: 'sse',
  readRequest(body) {
    const messages = body.list('messages');
    // Cursor posts the body of a Responses request here, and expects chat chunks back.
    const isResponsesShaped = messages.count === 0 && body.has('input');
    return completionFacts(body, isResponsesShaped ? inputHistory(body) : new ListedHistory(messages, readChatMessage));
  },
  decoder: (tally) => new ChatDecoder(tally),
  writer: (asked) => new ChatWriter(asked),
  error: openAiError,
};
