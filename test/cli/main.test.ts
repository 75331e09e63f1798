import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { COMMANDS } from '../../src/cli/commands.ts';
import { configOption, policyOption, settingSources } from '../../src/cli/shared.ts';
import { callUhaa, uhaa } from '../support/cli.ts';

test("--version prints the package's version", async () => {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(await uhaa(['--version'])).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' });
});

test.each(['--help', 'help'])('%s lists every command and the exit codes', async (word) => {
  const { code, stdout } = await callUhaa([word]);
  expect(code).toBe(0);
  for (const name of Object.keys(COMMANDS)) expect(stdout).toMatch(new RegExp(`^  ${name} `, 'm'));
  expect(stdout).toMatch(/Examples:\n {2}uhaa\n.*Exit codes:/s);
});

test.each(Object.keys(COMMANDS))('the help of %s has an example', async (name) => {
  expect(await uhaa([name, '--help'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Examples?:$/m) });
});

test.each([
  [['--port', 'eighty'], 'error: --port is "eighty"; use a number from 1 to 65535, or 0 for a spare port\n'],
  [['--prot', '1'], "error: unknown option '--prot'\n(Did you mean --port?)\n"],
  [['serve'], 'error: unknown command "serve"; give none to serve, or see "uhaa --help"\n'],
  [['constructor'], 'error: unknown command "constructor"; give none to serve, or see "uhaa --help"\n'],
])('%j exits 2 and says why, with no stack', async (args, stderr) => {
  expect(await uhaa(args, { env: { UNITARES_PROXY_PORT: '0' } })).toEqual({ code: 2, stdout: '', stderr });
});

test.each(Object.keys(COMMANDS))('a typo for %s gets a suggestion, whatever options follow', async (name) => {
  const { code, stderr } = await callUhaa([`${name}x`, '--json'], { env: { UNITARES_PROXY_PORT: '0' } });
  expect([code, stderr]).toEqual([2, `error: unknown command "${name}x"; did you mean "${name}"?\n`]);
});

test("a setting flag counts before or after the command's name, and the later one wins", () => {
  const program = new Command().enablePositionalOptions().addOption(configOption()).addOption(policyOption());
  const command = program.command('sub').addOption(configOption()).addOption(policyOption());
  program.parse(['--config', 'a.yaml', '--policy', 'none', 'sub', '--policy', 'strict'], { from: 'user' });
  expect(settingSources(command).flags).toEqual({ config: 'a.yaml', policy: 'strict' });
});
