import { openAiError } from '../local-reply.ts';
import type { Dialect } from '../types.ts';
import { ResponsesDecoder } from './decoder.ts';
import { readResponsesRequest } from './request.ts';
import { ResponsesWriter } from './writer.ts';

/** OpenAI's Responses. `/realtime` is a WebSocket, listed so that an upgrade to it is known to generate. */
export const responses: Dialect = {
  name: 'responses',
  route: /\/(?:responses(?:\/compact)?|realtime)$/,
  framing: 'sse',
  readRequest: readResponsesRequest,
  decoder: (tally) => new ResponsesDecoder(tally),
  writer: (asked) => new ResponsesWriter(asked),
  error: openAiError,
};
