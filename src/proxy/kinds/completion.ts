import { DialectRequest } from '../../dialects/request/request.ts';
import type { Dialect } from '../../dialects/types.ts';
import { agentOf } from '../../governor/sessions/names.ts';
import type { RequestKind } from '../exchange.ts';
import { Forwarding } from '../forward.ts';
import { refuse } from '../reply/refuse.ts';
import { wantsRouting } from '../upstream/ranking.ts';
import { routeAuto } from '../upstream/router.ts';
import { watch } from '../watch.ts';

/** A request for text or tool calls, in a dialect whose reply we read and judge. */
export function completion(dialect: Dialect): RequestKind<DialectRequest> {
  return {
    name: dialect.name,

    read: ({ raw, target, client }, body) =>
      new DialectRequest(dialect, target, body.decoded ?? body.raw, {
        textCalls: client.policy.textCalls,
        agent: agentOf(raw.headers['user-agent']),
      }),

    route: (exchange) =>
      wantsRouting(exchange.request.model, exchange.listener.upstreamSettings) ? routeAuto(exchange) : undefined,

    admit({ listener, context, request, body, fault }, { route, destination }) {
      const { governor } = listener.services;
      const flaw = body.decoded ? request.flaw?.reason : 'its Content-Encoding is unknown, or the data is broken';
      const standIn = request.standInWriter(context.client.policy.toolMap);
      return governor.admit(context, {
        request,
        route,
        destination,
        flaw: fault === undefined ? flaw : undefined,
        standIn,
      });
    },

    refuse,

    forwardAndWatch: (exchange) => watch(exchange, new Forwarding(exchange)),
  };
}
