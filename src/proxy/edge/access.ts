import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { unescape as unescapePath } from 'node:querystring';
import { isLocalName, isLoopback, withoutBrackets } from '../../base/addresses.ts';
import { Failure } from '../../base/failure.ts';
import { matchesGlob } from '../../base/glob.ts';
import { printable } from '../../base/text.ts';
import type { Client, Settings } from '../../config/settings.ts';
import { clientWithKey } from '../../governor/clients.ts';
import type { Services } from '../../governor/services.ts';
import type { Listener } from '../exchange.ts';
import type { Target } from './target.ts';

/** Where SDKs put an API key. */
export const CREDENTIAL_HEADERS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key'] as const;

/** Query parameters in which Google's clients may put an API key. */
const CREDENTIAL_PARAMETERS = ['key', '$key', 'access_token'];

/** The origins that Ollama accepts by default, and the host on which a model server's own pages run. */
const LOCAL_ORIGIN =
  /^(?:https?:\/\/(?:(?:pages\.)?localhost|127\.0\.0\.1|0\.0\.0\.0)(?::\d+)?$|(?:app|file|tauri|vscode-webview|vscode-file):\/\/)/;

/** The routes that manage models in Ollama, llama.cpp, LM Studio, LocalAI and vLLM. */
const MANAGES_MODELS =
  /\/api\/(?:pull|push|delete|create|copy|blobs\/.*)$|\/models(?:\/(?:load|unload|download|apply|delete\/.*))?$|load_lora_adapter$/;

/** Whether requests need a client key. A run's ports never do, because they have a secret of their own. */
export function requiresKeys({ services: { settings, ledger }, sessionName }: Listener): boolean {
  return sessionName === undefined && (settings.keysRequired || ledger.controls.keysOn);
}

/** Returns a warning if, without client keys, these settings would let anyone on the network use an upstream's key. */
export function keyExposure({ host, upstreams, allow }: Settings): string | undefined {
  const lender = upstreams.find(({ key }) => key !== undefined);
  if (!lender || allow.anonymous || isLoopback(host)) return undefined;
  const fix = 'Require a key with `uhaa keys add NAME`, or set allow.anonymous to true if that is what you want.';
  return `Anyone who can reach ${host} could spend the key of the upstream "${lender.name}". ${fix}`;
}

/**
 * For a proxy that requires no client keys: throws if it would expose an upstream's key, or if it has yet to read a
 * shared ledger.
 */
export function checkKeyless({ services: { settings, ledger }, upstreamSettings, sessionName }: Listener): void {
  if (sessionName !== undefined || upstreamSettings.every(({ key }) => key === undefined)) return;
  if (ledger.shared && !ledger.controls.isRead) throw keysUnread();
  // Keys may have been turned off since the proxy started.
  const exposure = keyExposure(settings);
  if (exposure) throw new Failure(401, 'invalid_api_key', exposure, { 'www-authenticate': 'Bearer' });
}

function keysUnread(): Failure {
  const message = 'This proxy has not yet read its ledger, so it cannot check keys. Its log says what is wrong.';
  return new Failure(503, 'ledger_unavailable', message);
}

export function checkManaging(client: Client, method: string | undefined, route: string): void {
  if (client.manage) return;
  const isDeletion = method === 'DELETE' && /\/models\//.test(route);
  if (!isDeletion && (method === 'GET' || method === 'HEAD' || !MANAGES_MODELS.test(route))) return;
  const message = 'This key may not pull, create or delete models. Use the key of a listed client with `manage: true`.';
  throw new Failure(403, 'not_permitted', message);
}

/** Protects against DNS rebinding. The upstream cannot do that itself, because it sees our `Host` and not the client's. */
export function checkHost(host: string | undefined, listener: Listener): void {
  if (host === undefined || requiresKeys(listener)) return;
  const { allow } = listener.services.settings;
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

/** Removes from the query each API key that `isTaken` accepts. The rest keeps its original spelling. */
export function withoutKeys(query: string, isTaken: (key: string) => boolean): string {
  const pairs = query.slice('?'.length).split('&');
  const kept = pairs.filter((pair) => !keysIn(pair).some(isTaken));
  return kept.length === pairs.length ? query : `?${kept.join('&')}`.replace(/^\?$/, '');
}

/** Returns the API keys in a query. Both readings of a plus sign are tried: a space, or an unescaped part of the key. */
export function keysIn(query: string): string[] {
  const parameters = new URLSearchParams(`${query}&${query.replace(/^\?/, '').replaceAll('+', '%2B')}`);
  return CREDENTIAL_PARAMETERS.flatMap((name) => parameters.getAll(name));
}

/**
 * Moves a client key from the start of the path to the query. Ollama's command line sends no key, but its address may
 * have a path.
 */
export function withKeyInQuery(url: string, listener: Listener): string {
  const [, first, path, query] = /^\/([^/?]+)\/?([^?]*)(?:\?(.*))?$/.exec(url) ?? [];
  if (first === undefined || !requiresKeys(listener)) return url;
  const { settings, ledger } = listener.services;
  const key = unescapePath(first);
  if (!clientWithKey(settings, ledger.controls, key)) return url;
  return `/${path}?${query ? `${query}&` : ''}key=${encodeURIComponent(key)}`;
}

/** The heartbeat's path is `/`, or `/KEY` if the key is wrong and so was not moved to the query. */
export function isOllamaHeartbeat({ method, headers }: IncomingMessage, { route }: Target): boolean {
  return method === 'HEAD' && isOllama(headers) && route.lastIndexOf('/') === 0;
}

function isOllama(headers: IncomingHttpHeaders): boolean {
  return headers['user-agent']?.startsWith('ollama/') ?? false;
}

/** Finds whose key the request carries, and takes it out of the headers and the query so that it cannot be forwarded. */
export function takeClientKey(
  headers: IncomingHttpHeaders,
  query: string,
  { settings, ledger }: Services,
): { client: Client; query: string } {
  let found: Client | undefined;
  const isClients = (offered: string): boolean => {
    const client = clientWithKey(settings, ledger.controls, offered);
    found ??= client;
    return client !== undefined;
  };
  for (const name of CREDENTIAL_HEADERS) {
    const value = headers[name];
    if (typeof value === 'string' && isClients(value.replace(/^bearer\s+/i, ''))) delete headers[name];
  }
  const rest = query && withoutKeys(query, isClients);
  if (found) return { client: found, query: rest };
  if (ledger.controls.keysOn && !ledger.controls.isRead) throw keysUnread();
  const needsKey =
    'The key is missing, wrong or revoked. This proxy needs one from `uhaa keys add` or its `clients` setting.';
  // On a 401, Ollama's command line drops our message and tells its user to sign in to ollama.com.
  if (isOllama(headers)) {
    throw new Failure(403, 'invalid_api_key', `${needsKey} End OLLAMA_HOST with it, as in http://HOST:PORT/KEY.`);
  }
  throw new Failure(401, 'invalid_api_key', `${needsKey} Send it as your API key.`, { 'www-authenticate': 'Bearer' });
}

/** Compares in constant time. Comparing digests hides the length too. */
export function isSameSecret(offered: string, secret: string): boolean {
  return timingSafeEqual(hash('sha256', offered, 'buffer'), hash('sha256', secret, 'buffer'));
}
