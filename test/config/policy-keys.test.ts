import { expect, test } from 'vitest';
import { judgeCommand } from '../../src/guard/index.ts';
import { CORE_GUARDS, STRICT_GUARDS } from '../../src/guard/types.ts';
import { PRESET_NAMES } from '../../src/policy/policy.ts';
import { loadFile } from './support.ts';

const MINUTE = 60_000;

test.each([
  ['none', null, {}, []],
  ['default', { repeats: 5, window: 20 }, {}, CORE_GUARDS],
  ['strict', { repeats: 3, window: 15 }, { usd: 2, timeMs: 5 * MINUTE }, [...CORE_GUARDS, ...STRICT_GUARDS]],
  ['coding-default', { repeats: 5, window: 20 }, { usd: 25, timeMs: 30 * MINUTE }, CORE_GUARDS],
  ['permissive', { repeats: 10, window: 40 }, { usd: 100, timeMs: 120 * MINUTE }, CORE_GUARDS],
  ['unattended', { repeats: 5, window: 20 }, { usd: 25, timeMs: 480 * MINUTE }, [...CORE_GUARDS, ...STRICT_GUARDS]],
])('the %s preset sets its loop, budget and guards', async (preset, loop, budget, guards) => {
  const { policy } = await loadFile(`policy: ${preset}`);
  expect([policy.loop, policy.budget, policy.guards]).toEqual([loop, budget, guards]);
});

test.each([
  ['{usd: 5}', { usd: 5, timeMs: 480 * MINUTE }],
  ['{time: 1h}', { usd: 25, timeMs: 60 * MINUTE }],
  ['{tokens: 9}', { usd: 25, timeMs: 480 * MINUTE, tokens: 9 }],
])('unattended keeps the caps that the budget %s does not set', async (given, budget) => {
  const { policy } = await loadFile(`policy: {budget: ${given}}`, { flags: { policy: 'unattended' } });
  expect(policy.budget).toEqual(budget);
});

test.each(PRESET_NAMES.filter((name) => name !== 'none'))('%s guards databases and clouds', async (preset) => {
  const { policy } = await loadFile(`policy: ${preset}`);
  const verdicts = ['dropdb shop', 'terraform destroy -auto-approve'].map((line) => judgeCommand(line, policy));
  expect(verdicts).toMatchObject([{ guard: 'db-drop' }, { guard: 'cloud-destroy' }]);
});

test("a flag's preset replaces the file's, and the file's other keys still apply", async () => {
  const file = 'policy: {preset: permissive, budget: {usd: 7}, tools: {deny: drop_db}}';
  const { policy } = await loadFile(file, { flags: { policy: 'strict' }, env: { UHAA_POLICY: 'none' } });
  expect(policy).toMatchObject({
    preset: 'strict',
    loop: { repeats: 3 },
    budget: { usd: 7, timeMs: 5 * MINUTE },
    tools: { deny: ['drop_db'] },
  });
});

test("off lifts one of a preset's rules, or a whole kind", async () => {
  const some = await loadFile('policy: {preset: strict, budget: {usd: off}, guards: {db-drop: no}}');
  expect(some.policy.budget).toStrictEqual({ timeMs: 5 * MINUTE });
  expect(some.policy.guards).toEqual([...CORE_GUARDS.filter((guard) => guard !== 'db-drop'), 'package-publish']);
  const { policy } = await loadFile('policy: {preset: strict, loop: off, budget: false, guards: Off}');
  expect([policy.loop, policy.budget, policy.guards]).toEqual([null, {}, []]);
});

test('single rules can be added to none', async () => {
  const { policy } = await loadFile('policy: {preset: none, loop: {repeats: 2}, guards: {fs-home: on}}');
  expect([policy.loop, policy.guards]).toEqual([{ repeats: 2, window: 20 }, ['fs-home']]);
});

test('the window grows with the repeats unless it is given', async () => {
  expect((await loadFile('policy: {loop: {repeats: 30}}')).policy.loop).toEqual({ repeats: 30, window: 120 });
});

test('an empty allow list admits nothing, and tool_map is case-blind', async () => {
  const { policy } = await loadFile('policy: {tools: {allow: []}, tool_map: {MyShell: {kind: Shell, argument: Cmd}}}');
  expect([policy.tools.allow, policy.toolMap]).toEqual([[], { myshell: { kind: 'shell', argument: 'Cmd' } }]);
});

test("a client's policy builds on the proxy's", async () => {
  const file = `
policy: {on_error: closed, budget: {usd: 50, tokens: 9000}, tools: {allow: [a], deny: [x]}, models: {allow: [m]}}
clients:
  - {name: same, key_env: A}
  - {name: tweaked, key_env: B, policy: {budget: {usd: 5}, tools: {allow: [b], deny: [y]}}}
  - {name: preset, key_env: C, policy: strict}`;
  const { policy, clients } = await loadFile(file, { env: { A: 'a', B: 'b', C: 'c' } });
  const [same, tweaked, preset] = clients.map((client) => client.policy);
  expect(same).toEqual(policy);
  expect(tweaked).toEqual({ ...policy, budget: { usd: 5, tokens: 9000 }, tools: { allow: ['b'], deny: ['x', 'y'] } });
  expect(preset).toEqual({
    ...policy,
    preset: 'strict',
    loop: { repeats: 3, window: 15 },
    budget: { usd: 2, timeMs: 5 * MINUTE },
    guards: [...CORE_GUARDS, ...STRICT_GUARDS],
  });
});
