import type { Dispatcher } from 'undici';
import { isCapped } from '../policy/budget.ts';
import type { Exchange } from './exchange.ts';
import { addressTo } from './upstream/headers.ts';
import { type Upstream, upstreamFor } from './upstream/upstream.ts';

export interface Forwarding {
  readonly upstream: Upstream;
  /** The proxy asked for a usage chunk that the client did not. */
  readonly askedForUsage: boolean;
  start(handler: Dispatcher.DispatchHandler): void;
}

/** The original bytes, unless a budget needs the reply's usage and the client did not ask for it. */
export function forward(exchange: Exchange): Forwarding {
  const { listener, raw, request, body, context } = exchange;
  const upstream = exchange.upstream ?? upstreamFor(listener.upstreams, request.routing);
  const needsUsage = context.enforcing && isCapped(context.client);
  const withUsage = needsUsage ? request.askingForUsage() : undefined;
  const bytes = withUsage ?? body.raw;

  const { origin, path, headers } = addressTo(upstream, exchange, { lendKey: true });
  headers['accept-encoding'] = 'identity';
  headers['content-length'] = String(bytes.length);
  if (withUsage || body.raw === body.decoded) delete headers['content-encoding'];

  const options = { origin, path, method: raw.method ?? 'POST', headers, body: bytes };
  return {
    upstream,
    askedForUsage: withUsage !== undefined,
    start: (handler) => listener.dispatcher.dispatch(options, handler),
  };
}
