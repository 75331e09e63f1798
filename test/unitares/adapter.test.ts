import { expect, test } from 'vitest';
import { createAdapter } from '../../src/index.ts';
import { setUp } from './harness.ts';

async function host(...args: Parameters<typeof setUp>) {
  const world = await setUp(...args);
  return { ...world, adapter: world.governance.adapter };
}

test('the exported adapter starts a session at first use, and releases it on closing', async () => {
  const { unitares } = await setUp({}, { token: 'secret', presence: true });
  const adapter = createAdapter({ url: unitares.url, bearer: 'secret', name: 'My Agent', deadlineMs: 20_000 });
  const verdict = await adapter.checkin('private-id', 'Fixed\nthe parser', { complexity: 7, confidence: 0.8 });
  await adapter.close(20_000);

  expect(unitares.identities).toMatchObject([{ args: { name: 'My Agent', model_type: 'my-agent' }, released: true }]);
  expect(verdict).toMatchObject({ action: 'proceed', identity: unitares.identities[0].uuid });
  expect(unitares.checkins[0].args).toMatchObject({
    response_text: 'Fixed the parser',
    complexity: 1,
    confidence: 0.8,
    epistemic_class: 'agent_report',
  });
  expect(JSON.stringify(unitares.calls)).not.toContain('private-id');
});

test.each([
  [{ url: 'localhost:8767' }, /^url must/],
  [{ url: 'http://unitares.invalid', deadlineMs: Number.NaN }, /^deadlineMs must/],
  [{ url: 'http://unitares.invalid', onError: 'shut' as 'closed' }, /^onError must/],
])('%j is refused with the option named', (options, message) => {
  expect(() => createAdapter(options)).toThrow(message);
});

test('an explicit check-in gets the verdict on itself, not on the report before it', async () => {
  const { adapter, unitares } = await host();
  adapter.report('s', 'turn');
  await adapter.startSession('s');
  adapter.report('s', 'turn');
  await adapter.checkin('s', 'my account');
  expect(unitares.summaries).toContain('my account');
});

test('gate and annotate follow the verdict, and send the name of the tool but not its result', async () => {
  const { adapter, unitares } = await host();
  expect(await adapter.gate('s', 'bash')).toBeNull();
  expect(await adapter.annotate('s', 'bash', 'private')).toBe('private');

  unitares.guide('Take smaller steps');
  expect(await adapter.gate('s', 'bash')).toBeNull();
  expect(await adapter.annotate('s', 'bash', 'private')).toBe('[UNITARES] Guidance: Take smaller steps\n\nprivate');

  unitares.pause(undefined, 'Too risky');
  const { uuid } = unitares.identities[0];
  const message = `[UNITARES] This agent is blocked (Too risky). An operator can resume identity ${uuid}.`;
  expect(await adapter.gate('s', 'bash')).toEqual({ action: 'block', message });
  expect(await adapter.annotate('s', 'bash', 'private')).toBe(`${message}\n\nprivate`);
  expect(new Set(unitares.summaries)).toEqual(new Set(['gate:bash', 'ambient:bash']));
  expect(JSON.stringify(unitares.calls)).not.toContain('private');
});

test.each([
  ['open', null],
  ['closed', { action: 'block', message: expect.stringContaining('cannot be reached') }],
] as const)('with no server the gate is %s, and nothing else is held up', async (onError, expected) => {
  const { adapter, unitares } = await host({ onError });
  await unitares.stop();
  expect(await adapter.startSession('s')).toBeNull();
  expect(await adapter.gate('s', 'bash')).toEqual(expected);
  expect(await adapter.annotate('s', 'bash', 'result')).toBe('result');
  await adapter.endSession('s');
});

test('turn reports carry only finite numbers, which add up when folded', async () => {
  const { adapter, unitares } = await host();
  const afferents = { calls: 2, bad: Number.NaN, text: 'private' as unknown as number };
  for (let n = 0; n < 23; n++) adapter.report('s', 'turn completed', { afferents });
  await adapter.close();

  expect(unitares.checkins[0].args).toMatchObject({ complexity: 0.2, epistemic_class: 'substrate_interpretation' });
  const sent = unitares.checkins.map(({ summary, args }) => [summary, args.sensor_data]);
  const counters = (calls: number) => ({ afferents: { values: { calls }, provenance: expect.any(Object) } });
  expect(sent.slice(19)).toEqual([
    ['turn completed', counters(2)],
    ['turn completed x3', counters(6)],
  ]);
});

test('outcomes survive an outage, are sent as counts, and come before the release', async () => {
  const { adapter, unitares, changes } = await host({}, { presence: true });
  await adapter.startSession('s');
  await unitares.stop();
  for (const status of ['error', 'ok', 'ok'] as const) adapter.outcome('s', 'bash', status);
  await expect.poll(changes).toEqual(['outage']);
  await unitares.start();
  await adapter.close();

  expect(unitares.outcomes.map(({ summary, args }) => [summary, args.detail])).toEqual([
    ['task_failed', { tool_name: 'bash', status: 'error', count: 1 }],
    ['task_completed', { tool_name: 'bash', status: 'ok', count: 2 }],
  ]);
  const own = unitares.calls.filter((call) => call.args.client_session_id === unitares.identities[0].binding);
  expect(own.at(-1)?.tool).toBe('agent');
});

test('outcomes leave a call in hand, so the gate still sees a pause', async () => {
  const { adapter, unitares, clock } = await host();
  for (let n = 1; n <= 19; n++) {
    adapter.outcome('s', 'bash', 'ok');
    await expect.poll(() => unitares.outcomes.length, { interval: 2 }).toBe(n);
  }
  adapter.outcome('s', 'bash', 'ok');
  await expect.poll(() => clock.timers).toContain(4000);
  unitares.pause();
  expect(await adapter.gate('s', 'bash')).toMatchObject({ action: 'block' });
});

test('lineage names a parent session, an earlier identity, or the same session before it ended', async () => {
  const { adapter, unitares, changes } = await host();
  const first = await adapter.startSession('a');
  expect(await adapter.startSession('a')).toBe(first);
  await adapter.startSession('b', { parent: { session: 'a', reason: 'compaction' } });
  await adapter.startSession('c', { parent: { identity: 'earlier-uuid', reason: 'explicit' } });
  await adapter.endSession('a');
  await adapter.startSession('a');

  expect(unitares.identities.map(({ args }) => [args.parent_agent_id, args.spawn_reason])).toEqual([
    [undefined, undefined],
    [first, 'compaction'],
    ['earlier-uuid', 'explicit'],
    [first, 'explicit'],
  ]);
  expect(changes()).toEqual([]);
});

test('neither ending a session nor compacting it escapes its block', async () => {
  const { adapter, unitares } = await host();
  const uuid = await adapter.startSession('a');
  unitares.archive();
  await adapter.gate('a', 'bash');
  await adapter.endSession('a');

  expect(await adapter.startSession('a')).toBe(uuid);
  expect(await adapter.startSession('b', { parent: { session: 'a', reason: 'compaction' } })).toBe(uuid);
  expect(await adapter.gate('b', 'bash')).toMatchObject({ action: 'block' });
  expect(unitares.identities).toHaveLength(1);
});

test('a closed gate lets a tool run when the server accepts the check-in with no assessment', async () => {
  const { adapter, unitares } = await host({ onError: 'closed' });
  unitares.failWith = { success: true, checkpoint: { status: 'accepted' } };
  expect(await adapter.gate('s', 'bash')).toBeNull();
});
