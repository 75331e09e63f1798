import fc from 'fast-check';
import { expect, it } from 'vitest';
import { placeholderFor } from '../../src/credentials/placeholder.ts';
import { dialectFor } from '../../src/dialects/index.ts';
import { DialectRequest } from '../../src/dialects/request/request.ts';
import { DIALECTS, pathOf, requestBody, scriptedReply } from '../support/wire.ts';
import { GITHUB, random } from './made-up.ts';

const VALUES = new Map([
  [placeholderFor('github_token', random(16, 'a')), GITHUB],
  [placeholderFor('password', random(16, 'b')), 'pä$&ß<w0rd>'],
]);
const [ONE, OTHER] = VALUES.keys();
const restored = (text: string) => [...VALUES].reduce((rest, [from, to]) => rest.replaceAll(from, () => to), text);
const text = fc.array(fc.constantFrom(ONE, OTHER, ONE.slice(0, 20), 'U', 'é "\\\n', ' ', 'a1'), { maxLength: 8 });
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1, maxLength: 6 });

function* cut<Whole extends { length: number; slice(from: number, to: number): Whole }>(whole: Whole, sizes: number[]) {
  for (let at = 0, index = 0; at < whole.length; at += sizes[index++ % sizes.length]) {
    yield whole.slice(at, at + sizes[index % sizes.length]);
  }
}

/** Repeats an event that streams text, each time with a piece of that text. */
function inPieces(event: string, sizes: number[]): string[] {
  const [whole, key, json] =
    /"(content|text|delta|arguments|partial_json|response)":("(?:[^"\\]|\\.)+")/.exec(event) ?? [];
  if (!whole || /\.done|\.completed/.test(event)) return [event];
  return [...cut(JSON.parse(json), sizes)].map((piece) =>
    event.replace(whole, () => `"${key}":${JSON.stringify(piece)}`),
  );
}

function requestIn(name, stream: boolean) {
  const [path, query = ''] = pathOf(name, { stream }).split(/(?=\?)/);
  const body = requestBody(name, { model: 'tiny', stream, turns: [{ role: 'person', text: 'hi' }] });
  return new DialectRequest(dialectFor(path.toLowerCase()), { path, query }, Buffer.from(JSON.stringify(body)));
}

function through(request: DialectRequest, chunks: Iterable<Buffer>): Buffer {
  const restorer = request.restorer(VALUES);
  return Buffer.concat([...[...chunks].map((chunk) => restorer.push(chunk)), restorer.end()]);
}

it.each(DIALECTS)('$name: however a reply is cut, the client gets what it would with no masking', ({ name }) => {
  const property = fc.property(fc.boolean(), text, text, sizes, sizes, (stream, said, command, pieces, packets) => {
    const request = requestIn(name, stream);
    const bytesOf = (change: (text: string) => string) => {
      const calls = [{ id: 'call_1', name: 'bash', arguments: JSON.stringify({ command: change(command.join('')) }) }];
      const { chunks } = scriptedReply(name, { model: 'tiny', stream, text: change(said.join('')), calls });
      return Buffer.from((stream ? chunks.flatMap((event) => inPieces(event, pieces)) : chunks).join(''));
    };
    const read = (bytes: Buffer) => {
      const reader = request.readReply();
      reader.push(bytes);
      reader.end();
      const { text, calls, state } = reader.facts();
      return { text, calls, state };
    };
    const unmasked = bytesOf(restored);
    expect(read(through(request, cut(bytesOf(String), packets)))).toEqual(read(unmasked));
    expect(String(through(request, cut(unmasked, packets)))).toBe(String(unmasked));
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

const sse = (...events: object[]) => events.map((event) => Buffer.from(`data: ${JSON.stringify(event)}\n\n`));

it('keeps calls apart whose pieces come in turn, and holds up only what it must', () => {
  const piece = (index: number, text: string) => ({
    choices: [{ delta: { tool_calls: [{ index, function: { arguments: text } }] } }],
  });
  const restorer = requestIn('chat', true).restorer(VALUES);
  const events = sse(
    piece(0, 'x'),
    piece(0, ONE.slice(0, 9)),
    piece(1, OTHER.slice(0, 30)),
    piece(0, ONE.slice(9)),
    piece(1, OTHER.slice(30)),
  );
  const released = events.map((event) => String(restorer.push(event)).match(/(?<="arguments":")[^"]*/g));
  expect(released).toEqual([['x'], null, null, [GITHUB], [VALUES.get(OTHER), '', '']]);
});

it('does not hold up the rest of a reply behind a text that ends like the start of a placeholder', () => {
  const block = sse({ index: 0, delta: { text: 'on the GPU' } }, { type: 'content_block_stop', index: 0 });
  expect(requestIn('messages', true).restorer(VALUES).push(Buffer.concat(block))).toEqual(Buffer.concat(block));
  const deltas = [{ reasoning_content: 'on the GPU' }, ...Array(110).fill({ content: 'word' })];
  const answer = Buffer.concat(sse(...deltas.map((delta) => ({ choices: [{ delta }] }))));
  expect(String(requestIn('chat', true).restorer(VALUES).push(answer))).toBe(String(answer));
});

it('restores a placeholder that comes after very many events in one chunk', () => {
  const texts = [...Array(1100).fill('word'), ONE.slice(0, 9), ONE.slice(9)];
  const chunk = Buffer.concat(sse(...texts.map((response) => ({ response }))));
  expect(String(through(requestIn('chat', true), [chunk]))).toContain(GITHUB);
});

it('leaves reasoning that will be signed, and every number, as they are', () => {
  const thinking = sse({ type: 'content_block_delta', index: 0, delta: { type: 'thinking_delta', thinking: ONE } });
  expect(through(requestIn('messages', true), thinking)).toEqual(thinking[0]);
  const document = (value: string) =>
    `{\n  "content": [{"input": {"id": 12345678901234567890, "key": "${value}"}}]\n}\n`;
  expect(String(through(requestIn('messages', false), [Buffer.from(document(ONE))]))).toBe(document(GITHUB));
});
