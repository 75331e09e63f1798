// Identifies the person behind a request when many people share one client key. The client is trusted to name them.

import { hash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { unescape as percentDecoded } from 'node:querystring';
import { asString, parseObject } from '../../base/json.ts';
import { printable } from '../../base/text.ts';
import type { User } from '../../policy/facts.ts';

/** Open WebUI's headers for a person's name, id, mail address and role, or for a token that holds all four. */
const USER_HEADER_PREFIX = 'x-openwebui-user-';

const LONGEST_NAME = 64;
const ID_LENGTH = 16;

/** The headers come first, because a person who calls Open WebUI's API can put anything in the body. */
export function userOf(headers: IncomingHttpHeaders, inBody: User | undefined): User | undefined {
  const { id = '', name = '' } = inHeaders(headers) ?? inBody ?? {};
  if (id.trim() === '') return undefined;
  const digest = hash('sha256', id.trim()).slice(0, ID_LENGTH);
  return { id: digest, name: printable(name.trim(), LONGEST_NAME).normalize() || `user ${digest.slice(0, 6)}` };
}

export function hasUserHeaders(headers: IncomingHttpHeaders): boolean {
  return Object.keys(headers).some((name) => name.startsWith(USER_HEADER_PREFIX));
}

export function withoutUserHeaders(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  if (!hasUserHeaders(headers)) return headers;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !name.startsWith(USER_HEADER_PREFIX)));
}

function inHeaders(headers: IncomingHttpHeaders): User | undefined {
  const header = (part: string): string => asString(headers[USER_HEADER_PREFIX + part]);
  const token = header('jwt').split('.')[1];
  const claims = token ? parseObject(Buffer.from(token, 'base64url').toString()) : undefined;
  const email = asString(claims?.email) || header('email');
  const name = asString(claims?.name) || percentDecoded(header('name'));
  const id = asString(claims?.sub) || header('id') || email.toLowerCase() || name;
  return id ? { id, name } : undefined;
}
