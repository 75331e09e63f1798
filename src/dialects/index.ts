import { chat } from './chat/index.ts';
import { completions, llamacpp } from './completions.ts';
import { gemini, isGeminiRoute } from './gemini/index.ts';
import { anthropicError, ollamaError, openAiError } from './local-reply.ts';
import { messages } from './messages/index.ts';
import { ollamaChat, ollamaGenerate } from './ollama.ts';
import { DialectRequest } from './request/request.ts';
import { responses } from './responses/index.ts';
import type { Dialect, LocalReply, RequestUrl } from './types.ts';

/** The first dialect whose route matches is used. */
const DIALECTS: readonly Dialect[] = [
  chat,
  responses,
  messages,
  ollamaChat,
  ollamaGenerate,
  completions,
  llamacpp,
  gemini,
];

/** The dialect of a route that generates text, under any prefix. The path is canonical and in lower case. */
export function dialectFor(path: string): Dialect | undefined {
  return DIALECTS.find(({ route }) => route.test(path));
}

/** Reads a request that generates no text, but names its model as a legacy completion does. */
export function readModelRequest(url: RequestUrl, body: Buffer): DialectRequest {
  return new DialectRequest(completions, url, body);
}

/** An error in the format that clients of this path expect, whether or not the path generates text. */
export function errorFor(path: string, status: number, code: string, message: string): LocalReply {
  return (dialectFor(path)?.error ?? errorShape(path))(status, code, message);
}

function errorShape(path: string): Dialect['error'] {
  if (/\/messages\/(?:count_tokens|batches)(?:\/|$)/.test(path)) return anthropicError;
  if (isGeminiRoute(path)) return gemini.error;
  // `/api/v1` is where OpenRouter and others keep OpenAI's routes.
  return /^\/api(?:$|\/(?!v\d))/.test(path) ? ollamaError : openAiError;
}
