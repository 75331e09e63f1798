import type { IncomingMessage } from 'node:http';
import { Failure } from '../../base/failure.ts';
import { CREDENTIAL_HEADERS, isSameSecret, keysIn } from './access.ts';

/**
 * Checks a run's secret, and returns the URL without it, or undefined if it is missing. Any user of this machine can
 * reach the port, so a port that adds an API key must require the secret.
 */
export function takeSecret({ url = '', headers }: IncomingMessage, secret: string): string | undefined {
  const [, first = '', rest = ''] = /^\/([^/?]*)\/?(.*)$/.exec(url) ?? [];
  if (isSameSecret(first, secret)) return `/${rest}`;
  const keys = CREDENTIAL_HEADERS.map((name) => String(headers[name] ?? '').replace(/^bearer\s+/i, ''));
  return [...keys, ...keysIn(url.replace(/^[^?]*/, ''))].some((key) => isSameSecret(key, secret)) ? url : undefined;
}

export function missingRunSecret(): Failure {
  return new Failure(401, 'invalid_api_key', 'This port belongs to a "uhaa run". Use the whole base URL that it set.');
}
