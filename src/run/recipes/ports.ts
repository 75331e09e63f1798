// Decides which server each of a run's private ports leads to, and which credentials may pass through it.
import { randomBytes } from 'node:crypto';
import { isUnspecified } from '../../base/addresses.ts';
import { UsageError } from '../../base/errors.ts';
import { readUpstreamUrl } from '../../config/addresses.ts';
import type { UpstreamSettings } from '../../config/settings.ts';
import { type Environment, readSecret } from '../../config/sources.ts';

export interface ProviderFamily {
  readonly variable: string;
  /** An older name, which some clients read before `variable`, some after it and some not at all. */
  readonly alias?: string;
  /** Where its clients go when the variable is not set. */
  readonly provider: string;
  /** What its clients expect at the end of a base URL. */
  readonly path: string;
  /** The family's SDKs do not start unless one of these variables is set. */
  readonly keys: readonly string[];
}

export const OPENAI: ProviderFamily = {
  variable: 'OPENAI_BASE_URL',
  alias: 'OPENAI_API_BASE',
  provider: 'https://api.openai.com/v1',
  path: '/v1',
  keys: ['OPENAI_API_KEY'],
};
export const ANTHROPIC: ProviderFamily = {
  variable: 'ANTHROPIC_BASE_URL',
  alias: 'ANTHROPIC_API_BASE',
  provider: 'https://api.anthropic.com/v1',
  path: '',
  keys: ['ANTHROPIC_AUTH_TOKEN', 'ANTHROPIC_API_KEY'],
};
export const OLLAMA: ProviderFamily = {
  variable: 'OLLAMA_HOST',
  provider: 'http://localhost:11434',
  path: '',
  keys: [],
};

/** One private port. Each provider has its own, so that a request for one provider cannot reach another. */
export interface PortRoute {
  /** The variable or the provider that it stands in for. */
  readonly label: string;
  readonly upstreams: readonly UpstreamSettings[];
  /** Set if the proxy adds an API key on this port. Every request must then carry the secret. */
  readonly secret: string | undefined;
}

export interface BaseUrl {
  /** The base URL for the agent. It may hold the port's secret. */
  readonly url: string;
  /**
   * The base URL without the secret, and the secret as an API key. Use this if the URL goes on a command line, which
   * other users can read.
   */
  readonly bare: { readonly url: string; readonly key: string };
}

export const PLACEHOLDER_KEY = 'uhaa-run';

export class RunPorts {
  readonly routes: PortRoute[] = [];
  readonly #env: Environment;
  readonly #configured: readonly UpstreamSettings[];
  readonly #listen: (route: PortRoute) => Promise<string>;

  /** `listen` opens a port and returns its origin. */
  constructor(
    env: Environment,
    configured: readonly UpstreamSettings[],
    listen: (route: PortRoute) => Promise<string>,
  ) {
    this.#env = env;
    this.#configured = configured;
    this.#listen = listen;
  }

  /** True where the family's traffic goes to the configured upstreams, because its variable is not set. */
  usesConfigured(family: ProviderFamily): boolean {
    return this.#baseUrlOf(family) === undefined && this.#configured.length > 0;
  }

  /** True where no server would be given the agent's credentials for this family. */
  withholdsAll(family: ProviderFamily): boolean {
    const takesThem = (each: UpstreamSettings): boolean => each.key === undefined && mayGetLogin(each, family.provider);
    return this.usesConfigured(family) && !this.#configured.some(takesThem);
  }

  /** True if the user has chosen a server for this family. That server overrides the agent's own provider. */
  isDirected(family: ProviderFamily): boolean {
    return this.#baseUrlOf(family) !== undefined || this.#configured.length > 0;
  }

  /**
   * Opens a port to the server in the family's variable, or else to the configured upstreams, or else to its default
   * provider.
   */
  forFamily(family: ProviderFamily): Promise<BaseUrl> {
    const { variable, provider, path } = family;
    const given = this.#baseUrlOf(family);
    if (given) return this.toServer(variable, given);
    if (this.#configured.length === 0) return this.#open(variable, [single(provider)], path);
    const upstreams = this.#configured.map((each) => ({ ...each, trusted: mayGetLogin(each, provider) }));
    return this.#open(variable, upstreams, path);
  }

  /** Opens a port to a server that the agent would have called anyway. Its credentials and paths pass unchanged. */
  toServer(label: string, address: string): Promise<BaseUrl> {
    const url = checkedUrl(label, address);
    return this.#open(label, [single(url)], pathOf(url));
  }

  /**
   * Opens a port to the server that the user chose in place of the agent's own provider. Requires `isDirected(OPENAI)`.
   * The agent may still send its own provider's key, so none of its credentials are forwarded. The proxy adds
   * `OPENAI_API_KEY`, but only for the server that this key belongs to.
   */
  inPlaceOfProvider(label: string): Promise<BaseUrl> {
    const key = readSecret(this.#env, 'OPENAI_API_KEY');
    const given = this.#baseUrlOf(OPENAI);
    const owner = given ? checkedUrl(OPENAI.variable, given) : OPENAI.provider;
    const upstreams = (given ? [single(owner)] : this.#configured).map((each) => ({
      ...each,
      key: each.key ?? (isAt(each, owner) ? key : undefined),
      trusted: false,
    }));
    return this.#open(label, upstreams, pathOf(owner));
  }

  #baseUrlOf(family: ProviderFamily): string | undefined {
    const given = this.#env[family.variable]?.trim() || undefined;
    return given && family === OLLAMA ? ollamaUrl(given) : given;
  }

  async #open(label: string, upstreams: readonly UpstreamSettings[], path: string): Promise<BaseUrl> {
    const secret = upstreams.some(({ key }) => key !== undefined) ? randomBytes(16).toString('hex') : undefined;
    const route = { label, upstreams, secret };
    this.routes.push(route);
    const origin = await this.#listen(route);
    return {
      url: secret ? `${origin}/${secret}${path}` : origin + path,
      bare: { url: origin + path, key: secret ?? PLACEHOLDER_KEY },
    };
  }
}

function single(url: string): UpstreamSettings {
  return { name: new URL(url).host, url, models: ['*'] };
}

/** An agent's login belongs to one provider, so no other upstream gets it, even one that is marked `trusted`. */
function mayGetLogin(upstream: UpstreamSettings, provider: string): boolean {
  return upstream.trusted !== false && isAt(upstream, provider);
}

function isAt(upstream: UpstreamSettings, url: string): boolean {
  return new URL(upstream.url).origin === new URL(url).origin;
}

function pathOf(url: string): string {
  return url.slice(new URL(url).origin.length);
}

function checkedUrl(label: string, address: string): string {
  const url = readUpstreamUrl(address.trim());
  if (url) return url;
  // The value is not shown: a password or a query is the likeliest reason.
  throw new UsageError(`the base URL of ${label} must be an http or https URL with no password and no query`);
}

/**
 * Reads `OLLAMA_HOST`, whose port defaults to 11434. It is also the server's bind address, so `0.0.0.0` and `:11434`
 * are common.
 */
function ollamaUrl(text: string): string {
  const hasScheme = text.includes('://');
  const url = URL.parse(hasScheme ? text : `http://${text.replace(/^:(?=\d)/, '127.0.0.1:')}`);
  if (!url) return text;
  if (!hasScheme && !/:\d+(?:\/|$)/.test(text)) url.port = '11434';
  if (isUnspecified(url.hostname)) url.hostname = '127.0.0.1';
  return url.href;
}
