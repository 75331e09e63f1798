import { connect } from 'node:net';
import type { Logger } from 'pino';
import { Agent, Pool } from 'undici';
import { isLoopback, isPrivate, withoutBrackets } from '../../base/addresses.ts';
import { describeError, errorCode } from '../../base/errors.ts';
import { Failure } from '../../base/failure.ts';
import { printable } from '../../base/text.ts';
import { formatDuration } from '../../base/units.ts';
import type { UpstreamSettings } from '../../config/settings.ts';
import type { Routing } from '../../dialects/request/models.ts';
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

/** One dispatcher for all upstreams. Certificates are verified, and no request waits for a free connection. */
export function createDispatcher(timeoutMs: number): Agent {
  return new Agent({
    factory: (origin) =>
      new Pool(origin, {
        connections: null,
        headersTimeout: timeoutMs,
        bodyTimeout: timeoutMs,
        autoSelectFamily: true,
        // A POST sent just as the server closes an idle connection is lost, so we hang up first. Local servers
        // may allow only two seconds, and reconnecting to them costs next to nothing.
        keepAliveTimeout: String(origin).startsWith('https:') ? 4000 : 900,
      }),
  });
}

export function firstListing(upstreams: readonly Upstream[], model: string): Upstream | undefined {
  return upstreams.find(({ settings }) => settings.models.some((glob) => namesModel(glob, model)));
}

/** The first upstream of all gets a request that names no model, and unless it has a key to spend, any unlisted path. */
export function upstreamFor(upstreams: readonly Upstream[], { model, isInPath }: Routing): Upstream {
  const [first] = upstreams;
  const listing = model === '' ? first : firstListing(upstreams, model);
  if (listing) return listing;
  if (isInPath && first && first.settings.key === undefined) return first;
  const message = `No upstream lists the model "${printable(model)}". Add it to the models of one of the upstreams.`;
  throw new Failure(404, 'model_not_found', message);
}

export class Upstream {
  readonly settings: UpstreamSettings;
  readonly origin: string;
  readonly hostname: string;
  readonly port: number;
  readonly priceContext: PriceContext;
  /** The URL's path, and that path less a final `/v1`. */
  readonly #base: string;
  readonly #root: string;
  readonly #timeoutMs: number;
  readonly #log: Logger;
  #isFailing = false;
  #probe: { readonly at: number; readonly fault: Promise<string | null> } | undefined;

  constructor(settings: UpstreamSettings, timeoutMs: number, log: Logger) {
    const url = new URL(settings.url);
    this.settings = settings;
    this.origin = url.origin;
    this.hostname = withoutBrackets(url.hostname);
    this.port = Number(url.port) || (url.protocol === 'https:' ? 443 : 80);
    this.priceContext = { isFree: settings.costClass === 'free' || isPrivate(url.hostname), url: settings.url };
    this.#base = url.pathname.replace(/\/+$/, '');
    this.#root = this.#base.replace(/\/v1$/, '');
    this.#timeoutMs = timeoutMs;
    this.#log = log;
  }

  /** Keeps the upstream's prefix and has its version exactly once, wherever the client's base URL ends. */
  pathFor(path: string): string {
    const base = this.#base;
    if (base === '' || path.startsWith(`${base}/`)) return path;
    const isVersioned = /\/v\d[^/]*(?:\/|$)/.test(base);
    const version = GOOGLE_VERSION.exec(path)?.[0];
    if (version) {
      // The client's version takes the place of one that ends the URL, as the two may have different fields.
      const root = base.replace(/\/v1(?:(?:alpha|beta)\d*(?:\/openai)?)?$/, '');
      return root === base && isVersioned ? base + path.slice(version.length) : root + path;
    }
    if (/^\/v1(?:\/|$)/i.test(path)) return base + (isVersioned ? path.slice('/v1'.length) : path);
    return (UNPREFIXED_API.test(path) ? base : this.#root) + path;
  }

  /** A redirect within the upstream must not lead the client round the proxy. */
  locationForClient(location: string): string {
    const path = location.startsWith(`${this.origin}/`) ? location.slice(this.origin.length) : location;
    const own = path.startsWith(`${this.#root}/`) ? path.slice(this.#root.length) : path;
    // A browser takes a backslash for a slash, and skips tabs.
    return /^\/\t*[/\\]/.test(own) ? location : own;
  }

  answered(): void {
    if (this.#isFailing) this.#log.info({ upstream: this.settings.name }, `${this.origin} is answering again`);
    this.#isFailing = false;
  }

  /** Explains a failed exchange to the client, and to the log once for each outage. */
  failed(error: unknown): Failure {
    const failure = this.#explain(error);
    if (!this.#isFailing) this.#log.warn({ upstream: this.settings.name }, failure.message);
    this.#isFailing = true;
    return failure;
  }

  /** By a bare connection, so that asking costs the model server no request. */
  async health(): Promise<UpstreamHealth> {
    if (!this.#probe || Date.now() - this.#probe.at > PROBE_TRUSTED_FOR_MS) {
      this.#probe = { at: Date.now(), fault: this.#tryConnecting() };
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
