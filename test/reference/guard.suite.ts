import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { judgeCommand } from '../../src/guard/index.ts';
import { CORE_GUARDS } from '../../src/guard/types.ts';

if (!process.env.UHAA_REFERENCE) throw new Error('Set UHAA_REFERENCE to the folder of reference material');

// Commands from the test corpus of nah, by Manuel Schipper (MIT). They are data, and are never run.
const cases = readFileSync(join(process.env.UHAA_REFERENCE, 'guard', 'cases.jsonl'), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .map((each) => ({ ...each, got: judgeCommand(each.command, { guards: CORE_GUARDS, toolMap: {} }, each) }));

const listed = (some) => some.map(({ family, command }) => `${family}: ${command}`).join('\n');

test('at least 95% of the blocks are blocked, under the same name', () => {
  const blocks = cases.filter((each) => each.expect === 'block');
  const missed = blocks.filter(({ got, family }) => got.guard !== family);
  console.log(`Blocked ${blocks.length - missed.length} of ${blocks.length}`);
  expect(missed.length / blocks.length, listed(missed)).toBeLessThanOrEqual(0.05);
});

test('at most 1% of the harmless commands are blocked', () => {
  const harmless = cases.filter((each) => each.expect === 'pass' && each.family !== 'gap');
  const alarms = harmless.filter(({ got }) => got.verdict !== 'pass');
  console.log(`False alarms: ${alarms.length} of ${harmless.length}`);
  expect(alarms.length / harmless.length, listed(alarms)).toBeLessThanOrEqual(0.01);
});
