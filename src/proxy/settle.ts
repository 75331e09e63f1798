import type { Ending, Exchange } from './exchange.ts';

/** Has the governor charge the session, write the ledger and report. The reply has gone by now, and nothing here waits. */
export function settle(exchange: Exchange, { outcome, status, refusal, facts, firstByteAt }: Ending): void {
  const { listener, at, dialect, request, context, upstream, reply } = exchange;
  listener.services.governor.settle(context, {
    at,
    dialect: dialect.name,
    upstream: upstream?.settings.name ?? null,
    firstByteMs: firstByteAt === undefined ? null : firstByteAt - at,
    status: status !== undefined ? status : reply.raw.headersSent ? reply.raw.statusCode : null,
    outcome,
    request,
    priceContext: upstream?.priceContext,
    reply: facts,
    refusal,
  });
}
