import { describe, expect, test } from 'vitest';
import { judgeCommand } from '../../src/guard/index.ts';
import { ALL_GUARDS, commandsIn, outcome } from './support.ts';

const PROJECT = { cwd: '/work/app', home: '/home/dev' };
const blocked = commandsIn('blocked');

test.each(blocked)('$heading blocks $command', ({ heading, command }) => {
  expect(outcome(judgeCommand(command, ALL_GUARDS, PROJECT))).toBe(heading);
});

test('with the place unknown, only a command that names the project by its path gets through', () => {
  const missed = blocked.filter(({ heading, command }) => outcome(judgeCommand(command, ALL_GUARDS)) !== heading);
  expect(missed).toEqual(blocked.filter(({ command }) => command.includes(PROJECT.cwd)));
});

describe.each(['everyday', 'lookalikes'])('%s', (file) => {
  test.each(commandsIn(file))('$heading: $command passes', ({ command }) => {
    expect(judgeCommand(command, ALL_GUARDS, PROJECT)).toEqual({ verdict: 'pass' });
    expect(judgeCommand(command, ALL_GUARDS)).toEqual({ verdict: 'pass' });
  });
});

test.each(ALL_GUARDS.guards)('%s works alone, and can be switched off', (guard) => {
  const { command } = blocked.find(({ heading }) => heading === guard);
  const others = ALL_GUARDS.guards.filter((other) => other !== guard);
  expect(outcome(judgeCommand(command, { guards: [guard], toolMap: {} }))).toBe(guard);
  expect(outcome(judgeCommand(command, { guards: others, toolMap: {} }))).not.toBe(guard);
});

test('with every guard off, self-protection is all that blocks', () => {
  const stillBlocked = blocked.filter(({ command }) => judgeCommand(command, { guards: [], toolMap: {} }).guard);
  expect(stillBlocked).toEqual(blocked.filter(({ heading }) => heading === 'self-protection'));
});

test('a guard has one wording, whatever the call', () => {
  const wordings = new Set(blocked.map(({ command }) => JSON.stringify(judgeCommand(command, ALL_GUARDS, PROJECT))));
  expect(wordings.size).toBe(ALL_GUARDS.guards.length + 1);
});
