import { jsonReply } from '../local-reply.ts';
import type { Dialect, LocalReply } from '../types.ts';
import { GeminiDecoder } from './decoder.ts';
import { readGeminiRequest } from './request.ts';
import { GeminiWriter } from './writer.ts';

/** Gemini's own API, at Google AI, at Vertex AI, and inside Code Assist's envelope. */
export const gemini: Dialect = {
  name: 'gemini',
  route: /:(?:stream)?generatecontent$/,
  framing: 'sse',
  readRequest: readGeminiRequest,
  decoder: (tally) => new GeminiDecoder(tally),
  writer: (asked) => new GeminiWriter(asked),
  error: geminiError,
};

/** Gemini's other routes: a method such as `models/M:countTokens`, or an API version that only Google has. */
const OWN_ROUTE = /(?:\/(?:models|tunedmodels|endpoints)\/.+|\/v1internal):[a-z]+$|\/v1(?:alpha|beta)\/(?!openai\/)/;

export function isGeminiRoute(route: string): boolean {
  return gemini.route.test(route) || OWN_ROUTE.test(route);
}

const STATUS_NAMES: Readonly<Record<number, string>> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  500: 'INTERNAL',
  504: 'DEADLINE_EXCEEDED',
};

function geminiError(status: number, code: string, message: string): LocalReply {
  const name = STATUS_NAMES[status] ?? (status >= 500 ? 'UNAVAILABLE' : 'INVALID_ARGUMENT');
  const details = [{ '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason: code, domain: 'uhaa' }];
  return jsonReply(status, { error: { code: status, message, status: name, details } });
}
