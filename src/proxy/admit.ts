import { Failure } from '../base/failure.ts';
import { PREFIX } from '../credentials/placeholder.ts';
import type { Refusal } from '../policy/decision.ts';
import type { Exchange, RequestKind, SentRequest } from './exchange.ts';
import { isFromOwnProxy } from './upstream/headers.ts';
import { noUpstreamFor, upstreamOf } from './upstream/upstream.ts';

/** Masks credentials, chooses the model and the upstream, and then asks the governor whether the request may go there. */
export async function admit<Request extends SentRequest>(
  exchange: Exchange<Request>,
  kind: RequestKind<Request>,
): Promise<Refusal | undefined> {
  const { listener, context, fault } = exchange;
  const { governor } = listener.services;
  const unchecked = fault !== undefined && governor.skipCheck(context, { error: fault });
  if (unchecked) return unchecked;
  // Before routing, because the router's classifier is a model too.
  const unmasked = await governor.masker.mask(context, exchange.request);
  if (unmasked) return unmasked;
  context.wasMaskedBefore = isFromOwnProxy(exchange.raw.headers) && exchange.body.decoded?.includes(PREFIX) === true;

  const routing = kind.route?.(exchange);
  const route = routing && (await routing);
  const { request } = exchange;
  if (route instanceof Failure) {
    // No model was chosen, so skip the check of allowed models. A stop still takes priority over the routing failure.
    context.model = undefined;
    const stop = await kind.admit(exchange, { request });
    context.model = request.model;
    if (stop) return stop;
    throw route;
  }

  const upstream = upstreamOf(listener.upstreams, request.routingModel);
  const refusal = await kind.admit(exchange, { request, route, destination: upstream?.priceContext });
  if (refusal) return refusal;
  // This comes last, so that a stopped agent is told of its stop whatever model it names.
  if (!upstream) throw noUpstreamFor(request.routingModel);
  exchange.upstream = upstream;
  governor.masker.noteSent(context);
  return undefined;
}
