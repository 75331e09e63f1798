import type { Spend } from '../policy/budget.ts';
import type { Finding, Refusal } from '../policy/decision.ts';
import { wantsRouting } from '../policy/route.ts';
import type { Verdict } from '../unitares/types.ts';
import type { Exchange } from './exchange.ts';
import { route } from './router.ts';
import { type Upstream, upstreamFor } from './upstream.ts';

/** What is reserved for the reply of a request that sets no limit on it. */
const ASSUMED_OUTPUT = 4096;

/** Decides whether the request goes to a model, and to which. The proxy's own rules come first, since they are free. */
export async function admit(exchange: Exchange): Promise<Refusal | undefined> {
  const { gateway, visit, reply } = exchange;
  const { supervisor } = gateway.runtime;
  const failingOpen = async (
    rule: () => Refusal | undefined | Promise<Refusal | undefined>,
  ): Promise<Refusal | undefined> => {
    try {
      return await rule();
    } catch (error) {
      return supervisor.decider.threw(visit, error);
    }
  };

  const early = checkReadable(exchange) ?? (await failingOpen(() => supervisor.checkSession(visit, exchange.request)));
  if (early) return early;
  if (wantsRouting(exchange.request.model, gateway.upstreamSettings)) await route(exchange);
  const barred = await failingOpen(() => supervisor.checkModel(visit, exchange.request.model));
  if (barred) return barred;

  const upstream = upstreamFor(gateway.upstreams, exchange.request.model);
  exchange.upstream = upstream;
  const mustReserve = visit.enforcing && supervisor.isCapped(visit);
  return (
    (mustReserve
      ? await failingOpen(() => supervisor.reserve(visit, mostItCosts(exchange, upstream), () => reply.isOver))
      : undefined) ??
    (await askUnitares(exchange)) ??
    // A kill may have come while we waited.
    (visit.lineage.some(({ isKilled }) => isKilled) ? supervisor.standingStop(visit) : undefined)
  );
}

function checkReadable({ gateway, visit, request, body }: Exchange): Refusal | undefined {
  const flaw = body.decoded ? request.flaw?.reason : 'its Content-Encoding is unknown, or the data is broken';
  if (flaw === undefined) return undefined;
  const reason = `the request cannot be governed: ${flaw}`;
  return gateway.runtime.supervisor.decider.refuse(visit, { code: 'ambiguous_request', reason, evidence: {} });
}

function mostItCosts({ gateway, request }: Exchange, upstream: Upstream): Spend {
  const output = request.generates ? (request.outputLimit ?? ASSUMED_OUTPUT) : 0;
  const usage = { input: request.inputEstimate, cachedInput: 0, cacheWrite: 0, output, estimated: true };
  return {
    tokens: usage.input + output,
    usd: gateway.runtime.pricing.cost([request.model], upstream.venue, usage) ?? 0,
  };
}

async function askUnitares({ gateway, visit, request, subject, reply }: Exchange): Promise<Refusal | undefined> {
  const { governance, supervisor, settings } = gateway.runtime;
  if (!governance || !request.generates || reply.isOver) return undefined;
  const { model, messageCount } = request;
  const answer = visit.enforcing
    ? await governance.ask({ model, messageCount }, subject)
    : governance.standingBlock(subject);
  if (answer?.action === 'block') return supervisor.decider.refuse(visit, blockFinding(answer));
  if (answer?.action !== 'unavailable') return undefined;
  return supervisor.decider.failed(visit, answer.reason, settings.unitares?.onError ?? 'open');
}

export function blockFinding({ reason, identity }: Verdict): Finding {
  return {
    code: 'unitares_block',
    reason: `governance has paused this agent${reason ? `: ${reason}` : ''}`,
    evidence: { identity },
  };
}
