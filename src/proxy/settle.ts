import { unreadReply } from '../policy/facts.ts';
import type { Ending, Exchange, SentRequest } from './exchange.ts';

/** Has the governor charge the session, write the ledger and report. The reply has gone by now, and nothing here waits. */
export function settle(
  exchange: Exchange<SentRequest>,
  { outcome, status, refusal, facts, firstByteAt }: Ending,
): void {
  const { listener, at, kind, request, context, upstream, reply, raw } = exchange;
  const { traceparent, tracestate } = raw.headers;
  listener.services.governor.settle(context, {
    at,
    dialect: kind.name,
    route: kind.routeName,
    upstream: upstream?.settings.name ?? null,
    firstByteMs: firstByteAt === undefined ? null : firstByteAt - at,
    status: status !== undefined ? status : reply.raw.headersSent ? reply.raw.statusCode : null,
    outcome,
    request,
    traceHeaders: { traceparent, tracestate },
    priceContext: upstream?.priceContext,
    reply: facts,
    refusal,
  });
}

/** Charges for an attempt that an upstream accepted and never answered. It may be billed, although a fallback does the work. */
export function settleLostAttempt({ listener, at, kind, request, context, upstream }: Exchange<SentRequest>): void {
  listener.services.governor.chargeAttempt(context, {
    at,
    dialect: kind.name,
    upstream: upstream?.settings.name ?? null,
    firstByteMs: null,
    status: null,
    outcome: 'failed',
    request,
    priceContext: upstream?.priceContext,
    reply: unreadReply(request),
  });
}
