import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { isLocalName, withoutBrackets } from '../../base/addresses.ts';
import { Failure } from '../../base/failure.ts';
import { matchesGlob } from '../../base/glob.ts';
import { printable } from '../../base/text.ts';
import type { ClientSettings, Settings } from '../../config/settings.ts';

/** Where SDKs put an API key. */
export const CREDENTIAL_HEADERS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key'] as const;

/** What Ollama accepts by default. */
const LOCAL_ORIGIN =
  /^(?:https?:\/\/(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::\d+)?$|(?:app|file|tauri|vscode-webview|vscode-file):\/\/)/;

/** The upstream sees our `Host`, not the client's, so its own protection against DNS rebinding is ours to provide. */
export function checkHost(host: string | undefined, { allow, keysRequired }: Settings): void {
  if (host === undefined || keysRequired) return;
  const name = host.toLowerCase().replace(/\.?(?::\d*)?$/, '');
  if (isIP(withoutBrackets(name)) !== 0 || isLocalName(name)) return;
  if (allow.hosts.some((glob) => matchesGlob(glob, name))) return;
  const message = `The host "${printable(name)}" is not allowed. If it is this proxy's name, add it to allow.hosts.`;
  throw new Failure(403, 'host_not_allowed', message);
}

export function checkOrigin(origin: string | undefined, { allow }: Settings): void {
  if (origin === undefined || LOCAL_ORIGIN.test(origin)) return;
  if (allow.origins.some((glob) => matchesGlob(glob, origin))) return;
  const message = `Pages from "${printable(origin)}" may not use this proxy. To let them, add that to allow.origins.`;
  throw new Failure(403, 'origin_not_allowed', message);
}

/** For an origin that has passed `checkOrigin`. */
export function corsHeaders(origin: string): OutgoingHttpHeaders {
  return { 'access-control-allow-origin': origin, 'access-control-expose-headers': '*', vary: 'Origin' };
}

export function preflightHeaders(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  return {
    'access-control-allow-methods': headers['access-control-request-method'],
    'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
    'access-control-max-age': '600',
    vary: 'Origin, Access-Control-Request-Method, Access-Control-Request-Headers',
  };
}

/** Finds whose key the request carries, and takes it out of the headers so that it cannot be forwarded. */
export function takeClientKey(headers: IncomingHttpHeaders, clients: readonly ClientSettings[]): ClientSettings {
  let found: ClientSettings | undefined;
  for (const name of CREDENTIAL_HEADERS) {
    const value = headers[name];
    if (typeof value !== 'string') continue;
    const offered = value.replace(/^bearer\s+/i, '');
    const client = clients.filter(({ key }) => isSameSecret(offered, key))[0];
    if (client) delete headers[name];
    found ??= client;
  }
  if (found) return found;
  const message = 'This proxy needs one of the keys in its `clients` setting. Send it as your API key.';
  throw new Failure(401, 'invalid_api_key', message, { 'www-authenticate': 'Bearer' });
}

/** In constant time; comparing digests hides the length too. */
export function isSameSecret(offered: string, secret: string): boolean {
  return timingSafeEqual(hash('sha256', offered, 'buffer'), hash('sha256', secret, 'buffer'));
}
