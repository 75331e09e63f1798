import { describe, expect, it } from 'vitest';
import { createLogger } from '../../src/base/log.ts';
import { Pricing } from '../../src/governor/budgets/pricing.ts';
import { Upstream } from '../../src/proxy/upstream/upstream.ts';

const MILLION_IN = { input: 1e6, cachedInput: 0, cacheWrite: 0, output: 0, estimated: false };

/** Only the URL is read: nothing connects to it. */
async function priced(url: string, prices = {}) {
  const warnings: string[] = [];
  const log = await createLogger({ destination: { write: (line) => void warnings.push(line) } });
  const pricing = new Pricing(() => prices, log);
  const { priceContext } = new Upstream({ name: 'any', url, models: ['*'] }, 0, log);
  return {
    warnings,
    cost: (model: string, usage = MILLION_IN) => pricing.cost([model], priceContext, { inferences: [{ usage }] }).usd,
  };
}

describe('the price of a request', () => {
  it.each([
    'localhost',
    '127.0.0.1',
    '[::1]',
    '192.168.1.9',
    '10.0.0.2',
    'ollama',
    'box.local',
    'host.docker.internal',
  ])('on %s is nothing for open weights, and the list price for a model that is only sold hosted', async (host) => {
    const { cost } = await priced(`http://${host}:11434`);
    expect([cost('gpt-oss-120b'), cost('gpt-4o')]).toEqual([0, 2.5]);
  });

  it("is the file's wherever the file has one, an exact name before a glob", async () => {
    const { cost } = await priced('http://localhost', {
      'my-*': { input: 1, output: 1 },
      'my-big': { input: 7, output: 7 },
    });
    expect([cost('My-Small:latest'), cost('my-big')]).toEqual([1, 7]);
  });

  it("is the catalogue's on a hosted server, with cached input for less", async () => {
    const { cost } = await priced('https://gateway.example.com/v1');
    expect([cost('gpt-4o'), cost('openai/gpt-4o')]).toEqual([2.5, 2.5]);
    expect(cost('gpt-4o', { ...MILLION_IN, cachedInput: 1e6 })).toBe(1.25);
  });

  it('is unknown, not nothing, for a hosted model that nobody lists, and the log says so once', async () => {
    const { cost, warnings } = await priced('https://gateway.example.com/v1');
    expect([cost('nobody-sells-this'), cost('nobody-sells-this')]).toEqual([null, null]);
    expect(warnings).toEqual([expect.stringContaining('prices')]);
  });
});
