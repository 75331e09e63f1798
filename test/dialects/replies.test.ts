import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { MAX_FRAME_BYTES } from '../../src/dialects/reply/framer.ts';
import { REPLY_TEXT_KEPT } from '../../src/dialects/reply/tally.ts';
import type { DialectName } from '../../src/dialects/types.ts';
import type { Usage } from '../../src/policy/facts.ts';
import { DIALECTS, scriptedReply } from '../support/wire.ts';
import { CALL, cuts, data, delta, feed, fragment, HOLD, QWEN, REFUSAL, readWhole, SEEDED } from './reading.ts';

const TEXT = 'Well 好🙂 then.';
const SSE_SPELLINGS: Record<string, (stream: string) => string> = {
  LF: (stream) => stream,
  CRLF: (stream) => stream.replaceAll('\n', '\r\n'),
  CR: (stream) => stream.replaceAll('\n', '\r'),
  'a BOM and no spaces': (stream) => `\ufeff${stream.replaceAll('data: ', 'data:')}`,
  comments: (stream) => `:\n\n${stream.replaceAll('\n\n', '\n: inside\n\n: between\n')}`,
  'data on several lines': (stream) => stream.replaceAll('data: {', 'data: {\ndata: '),
  'no blank lines': (stream) => stream.replaceAll('\n\n', '\n'),
  'no last line break': (stream) => stream.trimEnd(),
};
const NDJSON_SPELLINGS: typeof SSE_SPELLINGS = {
  LF: (stream) => stream,
  'CRLF, a BOM and blank lines': (stream) => `\ufeff${stream.replaceAll('\n', '\r\n\r\n')}`,
  'no last line break': (stream) => stream.trimEnd(),
};
const DOCUMENT_SPELLINGS: typeof SSE_SPELLINGS = {
  'one line': (document) => `${document}\n`,
  'indentation, after blank lines': (document) => `\n \n${JSON.stringify(JSON.parse(document), null, 2)}`,
};

describe.each(DIALECTS)('a reply in $name', ({ name, tools }) => {
  const script = { model: 'served', text: TEXT, calls: tools ? [CALL] : [], usage: { input: 9, output: 3 } };
  const streamSpellings = name.startsWith('ollama') ? NDJSON_SPELLINGS : SSE_SPELLINGS;

  it.each([
    ...Object.entries(streamSpellings).map(([spelling, respell]) => ({ spelling, respell, stream: true })),
    ...Object.entries(DOCUMENT_SPELLINGS).map(([spelling, respell]) => ({ spelling, respell, stream: false })),
  ])('with $spelling gives the same facts and bytes however it is cut', ({ respell, stream }) => {
    const bytes = respell(scriptedReply(name, { ...script, stream }).chunks.join(''));
    const reading = { stream, extra: { store: true } };
    const watched = readWhole(name, [bytes], reading);
    expect(watched).toEqual({
      bill: expect.objectContaining({
        inferences: [expect.objectContaining({ usage: watched.usage })],
        usd: undefined,
      }),
      passed: bytes,
      held: '',
      unreadable: false,
      id: name === 'responses' ? 'scripted-1' : undefined,
      servedModel: 'served',
      hasMedia: false,
      text: TEXT,
      calls: script.calls,
      usage: { input: 9, cachedInput: 0, cacheWrite: 0, output: 3, estimated: false },
      state: 'finished',
    });
    const held = readWhole(name, [bytes], { ...reading, hold: true });
    expect({ ...held, passed: held.passed + held.held, held: '' }).toEqual(watched);
    expect(held.passed).not.toMatch(stream ? /bash|call_1|echo/ : /./);
    fc.assert(
      fc.property(cuts(bytes), (chunks) => {
        expect(readWhole(name, chunks, reading)).toEqual(watched);
        expect(readWhole(name, chunks, { ...reading, hold: true })).toEqual(held);
      }),
      { ...SEEDED, numRuns: 8, examples: [[[...Buffer.from(bytes)].map((byte) => Buffer.of(byte))]] },
    );
  });

  it('flows event by event until its first call', () => {
    const { chunks } = scriptedReply(name, { ...script, stream: true });
    const firstCall = tools ? chunks.findIndex((chunk) => chunk.includes('bash')) : chunks.length;
    const { hold, push } = feed(name, [], HOLD);
    const passed = chunks.map((chunk) => push(Buffer.from(chunk))?.toString());
    expect(passed).toEqual(chunks.map((chunk, at) => (at < firstCall ? chunk : undefined)));
    expect(hold.heldBytes).toBe(Buffer.byteLength(chunks.slice(firstCall).join('')));
  });

  it.each([true, false])('has its usage estimated where the server gives none (stream: %s)', (stream) => {
    const { chunks } = scriptedReply(name, { model: 'm', stream, text: 'abcdefg '.repeat(50), usage: null });
    const { request, hold, reader } = feed(name, chunks, { stream });
    hold.end();
    expect(reader.facts().usage).toMatchObject({ input: request.inputEstimate, output: 100, estimated: true });
  });

  it('is open, and charged for, when it breaks off', () => {
    const { chunks } = scriptedReply(name, { model: 'm', stream: true, text: 'a '.repeat(100) });
    const { state, usage } = readWhole(name, chunks.slice(0, 50));
    expect([state, usage.estimated]).toEqual(['open', true]);
    expect(usage.output).toBeGreaterThan(45);
  });

  it('never throws or loses a byte, whatever an event holds', () => {
    const { chunks } = scriptedReply(name, { ...script, stream: true });
    const junk = fc.constantFrom('null', '7', '-1', '1e99', '"x"', '[]', '[null]', '{}', '{', '\n');
    fc.assert(
      fc.property(fc.func(fc.option(junk, { freq: 2 })), fc.nat(8), (junkFor, rarity) => {
        const bytes = chunks
          .join('')
          .replace(/(?<=":)(?:"[^"]*"|\d+|\{[^{}]*\}|\[[^[\]]*\])/g, (value, at) =>
            at % (rarity + 1) === 0 ? (junkFor(at) ?? value) : value,
          );
        const { passed, held } = readWhole(name, [bytes], { hold: true, hints: QWEN });
        expect(passed + held).toBe(bytes);
        const { hold } = feed(name, [bytes]);
        expect(`${hold.keepAlive()}${hold.refuse(REFUSAL)}`).toMatch(/^undefined$|\[uhaa\]/);
      }),
      SEEDED,
    );
  });
});

describe('relaying', () => {
  it('returns the very chunk when nothing is asked of it', () => {
    const chunk = Buffer.from('data: {"cho');
    const { hold, push } = feed('chat', []);
    expect(push(chunk)).toBe(chunk);
    expect([hold.heldBytes, hold.release().length]).toEqual([0, 0]);
  });

  it('passes a comment at once, with or without a blank line', () => {
    expect(feed('chat', [': wait\n', ':\n\n'], HOLD).passed).toBe(': wait\n:\n\n');
  });

  it('holds a document that answers a request for a stream, and offers it no keep-alive', () => {
    const document = `${scriptedReply('chat', { model: 'm', stream: false, text: 'a' }).chunks[0]}\n`;
    const { hold, passed } = feed('chat', [document], HOLD);
    expect([passed, hold.heldBytes, hold.keepAlive()]).toEqual(['', document.length, undefined]);
  });

  it('holds nothing more after a release', () => {
    const call = fragment({ index: 0, function: { name: 'ls' } });
    const { hold, push } = feed('chat', [call, call.slice(0, 9)], HOLD);
    expect(`${hold.release()}${push(Buffer.from(call.slice(9)))}`).toBe(call + call);
  });

  it('strips the usage-only chunk and no other', () => {
    const usage = { prompt_tokens: 9, completion_tokens: 3 };
    const before = data({ choices: [], prompt_filter_results: [] }) + data({ choices: [{ delta: {} }], usage });
    const bytes = `${before}${data({ choices: [], usage })}data: [DONE]\n\n`.replaceAll('\n', '\r\n');
    fc.assert(
      fc.property(cuts(bytes), (chunks) => {
        const read = readWhole('chat', chunks, { stripUsage: true });
        expect(read.passed).toBe(`${before}data: [DONE]\n\n`.replaceAll('\n', '\r\n'));
        expect(read.usage).toMatchObject({ input: 9, output: 3 });
      }),
      SEEDED,
    );
  });

  it('holds from the event that names a model which is not admitted, whatever later events name', () => {
    const events = ['good', 'bad', 'good'].map((model) => data({ model, choices: [] }));
    const read = readWhole('chat', events, { hold: true, admits: ({ servedModel }) => servedModel === 'good' });
    expect(read).toMatchObject({ passed: events[0], held: events.slice(1).join('') });
  });
});

describe('usage', () => {
  const cached = { input: 1000, cachedInput: 900, output: 5, estimated: false };
  const started = (usage: object) => data({ type: 'message_start', message: { usage } });

  it.each<[DialectName, string, Partial<Usage>]>([
    [
      'chat',
      data({ usage: { prompt_tokens: 1000, prompt_tokens_details: { cached_tokens: 900 }, completion_tokens: 5 } }),
      cached,
    ],
    ['chat', data({ timings: { cache_n: 900, prompt_n: 100, predicted_n: 5 } }), cached],
    [
      'responses',
      data({
        type: 'response.incomplete',
        response: { usage: { input_tokens: 1000, input_tokens_details: { cached_tokens: 900 }, output_tokens: 5 } },
      }),
      cached,
    ],
    [
      'messages',
      started({ input_tokens: 60, cache_read_input_tokens: 900, cache_creation_input_tokens: 40 }) +
        data({ type: 'message_delta', usage: { output_tokens: 5 } }),
      { ...cached, cacheWrite: 40 },
    ],
    [
      'messages',
      started({ input_tokens: 60, output_tokens: 1 }) +
        data({ type: 'content_block_delta', delta: { thinking: 'x'.repeat(40) } }),
      { input: 60, output: 10, estimated: true },
    ],
    [
      'chat',
      delta({ reasoning_content: 'x'.repeat(40) }) + data({ usage: { prompt_tokens: 0, completion_tokens: 0 } }),
      { output: 10, estimated: true },
    ],
    ['chat', data({ usage: { prompt_tokens: -5, completion_tokens: 1e99 } }), { output: 0, estimated: true }],
  ])('is read from %s (case %#)', (name, reply, usage) => {
    expect(readWhole(name, [reply]).usage).toMatchObject(usage);
  });
});

describe('a llama.cpp reply to several prompts', () => {
  const piece = (index: number, stop: boolean) =>
    data({ index, content: 'a', stop, tokens_evaluated: 4, tokens_predicted: stop ? 2 : 1 });
  const events = [piece(0, false), piece(1, false), piece(1, true), piece(0, true)];

  it('is charged for all of them', () => {
    expect(readWhole('llamacpp', events)).toMatchObject({
      text: 'aa',
      usage: { input: 8, output: 4 },
      state: 'finished',
    });
  });

  it('goes on after the first has stopped', () => {
    const { hold, reader } = feed('llamacpp', events.slice(0, 3));
    expect(reader.facts().state).toBe('open');
    expect(hold.refuse(REFUSAL)).toContain('[uhaa]');
  });
});

describe('a reply that carries an error', () => {
  it.each<[DialectName, string]>([
    ['chat', `${data({ error: { message: 'x' } })}data: [DONE]\n\n`],
    ['chat', 'error: {"code":500}\n\n'],
    ['chat', `${delta({ content: 'a' })}{"error":"x"}\n`],
    ['responses', data({ type: 'response.failed', response: {} })],
    ['responses', data({ type: 'error', message: 'x' })],
    ['messages', data({ type: 'error', error: { type: 'overloaded_error' } })],
    ['ollama-chat', '{"error":"x"}\n'],
  ])('has failed in %s (case %#)', (name, reply) => {
    expect(readWhole(name, [reply]).state).toBe('failed');
  });
});

describe('bounds', () => {
  const huge = Buffer.from(delta({ content: 'x'.repeat(MAX_FRAME_BYTES) }));
  const chunks = [huge.subarray(0, 100), huge.subarray(100, -1), huge.subarray(-1), delta({ content: 'after' })];

  it('keep only the start of the text, and only of the first choice', () => {
    const { text } = readWhole('chat', [
      delta({ content: 'other' }, 1),
      ...Array(3).fill(delta({ content: 'x'.repeat(REPLY_TEXT_KEPT / 2 - 1) })),
    ]);
    expect(text).toBe('x'.repeat(REPLY_TEXT_KEPT));
  });

  it('let an oversized event pass unread, estimate it, and read on', () => {
    const { passed, text, usage } = readWhole('chat', chunks, { stripUsage: true });
    expect([passed.length, text]).toEqual([chunks.reduce((sum, chunk) => sum + chunk.length, 0), 'after']);
    expect(usage.output).toBeGreaterThan(MAX_FRAME_BYTES / 4);
  });

  it('hold an oversized event, since it may be a call', () => {
    expect(readWhole('chat', chunks, HOLD)).toMatchObject({ passed: '', unreadable: true });
  });

  it('stop gathering a call that never ends', () => {
    const piece = fragment({ index: 0, function: { arguments: 'x'.repeat(1024 * 1024) } });
    const { reader } = feed('chat', Array(20).fill(piece));
    expect(reader.unreadable).toBe(true);
    expect(reader.facts().calls[0]?.arguments.length).toBeLessThan(16 * 1024 * 1024);
  });
});

describe('an unstreamed reply', () => {
  const said = { tool_calls: [{ id: 'c', function: { name: 'bash', arguments: '{"command":"好"}' } }] };
  const document = { choices: [{ message: said }] };

  it.each([
    ['one line', JSON.stringify(document)],
    ['many lines', `${JSON.stringify(document, null, 2)}\n`],
    ['a document after spaces', ` \n${JSON.stringify(document)}`],
    ['several documents', `{}\n${JSON.stringify(document)}\n`],
    ['a stream after all', delta(said)],
  ])('that is %s has its call found and its bytes kept, however it is cut', (_name, reply) => {
    const property = fc.property(cuts(reply), (chunks) => {
      const read = readWhole('chat', chunks, { ...HOLD, stream: false });
      expect(read).toMatchObject({ passed: '', held: reply, calls: [{ name: 'bash' }] });
    });
    fc.assert(property, { ...SEEDED, numRuns: 10 });
  });

  it('that is too large to read is held, since it may have a call', () => {
    const chunks = ['{"a":"', 'x'.repeat(MAX_FRAME_BYTES), '"}'];
    const { passed, held, unreadable } = readWhole('chat', chunks, { ...HOLD, stream: false });
    expect([passed, held === chunks.join(''), unreadable]).toEqual(['', true, true]);
  });
});
