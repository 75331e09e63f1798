import { Failure } from '../../base/failure.ts';
import { abridged } from '../../dialects/request/abridge.ts';
import { DialectRequest } from '../../dialects/request/request.ts';
import type { Route } from '../../governor/admission.ts';
import type { Exchange } from '../exchange.ts';
import { classify } from './classifier.ts';
import { rankModels } from './ranking.ts';

/** Fills in `model: "auto"`, in the body or the URL, and changes nothing else. */
export async function route(exchange: Exchange, mayAskModel: boolean): Promise<Route> {
  const { listener, context, request, dialect, target } = exchange;
  const { settings } = listener.services;
  const fitting = rankModels(listener.upstreamSettings, context.client.policy.models, request);
  const dead = await Promise.all(listener.upstreams.map(async (each) => (await each.seemsDead()) && each.settings));
  const alive = fitting.filter(({ upstream }) => !dead.includes(upstream));
  const candidates = alive.length > 0 ? alive : fitting;
  const [first] = candidates;
  if (!first) {
    const message =
      'No allowed model fits this request. See `context` and `tools` in upstreams, and policy.models.allow.';
    throw new Failure(400, 'no_model_fits', message);
  }

  const advice =
    settings.router && candidates.length > 1 && mayAskModel
      ? await classify(exchange, settings.router, candidates)
      : undefined;
  const chosen = advice?.taken ?? first;
  const { path, body } = request.withModel(chosen.model);
  exchange.target = { ...target, path };
  const decoded = await abridged(body);
  exchange.body = { raw: body, decoded };
  exchange.request = new DialectRequest(dialect, exchange.target, decoded, request.sender);
  return {
    model: chosen.model,
    reason: `chose ${chosen.model}: ${advice?.taken ? "the classifier's advice" : 'the cheapest that fits'}`,
    evidence: {
      model: chosen.model,
      upstream: chosen.upstream.name,
      alternatives: candidates.filter((other) => other !== chosen).map(({ model }) => model),
      ...(advice && { classifier: advice.note }),
    },
  };
}
