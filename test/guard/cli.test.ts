import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchHome, uhaa } from '../support/cli.ts';

const RESET = 'git reset --hard';
const TOO_DEEP = `${'( '.repeat(100)}ls${' )'.repeat(100)}`;
const linesOf = (stdout) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

function homeWith(config) {
  const home = scratchHome();
  writeFileSync(join(home, 'config.yaml'), config);
  return home;
}

test('a block is explained and exits 1', async () => {
  const { code, stdout } = await uhaa(['guard', RESET]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/^block \(git-hard-reset\): .+\nSafer: .*git stash/);
});

test('a pass exits 0', async () => {
  expect(await uhaa(['guard', 'git status'])).toEqual({ code: 0, stdout: 'pass\n', stderr: '' });
});

test('--json gives the verdict with its wording', async () => {
  const { stdout } = await uhaa(['guard', '--json', RESET]);
  expect(JSON.parse(stdout)).toMatchObject({
    verdict: 'block',
    guard: 'git-hard-reset',
    safer_way: expect.any(String),
  });
});

test('the configured policy decides which guards are on', async () => {
  const home = homeWith('policy: {guards: {git-hard-reset: false}}');
  expect((await uhaa(['guard', RESET], { home })).code).toBe(0);
  expect((await uhaa(['guard', 'npm publish'])).code).toBe(0);
  expect((await uhaa(['guard', '--policy', 'strict', 'npm publish'])).code).toBe(1);
});

test('the configured home is protected', async () => {
  const home = scratchHome();
  expect((await uhaa(['guard', `cat ${home}/token`], { home })).stdout).toContain('self-protection');
});

test('a command past the limits passes with a warning, or is blocked when the policy fails closed', async () => {
  expect(await uhaa(['guard', TOO_DEEP])).toMatchObject({ code: 0, stderr: expect.stringContaining('too deeply') });
  const home = homeWith('policy: {on_error: closed}');
  expect(await uhaa(['guard', TOO_DEEP], { home })).toMatchObject({ code: 1, stdout: expect.stringMatching(/^block/) });
});

test.each([[[]], [['git', 'status']], [['--jsonl', 'ls']]])('%j is a usage error', async (args) => {
  expect(await uhaa(['guard', ...args])).toMatchObject({ code: 2, stdout: '' });
});

test('--jsonl judges each line in the place that it names', async () => {
  const input = [
    { command: 'rm -r *', cwd: '/data/me', home: '/data/me', note: 'ignored' },
    { command: 'rm -r *', cwd: '/data/me', home: null },
    { command: 'echo \u2028 é' },
  ];
  const text = `\ufeff${input.map((line) => JSON.stringify(line)).join('\r\n')}`;
  const { code, stdout } = await uhaa(['guard', '--jsonl'], { input: text });
  expect(code).toBe(0);
  expect(linesOf(stdout)).toEqual([
    { verdict: 'block', guard: 'fs-home' },
    { verdict: 'pass', guard: null },
    { verdict: 'pass', guard: null },
  ]);
});

test('a malformed line gets a line of its own, so the rest stay in step', async () => {
  const input = ['{"command":', '', 'null', '{"command":7}', JSON.stringify({ command: RESET }), ''].join('\n');
  const { code, stdout, stderr } = await uhaa(['guard', '--jsonl'], { input });
  const malformed = { verdict: 'pass', guard: null, error: expect.stringContaining('"command"') };
  expect(linesOf(stdout)).toEqual([...Array(4).fill(malformed), { verdict: 'block', guard: 'git-hard-reset' }]);
  expect(stderr).toContain('line 4');
  expect(code).toBe(1);
});
