import { Agent, Dispatcher, EnvHttpProxyAgent, Pool } from 'undici';
import { isPrivate } from '../../base/addresses.ts';
import { Failure } from '../../base/failure.ts';
import type { OutboundProxy } from '../../config/settings.ts';

/** One dispatcher for all upstreams. Certificates are verified, and no request waits for a free connection. */
export function createDispatcher(timeoutMs: number, proxy?: OutboundProxy): Dispatcher {
  const timeouts = { headersTimeout: timeoutMs, bodyTimeout: timeoutMs };
  const direct = new Agent({
    factory: (origin) =>
      new Pool(origin, {
        ...timeouts,
        connections: null,
        autoSelectFamily: true,
        // A POST is lost if it is sent just as the server closes an idle connection, so we close ours first. Local
        // servers may allow only two seconds, and reconnecting to them is cheap.
        keepAliveTimeout: String(origin).startsWith('https:') ? 4000 : 900,
      }),
  });
  if (!proxy) return direct;
  // Proxies such as Squid tunnel only to port 443, so plain HTTP goes as an ordinary proxied request. undici leaves the
  // timeouts out of the pool that it makes for those.
  const factory = (origin: string | URL, options: object): Dispatcher => new Pool(origin, { ...options, ...timeouts });
  return new Proxying(direct, { ...proxy, factory, proxyTunnel: false });
}

/** Local addresses are never sent to the proxy, whatever `NO_PROXY` says. */
class Proxying extends Dispatcher {
  readonly #direct: Dispatcher;
  readonly #options: EnvHttpProxyAgent.Options;
  #proxied: Dispatcher | undefined;

  constructor(direct: Dispatcher, options: EnvHttpProxyAgent.Options) {
    super();
    this.#direct = direct;
    this.#options = options;
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    if (isPrivate(new URL(String(options.origin)).hostname)) return this.#direct.dispatch(options, handler);
    try {
      this.#proxied ??= new EnvHttpProxyAgent(this.#options);
    } catch {
      // Leave out the cause, which may quote a password.
      throw new Failure(
        502,
        'upstream_unreachable',
        'HTTPS_PROXY or HTTP_PROXY is not a URL. Use one such as http://proxy.example.com:3128.',
      );
    }
    return this.#proxied.dispatch(options, handler);
  }

  override async destroy(): Promise<void> {
    await Promise.all([this.#direct.destroy(), this.#proxied?.destroy()]);
  }
}
