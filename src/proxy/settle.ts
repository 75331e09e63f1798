import { describeError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { NO_USAGE } from '../dialects/index.ts';
import type { Ending, Exchange } from './exchange.ts';

/** Charges the session, writes the ledger and reports to UNITARES. The reply has gone by now, and nothing here waits. */
export function settle(exchange: Exchange, ending: Ending): void {
  const { listener, context, request, subject } = exchange;
  const { governance, log } = listener.runtime;
  if (ending.facts && request.generates && !context.enforcing) {
    governance?.report({ model: request.model, messageCount: request.messageCount }, subject);
  }
  try {
    record(exchange, ending);
  } catch (error) {
    log.error({ session: context.session.id }, `a request could not be recorded: ${describeError(error)}`);
  }
}

function record(exchange: Exchange, { outcome, status, refusal, facts, firstByteAt }: Ending): void {
  const { listener, at, dialect, request, context, upstream, reply } = exchange;
  const { supervisor, pricing, events } = listener.runtime;
  const usage = facts?.usage ?? NO_USAGE;
  const row = {
    at,
    dialect: dialect.name,
    upstream: upstream?.settings.name ?? null,
    model: printable(request.model),
    servedModel: facts?.servedModel ? printable(facts.servedModel) : null,
    messageCount: request.messageCount,
    usage,
    usd: upstream ? pricing.cost([facts?.servedModel ?? '', request.model], upstream.priceContext, usage) : 0,
    firstByteMs: firstByteAt === undefined ? null : firstByteAt - at,
    durationMs: Date.now() - at,
    status: status !== undefined ? status : reply.raw.headersSent ? reply.raw.statusCode : null,
    outcome,
    refusal: refusal?.code ?? null,
  };
  const received = refusal ? { id: undefined, text: refusal.text, calls: [] } : facts;
  events.emit('request', supervisor.settle(context, row, request, received, facts?.calls ?? []), request, facts?.text);
}
