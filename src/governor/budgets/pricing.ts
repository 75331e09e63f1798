import type { Logger } from 'pino';
import { Lru } from '../../base/lru.ts';
import { printable } from '../../base/text.ts';
import type { Price } from '../../config/settings.ts';
import type { Usage } from '../../policy/facts.ts';
import { namesModel } from '../../policy/models.ts';

/** Where a model runs. `url` picks the provider's own price list. */
export interface PriceContext {
  readonly isFree: boolean;
  readonly url: string | undefined;
}

type Prices = Readonly<Record<string, Price>>;
type Catalogue = typeof import('@pydantic/genai-prices');

const LONGEST_NAME = 200;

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

/** What a request costs: by the file's prices, else nothing on a private server, else by the bundled catalogue. */
export class Pricing {
  readonly #prices: () => Prices;
  readonly #log: Logger;
  readonly #warnedOf = new Lru<true>(200);
  #catalogue: Catalogue | undefined;

  constructor(prices: () => Prices, log: Logger) {
    this.#prices = prices;
    this.#log = log;
  }

  /** Call before pricing a hosted model. Those who run only local ones never pay for loading the catalogue. */
  async loadCatalogue(): Promise<void> {
    this.#catalogue ??= await import('@pydantic/genai-prices');
  }

  /** In USD, or null where the price is unknown. `names` are the model's, the most exact first. */
  cost(names: readonly string[], priceContext: PriceContext, usage: Usage): number | null {
    if (usage.input + usage.output === 0) return 0;
    const models = names.filter((name) => name !== '' && name.length <= LONGEST_NAME);
    const own = filePrice(this.#prices(), models, usage);
    if (own !== undefined) return own;
    if (priceContext.isFree) return 0;
    for (const model of models) {
      const cost =
        this.#listed(model, usage, priceContext.url) ?? this.#listed(model.slice(model.lastIndexOf('/') + 1), usage);
      if (cost !== undefined) return cost;
    }
    this.#warnUnpriced(printable(models.at(-1) ?? ''));
    return null;
  }

  #listed(model: string, usage: Usage, providerApiUrl?: string): number | undefined {
    const tokens = {
      input_tokens: usage.input,
      cache_read_tokens: usage.cachedInput,
      cache_write_tokens: usage.cacheWrite,
      output_tokens: usage.output,
    };
    try {
      return this.#catalogue?.calcPrice(tokens, model, providerApiUrl ? { providerApiUrl } : {})?.total_price;
    } catch {
      // It rejects figures that contradict each other, which a server is free to send.
      return undefined;
    }
  }

  #warnUnpriced(model: string): void {
    if (this.#warnedOf.get(model)) return;
    this.#warnedOf.set(model, true);
    this.#log.warn({ model }, 'this model has no known price, so no budget in dollars limits it; add it to `prices`');
  }
}
