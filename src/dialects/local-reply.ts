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

/** The text of a refusal. If it is appended to the model's own text, it starts a new paragraph. */
export function wording({ text, standIn }: Refusal, afterText = false): string {
  return standIn?.text ?? (afterText ? `\n\n${text}` : text);
}

/** The call's id, or a new one of nine letters and digits, which is the only form that Mistral accepts. */
export function callId({ id }: OwnCall): string {
  return id || newId('').slice(0, 9);
}

/** Picks the members of an object that have these names. */
export function only(value: unknown, ...names: string[]): Json {
  return Object.fromEntries(Object.entries(asObject(value)).filter(([name]) => names.includes(name)));
}

/**
 * Splits a reply for a stand-in. `kept` is the parts before the first call, which must stay unchanged because a
 * signature on reasoning covers everything before it. `rest` is the end of `text` that those parts do not hold.
 * `textOf` must return undefined for a call.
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
    // If `text` does not continue with this part's text, the part contains a call written as text.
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
