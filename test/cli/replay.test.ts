import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { startGovernor } from '../support/governor.ts';

const usage = { input: 90, output: 10 };

/** Twelve steps of a loop and twelve of progress, observed with no rules at all. */
async function recordTraffic() {
  const governor = await startGovernor({ mode: 'observe', policy: 'none' }, () => ({ calls: [call('bash')], usage }));
  let progress = 0;
  await governor.agent({ session: 'looper' }).say('go', 12);
  await governor.agent({ session: 'worker', model: 'big', result: () => `${++progress}` }).say('go', 12);
  await expect.poll(governor.requests).toHaveLength(24);
  const [looper, worker] = new Set((await governor.requests()).map(({ session }) => session));
  await governor.services.close(10_000);

  const replay = async (yaml: string, ...args: string[]) => {
    const file = join(scratchHome(), 'other.yaml');
    writeFileSync(file, yaml);
    return (await uhaa(['replay', '--config', file, ...args], { home: governor.home })).stdout;
  };
  return { looper, worker, replay, json: async (yaml: string) => JSON.parse(await replay(yaml, '--json')) };
}

describe('uhaa replay', () => {
  it('judges the whole of a long tool name', async () => {
    const name = `${'x'.repeat(60)}delete_bucket`;
    const { proxy } = await startGoverned({ mode: 'observe', policy: 'none' }, () => ({ calls: [call(name)] }));
    await new Agent(proxy.url).say('go', 1);
    await proxy.close();
    writeFileSync(join(proxy.home, 'config.yaml'), 'policy: {tools: {deny: ["*delete_bucket"]}}');
    const { stdout } = await uhaa(['replay', '--json'], { home: proxy.home });
    expect(JSON.parse(stdout).interventions).toMatchObject([{ code: 'tool_scope_violation' }]);
  });

  it('stops a recorded loop where enforcing stops a live one, and counts what came after as saved', async () => {
    const { looper, json } = await recordTraffic();
    for (const [preset, repeats] of [
      ['default', 5],
      ['strict', 3],
    ]) {
      const live = await startGoverned({ policy: preset }, () => ({ calls: [call('bash')], usage }));
      await new Agent(live.proxy.url).say('go');
      expect(live.model.received).toHaveLength(repeats);
      expect((await json(`policy: ${preset}`)).interventions).toMatchObject([
        {
          session: looper,
          code: 'loop',
          request: repeats + 1,
          saved: { requests: 12 - repeats, tokens: (12 - repeats) * 100 },
        },
      ]);
    }
  });

  it("tries budgets at the file's prices, tool scope and model lists", async () => {
    const { looper, worker, json } = await recordTraffic();
    const budget = await json('policy: {loop: off, budget: {usd: 1}}\nprices: {big: {input: 1000, output: 1000}}');
    expect(budget.interventions).toMatchObject([{ session: worker, code: 'token_runaway', request: 11 }]);
    expect(budget.saved.usd).toBeCloseTo(0.2);

    const scope = await json('policy: {tools: {deny: [bash]}, models: {allow: [tiny]}}');
    expect(scope.interventions).toMatchObject([
      { session: worker, code: 'model_not_allowed', effect: 'refused', saved: { requests: 12 } },
      { session: looper, code: 'tool_scope_violation', effect: 'stopped', request: 1, saved: { requests: 11 } },
    ]);
  });

  it('prints a table, the total, and the rules that it cannot replay', async () => {
    const { looper, replay } = await recordTraffic();
    const text = await replay('policy: default');
    expect(text).toMatch(new RegExp(`${looper} +stopped +loop +request 6 +700 tokens`));
    expect(text).toContain('stopped 1 session and saved 700 tokens');
    expect(text).toMatch(/cannot be replayed.*guard_block/s);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 120_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect(await replay('policy: default', '--since', '1m')).toContain('Replayed 0 requests');
  });
});
