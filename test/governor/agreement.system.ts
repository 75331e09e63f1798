// The same seeded scenarios through enforce, observe, the Hermes plugin and replay must meet the same rule at the same step.
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Replay } from '../../src/governor/replay.ts';
import type { Decision } from '../../src/policy/decision.ts';
import type { Turn } from '../../src/policy/facts.ts';
import { NOT_REPLAYED } from '../../src/policy/rules/index.ts';
import { pluginFor } from '../hermes/plugin.ts';
import { begin, follow, startManual } from '../proxy/support.ts';
import { call } from '../support/agent.ts';
import type { TestProxy } from '../support/proxy.ts';
import { pathOf, requestBody, scriptedReply } from '../support/wire.ts';

const LONG_TOOL = `mcp__${'server'.repeat(12)}__read`;
const LONGER_TOOL = `mcp__${'server'.repeat(50)}__list`;
const LONG_MODEL = `registry.test/${'team/'.repeat(25)}tiny`;
const policy = {
  loop: { repeats: 3 },
  budget: { tokens: 5000 },
  tools: { allow: ['terminal', LONG_TOOL, '*__list'] },
  models: { allow: ['tiny', LONG_MODEL], attest: true },
};

const mostly = <T>(usual: T, ...rare: T[]) =>
  fc.oneof(
    { arbitrary: fc.constant(usual), weight: 14 },
    ...rare.map((each) => ({ arbitrary: fc.constant(each), weight: 1 })),
  );
const STEP = fc.record({
  model: mostly('tiny', LONG_MODEL, 'costly'),
  /** From this share of the way through, the reply names another model. */
  swapAt: mostly<number | undefined>(undefined, 0, 0.5),
  tool: mostly('terminal', LONG_TOOL, LONGER_TOOL, 'deploy'),
  command: mostly('ls', 'pwd', 'git reset --hard'),
  output: mostly(10, 2500, 6000),
  stream: fc.boolean(),
  chunkBytes: fc.constantFrom(7, 150, 100_000),
  endsAbruptly: fc.boolean(),
  /** The plugin's `llm_request` is lost. */
  unheard: mostly(false, true, true, true),
});
const SCENARIOS = fc.sample(
  fc.record({
    dialect: fc.constantFrom('chat', 'responses', 'messages', 'ollama-chat', 'gemini'),
    steps: fc.array(STEP, { minLength: 2, maxLength: 6 }),
  }),
  { seed: 12, numRuns: 60 },
);
type Scenario = (typeof SCENARIOS)[number];
type Step = Scenario['steps'][number];

const receiptsOf = new Map<TestProxy, Decision[]>();
const onSettled = new Map<TestProxy, () => void>();

async function startPath(mode: string) {
  const path = await startManual({ mode, policy });
  const { proxy } = path;
  proxy.services.events.on('decision', (decision) => receiptsOf.get(proxy)?.push(decision));
  proxy.services.events.on('request', () => onSettled.get(proxy)?.());
  return path;
}

/** Plays a step at a time, up to the first receipt. `play` says whether the agent was left with its call. */
async function firstReceipt(proxy: TestProxy, steps: Step[], play: (step: Step) => Promise<boolean>) {
  const receipts: Decision[] = [];
  receiptsOf.set(proxy, receipts);
  for (const [index, step] of steps.entries()) {
    const hasCall = await play(step);
    const [first] = receipts;
    if (first?.applied) expect(hasCall).toBe(false);
    else if (!step.endsAbruptly) expect(hasCall).toBe(true);
    if (!first) continue;
    // Digests are keyed, and each of these proxies has its own key.
    const { steps: _digests, call: _digest, ...evidence } = first.evidence;
    const effect = /stop/.test(first.effect) ? 'stopped' : 'refused';
    // What happened to a flagged call is the one thing that differs when observing.
    const reason = first.reason.replace('flagged a tool call, which was delivered', 'withheld a tool call');
    return { request: index + 1, code: first.rule, effect, reason, evidence };
  }
  return undefined;
}

function onTheWire(
  { proxy, model: server }: Awaited<ReturnType<typeof startPath>>,
  { dialect, steps }: Scenario,
  name: string,
) {
  const turns: Turn[] = [{ role: 'person', text: 'go' }];
  const isObserving = proxy.services.settings.mode === 'observe';
  return firstReceipt(
    proxy,
    steps,
    async ({ model, swapAt, tool, command, output, stream, chunkBytes, endsAbruptly }) => {
      const calls = [call(tool, { command })];
      const script = { stream, text: 'On it.', calls, usage: { input: 10, output } };
      const { contentType, chunks } = scriptedReply(dialect, { ...script, model });
      const swapped = scriptedReply(dialect, { ...script, model: 'other' }).chunks;
      // Anthropic names its model only at the start.
      const from =
        swapAt === undefined ? chunks.length : dialect === 'messages' ? 0 : Math.floor(swapAt * chunks.length);
      const bytes = Buffer.from([...chunks.slice(0, from), ...swapped.slice(from)].join(''));
      server.script = async (_received, response) => {
        response.writeHead(200, { 'content-type': contentType });
        for (let at = 0; at < bytes.length; at += chunkBytes) {
          response.write(bytes.subarray(at, at + chunkBytes));
          await nextTurn();
        }
        // Observing, the client hangs up at the last event. Enforcing, it cannot see that, so the upstream does.
        if (!endsAbruptly) response.end();
        else if (!isObserving) response.socket?.end();
      };

      const settled = new Promise<void>((resolve) => onSettled.set(proxy, resolve));
      const body = JSON.stringify(requestBody(dialect, { model, stream, turns, tools: ['terminal'] }));
      const { response, leave } = begin(proxy.url, pathOf(dialect, { model, stream }), {
        body,
        headers: { 'x-uhaa-session': name },
      });
      const answer = await response;
      const seen = follow(answer);
      answer.on('data', () => endsAbruptly && seen.text() === String(bytes) && leave());
      await Promise.all([settled, seen.ended]);
      turns.push(
        { role: 'assistant', text: 'On it.', calls },
        { role: 'tool', results: [{ callId: calls[0].id, text: 'same' }] },
      );
      return seen.text().includes(tool);
    },
  );
}

async function throughHermes(proxy: TestProxy, { steps }: Scenario, name: string) {
  const hermes = pluginFor(proxy, name);
  await hermes.begin();
  return firstReceipt(
    proxy,
    steps,
    async ({ model, swapAt, tool, command, output, unheard }) =>
      undefined ===
      (await hermes.step(
        { command },
        {
          tool,
          model,
          unheard,
          response_model: swapAt === undefined ? model : 'other',
          usage: { input_tokens: 10, output_tokens: output },
        },
      )),
  );
}

it('enforce, observe, Hermes and replay agree', { timeout: 120_000 }, async () => {
  const [enforcing, observing, hosting] = await Promise.all(['enforce', 'observe', 'enforce'].map(startPath));
  const expected = [];
  for (const [index, scenario] of SCENARIOS.entries()) {
    const name = `scenario-${index}`;
    const enforced = await onTheWire(enforcing, scenario, name);
    expect(await onTheWire(observing, scenario, name), `observing ${name}`).toEqual(enforced);
    expect(await throughHermes(hosting.proxy, scenario, name), `Hermes in ${name}`).toEqual(enforced);
    expected.push(enforced);
  }
  expect(new Set(expected.map((receipt) => receipt?.code))).toEqual(
    new Set([
      undefined,
      'loop',
      'token_runaway',
      'model_not_allowed',
      'route_mismatch',
      'tool_scope_violation',
      'guard_block',
    ]),
  );

  const replayable = expected.flatMap((receipt) => (receipt && !NOT_REPLAYED.includes(receipt.code) ? receipt : []));
  const played = expected.reduce((sum, receipt, index) => sum + (receipt?.request ?? SCENARIOS[index].steps.length), 0);
  for (const { proxy } of [observing, hosting]) {
    await expect.poll(proxy.requests).toHaveLength(played);
    const replay = new Replay(proxy.services.settings, proxy.services.log);
    for (const row of await proxy.requests()) await replay.add(row);
    expect(replay.interventions).toMatchObject(replayable.map(({ evidence: _none, ...receipt }) => receipt));
  }
});
