import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Backlog } from '../../src/unitares/pacing/backlog.ts';
import { checkInArguments, type ReportBatch } from '../../src/unitares/pacing/reports.ts';

function counted(batch: ReportBatch) {
  const counts = [...String(checkInArguments(batch, {}).response_text).matchAll(/ x(\d+)/g)];
  return counts.length === 0 ? 1 : counts.reduce((sum, [, count]) => sum + Number(count), 0);
}

test('whatever is added, sent and taken back, the summaries count each report once', () => {
  const step = fc.record({
    verb: fc.constantFrom('chat', 'note', 'send', 'fail'),
    name: fc.nat(30).map((n) => `m${n}`),
    calls: fc.nat(5),
  });
  const property = fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
    const backlog = new Backlog();
    let owed = 0;
    let inFlight: ReportBatch | undefined;
    for (const { verb, name, calls } of steps) {
      if (verb === 'chat' || verb === 'note') {
        backlog.add(verb === 'chat' ? { model: name, messageCount: 1 } : { summary: name, complexity: 0.2 }, calls);
        owed++;
        continue;
      }
      if (inFlight && verb === 'fail') backlog.restore(inFlight);
      if (inFlight && verb === 'send') owed -= counted(inFlight);
      inFlight = backlog.take(calls);
      expect(backlog.size + (inFlight ? counted(inFlight) : 0)).toBe(owed);
    }
  });
  fc.assert(property, { seed: 1 });
});
