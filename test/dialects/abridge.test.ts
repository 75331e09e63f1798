import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { chat } from '../../src/dialects/chat/index.ts';
import { abridged } from '../../src/dialects/request/abridge.ts';
import { DialectRequest } from '../../src/dialects/request/request.ts';

const MB = 1024 * 1024;
const URL = { path: '/v1/chat/completions', query: '' };
const image = (fill: string, bytes: number) => ({
  type: 'image_url',
  image_url: { url: `data:image/png;base64,${fill.repeat(bytes / fill.length)}` },
});
const result = (content: unknown) => ({ role: 'tool', tool_call_id: 'c', content });

/** The same body, read in full and abridged. */
async function readBothWays(body: object | string) {
  const bytes = Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  const text = await abridged(bytes);
  expect(Buffer.isBuffer(text)).toBe(false);
  return { full: new DialectRequest(chat, URL, bytes), short: new DialectRequest(chat, URL, text) };
}

describe('a body of over 8 MB', () => {
  it('keeps all its text where media make up its size', async () => {
    const prompt = 'Say "what" you see.\n'.repeat(50_000);
    const pictures = Array.from({ length: 400 }, () => image('QUJD', 24_000));
    const messages = [{ role: 'user', content: [{ type: 'text', text: prompt }, ...pictures] }, result(prompt)];
    const { full, short } = await readBothWays({ messages, model: 'm' });
    expect(short.opening()).toBe(prompt);
    expect(short.turn(0)).toEqual(full.turn(0));
    expect(short).toMatchObject({ model: 'm', messageCount: 2, flaw: undefined, inputEstimate: full.inputEstimate });
  });

  it('reads the same for the same result, and differently for one that differs only in its middle', async () => {
    const half = 'x'.repeat(5 * MB);
    const turnOf = async (middle: string) =>
      (await readBothWays({ messages: [result(half + middle + half)] })).short.turn(0);
    const [first, again, other] = [await turnOf('a'), await turnOf('a'), await turnOf('b')];
    expect(JSON.stringify(first).length).toBeLessThan(1000);
    expect(again).toEqual(first);
    expect(other).not.toEqual(first);
  });

  it('stays valid wherever its escapes lie, and is rewritten with nothing left out', async () => {
    const piece = fc.constantFrom('a', 'é', '😀', '\\\\', '\\"', '\\n', '\\u00e9', '\\\\'.repeat(70), 'b'.repeat(60));
    const edge = fc.array(piece, { maxLength: 40, size: 'max' }).map((pieces) => pieces.join(''));
    const filler = 'y'.repeat(2000);
    const strings = fc.sample(fc.tuple(edge, edge), { seed: 1, numRuns: 6000 });
    const list = strings.map(([head, tail]) => `"${head}${filler}${tail}"`).join();
    const { full, short } = await readBothWays(
      `{"a":[${list}],"model":"auto","stream":true,"stream_options":{"b":"${'z'.repeat(MB)}"},"c":[${list}]}`,
    );
    expect(short).toMatchObject({ model: 'auto', flaw: undefined, inputEstimate: full.inputEstimate });
    expect(short.askingForUsage()?.equals(full.askingForUsage() as Buffer)).toBe(true);
    expect(short.withModel('m').body.equals(full.withModel('m').body)).toBe(true);
  });

  it('is unreadable if over 16 MB of it are not long strings, and is still rewritten whole', async () => {
    const { full, short } = await readBothWays({ model: 'auto', a: Array(42_000).fill('x'.repeat(400)) });
    expect(short.flaw?.reason).toBe('the body has more than 16 MB outside its long strings');
    expect(short.inputEstimate).toBe(full.inputEstimate);
    expect(short.withModel('m').body.equals(full.withModel('m').body)).toBe(true);
  });
});

it('a body with too many keys to decode is unreadable, also when it comes again', () => {
  const items = Array(2000).fill(`{${'"\\u0061":0,'.repeat(99)}"b":0}`);
  const bytes = Buffer.from(`{"messages":[${items}]}`);
  for (const _ of ['first', 'again']) {
    expect(new DialectRequest(chat, URL, bytes).flaw?.reason).toBe('the body has more than 150000 unusual keys');
  }
});
