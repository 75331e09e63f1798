import type { Sender } from '../governor/admission.ts';
import type { Refusal } from '../policy/decision.ts';
import type { Exchange } from './exchange.ts';
import { wantsRouting } from './upstream/ranking.ts';
import { route } from './upstream/router.ts';
import { firstListing, upstreamFor } from './upstream/upstream.ts';

/** Asks the governor whether the request may go to a model, and chooses the upstream when it gets that far. */
export function admit(exchange: Exchange): Promise<Refusal | undefined> | Refusal {
  const { listener, context, request, body, reply, fault } = exchange;
  const { governor } = listener.services;
  // What was left out may be the prompt that says which of a reply's text is run.
  const unread = request.lacksText &&
    !request.flaw && { cause: 'the request has over 8 MB of text, and not all is read' };
  const gap = fault === undefined ? unread : { error: fault };
  const refusal = gap && governor.skipCheck(context, gap);
  if (refusal) return refusal;

  const sender: Sender = {
    route: (mayAskModel) =>
      wantsRouting(request.model, listener.upstreamSettings) ? route(exchange, mayAskModel()) : undefined,
    chooseUpstream() {
      exchange.upstream = upstreamFor(listener.upstreams, exchange.request.routingModel);
      return exchange.upstream.priceContext;
    },
    likelyUpstream: () =>
      wantsRouting(request.model, listener.upstreamSettings)
        ? undefined
        : firstListing(listener.upstreams, request.routingModel)?.priceContext,
    isAbandoned: () => reply.isOver,
  };
  const flaw = body.decoded ? request.flaw?.reason : 'its Content-Encoding is unknown, or the data is broken';
  const standIn = request.standInWriter(context.client.policy.toolMap);
  return governor.admit(context, { request, flaw: fault === undefined ? flaw : undefined, sender, standIn });
}
