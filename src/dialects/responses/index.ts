import { openAiError } from '../local-reply.ts';
import type { Dialect } from '../types.ts';
import { ResponsesDecoder } from './decoder.ts';
import { addedTools, conversationId, inputHistory } from './request.ts';
import { ResponsesWriter } from './writer.ts';

/** OpenAI's Responses. `/realtime` is a WebSocket, listed so that an upgrade to it is known to generate. */
export const responses: Dialect = {
  name: 'responses',
  route: /\/(?:responses(?:\/compact)?|realtime)$/,
  framing: 'sse',
  readRequest: (body) => ({
    history: inputHistory(body),
    addedTools: () => addedTools(body),
    outputLimits: [body.value('max_output_tokens')],
    previousReplyId: body.string('previous_response_id') || undefined,
    conversationId: conversationId(body),
  }),
  decoder: (tally) => new ResponsesDecoder(tally),
  writer: () => new ResponsesWriter(),
  error: openAiError,
};
