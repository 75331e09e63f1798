import { type RequestFacts, unreadReply } from '../../policy/facts.ts';
import type { RequestKind, SentRequest } from '../exchange.ts';
import { flawThatMatters, pipeReply, refuseWithError } from '../reply/pipe.ts';

const CLOSED =
  'The proxy cannot read what this route generates, and on_error is closed. Use a supported route, or set on_error to open.';

/** A request that looks like generation, on a route whose reply we cannot read. It counts as ungoverned. */
export function unread(request: RequestFacts, routeName: string): RequestKind<SentRequest> {
  return {
    name: 'unread',
    routeName,

    // It goes to the first upstream, as other unknown routes do.
    read: () => ({ ...request, routingModel: '' }),

    async admit(exchange, input) {
      const { listener, context } = exchange;
      const { governor } = listener.services;
      // A request that only fetches a reply names no model, and the list of models does not apply to it.
      if (!request.generates) context.model = undefined;
      const refusal = await governor.admit(context, { ...input, flaw: flawThatMatters(exchange) });
      if (refusal) return refusal;
      const unjudged = governor.skipCheck(context, { cause: `${routeName} cannot be read` });
      return unjudged && { ...unjudged, fixedWording: CLOSED };
    },

    refuse: refuseWithError,

    async forwardAndWatch(exchange) {
      const { answer, ...ending } = await pipeReply(exchange);
      return { ...ending, facts: answer && request.generates ? unreadReply(request) : undefined };
    },
  };
}
