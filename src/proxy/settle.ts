import type { TraceHeaders } from '../governor/events.ts';
import type { Ending, Exchange, Incoming } from './exchange.ts';

/** Has the governor charge the session, write the ledger and report. The reply has gone by now, and nothing here waits. */
export function settle(exchange: Exchange, { outcome, status, refusal, facts, firstByteAt }: Ending): void {
  const { listener, at, dialect, request, context, upstream, reply, raw } = exchange;
  listener.services.governor.settle(context, {
    at,
    dialect: dialect.name,
    upstream: upstream?.settings.name ?? null,
    firstByteMs: firstByteAt === undefined ? null : firstByteAt - at,
    status: status !== undefined ? status : reply.raw.headersSent ? reply.raw.statusCode : null,
    outcome,
    request,
    traceHeaders: traceHeadersOf(raw),
    priceContext: upstream?.priceContext,
    reply: facts,
    refusal,
  });
}

export function traceHeadersOf({ headers: { traceparent, tracestate } }: Incoming['raw']): TraceHeaders {
  return { traceparent, tracestate };
}
