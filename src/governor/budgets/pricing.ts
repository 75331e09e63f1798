import type { Logger } from 'pino';
import { asCount } from '../../base/json.ts';
import { Lru } from '../../base/lru.ts';
import { printable } from '../../base/text.ts';
import type { Price } from '../../config/settings.ts';
import { type Bill, type BilledInference, NO_USAGE, type Usage } from '../../policy/facts.ts';
import { namesModel } from '../../policy/models.ts';
import { Catalogue } from './catalogue.ts';
import { isOnlySoldHosted } from './hosted-models.ts';

/** Where a model runs. `url` picks the provider's own price list. */
export interface PriceContext {
  /** The server has `cost_class: free`, or has no cost class and a local address. */
  readonly isFree: boolean;
  /** The server has `cost_class: free`, so even a hosted model's name costs nothing there. */
  readonly isDeclaredFree?: boolean;
  readonly url: string | undefined;
  /** Where the request goes if this server fails. */
  readonly fallbacks?: readonly PriceContext[];
}

/** `usd` is null where the price is unknown. */
export interface Charge {
  readonly usd: number | null;
  readonly isEstimate: boolean;
}

type Prices = Readonly<Record<string, Price>>;

const LONGEST_NAME = 200;
/** Ollama's name for a model that it runs elsewhere, such as `gpt-oss:120b-cloud`. */
const CLOUD_TAG = /:(?:.*-)?cloud$/i;
/** For a model with no family in the catalogue: about what a large one costs. */
const LAST_RESORT: Prices = { '*embed*': { input: 0.2, output: 0 }, '*': { input: 5, output: 25 } };
/** Dollars for one use of a server's tool that the catalogue has no price for. An image is taken to be a dear one. */
const TOOL_GUESSES: Readonly<Record<string, number>> = {
  image_generation_call: 0.2,
  code_interpreter_call: 0.03,
  sources: 0.025,
};
const FREE: Charge = { usd: 0, isEstimate: false };

/** The cost by the `prices` setting, if that has one of the model's names. An exact name beats a glob. */
export function filePrice(prices: Prices, models: readonly string[], usage: Usage): number | undefined {
  const entries = Object.entries(prices);
  for (const model of models) {
    const [, price] =
      entries.find(([name]) => name === model) ?? entries.find(([glob]) => namesModel(glob, model)) ?? [];
    if (!price) continue;
    const input = (usage.input - usage.cachedInput) * price.input + usage.cachedInput * (price.cached ?? price.input);
    return (input + usage.output * price.output) / 1e6;
  }
  return undefined;
}

/**
 * Prices a request. The first that applies wins: the `prices` setting, the server's stated cost, zero for a local
 * model, the catalogue.
 */
export class Pricing {
  readonly #prices: () => Prices;
  readonly #log: Logger;
  readonly #warnedOf = new Lru<true>(200);
  /** Models at a local address that turned out to be remote, or to have a cost. */
  readonly #paid = new Lru<true>(1000);
  #catalogue: Catalogue | undefined;

  constructor(prices: () => Prices, log: Logger) {
    this.#prices = prices;
    this.#log = log;
  }

  /** `names` are the model's, the most exact first. With `mustPrice`, one that has no price gets an estimate. */
  cost(names: readonly string[], place: PriceContext, bill: Bill, mustPrice = false): Charge {
    const models = names.filter((name) => name !== '' && name.length <= LONGEST_NAME);
    if (place.isFree && (bill.isRemote || bill.usd)) this.#paid.set(`${place.url} ${models.at(-1)}`, true);
    if (bill.usd !== undefined && filePrice(this.#prices(), models, NO_USAGE) === undefined) {
      return { usd: bill.usd, isEstimate: false };
    }
    const charges = bill.inferences.map((inference) => {
      const own = inference.model && inference.model.length <= LONGEST_NAME ? [inference.model] : models;
      if (inference.usage.input + inference.usage.output === 0) return FREE;
      const usd = filePrice(this.#prices(), own, inference.usage);
      if (usd !== undefined) return { usd, isEstimate: false };
      if (this.#isFree(models, place)) return FREE;
      const charge = this.#byCatalogue(own, place, inference, bill, mustPrice);
      // A gateway at a local address may pay another price than the provider lists.
      return place.isFree ? { ...charge, isEstimate: true } : charge;
    });
    const known = charges.flatMap(({ usd }) => usd ?? []);
    const extras = this.#isFree(models, place) ? 0 : guessedToolCost(bill);
    return {
      usd: known.length > 0 ? known.reduce((sum, usd) => sum + usd, extras) : null,
      isEstimate: known.length > 0 && (extras > 0 || charges.some(({ usd, isEstimate }) => isEstimate || usd === null)),
    };
  }

  #isFree(models: readonly string[], { isFree, isDeclaredFree, url }: PriceContext): boolean {
    if (!isFree || (!isDeclaredFree && isOnlySoldHosted(models))) return false;
    return !models.some((model) => CLOUD_TAG.test(model) || this.#paid.get(`${url} ${model}`));
  }

  #byCatalogue(
    models: readonly string[],
    { url }: PriceContext,
    inference: BilledInference,
    bill: Bill,
    mustPrice: boolean,
  ): Charge {
    this.#catalogue ??= new Catalogue();
    for (const model of models) {
      const listing = this.#catalogue.find(model, url);
      const cost = listing && this.#catalogue.cost(listing, inference, bill);
      if (cost) return cost;
    }
    const [model = ''] = models;
    const relative = mustPrice ? this.#catalogue.relativeOf(model, url) : undefined;
    const basis = relative ? `as ${relative.id}` : 'as a large model';
    this.#warnOnce(
      printable(models.at(-1) ?? ''),
      mustPrice ? `its cost is estimated, ${basis}` : 'its cost is not counted',
    );
    if (!mustPrice) return { usd: null, isEstimate: false };
    const usd =
      (relative && this.#catalogue.cost(relative, inference, bill)?.usd) ??
      filePrice(LAST_RESORT, [model], inference.usage);
    return { usd: usd ?? null, isEstimate: true };
  }

  #warnOnce(model: string, effect: string): void {
    if (this.#warnedOf.get(`${model} ${effect}`)) return;
    this.#warnedOf.set(`${model} ${effect}`, true);
    this.#log.warn({ model }, `this model has no known price, so ${effect}; add it to \`prices\``);
  }
}

export function isFree(pricing: Pick<Pricing, 'cost'>, model: string, place: PriceContext): boolean {
  return (
    pricing.cost([model], place, { inferences: [{ usage: { ...NO_USAGE, input: 1, output: 1 } }] }, true).usd === 0
  );
}

function guessedToolCost({ tools = {}, inferences: [own] }: Bill): number {
  const uses = { ...tools, sources: asCount(own?.report?.fields.num_sources_used) ?? 0 };
  return Object.entries(uses).reduce((sum, [tool, count]) => sum + count * (TOOL_GUESSES[tool] ?? 0), 0);
}
