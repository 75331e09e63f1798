import { connect } from 'node:net';
import type { Logger } from 'pino';
import { isLoopback, isPrivate, withoutBrackets } from '../../base/addresses.ts';
import { describeError, errorCode } from '../../base/errors.ts';
import { Failure } from '../../base/failure.ts';
import { Lru } from '../../base/lru.ts';
import { printable } from '../../base/text.ts';
import { formatDuration } from '../../base/units.ts';
import type { Settings, UpstreamSettings } from '../../config/settings.ts';
import type { PriceContext } from '../../governor/budgets/pricing.ts';
import { namesModel } from '../../policy/models.ts';

export interface UpstreamHealth {
  readonly name: string;
  readonly url: string;
  readonly state: 'ok' | 'unreachable';
  readonly detail: string | null;
}

/** Routes that clients call without `/v1` when their base URL lacks it. */
const UNPREFIXED_API = /^\/(?:chat\/completions|completions|responses|messages|embeddings|models)(?:\/|$)/i;
const GOOGLE_VERSION = /^\/(?:upload\/)?v1(?:alpha|beta|internal)\d*(?=[/:]|$)/i;
const PROBE_TIMEOUT_MS = 1000;
const PROBE_TRUSTED_FOR_MS = 1000;

const AVOIDED_FOR_MS = 30_000;

/** Creates the upstreams, and gives each its chain of fallbacks. */
export function createUpstreams(
  list: readonly UpstreamSettings[],
  { limits, outboundProxy }: Settings,
  log: Logger,
): Upstream[] {
  const upstreams = list.map((each) => new Upstream(each, limits.timeoutMs, log, outboundProxy !== undefined));
  const nextOf = ({ settings }: Upstream): Upstream | undefined =>
    upstreams.find((each) => each.settings.name === settings.fallback);
  for (const upstream of upstreams) {
    const { fallbacks, priceContext } = upstream;
    for (let next = nextOf(upstream); next && next !== upstream && !fallbacks.includes(next); next = nextOf(next)) {
      fallbacks.push(next);
      priceContext.fallbacks.push(next.priceContext);
    }
  }
  return upstreams;
}

/** The first upstream that lists the model. A request that names no model goes to the first of all. */
export function upstreamOf(upstreams: readonly Upstream[], model: string): Upstream | undefined {
  return upstreams.find(({ settings }) => model === '' || settings.models.some((glob) => namesModel(glob, model)));
}

export function noUpstreamFor(model: string): Failure {
  const message = `No upstream lists the model "${printable(model)}". Add it to the models of one of the upstreams.`;
  return new Failure(404, 'model_not_found', message);
}

export function upstreamFor(upstreams: readonly Upstream[], model: string): Upstream {
  const upstream = upstreamOf(upstreams, model);
  if (!upstream) throw noUpstreamFor(model);
  return upstream;
}

export class Upstream {
  readonly settings: UpstreamSettings;
  readonly origin: string;
  readonly hostname: string;
  readonly port: number;
  readonly priceContext: PriceContext & { readonly fallbacks: PriceContext[] };
  readonly fallbacks: Upstream[] = [];
  /** For each model, once known: whether the upstream accepts a request to include usage. */
  readonly takesUsage = new Lru<boolean>(100);
  /** The URL's path, with and without a final `/v1`. */
  readonly #base: string;
  readonly #root: string;
  readonly #timeoutMs: number;
  readonly #log: Logger;
  /** False if the upstream may be behind a web proxy, where a direct connection would prove nothing. */
  readonly #canProbe: boolean;
  #fault: string | null = null;
  #failedAt = Number.NEGATIVE_INFINITY;
  #probe: { readonly at: number; readonly fault: Promise<string | null> } | undefined;

  constructor(settings: UpstreamSettings, timeoutMs: number, log: Logger, hasProxy = false) {
    const url = new URL(settings.url);
    this.settings = settings;
    this.origin = url.origin;
    this.hostname = withoutBrackets(url.hostname);
    this.port = Number(url.port) || (url.protocol === 'https:' ? 443 : 80);
    const isFree = settings.costClass ? settings.costClass === 'free' : isPrivate(url.hostname);
    this.priceContext = { isFree, isDeclaredFree: settings.costClass === 'free', url: settings.url, fallbacks: [] };
    this.#canProbe = !hasProxy || isPrivate(url.hostname);
    this.#base = url.pathname.replace(/\/+$/, '');
    this.#root = this.#base.replace(/\/v1$/, '');
    this.#timeoutMs = timeoutMs;
    this.#log = log;
  }

  /** Maps a client's path to the upstream's. The result has the upstream's prefix, and the API version exactly once. */
  pathFor(path: string): string {
    const base = this.#base;
    if (base === '' || path.startsWith(`${base}/`)) return path;
    // ChatGPT has its routes directly under `/backend-api/codex`, so that prefix counts as a version.
    const isVersioned = /\/v\d[^/]*(?:\/|$)|\/backend-api\/codex$/.test(base);
    const version = GOOGLE_VERSION.exec(path)?.[0];
    if (version) {
      // The client's version takes the place of one that ends the URL, as the two may have different fields.
      const root = base.replace(/\/v1(?:(?:alpha|beta)\d*(?:\/openai)?)?$/, '');
      return root === base && isVersioned ? base + path.slice(version.length) : root + path;
    }
    if (/^\/v1(?:\/|$)/i.test(path)) return base + (isVersioned ? path.slice('/v1'.length) : path);
    return (UNPREFIXED_API.test(path) ? base : this.#root) + path;
  }

  /** Rewrites a redirect within the upstream, so that the client does not bypass the proxy by following it. */
  locationForClient(location: string): string {
    const path = location.startsWith(`${this.origin}/`) ? location.slice(this.origin.length) : location;
    const own = path.startsWith(`${this.#root}/`) ? path.slice(this.#root.length) : path;
    // A browser takes a backslash for a slash, and skips tabs.
    return /^\/\t*[/\\]/.test(own) ? location : own;
  }

  answered(status: number): void {
    if (this.#fault !== null) this.#log.info({ upstream: this.settings.name }, `${this.origin} is answering again`);
    this.#fault = null;
    this.#failedAt = isGatewayError(status) ? performance.now() : Number.NEGATIVE_INFINITY;
  }

  /** Explains a 401 or 403 to a request sent without the upstream's key. The upstream's own error would suggest a wrong key. */
  missedKey(status: number): Failure | undefined {
    if (this.settings.key === undefined || (status !== 401 && status !== 403)) return undefined;
    const message =
      `The upstream ${this.settings.name} rejected this request, which was sent with no key. The proxy adds the key in ` +
      'key_env only for generation that it can read, embeddings and model lists. For this route, call the provider with a key of your own.';
    return new Failure(403, 'key_not_lent', message);
  }

  /** Explains a failed exchange to the client, and to the log once for each outage. */
  failed(error: unknown): Failure {
    const failure = error instanceof Failure ? error : this.#explain(error);
    if (this.#fault === null) this.#log.warn({ upstream: this.settings.name }, failure.message);
    this.#fault = printable(describeError(error), 200);
    this.#failedAt = performance.now();
    return failure;
  }

  /** Whether the router should avoid this upstream. Only a local one is probed, because that is fast. */
  async seemsDead(): Promise<boolean> {
    if (performance.now() - this.#failedAt < AVOIDED_FOR_MS) return true;
    return isPrivate(this.hostname) && (await this.health()).state === 'unreachable';
  }

  /** Probes with a TCP connection, so that the model server gets no request. */
  async health(): Promise<UpstreamHealth> {
    if (!this.#probe || Date.now() - this.#probe.at > PROBE_TRUSTED_FOR_MS) {
      this.#probe = { at: Date.now(), fault: this.#canProbe ? this.#tryConnecting() : Promise.resolve(this.#fault) };
    }
    const detail = await this.#probe.fault;
    return { name: this.settings.name, url: this.origin, state: detail === null ? 'ok' : 'unreachable', detail };
  }

  #tryConnecting(): Promise<string | null> {
    const socket = connect({ host: this.hostname, port: this.port, autoSelectFamily: true, timeout: PROBE_TIMEOUT_MS });
    return new Promise<string | null>((resolve) => {
      socket.on('connect', () => resolve(null));
      socket.on('error', (error) => resolve(describeError(error)));
      socket.on('timeout', () => resolve('no answer'));
    }).finally(() => socket.destroy());
  }

  #explain(error: unknown): Failure {
    const code = errorCode(error) ?? '';
    const where = `The model server at ${this.origin}`;
    if (code === 'UND_ERR_HEADERS_TIMEOUT' || code === 'UND_ERR_BODY_TIMEOUT') {
      const silence = formatDuration(this.#timeoutMs);
      return new Failure(
        504,
        'upstream_timeout',
        `${where} was silent for ${silence}. To wait longer, raise limits.timeout.`,
      );
    }
    const cause = printable(describeError(error), 200);
    if (code === 'EMFILE' || code === 'ENFILE') {
      const fix = 'Raise its limit, with `ulimit -n` or LimitNOFILE.';
      return new Failure(503, 'proxy_busy', `The proxy has run out of file descriptors (${code}). ${fix}`);
    }
    if (/CERT|SIGNATURE|TLS|SSL/.test(code)) {
      const fix =
        'Check the scheme and name in UNITARES_PROXY_UPSTREAM, or trust a private CA with NODE_EXTRA_CA_CERTS.';
      return new Failure(502, 'upstream_untrusted', `${where} failed the TLS check (${cause}). ${fix}`);
    }
    if (/^(?:UND_ERR_SOCKET|ECONNRESET|EPIPE|HPE_|UND_ERR_RES_|$)/.test(code)) {
      return new Failure(502, 'upstream_broke_off', `${where} broke off (${cause}). Its own log may say why.`);
    }
    const container = isLoopback(this.hostname)
      ? ' If the proxy runs in a container, localhost is the container itself: use host.docker.internal.'
      : '';
    const fix = `Start it, or correct UNITARES_PROXY_UPSTREAM or the upstreams setting.${container}`;
    return new Failure(502, 'upstream_unreachable', `${where} cannot be reached (${cause}). ${fix}`);
  }
}

export function isGatewayError(status: number): boolean {
  return status >= 502 && status <= 504;
}
