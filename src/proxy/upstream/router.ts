import { Failure } from '../../base/failure.ts';
import { printable } from '../../base/text.ts';
import type { Exchange } from '../exchange.ts';
import { classify } from './classifier.ts';
import { rankModels } from './ranking.ts';

/** Fills in `model: "auto"`, changing nothing else in the body, and leaves a receipt. */
export async function route(exchange: Exchange): Promise<undefined> {
  const { listener, context, request, dialect } = exchange;
  const { settings, supervisor, governance } = listener.runtime;
  const candidates = rankModels(listener.upstreamSettings, context.client.policy.models, request);
  const [first] = candidates;
  if (!first) {
    const message =
      'No allowed model fits this request. See `context` and `tools` in upstreams, and policy.models.allow.';
    throw new Failure(400, 'no_model_fits', message);
  }

  const isBlocked = context.enforcing && governance?.standingBlock(exchange.subject) !== undefined;
  const advice =
    settings.router && candidates.length > 1 && !isBlocked
      ? await classify(exchange, settings.router, candidates)
      : undefined;
  const chosen = advice?.taken ?? first;
  supervisor.decider.record(context, {
    rule: 'route',
    effect: 'routed',
    by: 'router',
    reason: `chose ${chosen.model}: ${advice?.taken ? "the classifier's advice" : 'the cheapest that fits'}`,
    evidence: {
      model: chosen.model,
      upstream: chosen.upstream.name,
      alternatives: candidates.filter((other) => other !== chosen).map(({ model }) => model),
      ...(advice && { classifier: advice.note }),
    },
  });

  const body = request.withModel(chosen.model);
  exchange.body = { raw: body, decoded: body };
  exchange.request = dialect.readRequest(body);
  context.session.model = printable(chosen.model);
}
