import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseJson } from '../../src/base/json.ts';
import { MAX_DEPTH, scanJson } from '../../src/dialects/json/scan.ts';
import { Body } from '../../src/dialects/request/body.ts';
import { applyEdits } from '../../src/dialects/request/edits.ts';

const MANY = { seed: 1, numRuns: 3000 };

const scan = (bytes: Buffer) => scanJson(bytes, 0, { value() {} });
const agrees = (bytes: Buffer) => (scan(bytes) === 'valid') === (parseJson(bytes.toString()) !== undefined);

const values = fc.jsonValue({ stringUnit: 'binary', maxDepth: 3 });
const texts = fc
  .tuple(values, fc.constantFrom('', '\t', ' \r'))
  .map(([value, gap]) => JSON.stringify(value, null, gap));

describe('the scanner accepts exactly what JSON.parse accepts', () => {
  it('among valid texts with a few bytes changed, dropped or added', () => {
    const byte = fc.oneof(fc.constantFrom(...Buffer.from('{}[]",:\\u0-+.eE \n')), fc.nat(255));
    const edits = fc.array(fc.tuple(fc.nat(), fc.nat(1), fc.array(byte, { maxLength: 1 })), { maxLength: 2 });
    fc.assert(
      fc.property(texts, edits, (text, changes) => {
        const bytes = [...Buffer.from(text)];
        for (const [at, dropped, added] of changes) bytes.splice(at % (bytes.length + 1), dropped, ...added);
        return agrees(Buffer.from(bytes));
      }),
      MANY,
    );
  });

  it('among all texts of up to four tokens', () => {
    const tokens = ['', ...'{}[]",:\\-+.01eE ', '"a"', '"a":', 'true', 'nul'];
    let all = [''];
    for (let length = 0; length < 4; length++) all = all.flatMap((text) => tokens.map((token) => text + token));
    expect([...new Set(all)].filter((text) => !agrees(Buffer.from(text)))).toEqual([]);
  });

  it('with any byte at any place in a string, an escape or a number', () => {
    const disagreements: string[] = [];
    for (const text of ['"abcdefghi"', '"é!#]\u007f好[ "', '"\\u00e9\\n\\\\"', '[-10.25e+10 ]']) {
      for (let at = 0; at < Buffer.byteLength(text); at++) {
        for (let byte = 0; byte < 256; byte++) {
          const bytes = Buffer.from(text).fill(byte, at, at + 1);
          if (!agrees(bytes)) disagreements.push(bytes.toString('hex'));
        }
      }
    }
    expect(disagreements).toEqual([]);
  });

  it('up to its depth limit, and says so beyond it', () => {
    const nested = (depth: number) => Buffer.from('['.repeat(depth) + ']'.repeat(depth));
    expect([MAX_DEPTH, MAX_DEPTH + 1, 1_000_000].map(nested).map(scan)).toEqual(['valid', 'too deep', 'too deep']);
  });
});

describe('a skimmed body', () => {
  const keys = fc.stringMatching(/^[a-z_"\\é]{0,6}$/);
  const items = fc.array(fc.oneof(values, fc.dictionary(keys, values, { maxKeys: 3 })), { maxLength: 4 });
  const objects = fc.dictionary(keys, fc.oneof(values, items), { maxKeys: 5 });

  it('has the members and list items of a full parse', () => {
    fc.assert(
      fc.property(objects, fc.constantFrom(0, 2), (object, gap) => {
        const text = JSON.stringify(object, null, gap);
        const body = new Body(Buffer.from(text));
        expect(body.flaw).toBeUndefined();
        for (const [key, value] of Object.entries(JSON.parse(text))) {
          expect(body.value(key)).toEqual(value);
          const list = Array.isArray(value) ? value : [];
          const listed = list.filter((item) => item?.constructor === Object).reverse();
          expect(body.list(key).count).toBe(list.length);
          for (const [age, item] of listed.entries()) {
            if (Object.keys(item).every((name) => name === name.toLowerCase()))
              expect(body.list(key).fromEnd(age)).toEqual(item);
          }
          expect(body.list(key).fromEnd(listed.length)).toBeUndefined();
        }
      }),
      { ...MANY, numRuns: 500 },
    );
  });

  it('changes one member and no other', () => {
    fc.assert(
      fc.property(objects, fc.boolean(), (object, hasModel) => {
        const text = JSON.stringify(hasModel ? { ...object, model: 'old' } : object, null, 1);
        const body = new Body(Buffer.from(text));
        const changed = applyEdits(body.bytes, body.editsToSet('model', '"new"'));
        expect(JSON.parse(changed.toString())).toEqual({ ...JSON.parse(text), model: 'new' });
      }),
      { ...MANY, numRuns: 200 },
    );
  });
});
