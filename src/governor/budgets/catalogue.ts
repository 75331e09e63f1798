import { createRequire } from 'node:module';
import type { ModelInfo, PriceOptions, Provider } from '@pydantic/genai-prices';
import { Lru } from '../../base/lru.ts';
import type { Bill, BilledInference } from '../../policy/facts.ts';

type Library = typeof import('@pydantic/genai-prices');

export interface Cost {
  readonly usd: number;
  readonly isEstimate: boolean;
}

/** A model as the library knows it. */
export interface Listing {
  readonly id: string;
  readonly options: PriceOptions;
}

/** The library's reader for each API's usage: its provider, its flavour, and the key that it looks under. */
const READERS = {
  chat: ['openai', 'chat', 'usage'],
  responses: ['openai', 'responses', 'usage'],
  messages: ['anthropic', 'default', 'usage'],
  gemini: ['google', 'default', 'usageMetadata'],
} as const;
/** Searched by name where neither the URL nor the name gives a provider. */
const GENERAL_PROVIDERS = ['openai', 'openrouter'];
const SAMPLE = { input_tokens: 100_000, output_tokens: 10_000 };
// The library has no rates for these. Anthropic's fast mode costs six times as much on Opus 4.6 and 4.7, and twice since.
const FAST_MODE = { early: 6, later: 2 };
const US_ONLY = 1.1;
/** How many times the standard price a tier costs, where the library has no rates for it. Any other is taken as standard. */
const TIER_GUESSES = new Map([
  ['priority', 2],
  ['fast', 2],
  ['ultrafast', 6],
]);
const STANDARD_TIER = /^(?:default|auto|standard|on_demand)$/;

/** The bundled price list. It is loaded on first use, so that users of only local models never load it. */
export class Catalogue {
  readonly #library: Library = createRequire(import.meta.url)('@pydantic/genai-prices');
  readonly #relatives = new Lru<Listing | null>(200);

  /** Finds a model among those of the provider at that URL, or else among its maker's. */
  find(model: string, url: string | undefined): Listing | undefined {
    const bare = model.slice(model.lastIndexOf('/') + 1);
    const listings = [
      { id: model, options: url ? { providerApiUrl: url } : {} },
      { id: bare, options: {} },
      ...(bare.startsWith('text-embedding') ? [{ id: bare, options: { providerId: 'openai' } }] : []),
    ];
    return listings.find((listing) => this.#price(listing, {}) !== undefined);
  }

  /** Finds the model closest in name and generation, such as `claude-opus-5` for `claude-opus-5-6`. Ties go to the dearest. */
  relativeOf(model: string, url: string | undefined): Listing | undefined {
    const key = `${url} ${model}`;
    const known = this.#relatives.get(key);
    if (known !== undefined) return known ?? undefined;
    const { findProvider } = this.#library;
    const providers = [
      url ? findProvider({ providerApiUrl: url }) : undefined,
      findProvider({ modelId: model.slice(model.lastIndexOf('/') + 1) }),
      ...GENERAL_PROVIDERS.map((providerId) => findProvider({ providerId })),
    ];
    let relative: Listing | undefined;
    for (const provider of providers) relative ??= provider && this.#nearest(model, provider);
    this.#relatives.set(key, relative ?? null);
    return relative;
  }

  cost(listing: Listing, inference: BilledInference, { serviceTier, tools, inferences }: Bill): Cost | undefined {
    const { usage } = inference;
    const totals = {
      input_tokens: usage.input,
      cache_read_tokens: usage.cachedInput,
      cache_write_tokens: usage.cacheWrite,
      output_tokens: usage.output,
      ...(inference === inferences[0] &&
        Object.fromEntries(Object.entries(tools ?? {}).filter(([unit]) => unit.endsWith('_searches')))),
    };
    const priced = (tier?: string): number | undefined =>
      this.#price(listing, { ...this.#details(inference), ...totals }, tier) ?? this.#price(listing, totals, tier);
    const usd = priced(serviceTier);
    if (usd === undefined) return undefined;
    if (serviceTier && !STANDARD_TIER.test(serviceTier) && usd === priced()) {
      return { usd: usd * (TIER_GUESSES.get(serviceTier) ?? 1), isEstimate: true };
    }
    const { speed, inference_geo: region } = inferences[0]?.report?.fields ?? {};
    const fast = speed === 'fast' ? FAST_MODE[/4[.-][67]/.test(listing.id) ? 'early' : 'later'] : 1;
    // The premiums are on tokens, and not on the server's tools.
    const searches =
      fast > 1 || region === 'us'
        ? (this.#price(listing, { web_searches: this.#details(inference).web_searches }) ?? 0)
        : 0;
    return { usd: (usd - searches) * fast * (region === 'us' ? US_ONLY : 1) + searches, isEstimate: false };
  }

  #nearest(model: string, provider: Provider): Listing | undefined {
    const wanted = partsOf(model);
    const rank = ({ id }: ModelInfo): number[] => {
      const { words, generation } = partsOf(id);
      const shared = words.filter((word) => wanted.words.includes(word)).length;
      const price = words[0] === wanted.words[0] ? this.#price({ id, options: { provider } }, SAMPLE) : 0;
      return price ? [shared, -Math.abs(generation - wanted.generation), shared - words.length, price] : [];
    };
    const [best] = provider.models
      .map((each) => ({ id: each.id, rank: rank(each) }))
      .filter((each) => each.rank.length > 0)
      .sort((one, other) => other.rank.map((part, index) => part - (one.rank[index] ?? 0)).find(Boolean) ?? 0);
    return best && { id: best.id, options: { provider } };
  }

  #details({ report }: BilledInference): Record<string, number | undefined> {
    if (!report) return {};
    const [providerId, flavour, key] = READERS[report.api];
    const provider = this.#library.findProvider({ providerId });
    try {
      return provider ? this.#library.extractUsage(provider, { [key]: report.fields }, flavour).usage : {};
    } catch {
      return {};
    }
  }

  #price({ id, options }: Listing, units: Record<string, number | undefined>, tier?: string): number | undefined {
    try {
      const priceContext = tier ? { service_tier: tier } : undefined;
      return this.#library.calcPrice(units, id, { ...options, priceContext })?.total_price;
    } catch {
      // The library rejects token counts that contradict each other, and a server may send such counts.
      return undefined;
    }
  }
}

/** `openai/gpt-6.3-astra` has the words gpt and astra, and is of generation 6. */
function partsOf(model: string): { words: string[]; generation: number } {
  const name = model.slice(model.lastIndexOf('/') + 1).toLowerCase();
  const words = name.replace(/^(?:[a-z]+\.)+(?=[a-z])|\b(?:latest|preview|cloud)\b/g, '').match(/[a-z]{2,}|^o(?=\d)/g);
  return { words: words ?? [], generation: Number(/\d+/.exec(name)?.[0] ?? 99) };
}
