import { NO_USAGE } from '../dialects/index.ts';
import { describeError } from '../errors.ts';
import { printable } from '../text.ts';
import type { Ending, Exchange } from './exchange.ts';

/** Charges the session, writes the ledger and reports to UNITARES. The reply has gone by now, and nothing here waits. */
export function settle(exchange: Exchange, ending: Ending): void {
  const { gateway, visit, request, subject } = exchange;
  const { governance, log } = gateway.runtime;
  if (ending.facts && request.generates && !visit.enforcing) {
    governance?.report({ model: request.model, messageCount: request.messageCount }, subject);
  }
  try {
    record(exchange, ending);
  } catch (error) {
    log.error({ session: visit.session.id }, `a request could not be recorded: ${describeError(error)}`);
  }
}

function record(exchange: Exchange, { outcome, status, refusal, facts, firstByteAt }: Ending): void {
  const { gateway, at, dialect, request, visit, upstream, reply } = exchange;
  const { supervisor, pricing, events } = gateway.runtime;
  const usage = facts?.usage ?? NO_USAGE;
  const row = {
    at,
    dialect: dialect.name,
    upstream: upstream?.settings.name ?? null,
    model: printable(request.model),
    servedModel: facts?.servedModel ? printable(facts.servedModel) : null,
    messageCount: request.messageCount,
    usage,
    usd: upstream ? pricing.cost([facts?.servedModel ?? '', request.model], upstream.venue, usage) : 0,
    firstByteMs: firstByteAt === undefined ? null : firstByteAt - at,
    durationMs: Date.now() - at,
    status: status !== undefined ? status : reply.raw.headersSent ? reply.raw.statusCode : null,
    outcome,
    refusal: refusal?.code ?? null,
  };
  const received = refusal ? { id: undefined, text: refusal.text, calls: [] } : facts;
  events.emit('request', supervisor.settle(visit, row, request, received, facts?.calls ?? []), request, facts?.text);
}
