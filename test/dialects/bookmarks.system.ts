import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { parseJson } from '../../src/base/json.ts';
import { MAX_VALUES } from '../../src/dialects/json/scan.ts';
import { Body } from '../../src/dialects/request/body.ts';
import { MAX_VALUES_PARSED, Outline } from '../../src/dialects/request/outline.ts';
import { BLOCK_BYTES } from '../../src/dialects/request/prefixes.ts';

let openings = 0;

/** Texts that begin with one opening can share bookmarks, and no others can. All openings are equally long. */
const newOpening = () => `{"model":"${String(openings++).padStart(9, '0')}",`;

function factsOf(bytes: Buffer) {
  const { members, fault, media } = new Outline(bytes);
  return { members, fault, media };
}

/** What is found in `later` after `earlier` has been read, and what is found in it from scratch. */
function bothWays(earlier: Buffer, later: Buffer) {
  const shared = Buffer.from(newOpening());
  factsOf(Buffer.concat([shared, earlier]));
  // Scans share their working arrays, so another text in between must leave no trace.
  factsOf(Buffer.from(' {"other":[[0]]}'));
  const text = Buffer.concat([shared, later]);
  return { text, resumed: factsOf(text), fresh: factsOf(Buffer.concat([Buffer.from(newOpening()), later])) };
}

const filler = fc.nat(BLOCK_BYTES).map((length) => 'x'.repeat(length));
const item = fc.oneof(
  filler.map((text) => `{"role":"user","content":"${text}\\n"}`),
  filler.map((text) => `{"content":[{"type":"image","data":"${text}"}]}`),
  filler.map((text) => `{"Role":"user","content":"${text}"}`),
  filler.map((text) => `"${text}"`),
  fc.json({ maxDepth: 2 }),
);
const member = fc
  .tuple(fc.constantFrom('messages', 'tools', 'images', 'Messages'), fc.array(item, { maxLength: 10 }), fc.boolean())
  .map(([key, items, isList]) =>
    isList
      ? `"${key}": [ ${items.join(', ')}]`
      : `"${key}":{${items.map((each, index) => `"${index % 2 ? 'data' : index}":${each}`).join(',')}}`,
  );
const rest = fc.array(member, { minLength: 1, maxLength: 4 }).map((members) => Buffer.from(`${members.join(',')}}`));

const history = (count: number) =>
  Array.from({ length: count }, (_, index) => JSON.stringify({ role: 'user', content: `${index}`.padEnd(1000) }));

const blockOfText = `"${'x'.repeat(BLOCK_BYTES)}"`;

function valuesScannedIn(text: string) {
  const visits = vi.spyOn(Outline.prototype, 'value');
  factsOf(Buffer.from(text));
  const count = visits.mock.calls.length;
  visits.mockRestore();
  return count;
}

describe('a request that begins as an earlier one did', () => {
  it('is read as from scratch, and judged as JSON.parse judges it, wherever and however the two differ', () => {
    const place = fc.oneof(
      fc.nat(),
      fc.tuple(fc.nat(5), fc.integer({ min: -25, max: -15 })).map(([block, off]) => (block + 1) * BLOCK_BYTES + off),
    );
    const added = fc.constantFrom('', 'y', '"', '\\', '\n', '}', ']', ',', '"},{"ROLE":"', '"}],"model":[{"a":"');
    fc.assert(
      fc.property(rest, place, fc.constantFrom(0, 1, 40_000), added, (earlier, position, dropped, insert) => {
        const at = position % (earlier.length + 1);
        const later = Buffer.concat([earlier.subarray(0, at), Buffer.from(insert), earlier.subarray(at + dropped)]);
        const { text, resumed, fresh } = bothWays(earlier, later);
        expect(resumed).toEqual(fresh);
        expect(resumed.fault === undefined).toBe(parseJson(text.toString()) !== undefined);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  it('has the messages of a full parse as a conversation grows and branches', () => {
    const opening = newOpening();
    for (const count of [40, 100, 101, 250, 70, 251]) {
      const messages = [...history(count), JSON.stringify({ role: 'user', content: `the last of ${count}` })];
      const text = `${opening}"messages":[${messages.join()}],"stream":true}`;
      const list = new Body(Buffer.from(text)).list('messages');
      const read = Array.from({ length: list.count }, (_, index) => list.fromStart(index));
      expect(read).toEqual(JSON.parse(text).messages);
    }
  });

  it('has only its last blocks scanned', () => {
    const opening = newOpening();
    expect(valuesScannedIn(`${opening}"messages":[${history(1000).join()}]}`)).toBeGreaterThan(3000);
    expect(valuesScannedIn(`${opening}"messages":[${history(1002).join()}]}`)).toBeLessThan(120);
  });

  it.each([-2, -1, 0, 1])('is found broken by one byte at %i from the start of a block', (offset) => {
    const earlier = Buffer.from(`"messages":[${history(120).join()}]}`);
    const later = Buffer.from(earlier);
    later[BLOCK_BYTES + offset - newOpening().length] = 0;
    expect(bothWays(earlier, later).resumed.fault).toBe('the body is not valid JSON');
  });

  it.each([-1, 0, 1])('may end a list where the other began an item, at %i from the start of a block', (offset) => {
    const head = '"messages":['.padEnd(BLOCK_BYTES + offset - newOpening().length);
    const { resumed, fresh } = bothWays(Buffer.from(`${head}${blockOfText}]}`), Buffer.from(`${head}]}`));
    expect(resumed).toEqual(fresh);
  });

  it.each([
    ['an unclear key', '"input":[{"Role":"user"},'],
    ['media', `"images":["${'A'.repeat(300)}",`],
    ['members', '"stream":true,"tools":[{}],"input":[{},'],
    ['values that are too many to parse', `"input":[[${'0,'.repeat(MAX_VALUES_PARSED)}0],`],
  ])('keeps %s from the part that it skips', (_, head) => {
    const shared = Buffer.from(`${head}${blockOfText},${blockOfText},{}],"last":[]}`);
    const { text, resumed, fresh } = bothWays(shared, shared);
    expect([resumed, factsOf(text)]).toEqual([fresh, fresh]);
  });

  it('counts the members that it skips toward the limit', () => {
    const shared = Buffer.from(`"input":[${blockOfText}]${',"a":0'.repeat(999)}}`);
    expect(bothWays(shared, shared).resumed.fault).toContain('top-level keys');
  });

  it.each([
    ['items', `"input":[${'{},'.repeat(5000)}`],
    ['members', `${'"a":[{}],'.repeat(300)}"input":[`],
    ['keys', `"${'k'.repeat(5000)}":0,"input":[`],
  ])('is scanned whole where its %s would take too much memory to keep', (_, head) => {
    const text = `${newOpening()}${head}${blockOfText}]}`;
    expect(valuesScannedIn(text)).toBe(valuesScannedIn(text));
  });

  it('counts the values that it skips toward the limit', () => {
    const crowd = `[${'0,'.repeat(9_998)}0],`.repeat(99);
    const withValues = (count: number) => Buffer.from(`"input":[${crowd}[${'0,'.repeat(count - 990_005)}0]]}`);
    const within = bothWays(withValues(MAX_VALUES - 1), withValues(MAX_VALUES));
    const beyond = bothWays(withValues(MAX_VALUES), withValues(MAX_VALUES + 1));
    expect([within.fresh.fault, within.resumed.fault]).toEqual([undefined, undefined]);
    expect([beyond.fresh.fault, beyond.resumed.fault]).toEqual(Array(2).fill(expect.stringContaining('values')));
  });
});
