import { expect, test } from 'vitest';
import { uhaa } from '../support/cli.ts';

test('uhaa spec prints the three modes, as text or as JSON', async () => {
  const [text, json] = await Promise.all([uhaa(['spec']), uhaa(['spec', '--json'])]);
  expect(text.code).toBe(0);
  expect(text.stdout).toMatch(/^explicit: adapter.checkin.*^ambient: adapter.annotate.*^gated: adapter.gate/ms);
  expect(JSON.parse(json.stdout)[2]).toMatchObject({ mode: 'gated', returns: { block: '{action: "block", message}' } });
});
