import { existsSync, readdirSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readConfig, writeConfig } from '../../src/hermes/setup/hermes-files.ts';
import { install } from '../../src/hermes/setup/install.ts';
import { withPlugin } from '../../src/hermes/setup/plugin.ts';
import { uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { scratchMachine, terminalCall } from './machine.ts';

const CONFIG = 'hermes/config.yaml';
const CONSENT = 'hermes/shell-hooks-allowlist.json';
const THEIRS = `# my settings
model: gpt-x # the cheap one
hooks:
  pre_tool_call:
    - command: ~/audit.sh
plugins:
  enabled: [notes]
`;
const THEIR_CONSENT = { event: 'pre_tool_call', command: '~/audit.sh', approved_at: 'then' };
const lived = () => scratchMachine({ [CONFIG]: THEIRS, [CONSENT]: JSON.stringify({ approvals: [THEIR_CONSENT] }) });

test('install adds one entry with consent for it alone, and the command blocks a destructive call', async () => {
  const machine = lived();
  const mode = statSync(machine.path(CONFIG)).mode;
  expect(await machine.hook('install')).toMatchObject({ code: 0, stdout: expect.stringContaining('Restart Hermes') });

  expect(machine.read(CONFIG).replace(/ +- command: .*uhaa-hook.*\n.*\n/, '')).toBe(THEIRS);
  expect(machine.config().hooks.pre_tool_call).toHaveLength(2);
  expect(statSync(machine.path(CONFIG)).mode).toBe(mode);
  expect(JSON.parse(machine.read(CONSENT)).approvals).toMatchObject([
    THEIR_CONSENT,
    { event: 'pre_tool_call', command: machine.entry().command },
  ]);
  expect(machine.script().startsWith(machine.env.UHAA_HOME)).toBe(true);
  expect(machine.answer(terminalCall('git reset --hard'))).toMatchObject({ action: 'block' });
  expect(machine.answer(terminalCall('git status'))).toEqual({});
});

test('installing twice writes nothing, and uninstall leaves only what was theirs', async () => {
  const machine = lived();
  await machine.hook('install', '--plugin');
  expect(machine.config().plugins.enabled).toEqual(['notes', 'uhaa']);
  expect(statSync(machine.path('uhaa/plugin.token')).mode & 0o777).toBe(0o600);
  const once = machine.tree();
  expect((await machine.hook('install', '--plugin')).stdout).toContain('Already installed');
  await machine.hook('install');
  expect(machine.tree()).toEqual(once);

  expect((await machine.hook('uninstall')).code).toBe(0);
  expect(machine.read(CONFIG)).toBe(THEIRS);
  expect(JSON.parse(machine.read(CONSENT))).toEqual({ approvals: [THEIR_CONSENT] });
  expect([readdirSync(machine.path('hermes/plugins')), readdirSync(machine.path('uhaa/hermes'))]).toEqual([[], []]);
});

test('uninstall makes nothing where nothing is installed', async () => {
  const machine = scratchMachine();
  expect(await machine.hook('uninstall')).toMatchObject({ code: 0, stdout: expect.stringContaining('Nothing is') });
  expect(readdirSync(machine.path('.'))).toEqual([]);
});

test('a reinstall keeps the choice of what a failure does, until the other is asked for', async () => {
  const machine = scratchMachine();
  await machine.hook('install', '--fail-closed');
  await machine.hook('install');
  expect(machine.entry().fail_closed).toBe(true);
  expect(machine.answer('{"tool_name":').message).toContain('fails closed');
  expect(statSync(machine.path(CONSENT)).mode & 0o777).toBe(0o600);

  await machine.hook('install', '--fail-open');
  expect(machine.config().hooks.pre_tool_call).toEqual([{ command: expect.any(String), timeout: 10 }]);
  expect(JSON.parse(machine.read(CONSENT)).approvals).toMatchObject([{ command: machine.entry().command }]);
  expect(machine.answer('{"tool_name":')).toEqual({});
  expect((await machine.hook('install', '--fail-open', '--fail-closed')).code).toBe(2);
});

test("install guards Hermes's active profile too, and status fails while that has no hook", async () => {
  const machine = scratchMachine({ 'hermes/active_profile': 'coder\n' });
  const env = { ...machine.env, HERMES_HOME: machine.path('hermes/profiles/coder') };
  await machine.hook('install');
  expect((await uhaa(['hook', 'hermes', 'status'], { env })).code).toBe(0);

  await uhaa(['hook', 'hermes', 'uninstall'], { env });
  expect(machine.answer(terminalCall('git reset --hard'))).toMatchObject({ action: 'block' });
  const failure = expect.stringContaining('active profile: not installed');
  expect(await machine.hook('status')).toMatchObject({ code: 1, stdout: failure });
});

test.each([
  ['broken YAML', { [CONFIG]: 'model: [x\n' }, 'not valid YAML'],
  ['UTF-16', { [CONFIG]: Buffer.from('\uFEFFmodel: x\n', 'utf16le') }, 'save it as UTF-8'],
  ['a broken consent file', { [CONSENT]: '{"approvals": [' }, 'not JSON'],
  ['a plugin list that is no list', { [CONFIG]: 'plugins: {enabled: notes}\n' }, 'must be a list'],
  ["another's plugin of our name", { 'hermes/plugins/uhaa/__init__.py': '# theirs\n' }, 'another plugin'],
  ['a bad setting of ours', { 'uhaa/config.yaml': 'polcy: strict\n' }, 'polcy'],
  ['a home that is a file', { hermes: '' }, 'HERMES_HOME'],
])('%s is refused before anything is written', async (_name, files, message) => {
  const machine = scratchMachine(files);
  const before = machine.tree();
  const { code, stderr } = await machine.hook('install', '--plugin');
  expect(code).toBeGreaterThan(0);
  expect(stderr).toMatch(new RegExp(`^error: .*${message}.*\n$`));
  expect(machine.tree()).toEqual(before);
});

test.each([CONFIG, CONSENT])('a symbolic link at %s is refused before anything is written', async (name) => {
  const machine = lived();
  renameSync(machine.path(name), machine.path('dotfile'));
  symlinkSync(machine.path('dotfile'), machine.path(name));
  const before = machine.tree();
  expect(await machine.hook('install')).toMatchObject({ code: 1, stderr: expect.stringContaining('symbolic link') });
  expect(machine.tree()).toEqual(before);
});

test.each([{}, { [CONFIG]: THEIRS }])("another user's Hermes home is refused, as under sudo", async (files) => {
  const machine = scratchMachine({ 'hermes/SOUL.md': '', ...files });
  const before = machine.tree();
  const user = vi.spyOn(process, 'getuid').mockReturnValue(statSync(machine.env.HERMES_HOME).uid + 1);
  onTestFinished(() => user.mockRestore());
  await expect(install(machine, { failClosed: undefined, plugin: false })).rejects.toThrow('another user');
  expect(machine.tree()).toEqual(before);
});

test('a config.yaml that Hermes saves during the edit is not overwritten', () => {
  const machine = lived();
  const before = readConfig(machine.env.HERMES_HOME);
  machine.write(CONFIG, 'model: newer\n');
  expect(() => writeConfig(machine.env.HERMES_HOME, before, withPlugin(before))).toThrow('try again');
  expect(machine.read(CONFIG)).toBe('model: newer\n');
});

test.each(['plugins: {enabled: [uhaa]}\n', 'plugins: []\n'])(
  'with no plugin of ours, uninstall leaves %j',
  async (text) => {
    const machine = scratchMachine({ [CONFIG]: text });
    await machine.hook('install');
    expect((await machine.hook('uninstall')).code).toBe(0);
    expect(machine.read(CONFIG)).toBe(text);
  },
);

test('the plugin keeps its address unless --plugin is given, and check says when the settings name another', async () => {
  const machine = scratchMachine();
  const model = await startModelServer((_, response) => response.end('{"data": [{"id": "tiny"}]}'));
  await uhaa(['hook', 'hermes', 'install', '--plugin'], { env: { ...machine.env, UNITARES_PROXY_PORT: '1001' } });
  machine.write('uhaa/config.yaml', `port: 1002\nupstream: ${model.url}\n`);
  await machine.hook('install', '--fail-closed');
  const { code, stdout } = await uhaa(['check'], { env: { ...machine.env, COLUMNS: '400' } });
  expect(stdout).toMatch(/hermes plugin .* port 1001\n.*hermes note .* port 1002\. .*install --plugin/);
  expect(code).toBe(0);
});

test('Windows is refused', async () => {
  const { env } = scratchMachine();
  const platform = vi.spyOn(process, 'platform', 'get').mockReturnValue('win32');
  const refused = install({ env }, { failClosed: undefined, plugin: false });
  platform.mockRestore();
  await expect(refused).rejects.toThrow('Windows');
  expect(existsSync(env.HERMES_HOME)).toBe(false);
});

test('status names each part that is broken, and install mends it', async () => {
  const machine = scratchMachine();
  const status = async () => {
    const { code, stdout } = await machine.hook('status', '--json');
    const { installed, checks } = JSON.parse(stdout);
    return { code, installed, failed: checks.filter((check) => !check.ok).map((check) => check.name) };
  };
  expect(await status()).toEqual({ code: 1, installed: false, failed: ['entry'] });

  await machine.hook('install', '--plugin');
  machine.write(CONSENT, '{"approvals": []}');
  rmSync(machine.script());
  machine.write(CONFIG, `${machine.read(CONFIG)}  disabled:\n    - uhaa\n`);
  expect(await status()).toEqual({ code: 1, installed: true, failed: ['consent', 'command', 'plugin'] });

  await machine.hook('install', '--plugin');
  expect(await status()).toEqual({ code: 0, installed: true, failed: [] });
  writeFileSync(machine.script(), 'console.log("{}")');
  expect((await status()).failed).toEqual(['command']);
});
