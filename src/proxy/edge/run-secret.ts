import type { IncomingMessage } from 'node:http';
import { Failure } from '../../base/failure.ts';
import { CREDENTIAL_HEADERS, isSameSecret, keysIn } from './access.ts';

/** Any user of this machine can reach a port, so one that lends a key asks for its secret. Returns the URL less that. */
export function takeSecret({ url = '', headers }: IncomingMessage, secret: string): string | undefined {
  const [, first = '', rest = ''] = /^\/([^/?]*)\/?(.*)$/.exec(url) ?? [];
  if (isSameSecret(first, secret)) return `/${rest}`;
  const keys = CREDENTIAL_HEADERS.map((name) => String(headers[name] ?? '').replace(/^bearer\s+/i, ''));
  return [...keys, ...keysIn(url.replace(/^[^?]*/, ''))].some((key) => isSameSecret(key, secret)) ? url : undefined;
}

export function notTheRun(): Failure {
  return new Failure(401, 'invalid_api_key', 'This port belongs to a "uhaa run". Use the whole base URL that it set.');
}
