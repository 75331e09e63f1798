import { describe, expect, test } from 'vitest';
import { judgeCall, judgeCommand } from '../../src/guard/index.ts';
import { ALL_GUARDS, commandsIn, outcome } from './support.ts';

const judge = (name, args, place = {}) => outcome(judgeCall({ name, arguments: args }, ALL_GUARDS, place));

describe.each([
  ['powershell', ['C:\\Windows\\System32\\WindowsPowerShell\\v1.0\\PowerShell.exe', '-NoProfile', '-Command']],
  ['cmd', ['cmd.exe', '/d', '/c']],
])('%s', (file, program) => {
  test.each(commandsIn(file))('$command gives $heading', ({ heading, command }) => {
    expect(judge('shell', { command: [...program, command] })).toBe(heading);
    expect(judge('shell_command', { command }), 'where the tool does not name its shell').toBe(heading);
  });
});

test.each([
  [`pwsh -c 'Remove-Item $HOME -Recurse'`, 'fs-home'],
  [`powershell.exe -ExecutionPolicy Bypass "rm -r C:\\Users\\kim"`, 'fs-home'],
  [`echo 'ri ~ -r' | pwsh`, 'fs-home'],
  [`cat > a.ps1 <<'E'\nRemove-Item ~ -Recurse\nE\npwsh -File a.ps1`, 'fs-home'],
  [`cat > a.ps1 <<'E'\nRemove-Item ~ -Recurse\nE`, 'pass'],
  [`echo 'Remove-Item ~ -Recurse'`, 'pass'],
  [`cmd.exe //c rd //s //q 'C:\\Program Files'`, 'fs-system-tree'],
  [`cmd /c "rmdir /s /q D:\\\\"`, 'fs-system-tree'],
  ['rm -rf /c/Users/kim', 'fs-home'],
  ['rm -rf "$USERPROFILE"', 'fs-home'],
  ['rm -rf /mnt/c', 'fs-system-tree'],
  ['rm -rf /cygdrive/d/*', 'fs-system-tree'],
  ['rm -rf /c/Users/kim/app/dist /mnt/cache', 'pass'],
  ['Get-Date; for d in ~; do rm -rf $d; done', 'fs-home'],
])('from bash, %s gives %s', (command, expected) => {
  expect(judge('bash', { command })).toBe(expected);
});

test('an encoded command is read, where the guard against disguises is off', () => {
  const encoded = (text) => `pwsh -enc ${Buffer.from(text, 'utf16le').toString('base64')}`;
  const settings = { guards: ['fs-home'], toolMap: {} };
  expect(outcome(judgeCommand(encoded('Remove-Item ~ -Recurse'), settings))).toBe('fs-home');
  expect(outcome(judgeCommand(encoded('Get-Date'), settings))).toBe('pass');
});

test("a file tool's path and a known folder may be Windows's", () => {
  expect(judge('read', { path: 'C:\\Users\\Kim\\.ssh\\id_rsa' })).toBe('secrets-keys');
  expect(judge('shell', { command: 'Remove-Item ..\\App -Recurse' }, { cwd: 'D:\\code\\app' })).toBe('git-metadata');
  expect(judge('shell', { command: 'Remove-Item ..\\app -Recurse', workdir: 'D:\\code\\app' })).toBe('git-metadata');
  expect(judge('shell', { command: 'Remove-Item ..\\old -Recurse', workdir: 'D:\\code\\app' })).toBe('pass');
});
