import { Failure } from '../../base/failure.ts';
import { printable } from '../../base/text.ts';
import type { ModelChoice } from '../../governor/admission.ts';
import type { Exchange } from '../exchange.ts';
import { classify } from './classifier.ts';
import { rankModels } from './ranking.ts';

/** Fills in `model: "auto"`, in the body or the URL, and changes nothing else. Returns a Failure if no model fits. */
export async function routeAuto(exchange: Exchange): Promise<ModelChoice | Failure> {
  const { listener, context, request, target } = exchange;
  const { settings, governor } = listener.services;
  const fitting = rankModels(listener.upstreamSettings, context.client.policy.models, request);
  const dead = await Promise.all(listener.upstreams.map(async (each) => (await each.seemsDead()) && each.settings));
  const alive = fitting.filter(({ upstream }) => !dead.includes(upstream));
  const candidates = alive.length > 0 ? alive : fitting;
  const [first] = candidates;
  if (!first) {
    const message =
      'No allowed model fits this request. See `context` and `tools` in upstreams, and policy.models.allow.';
    return new Failure(400, 'no_model_fits', message);
  }

  // The classifier reads the task and costs money, so it is not asked if the request is already known to be refused.
  const isFlawed = context.enforcing && request.flaw !== undefined;
  const advice =
    settings.router && candidates.length > 1 && !isFlawed && !(await governor.isHeldBack(context))
      ? await classify(exchange, settings.router, candidates)
      : undefined;
  const chosen = advice?.taken ?? first;
  exchange.request = request.withModel(chosen.model);
  exchange.target = { ...target, path: exchange.request.url.path };
  context.model = chosen.model;
  context.session.model = printable(chosen.model);
  return {
    reason: `chose ${chosen.model}: ${advice?.taken ? "the classifier's advice" : 'the cheapest that fits'}`,
    evidence: {
      model: chosen.model,
      upstream: chosen.upstream.name,
      alternatives: candidates.filter((other) => other !== chosen).map(({ model }) => model),
      ...(advice && { classifier: advice.note }),
    },
  };
}
