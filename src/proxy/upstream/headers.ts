import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { isPrivate } from '../../base/addresses.ts';
import { isGeminiRoute } from '../../dialects/gemini/index.ts';
import type { Bill } from '../../policy/facts.ts';
import { CREDENTIAL_HEADERS, withoutKeys } from '../edge/access.ts';
import { withoutUserHeaders } from '../edge/user.ts';
import type { Incoming } from '../exchange.ts';
import { onlyNeededHeaders, onlyNeededParameters } from './untrusted.ts';
import type { Upstream } from './upstream.ts';

export type Headers = Record<string, string | string[] | undefined>;

const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
  'http2-settings',
];
// The proxy has answered `Expect` and judged `Origin` itself; Ollama would refuse an origin that we allow.
const NOT_FORWARDED = new Set([...HOP_BY_HOP, 'host', 'expect', 'origin', 'x-uhaa-session']);
const NOT_RELAYED = new Set([...HOP_BY_HOP, 'alt-svc']);
const OWN_VIA = '1.1 uhaa-';
const CLIENT_CREDENTIALS = [...CREDENTIAL_HEADERS, 'cookie', 'openai-organization', 'openai-project'];

/** Makes a unique `Via` value, so that a listener can recognise a request that has looped back to it. */
export function newViaMark(): string {
  return `${OWN_VIA}${randomUUID().slice(0, 8)}`;
}

/** The request has come through another uhaa-proxy, as when `uhaa run` forwards to a serving one. */
export function isFromOwnProxy({ via }: Headers): boolean {
  return via?.includes(OWN_VIA) ?? false;
}

/**
 * Where a client's request goes, and with what headers. Only a trusted upstream gets all that the client sent, and
 * its own key, if it has one, replaces the client's. `isDiverted` marks a fallback at another address, which the
 * client's credentials were not meant for.
 */
export function addressTo(
  upstream: Upstream,
  { listener, raw, target }: Incoming,
  { lendKey, isDiverted = false }: { lendKey: boolean; isDiverted?: boolean },
): { origin: string; path: string; headers: Headers } {
  const { key, trusted = listener.upstreams.length === 1 } = upstream.settings;
  const isTrusted = trusted && !isDiverted;
  const allowed = isTrusted ? raw.headers : onlyNeededHeaders(raw.headers);
  // Only an upstream that is explicitly `trusted` is told who the person is.
  const headers = upstream.settings.trusted ? allowed : withoutUserHeaders(allowed);
  const offered = isTrusted ? target.query : onlyNeededParameters(target.query);
  const query = key === undefined ? offered : withoutKeys(offered, () => true);
  const isGoogles = target.dialect ? target.dialect.name === 'gemini' : isGeminiRoute(target.route);
  const isAzures = /\/openai\/(?:deployments|v1|responses)(?:\/|$)/i.test(upstream.pathFor(target.path));
  return {
    origin: upstream.origin,
    path: upstream.pathFor(target.path) + query,
    headers: headersForUpstream(headers, upstream, { via: listener.via, lendKey, isGoogles, isAzures }),
  };
}

export function headersForUpstream(
  from: IncomingHttpHeaders,
  upstream: Upstream,
  { via, lendKey, isGoogles, isAzures }: { via: string; lendKey: boolean; isGoogles?: boolean; isAzures?: boolean },
): Headers {
  const headers = endToEnd(from, NOT_FORWARDED);
  headers.via = from.via ? `${from.via}, ${via}` : via;
  const { key } = upstream.settings;
  if (key === undefined) return headers;

  for (const name of CLIENT_CREDENTIALS) delete headers[name];
  if (!lendKey) return headers;
  // Google treats a bearer token as an OAuth token, and those begin with `ya29.`.
  if (isGoogles && !key.startsWith('ya29.')) headers['x-goog-api-key'] = key;
  else headers.authorization = `Bearer ${key}`;
  // Azure treats a bearer token as an Entra token, which is a JWT.
  if (isAzures && !key.startsWith('eyJ')) headers['api-key'] = key;
  // Anthropic tries this header first, and does not take an OAuth token in it.
  if (from['anthropic-version'] !== undefined && !key.startsWith('sk-ant-oat')) headers['x-api-key'] = key;
  return headers;
}

export function headersForClient(from: Headers, upstream: Upstream): OutgoingHttpHeaders {
  const headers = endToEnd(from, NOT_RELAYED);
  for (const name in headers) {
    // Our `allow` setting decides the CORS headers, not the upstream.
    if (name.startsWith('access-control-')) delete headers[name];
  }
  if (typeof headers.location === 'string') headers.location = upstream.locationForClient(headers.location);
  if (isEventStream(headers)) headers['x-accel-buffering'] = 'no';
  return headers;
}

export function isEventStream(headers: Headers | OutgoingHttpHeaders): boolean {
  return /event-stream|ndjson/i.test(String(headers['content-type']));
}

function endToEnd(from: Headers, dropped: ReadonlySet<string>): Headers {
  const named = String(from.connection ?? '')
    .toLowerCase()
    .split(/[\s,]+/);
  const headers: Headers = {};
  for (const name in from) {
    if (!dropped.has(name) && !named.includes(name)) headers[name] = from[name];
  }
  return headers;
}

/**
 * Adds the cost and server from a LiteLLM gateway's headers. A stream's cost is missing or zero, since headers are sent
 * first.
 */
export function withGatewayCost(bill: Bill, headers: Headers): Bill {
  const usd = Number(headers['x-litellm-response-cost']);
  const behind = URL.parse(String(headers['x-litellm-model-api-base']));
  // LiteLLM names no server when it uses the provider's default one.
  const isUntold = isEventStream(headers) && Object.keys(headers).some((name) => name.startsWith('x-litellm-'));
  const isRemote = bill.isRemote || (behind ? !isPrivate(behind.hostname) : isUntold);
  return { ...bill, isRemote, usd: bill.usd ?? (usd > 0 && Number.isFinite(usd) ? usd : undefined) };
}
