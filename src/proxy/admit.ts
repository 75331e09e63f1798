import type { Spend } from '../policy/budget.ts';
import type { Finding, Refusal } from '../policy/decision.ts';
import { wantsRouting } from '../policy/route.ts';
import type { Verdict } from '../unitares/types.ts';
import type { Exchange } from './exchange.ts';
import { Failure } from './failure.ts';
import { route } from './router.ts';
import { type Upstream, upstreamFor } from './upstream.ts';

/** What is reserved for the reply of a request that sets no limit on it. */
const ASSUMED_OUTPUT = 4096;

type Check = (exchange: Exchange) => Refusal | undefined | Promise<Refusal | undefined>;

/** The proxy's own rules come before UNITARES, since they are free. */
const CHECKS: readonly Check[] = [
  checkReadable,
  checkSession,
  fillInModel,
  checkModel,
  chooseUpstream,
  reserveBudget,
  askUnitares,
  checkKilledMeanwhile,
];

/** Decides whether the request goes to a model, and to which. A check that throws is a check that was not made. */
export async function admit(exchange: Exchange): Promise<Refusal | undefined> {
  for (const check of CHECKS) {
    let refusal: Refusal | undefined;
    try {
      const found = check(exchange);
      refusal = found instanceof Promise ? await found : found;
    } catch (error) {
      if (error instanceof Failure) throw error;
      refusal = exchange.gateway.runtime.supervisor.decider.threw(exchange.visit, error);
    }
    if (refusal) return refusal;
  }
  return undefined;
}

function checkReadable({ gateway, visit, request, body, fault }: Exchange): Refusal | undefined {
  if (fault !== undefined) throw fault;
  const flaw = body.decoded ? request.flaw?.reason : 'its Content-Encoding is unknown, or the data is broken';
  if (flaw === undefined) return undefined;
  const reason = `the request cannot be governed: ${flaw}`;
  return gateway.runtime.supervisor.decider.refuse(visit, { code: 'ambiguous_request', reason, evidence: {} });
}

function checkSession({ gateway, visit, request }: Exchange): Promise<Refusal | undefined> {
  return gateway.runtime.supervisor.checkSession(visit, request);
}

function fillInModel(exchange: Exchange): Promise<undefined> | undefined {
  return wantsRouting(exchange.request.model, exchange.gateway.upstreamSettings) ? route(exchange) : undefined;
}

function checkModel({ gateway, visit, request, fault }: Exchange): Refusal | undefined {
  const isUnread = fault !== undefined && request.model === '';
  return isUnread ? undefined : gateway.runtime.supervisor.checkModel(visit, request.model);
}

function chooseUpstream(exchange: Exchange): undefined {
  exchange.upstream = upstreamFor(exchange.gateway.upstreams, exchange.request.model);
}

function reserveBudget(exchange: Exchange): Promise<Refusal | undefined> | undefined {
  const { gateway, visit, upstream, reply } = exchange;
  const { supervisor } = gateway.runtime;
  if (!upstream || !visit.enforcing || !supervisor.isCapped(visit)) return undefined;
  return supervisor.reserve(visit, mostItCosts(exchange, upstream), () => reply.isOver);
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

function checkKilledMeanwhile({ gateway, visit }: Exchange): Refusal | undefined {
  return visit.lineage.some(({ isKilled }) => isKilled) ? gateway.runtime.supervisor.standingStop(visit) : undefined;
}

export function blockFinding({ reason, identity }: Verdict): Finding {
  return {
    code: 'unitares_block',
    reason: `governance has paused this agent${reason ? `: ${reason}` : ''}`,
    evidence: { identity },
  };
}
