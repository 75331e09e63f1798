import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { DialectName } from '../../src/dialects/types.ts';
import { cuts, feed, REFUSAL, readWhole, SEEDED } from '../dialects/reading.ts';

const reference = process.env.UHAA_REFERENCE;
if (!reference) throw new Error('Set UHAA_REFERENCE to the folder of reference material.');
const folder = join(reference, 'wire', 'replies');

const ROUTES: Record<string, DialectName> = {
  'chat-completions': 'chat',
  responses: 'responses',
  messages: 'messages',
  'api-chat': 'ollama-chat',
  'api-generate': 'ollama-generate',
};

const counted = (input: number, cachedInput: number, output: number) => ({
  input,
  cachedInput,
  output,
  estimated: false,
});
const ollamaCall = {
  servedModel: 'tinytool',
  text: 'Running it. Now.\n',
  calls: [{ name: 'bash', arguments: '{"command":"echo hello"}' }],
  usage: counted(123, 0, 10),
};
const llamacppCall = {
  ...ollamaCall,
  servedModel: 'my-alias',
  calls: [{ name: 'bash', arguments: '{"command": "echo hello"}' }],
  usage: counted(237, 236, 10),
};
const threeLetters = expect.stringMatching(/^.{3}$/);
const ollamaText = { servedModel: 'tiny', text: threeLetters, usage: counted(4, 0, 3) };
const llamacppText = { servedModel: 'tiny.gguf', text: threeLetters, usage: counted(25, 24, 3) };
const notFound = { servedModel: undefined, text: '', state: 'failed' };

const EXPECTED: Record<string, object> = {
  'llamacpp.chat-completions.json-tool': llamacppCall,
  'llamacpp.chat-completions.stream-tool': { ...llamacppCall, usage: counted(237, 0, 10) },
  'llamacpp.chat-completions.stream-usage': llamacppText,
  'llamacpp.chat-completions.stream': { ...llamacppText, usage: { input: 25, output: 3, estimated: false } },
  'llamacpp.chat-completions.unknown-model': llamacppText,
  'llamacpp.messages.stream-tool': llamacppCall,
  'llamacpp.responses.stream-tool': { ...llamacppCall, id: expect.stringMatching(/^resp_/) },
  'ollama.api-chat.json': { ...ollamaText, servedModel: 'tiny:latest' },
  'ollama.api-chat.stream-tool': ollamaCall,
  'ollama.api-chat.unknown-model': notFound,
  'ollama.api-generate.stream': ollamaText,
  'ollama.chat-completions.json-tool': ollamaCall,
  'ollama.chat-completions.json': ollamaText,
  'ollama.chat-completions.stream-tool': ollamaCall,
  'ollama.chat-completions.stream-usage': ollamaText,
  'ollama.chat-completions.stream': { ...ollamaText, usage: { output: 3, estimated: true } },
  'ollama.chat-completions.unknown-model': notFound,
  'ollama.messages.stream-tool': ollamaCall,
  'ollama.responses.stream-tool': { ...ollamaCall, id: expect.stringMatching(/^resp_/) },
};

const recordings = readdirSync(folder).flatMap((file) => {
  const name = ROUTES[file.split('.')[1] ?? ''];
  const [, head = '', body = ''] = /^(.*?)\r?\n\r?\n(.*)$/s.exec(readFileSync(join(folder, file), 'utf8')) ?? [];
  return name ? [{ title: file.replace('.http', ''), name, body, stream: /event-stream|ndjson/.test(head) }] : [];
});

it('expects something of every recorded generation', () => {
  expect(recordings.map(({ title }) => title).sort()).toEqual(Object.keys(EXPECTED).sort());
});

describe.each(recordings)('$title', ({ title, name, body, stream }) => {
  it.each([false, true])('gives its facts and its bytes however it is cut (hold: %s)', (hold) => {
    const reading = { stream, hold, extra: { store: true } };
    const whole = readWhole(name, [body], reading);
    expect(whole).toMatchObject({ state: 'finished', unreadable: false, calls: [], ...EXPECTED[title] });
    expect(whole.passed + whole.held).toBe(body);
    expect(hold ? whole.passed : whole.held).not.toMatch(/echo|"tool_calls"|"tool_use"|function_call/);
    fc.assert(
      fc.property(cuts(body), (chunks) => {
        expect(readWhole(name, chunks, reading)).toEqual(whole);
      }),
      SEEDED,
    );
  });

  if (!title.endsWith('stream-tool')) return;

  it('can be ended with its text, the refusal and no call', () => {
    const { hold, passed } = feed(name, [body], { hold: true });
    expect(readWhole(name, [passed, hold.refuse(REFUSAL)])).toMatchObject({
      text: expect.stringMatching(/^Running it\. Now\.\n+\[uhaa\]/),
      calls: [],
      state: 'finished',
    });
  });
});
