import { Failure } from '../base/failure.ts';
import type { Spend } from '../policy/budget.ts';
import type { Finding, Refusal } from '../policy/decision.ts';
import type { Verdict } from '../unitares/types.ts';
import type { Exchange } from './exchange.ts';
import { wantsRouting } from './upstream/ranking.ts';
import { route } from './upstream/router.ts';
import { type Upstream, upstreamFor } from './upstream/upstream.ts';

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
      refusal = exchange.listener.runtime.supervisor.decider.threw(exchange.context, error);
    }
    if (refusal) return refusal;
  }
  return undefined;
}

function checkReadable({ listener, context, request, body, fault }: Exchange): Refusal | undefined {
  if (fault !== undefined) throw fault;
  const flaw = body.decoded ? request.flaw?.reason : 'its Content-Encoding is unknown, or the data is broken';
  if (flaw === undefined) return undefined;
  const reason = `the request cannot be governed: ${flaw}`;
  return listener.runtime.supervisor.decider.refuse(context, { code: 'ambiguous_request', reason, evidence: {} });
}

function checkSession({ listener, context, request }: Exchange): Promise<Refusal | undefined> {
  return listener.runtime.supervisor.checkSession(context, request);
}

function fillInModel(exchange: Exchange): Promise<undefined> | undefined {
  return wantsRouting(exchange.request.model, exchange.listener.upstreamSettings) ? route(exchange) : undefined;
}

function checkModel({ listener, context, request, fault }: Exchange): Refusal | undefined {
  const isUnread = fault !== undefined && request.model === '';
  return isUnread ? undefined : listener.runtime.supervisor.checkModel(context, request.model);
}

function chooseUpstream(exchange: Exchange): undefined {
  exchange.upstream = upstreamFor(exchange.listener.upstreams, exchange.request.model);
}

function reserveBudget(exchange: Exchange): Promise<Refusal | undefined> | undefined {
  const { listener, context, upstream, reply } = exchange;
  const { supervisor } = listener.runtime;
  if (!upstream || !context.enforcing || !supervisor.isCapped(context)) return undefined;
  return supervisor.reserve(context, mostItCosts(exchange, upstream), () => reply.isOver);
}

function mostItCosts({ listener, request }: Exchange, upstream: Upstream): Spend {
  const output = request.generates ? (request.outputLimit ?? ASSUMED_OUTPUT) : 0;
  const usage = { input: request.inputEstimate, cachedInput: 0, cacheWrite: 0, output, estimated: true };
  return {
    tokens: usage.input + output,
    usd: listener.runtime.pricing.cost([request.model], upstream.priceContext, usage) ?? 0,
  };
}

async function askUnitares({ listener, context, request, subject, reply }: Exchange): Promise<Refusal | undefined> {
  const { governance, supervisor, settings } = listener.runtime;
  if (!governance || !request.generates || reply.isOver) return undefined;
  const { model, messageCount } = request;
  const answer = context.enforcing
    ? await governance.ask({ model, messageCount }, subject)
    : governance.standingBlock(subject);
  if (answer?.action === 'block') return supervisor.decider.refuse(context, blockFinding(answer));
  if (answer?.action !== 'unavailable') return undefined;
  return supervisor.decider.failed(context, answer.reason, settings.unitares?.onError ?? 'open');
}

function checkKilledMeanwhile({ listener, context }: Exchange): Refusal | undefined {
  return context.lineage.some(({ isKilled }) => isKilled)
    ? listener.runtime.supervisor.standingStop(context)
    : undefined;
}

export function blockFinding({ reason, identity }: Verdict): Finding {
  return {
    code: 'unitares_block',
    reason: `governance has paused this agent${reason ? `: ${reason}` : ''}`,
    evidence: { identity },
  };
}
