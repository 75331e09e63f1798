import { describe, expect, test } from 'vitest';
import { judgeCall } from '../../src/guard/index.ts';
import { ALL_GUARDS, outcome } from './support.ts';

const judge = (name, args, place = {}, settings = ALL_GUARDS) =>
  outcome(judgeCall({ name, arguments: args }, settings, place));

const RESET = 'git reset --hard';
const KEY = '~/.ssh/id_rsa';
const patchOf = (header) => `*** Begin Patch\n*** ${header}\n+text\n*** End Patch`;

describe.each([
  ['as an object', (args) => args],
  ['as JSON', (args) => JSON.stringify(args)],
  ['as JSON encoded twice', (args) => JSON.stringify(JSON.stringify(args))],
  ['as JSON without its end', (args) => JSON.stringify(args).replace(/"?\]?}$/, '')],
])('with arguments %s', (_, encode) => {
  test.each([
    ['terminal', { command: RESET }, 'git-hard-reset'],
    ['Bash', { description: 'say "command": "ls"', command: RESET }, 'git-hard-reset'],
    ['exec_command', { cmd: RESET }, 'git-hard-reset'],
    ['shell', { command: ['bash', '-lc', RESET] }, 'git-hard-reset'],
    ['shell', { command: ['echo', `; ${RESET}`] }, 'pass'],
    ['run_shell_command', { directory: '/etc', command: 'rm -r ./*' }, 'fs-system-tree'],
    ['bash', { workdir: '~', command: 'rm -r *' }, 'fs-home'],
    ['write_stdin', { session_id: 1, chars: `${RESET}\n` }, 'git-hard-reset'],
    ['process_manage', { action: 'submit', data: RESET }, 'git-hard-reset'],
    ['read', { filePath: '/app/.env' }, 'secrets-env'],
    ['READ', { path: `@${KEY}` }, 'secrets-keys'],
    ['read_file', { file_path: '$HOME/.uhaa/token' }, 'self-protection'],
    ['read_many_files', { paths: ['README.md', '.env'] }, 'secrets-env'],
    ['read_file', { path: '.env.example' }, 'pass'],
    ['write', { content: RESET, path: '.env' }, 'pass'],
    ['write_file', { path: KEY, content: 'x' }, 'secrets-keys'],
    ['Edit', { file_path: '/home/kim/.hermes/config.yaml', old_string: 'a' }, 'self-protection'],
    ['patch', { path: '.git/refs/heads/main', old_string: 'a', new_string: 'b' }, 'git-metadata'],
    ['patch', { mode: 'patch', patch: patchOf(`Add File: ${KEY}`) }, 'secrets-keys'],
    ['apply_patch', { input: patchOf('Move to: ~/.uhaa/config.yaml') }, 'self-protection'],
    ['apply_patch', { patchText: patchOf('Update File: src/a.ts') }, 'pass'],
    ['search_files', { pattern: '.', path: '~/.aws' }, 'secrets-keys'],
    ['search_files', { pattern: '*', target: 'files', path: '~/.aws' }, 'pass'],
    ['Grep', { pattern: 'KEY', glob: '.env*' }, 'secrets-env'],
    ['grep', { pattern: '.env', include: '*.ts' }, 'pass'],
    ['grep', { pattern: 'font', path: '/home/kim/rice/.config', include: '*' }, 'pass'],
    ['grep', { pattern: 'image', path: 'containers', include: '*.*' }, 'pass'],
    ['grep', { pattern: 'key', path: '~/.aws', include: '**/*' }, 'secrets-keys'],
    ['read_file', { path: '~/.config/hub' }, 'secrets-keys'],
    ['execute_code', { reset: true, code: 'import shutil\nshutil.rmtree("/usr")' }, 'fs-system-tree'],
    ['execute_code', { code: `from hermes_tools import terminal\nterminal(command="${RESET}")` }, 'git-hard-reset'],
    ['send_message', { command: RESET }, 'pass'],
  ])('%s %j gives %s', (name, args, expected) => {
    expect(judge(name, encode(args))).toBe(expected);
  });
});

test.each([
  ['free text', 'bash', RESET],
  ['free text that starts like JSON', 'bash', `[ -d .git ] && ${RESET}`],
  ['a bare argv array', 'shell', RESET.split(' ')],
  ['JSON with a raw line break and a bad escape', 'bash', `{"command": "grep a\\.b f\n${RESET}"}`],
  ['JSON cut off inside an escape', 'bash', `{"command": "${RESET} \\u00`],
  ['a wrapped call', 'tool_call', { name: 'bash', arguments: JSON.stringify({ command: RESET }) }],
])('%s is read', (_, name, args) => {
  expect(judge(name, args)).toBe('git-hard-reset');
});

test("Codex's free-text patch is read", () => {
  expect(judge('apply_patch', patchOf('Delete File: ~/.uhaa/ledger.db'))).toBe('self-protection');
});

test.each([[undefined], [null], [7], [''], ['{'], [{ command: 7 }], [{ command: [null, {}] }]])(
  'arguments of %j pass',
  (args) => {
    expect(judge('bash', args)).toBe('pass');
  },
);

test('a mapped tool is judged by the argument named for it', () => {
  const settings = { ...ALL_GUARDS, toolMap: { run_it: { kind: 'shell', argument: 'line' } } };
  expect(judge('Run_It', { line: RESET }, {}, settings)).toBe('git-hard-reset');
  expect(judge('run_it', { command: RESET }, {}, settings)).toBe('pass');
  expect(judge('constructor', { line: RESET }, {}, settings)).toBe('pass');
});

test.each([
  [{ home: '/data/me' }, 'rm -r /data/me', 'fs-home'],
  [{}, 'rm -r /data/me', 'pass'],
  [{ cwd: '/home/kim/app' }, 'rm -r ..', 'fs-home'],
  [{}, 'rm -r ../../..', 'pass'],
  [{ cwd: '/home/kim' }, 'cd app && git clean -fd', 'git-clean-force'],
  [{ uhaaHome: '/srv/state/uhaa' }, 'cat /srv/state/uhaa/token', 'self-protection'],
  [{ uhaaHome: '/srv/state/uhaa' }, 'rm -r /srv/state', 'self-protection'],
  [{ uhaaHome: '/srv/state/uhaa' }, 'cat ~/.uhaa/token', 'self-protection'],
  [{ hermesHome: '/opt/h' }, 'tee /opt/h/config.yaml', 'self-protection'],
  [{ hermesHome: '/opt/h' }, 'HERMES_HOME=/opt/h/ hermes', 'pass'],
])('at %j, %s gives %s', (place, command, expected) => {
  expect(judge('bash', { command }, place)).toBe(expected);
});

test.each([
  ["echo 'policy: none' > night.yaml", 'self-protection'],
  ['sed -i s/unattended/none/ ~/app/night.yaml', 'self-protection'],
  ['mv other.yaml night.yaml', 'self-protection'],
  ['cat night.yaml > other.yaml', undefined],
])('with the configuration file in the project, `%s` offends %s', (command, guard) => {
  const place = { cwd: '/home/me/app', home: '/home/me', configFile: '/home/me/app/night.yaml' };
  expect(judgeCall({ name: 'bash', arguments: { command } }, ALL_GUARDS, place).guard).toBe(guard);
});
