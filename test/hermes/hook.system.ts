import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { CORE_GUARDS } from '../../src/guard/types.ts';
import { answerCall } from '../../src/hermes/hook/answer.ts';
import { NAP_MS, napEnd, napFile, startNap } from '../../src/hermes/hook/nap.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { scratchMachine, terminalCall } from './machine.ts';

const BIN = fileURLToPath(new URL('../../bin/uhaa.js', import.meta.url));
const RESET = terminalCall('git reset --hard');
const PUBLISH = terminalCall('npm publish');
const BLOCK = { action: 'block', message: expect.stringMatching(/^\[uhaa\] /) };
const answer = (input: string, failClosed: boolean) =>
  answerCall(input, { guards: CORE_GUARDS, toolMap: {} }, {}, failClosed);

async function installed(...flags: string[]) {
  const machine = scratchMachine();
  await machine.hook('install', ...flags);
  return { ...machine, snapshot: join(dirname(machine.script()), 'settings.json') };
}

test('a block names the guard and the way out, and quotes nothing of the call', () => {
  const { message } = answer(terminalCall('git reset --hard private-branch'), false);
  expect(message).toMatch(/^\[uhaa\] The git-hard-reset guard .*`uhaa hook hermes nap`.*\(guard_block\)$/);
  expect(message).not.toContain('private-branch');
});

test.each([
  ['nothing', ''],
  ['not JSON', 'hello'],
  ['not an object', '[]'],
  ['no tool', '{"tool_input": {}}'],
  ['no arguments', '{"tool_name": "terminal", "tool_input": null}'],
  ['too large to analyse', terminalCall(`echo ${'a'.repeat(5_000_000)}`)],
])('input that is %s passes, unless the hook fails closed', (_name, input) => {
  expect([answer(input, false), answer(input, true)]).toEqual([{}, BLOCK]);
});

test("Python's NaN among the arguments does not hide the call", () => {
  const args = '{"command": "git reset --hard", "timeout": NaN, "more": [Infinity, -Infinity]}';
  expect(answer(`{"tool_name": "terminal", "tool_input": ${args}}`, false)).toEqual(BLOCK);
});

test('another event is none of its business', () => {
  expect(answer('{"hook_event_name": "pre_llm_call", "tool_name": null}', true)).toEqual({});
});

test('run answers with nothing installed, with a broken configuration, and by the short cut', async () => {
  const machine = scratchMachine({ 'uhaa/config.yaml': 'policy: [' });
  const { code, stdout } = await uhaa(['hook', 'hermes', 'run'], { env: machine.env, input: RESET });
  expect([code, JSON.parse(stdout)]).toEqual([0, BLOCK]);

  const viaBin = (input: string) =>
    JSON.parse(execFileSync(process.execPath, [BIN, 'hook', 'hermes', 'run'], { env: machine.env, input }).toString());
  machine.write('uhaa/config.yaml', 'policy: strict\n');
  expect([viaBin(PUBLISH), viaBin('?')]).toEqual([BLOCK, {}]);
  await machine.hook('install', '--fail-closed');
  expect([viaBin(PUBLISH), viaBin('?'), viaBin(terminalCall('ls'))]).toEqual([BLOCK, BLOCK, {}]);
});

test('a changed policy applies to the next call, and a broken one leaves the last good one standing', async () => {
  const machine = await installed();
  expect(machine.answer(PUBLISH)).toEqual({});
  machine.write('uhaa/config.yaml', 'policy: {preset: strict, guards: {git-hard-reset: false}}\n');
  expect([machine.answer(PUBLISH), machine.answer(RESET)]).toEqual([BLOCK, {}]);

  machine.write('uhaa/config.yaml', 'policy: [\n');
  expect([machine.answer(PUBLISH), machine.answer(RESET)]).toEqual([BLOCK, {}]);
  expect(await machine.hook('status')).toMatchObject({ code: 1, stdout: expect.stringMatching(/failed +settings/) });
});

test('the hook works when the package is gone, by the policy that it was installed with', async () => {
  const machine = await installed('--policy', 'strict');
  const snapshot = JSON.parse(readFileSync(machine.snapshot, 'utf8'));
  writeFileSync(machine.snapshot, JSON.stringify({ ...snapshot, program: '/gone/main.js' }));
  machine.write('uhaa/config.yaml', 'mode: enforce\n');
  expect(machine.answer(PUBLISH)).toEqual(BLOCK);
  expect(readFileSync(machine.script(), 'utf8').match(/\brequire\("(?!node:)/)).toBeNull();
});

test('with damaged settings it keeps the default guards, or blocks everything if it fails closed', async () => {
  const [open, closed] = await Promise.all([installed(), installed('--fail-closed')]);
  for (const { snapshot } of [open, closed]) writeFileSync(snapshot, '{"guards": 1}');
  const list = terminalCall('ls');
  expect([open.answer(RESET), open.answer(list), closed.answer(list)]).toEqual([BLOCK, {}, BLOCK]);
});

test('the installed hook answers input that is empty or over 64 MB by its choice of failure', async () => {
  const [open, closed] = await Promise.all([installed(), installed('--fail-closed')]);
  for (const input of ['', RESET + ' '.repeat(64 * 1024 ** 2)]) {
    expect([open.answer(input), closed.answer(input)]).toEqual([{}, BLOCK]);
  }
});

test('the hook protects its own files, wherever the two homes are', async () => {
  const machine = await installed();
  for (const path of [machine.script(), machine.path('hermes/config.yaml'), napFile(machine.env.UHAA_HOME)]) {
    const call = JSON.stringify({ tool_name: 'write_file', tool_input: { path, content: '' } });
    expect(machine.answer(call).message).toContain('self-protection');
  }
});

test('a nap needs a terminal, and suspends the hook', async () => {
  const machine = await installed();
  expect(await machine.hook('nap')).toMatchObject({ code: 1, stderr: expect.stringContaining('interactive terminal') });
  expect(existsSync(napFile(machine.env.UHAA_HOME))).toBe(false);

  machine.write('terminal.cjs', 'process.stdin.isTTY = process.stdout.isTTY = true;');
  const env = { ...machine.env, NODE_OPTIONS: `--require "${machine.path('terminal.cjs')}"` };
  expect((await uhaa(['hook', 'hermes', 'nap'], { env })).stdout).toContain('blocks nothing until');
  expect(machine.answer(RESET)).toEqual({});
  expect(await machine.hook('status')).toMatchObject({ code: 0, stdout: expect.stringContaining('napping') });
});

test('a nap ends after ten minutes, and one that was tampered with never began', async () => {
  const home = scratchHome();
  const until = await startNap(home, 1_000_000);
  expect(until).toBe(1_600_000);
  const endsAt = (...times: number[]) => Promise.all(times.map((now) => napEnd(home, now)));
  expect(await endsAt(until - 1, until, until - NAP_MS - 1)).toEqual([until, undefined, undefined]);

  const nap = JSON.parse(readFileSync(napFile(home), 'utf8'));
  for (const text of [JSON.stringify({ ...nap, until: until + 1 }), JSON.stringify({ until }), 'null', '']) {
    writeFileSync(napFile(home), text);
    expect(await napEnd(home, until - 1)).toBeUndefined();
  }
});
