import { COST_CLASSES, type UpstreamSettings } from '../../config/settings.ts';
import type { RequestFacts } from '../../policy/facts.ts';
import { isAllowedModel, namesModel } from '../../policy/models.ts';
import type { Policy } from '../../policy/policy.ts';

export interface Candidate {
  readonly model: string;
  readonly upstream: UpstreamSettings;
}

const AUTO = 'auto';

/** The models that the upstreams list by name, each with the upstream that serves it. Globs are skipped. */
export function namedModels(upstreams: readonly UpstreamSettings[]): Candidate[] {
  const names = new Set(upstreams.flatMap(({ models }) => models).filter((model) => !model.includes('*')));
  return [...names].flatMap((model) => {
    const upstream = upstreams.find(({ models }) => models.some((glob) => namesModel(glob, model)));
    return upstream ? [{ model, upstream }] : [];
  });
}

/** Whether the proxy picks the model. It passes `auto` on if an upstream lists `auto`, or if no models are listed by name. */
export function wantsRouting(model: string, upstreams: readonly UpstreamSettings[]): boolean {
  if (model !== AUTO) return false;
  const named = namedModels(upstreams);
  return named.length > 0 && !named.some((candidate) => candidate.model === AUTO);
}

/** The allowed models that fit the request: the cheapest class first, then the largest context, then by name. */
export function rankModels(
  upstreams: readonly UpstreamSettings[],
  rules: Policy['models'],
  request: Pick<RequestFacts, 'inputEstimate' | 'outputLimit' | 'offersTools'>,
): Candidate[] {
  const size = request.inputEstimate + (request.outputLimit ?? 0);
  const price = ({ upstream }: Candidate): number => COST_CLASSES.indexOf(upstream.costClass ?? 'standard');
  const context = ({ upstream }: Candidate): number => upstream.context ?? 0;
  return namedModels(upstreams)
    .filter(({ model }) => isAllowedModel(rules, model))
    .filter(({ upstream }) => size <= (upstream.context ?? size) && !(request.offersTools && upstream.tools === false))
    .sort(
      (one, other) => price(one) - price(other) || context(other) - context(one) || (one.model < other.model ? -1 : 1),
    );
}
