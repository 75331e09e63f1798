import { expect, test } from 'vitest';
import { keyedDigest } from '../../src/governor/sessions/digest.ts';
import { markOfReply } from '../../src/governor/sessions/reply-marks.ts';
import { bareRequest } from '../../src/policy/facts.ts';

function markOf(...allArguments: object[]) {
  const calls = allArguments.map((each) => ({ id: '', name: 'write', arguments: JSON.stringify(each) }));
  return markOfReply({ text: '', calls }, bareRequest('', 0), 0, (text) => keyedDigest('key', text));
}

test("a reply's mark ignores the key order of its calls, unless together they are too large to sort", () => {
  const text = 'x'.repeat(100_000);
  expect(markOf({ a: 1, text })).toEqual(markOf({ text, a: 1 }));
  expect(markOf({ a: 1, text }, {})).not.toEqual(markOf({ text, a: 1 }, {}));
  expect(markOf({ a: text, text })).not.toEqual(markOf({ text, a: text }));
});
