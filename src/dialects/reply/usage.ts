// What servers mean by the usage that they report.
import { asCount, asObject, type Json } from '../../base/json.ts';
import type { Bill, Usage } from '../../policy/facts.ts';

const TICKS_PER_USD = 1e10;

/** OpenRouter's `cost`, Perplexity's `cost.total_cost`, DeepInfra's `estimated_cost` or xAI's ticks. */
export function statedCost(usage: Json): number | undefined {
  const ticks = asAmount(usage.cost_in_usd_ticks);
  const stated = asAmount(asObject(usage.cost).total_cost ?? usage.cost ?? usage.estimated_cost);
  // With the user's own provider key, OpenRouter's `cost` is only its fee.
  const elsewhere = usage.is_byok === true ? asAmount(asObject(usage.cost_details).upstream_inference_cost) : 0;
  if (stated !== undefined) return stated + (elsewhere ?? 0);
  return ticks === undefined ? undefined : ticks / TICKS_PER_USD;
}

function asAmount(value: unknown): number | undefined {
  return typeof value === 'number' && value >= 0 && value < Number.POSITIVE_INFINITY ? value : undefined;
}

/** OpenAI counts reasoning within the output. xAI and Google's OpenAI route count it apart, as their totals show. */
export function outputWithReasoning(usage: Json, model = ''): number | undefined {
  const output = asCount(usage.completion_tokens ?? usage.output_tokens);
  if (output === undefined) return undefined;
  const details = asObject(usage.completion_tokens_details ?? usage.output_tokens_details);
  const reasoning = asCount(details.reasoning_tokens ?? usage.reasoning_tokens);
  const [input, total] = [usage.prompt_tokens ?? usage.input_tokens, usage.total_tokens].map(asCount);
  const unexplained = input && total ? Math.max(0, total - input - output) : undefined;
  if (reasoning === undefined) return output + (/gemini/i.test(model) ? (unexplained ?? 0) : 0);
  if (reasoning > output) return output + reasoning;
  return output + Math.min(reasoning, unexplained ?? (/^grok/i.test(model) ? reasoning : 0));
}

export function totalUsage({ inferences }: Bill): Usage {
  return inferences
    .map(({ usage }) => usage)
    .reduce((sum, usage) => ({
      input: sum.input + usage.input,
      cachedInput: sum.cachedInput + usage.cachedInput,
      cacheWrite: sum.cacheWrite + usage.cacheWrite,
      output: sum.output + usage.output,
      estimated: sum.estimated || usage.estimated,
    }));
}
