import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { IDLE_MS } from '../../src/hermes/lifecycle/presence.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { startUnitares } from '../support/unitares.ts';
import { pluginFor } from './plugin.ts';

const MARKER = 'Hermes assistant turn completed';

async function setUp(hermes: Record<string, boolean> = {}, more: Record<string, string> = {}) {
  const unitares = await startUnitares({ presence: true });
  onTestFinished(() => unitares.stop());
  const start = async (home?: string) => {
    const config = { mode: 'observe', unitares: { url: unitares.url, ...more }, hermes };
    return (await startGoverned(config, undefined, home ? { home } : {})).proxy;
  };
  const proxy = await start();
  const own = () => unitares.identities.filter(({ args }) => args.name === 'Hermes Agent');
  /** Each identity's reason for being, and its parent's place in the list. */
  const lineages = () =>
    own().map(({ args }) => [args.spawn_reason, own().findIndex(({ uuid }) => uuid === args.parent_agent_id)]);
  const turns = (count: number) =>
    expect.poll(() => unitares.summaries.filter((s) => s === MARKER)).toHaveLength(count);
  return { unitares, proxy, start, own, lineages, turns, hermes: pluginFor(proxy, 'chat') };
}

const NONE = [undefined, -1];

test('a turn is reported under one identity, as a marker and numbers only', async () => {
  const { unitares, proxy, hermes, own, turns } = await setUp();
  await hermes.begin();
  await hermes.step({ command: 'cat diary' }, { result: 'dear diary' });
  await hermes.step({ path: 'diary' }, { tool: 'read_file', status: 'error' });
  await hermes.send('post_llm_call');
  await turns(1);
  expect(unitares.checkins).toMatchObject([{ identity: own()[0]?.uuid, args: { complexity: 0.2 } }]);
  expect(unitares.checkins[0]?.args).toMatchObject({
    epistemic_class: 'substrate_interpretation',
    sensor_data: {
      afferents: {
        values: { turn_tool_calls: 2, turn_tool_errors: 1, turn_tool_ms: 14, turn_wall_ms: expect.any(Number) },
      },
    },
  });
  expect(JSON.stringify(unitares.calls)).not.toMatch(/diary|terminal|read_file/);

  await new Agent(proxy.url, { headers: { 'x-uhaa-session': 'chat' } }).say('hi');
  await expect.poll(() => unitares.checkins.map(({ identity }) => identity)).toEqual([own()[0]?.uuid, own()[0]?.uuid]);
  expect(own()).toHaveLength(1);
});

test('a sub-agent names its parent, and is released when it stops', async () => {
  const { proxy, hermes, own, lineages } = await setUp();
  await hermes.begin();
  const child = pluginFor(proxy, 'helper');
  await child.send('subagent_start', { parent_session_id: 'chat' });
  await child.begin();
  await pluginFor(proxy, 'branch').send('pre_llm_call', { parent_session_id: 'chat', platform: 'cli' });
  await expect.poll(() => lineages().sort()).toEqual([NONE, NONE, ['subagent', expect.any(Number)]]);
  await child.send('subagent_stop');
  await expect
    .poll(() => own().flatMap(({ released, args }) => (released ? [args.spawn_reason] : [])))
    .toEqual(['subagent']);
});

test('compaction, a new Hermes process and a new proxy each give a successor, and no binding is kept', async () => {
  const { proxy, start, hermes, own, lineages, turns } = await setUp();
  await hermes.turn();
  await turns(1);
  await pluginFor(proxy, 'chat', { session_id: 'compacted' }).turn();
  await turns(2);
  await pluginFor(proxy, 'chat', { session_id: 'compacted', process: 'p2' }).turn();
  await turns(3);
  await proxy.close();
  await pluginFor(await start(proxy.home), 'chat', { process: 'p3' }).turn();
  await turns(4);
  expect(lineages()).toEqual([NONE, ['compaction', 0], ['explicit', 1], ['explicit', 2]]);
  expect(own().map(({ released }) => released)).toEqual([true, true, true, false]);
  const kept = readFileSync(join(proxy.home, 'hermes', 'identities.json'), 'utf8');
  expect(own().filter(({ binding }) => kept.includes(binding))).toEqual([]);
});

test.each(['on_session_finalize', 'on_session_reset'])('%s releases presence, and makes no identity', async (event) => {
  const { proxy, hermes, own, turns } = await setUp();
  await pluginFor(proxy, 'never-used').send(event);
  await hermes.turn();
  await hermes.send(event);
  await turns(1);
  await expect.poll(own).toMatchObject([{ released: true }]);
});

test('a session that falls silent is released', async () => {
  const { hermes, own, turns } = await setUp();
  const timers = vi.spyOn(globalThis, 'setTimeout');
  await hermes.turn();
  const [idle] = timers.mock.calls.find(([, ms]) => ms === IDLE_MS) ?? [];
  timers.mockRestore();
  await turns(1);
  expect(own()).toMatchObject([{ released: false }]);
  (idle as () => void)();
  await expect.poll(own).toMatchObject([{ released: true }]);
});

test('a pause blocks tools only with the gate on', async () => {
  for (const gate of [false, true]) {
    const { unitares, proxy, hermes, turns } = await setUp({ gate });
    unitares.pause(undefined, 'too risky');
    await hermes.turn();
    await turns(1);
    if (!gate) expect(await hermes.step({})).toBeUndefined();
    else await expect.poll(() => hermes.step({})).toMatch(/^\[UNITARES\] .*too risky.*unitares_block/);
    await expect.poll(async () => (await proxy.decisions()).some(({ rule }) => rule === 'unitares_block')).toBe(gate);
  }
});

test.each([
  ['open', undefined],
  ['closed', expect.stringContaining('governance_unavailable')],
])('with UNITARES hung, the gate fails %s before the plugin gives up', async (on_error, block) => {
  const { unitares, hermes } = await setUp({ gate: true }, { on_error, deadline: '10m' });
  unitares.hang();
  expect(await hermes.step({})).toEqual(block);
  unitares.release();
});

test('ambient guidance and outcomes send the name and status of a tool, and no more', async () => {
  const { unitares, hermes } = await setUp({ ambient: true, outcomes: true });
  const annotate = async () => (await hermes.send('transform_tool_result', { tool_name: 'terminal' })).prefix;
  await hermes.step({ command: 'cat diary' }, { status: 'error' });
  await expect.poll(() => JSON.stringify(unitares.outcomes)).toMatch(/(?=.*terminal).*error/);
  expect(await annotate()).toBeUndefined();
  unitares.guide('slow down');
  await expect.poll(annotate).toBe('[UNITARES] Guidance: slow down\n\n');
  expect(unitares.summaries).toContain('ambient:terminal');
  expect(JSON.stringify(unitares.calls)).not.toContain('diary');
});
