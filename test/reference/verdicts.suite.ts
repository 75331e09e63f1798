import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readOnboarding, readVerdict } from '../../src/unitares/transport/reply.ts';

if (!process.env.UHAA_REFERENCE) throw new Error('Set UHAA_REFERENCE to the folder of reference material');
const folder = join(process.env.UHAA_REFERENCE, 'unitares', 'replies');
const read = (file: string) => JSON.parse(readFileSync(join(folder, file), 'utf8'));

function outcomeOf(tool: string, result: unknown) {
  if (tool === 'onboard' || tool === 'start_session') return readOnboarding(result).kind;
  const reading = readVerdict(result);
  return reading.kind === 'verdict' ? reading.action : 'error';
}

test.each(readdirSync(folder))('%s gives the expected outcome', (file) => {
  const recorded = read(file);
  expect(outcomeOf(recorded.tool, recorded.result)).toBe(recorded.expect.outcome);
});

test.each([
  ['error-rate-limit.json', 'rate_limit'],
  ['error-rate-limit-while-paused.json', 'rate_limit'],
  ['error-loop-cooldown.json', 'loop'],
  ['binding-expired-strict.json', 'binding_lost'],
  ['binding-missing-strict.json', 'binding_lost'],
])('%s is told apart as %s', (file, kind) => {
  expect(readVerdict(read(file).result).kind).toBe(kind);
});

test.each([
  ['proceed-compact.json', true],
  ['binding-expired-default.json', false],
])('%s shows whether the verdict is our own', (file, ours) => {
  const { result, arguments: sent } = read(file);
  const reading = readVerdict(result);
  const filedUnder = reading.kind === 'verdict' ? reading.filedUnder : undefined;
  expect(filedUnder).toHaveLength(36);
  expect(sent.client_session_id === `agent-${filedUnder?.slice(0, 12)}`).toBe(ours);
});
