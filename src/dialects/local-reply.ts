import { randomUUID } from 'node:crypto';
import { asList, asObject, type Json } from '../base/json.ts';
import type { OwnCall, Refusal } from '../policy/decision.ts';
import type { LocalReply } from './types.ts';

export const DONE_EVENT = 'data: [DONE]\n\n';
export const COMMENT_EVENT = ': keep-alive\n\n';

export function jsonReply(status: number, body: Json): LocalReply {
  return { status, contentType: 'application/json', body: JSON.stringify(body) };
}

export function dataEvent(data: Json): string {
  return `data: ${JSON.stringify(data)}\n\n`;
}

export function namedEvent(type: string, data: Json = {}): string {
  return `event: ${type}\n${dataEvent({ type, ...data })}`;
}

export function newId(prefix: string): string {
  return prefix + randomUUID().replaceAll('-', '');
}

export function unixTime(): number {
  return Math.floor(Date.now() / 1000);
}

/** Where a refusal joins the same string as the model's text, it starts a paragraph of its own. */
export function wording({ text, standIn }: Refusal, afterText = false): string {
  return standIn?.text ?? (afterText ? `\n\n${text}` : text);
}

/** Nine letters and digits, which is all that Mistral takes. */
export function callId({ id }: OwnCall): string {
  return id || newId('').slice(0, 9);
}

/** Those of an object's members that have one of these names. */
export function only(value: unknown, ...names: string[]): Json {
  return Object.fromEntries(Object.entries(asObject(value)).filter(([name]) => names.includes(name)));
}

/**
 * The parts of a reply that a note keeps as they were, which are those before the first call, and the end of the
 * note's text that they do not hold. A signature on reasoning covers all that came before it. `textOf` gives undefined
 * for a call.
 */
export function beforeFirstCall(
  parts: unknown,
  text: string,
  textOf: (part: Json) => string | undefined,
): { kept: Json[]; rest: string } {
  const kept: Json[] = [];
  let rest = text;
  for (const part of asList(parts).map(asObject)) {
    const said = textOf(part);
    // A part whose text the note does not repeat has a call written in it.
    if (said === undefined || !rest.startsWith(said)) break;
    kept.push(part);
    rest = rest.slice(said.length);
  }
  return { kept, rest };
}

const CLIENT_ERROR_TYPES: Readonly<Record<number, string>> = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  429: 'rate_limit_error',
};

function errorType(status: number): string {
  return status >= 500 ? 'api_error' : (CLIENT_ERROR_TYPES[status] ?? 'invalid_request_error');
}

export function openAiError(status: number, code: string, message: string): LocalReply {
  return jsonReply(status, { error: { message, type: errorType(status), param: null, code } });
}

export function anthropicError(status: number, code: string, message: string): LocalReply {
  const type = status === 413 ? 'request_too_large' : errorType(status);
  return jsonReply(status, { type: 'error', error: { type, message, code } });
}

export function ollamaError(status: number, code: string, message: string): LocalReply {
  return jsonReply(status, { error: message, code });
}
