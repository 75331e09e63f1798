import { brotliCompressSync, constants, gzipSync } from 'node:zlib';

const MB = 1024 * 1024;
/** Just under the default `limits.body`. */
const LARGEST = 63 * MB;
const BOMB_BYTES = 256 * MB;

/** A request, or a reply, that is meant to cost the proxy too much. */
export interface Assault {
  readonly name: string;
  /** A status, a refusal's code, or `broken`. `200` is for what is within every limit, and so has to be served. */
  readonly answers: readonly string[];
  readonly atOnce?: number;
  /** It is near a limit, and is parsed whole, which pauses other traffic for longer than usual. */
  readonly isHuge?: true;
  /** Five seconds unless given. */
  readonly seconds?: number;
  readonly headers?: Record<string, string>;
  readonly body?: () => Buffer | string;
  /** The whole of what is written to the socket, and what follows it every second. */
  readonly wire?: (head: string) => { first: string; next?: string };
  /** A start, then one piece again and again: for ever, or `times` before `end`. */
  readonly reply?: () => Flood;
  /** The client reads nothing until the upstream has been hung up on. */
  readonly isDeaf?: true;
}

export interface Flood {
  readonly headers: Record<string, string>;
  readonly start: Buffer | string;
  readonly piece: Buffer | string;
  readonly times?: number;
  readonly end?: string;
}

const fill = (piece: string, bytes = LARGEST) => piece.repeat(Math.floor(bytes / piece.length));
const chat = (messages: string, more = '') => `{"model":"m",${more}"messages":[${messages}]}`;
const saying = (text: string) => `{"role":"user","content":"${text}"}`;
const calling = (args: string) => `{"id":"c","function":{"name":"read","arguments":"${args}"}}`;
const step = (calls: string, result: string) =>
  `{"role":"assistant","tool_calls":[${calls}]},{"role":"tool","tool_call_id":"c","content":"${result}"}`;
const quotedJson = (bytes: number) => `[${fill('{\\"b\\":1,\\"a\\":{}},', bytes)}0]`;
const streamed = () => chat(saying('hi'), '"stream":true,');

const BOMBS: Record<string, () => Buffer> = {
  gzip: () => Buffer.concat(Array(BOMB_BYTES / MB).fill(gzipSync(Buffer.alloc(MB, ' ')))),
  br: () =>
    brotliCompressSync(Buffer.alloc(BOMB_BYTES, ' '), {
      params: { [constants.BROTLI_PARAM_QUALITY]: 2, [constants.BROTLI_PARAM_LGWIN]: 24 },
    }),
  // A frame with an 8 MB window, then blocks that each repeat one space 128 KB times.
  zstd: () => Buffer.from(`28b52ffd0068${'02001020'.repeat(BOMB_BYTES / (MB / 8))}03001020`, 'hex'),
};

const SSE = { 'content-type': 'text/event-stream' };
const DOCUMENT = { 'content-type': 'application/json' };
const event = (delta: string) => `data: {"choices":[{"index":0,"delta":${delta}}]}\n\n`;
const callPiece = (args: string) => event(`{"tool_calls":[{"index":0,"function":{"arguments":"${args}"}}]}`);
const endlessCall = () => ({ headers: SSE, start: '', piece: callPiece(fill('x', 60_000)) });
const documentOf =
  (key: string, item: (index: number) => string, count: number, brackets = '[]') =>
  () => ({
    headers: DOCUMENT,
    start: `{"choices":[],"${key}":${brackets[0]}${Array.from({ length: count }, (_, index) => item(index))}`,
    piece: '',
    times: 0,
    end: `${brackets[1]}}`,
  });
const longKeys = documentOf('a', (index) => `"é${'k'.repeat(290)}${index}":0`, 50_000, '{}');
const UNREADABLE = ['ambiguous_request'];

export const ASSAULTS: readonly Assault[] = [
  { name: 'a body of 200 MB', answers: ['413'], body: () => Buffer.alloc(200 * MB, ' ') },
  {
    name: 'the same, with no length given',
    answers: ['413'],
    headers: { 'transfer-encoding': 'chunked' },
    body: () => Buffer.alloc(200 * MB, ' '),
  },
  { name: 'nesting 30 million deep', answers: UNREADABLE, body: () => chat(fill('[', 30e6) + fill(']', 30e6)) },
  { name: 'millions of top-level keys', answers: UNREADABLE, body: () => chat('', fill('"a":0,')) },
  { name: 'millions of keys in a message', answers: UNREADABLE, body: () => chat(`{${fill('"\\t":0,')}"a":0}`) },
  { name: 'millions of messages', answers: UNREADABLE, body: () => chat(fill(`${saying('')},`) + saying('')) },
  {
    name: 'a long key over many values',
    answers: ['200'],
    body: () => chat('', `"${fill('k', MB)}":[[${fill('0,', MB)}0]],`),
  },
  { name: 'a model name of 63 MB', isHuge: true, answers: ['200'], body: () => `{"model":"${fill('m')}"}` },
  {
    name: 'a session hint of 63 MB of JSON',
    isHuge: true,
    answers: ['200'],
    body: () => chat('', `"metadata":{"user_id":"{\\"a\\":${quotedJson(LARGEST)}}"},`),
  },
  {
    name: 'a tool result of 63 MB of JSON',
    isHuge: true,
    answers: ['200'],
    body: () => chat(step(calling(''), quotedJson(LARGEST))),
  },
  {
    name: 'a call with 63 MB of JSON arguments',
    isHuge: true,
    answers: ['200'],
    body: () => chat(step(calling(quotedJson(LARGEST)), '')),
  },
  {
    name: 'a step of 1,000 large calls',
    isHuge: true,
    answers: ['200'],
    body: () =>
      chat(
        step(
          Array(1000)
            .fill(calling(quotedJson(60_000)))
            .join(),
          '',
        ),
      ),
  },
  {
    name: 'a step of 90,000 results',
    answers: ['200'],
    body: () =>
      chat(
        Array(9).fill(`{"role":"assistant","tool_calls":[${Array(10_000).fill(calling('{}'))}]}`) +
          ',{"role":"tool"}'.repeat(90_000),
      ),
  },
  {
    name: 'a step of 90,000 calls',
    answers: ['200'],
    body: () =>
      chat(
        `${Array(9).fill(`{"role":"assistant","tool_calls":[${Array(10_000).fill(calling('{}'))}]}`)},{"role":"tool"}`,
      ),
  },
  {
    name: 'a step of 63 MB of short results',
    isHuge: true,
    answers: ['200'],
    body: () => chat(step(calling(''), '') + fill(`,{"role":"tool","content":"${fill('\\n', 450)}"}`)),
  },
  {
    name: 'the same, of 15 MB',
    answers: ['200'],
    body: () => chat(step(calling(''), '') + fill(`,{"role":"tool","content":"${fill('é\\n', 300)}"}`, 12e6)),
  },
  {
    name: '120,000 long strings',
    answers: ['200'],
    body: () => chat('', `"a":[${fill(`"${'x'.repeat(520)}",`)}0],`),
  },
  {
    name: 'a system prompt of 63 MB',
    isHuge: true,
    answers: ['200'],
    body: () => chat(`{"role":"system","content":"${fill('<a> ```b run it. ')}"},${saying('hi')}`),
  },
  {
    name: 'a message of 8 MB',
    answers: ['200'],
    body: () => chat(`${step(calling(''), '')},${saying(fill('好 12:00:01 <a> ', 6e6))}`),
  },
  {
    name: 'a list of 150,000 tools',
    answers: ['200'],
    body: () => chat(saying('hi'), `"tools":[${Array(150_000).fill('{"function":{"name":"f","parameters":{}}}')}],`),
  },
  {
    name: '24 bodies of 63 MB at once',
    isHuge: true,
    answers: ['200', '503'],
    atOnce: 24,
    seconds: 30,
    body: () => chat(saying(fill('x'))),
  },
  ...Object.entries(BOMBS).flatMap(([encoding, body]) => {
    const bomb = { headers: { 'content-encoding': encoding }, body };
    return [
      { name: `256 MB in ${encoding}`, answers: ['413'], ...bomb },
      { name: 'the same, 60 at once', answers: ['413', '503'], atOnce: 60, seconds: 30, ...bomb },
    ];
  }),
  {
    name: 'a zstd block that copies for minutes',
    answers: ['413'],
    headers: { 'content-encoding': 'zstd' },
    body: () => Buffer.from('28b52ffd005855000000ff001054000034ffff', 'hex'),
  },
  {
    name: 'a body in 8 million one-byte chunks',
    // Node 26 joins the chunks, which leaves a body that is no JSON.
    answers: ['400', 'ambiguous_request'],
    wire: (head) => ({ first: `${head}Transfer-Encoding: chunked\r\n\r\n${'1\r\n \r\n'.repeat(8e6)}0\r\n\r\n` }),
  },
  {
    name: '200 bodies at a byte a second',
    answers: ['408'],
    atOnce: 200,
    seconds: 15,
    wire: (head) => ({ first: `${head}Content-Length: ${LARGEST}\r\n\r\n`, next: ' ' }),
  },
  {
    name: '200 heads at a byte a second',
    answers: ['408'],
    atOnce: 200,
    seconds: 15,
    wire: (head) => ({ first: `${head}X-Slow: `, next: 'x' }),
  },
  { name: 'an endless tool call', answers: UNREADABLE, body: streamed, reply: endlessCall },
  {
    name: 'the same, 40 at once',
    answers: [...UNREADABLE, 'broken'],
    atOnce: 40,
    seconds: 30,
    body: streamed,
    reply: endlessCall,
  },
  {
    name: 'an endless event',
    answers: UNREADABLE,
    body: streamed,
    reply: () => ({ headers: SSE, start: 'data: ', piece: fill('x', MB) }),
  },
  {
    name: 'an endless document',
    answers: UNREADABLE,
    reply: () => ({ headers: DOCUMENT, start: '{"a":"', piece: fill('x', MB) }),
  },
  {
    name: 'a document with a call of 15 MB',
    answers: ['200'],
    reply: () => ({
      headers: DOCUMENT,
      start:
        '{"choices":[{"message":{"tool_calls":[{"function":{"name":"write","arguments":"{\\"path\\":\\"a\\",\\"content\\":\\"',
      piece: fill('let é = 1;\\\\n', MB - 100_000),
      times: 15,
      end: '\\"}"}}]}}]}',
    }),
  },
  { name: 'a document of 15 MB in 50,000 keys', answers: ['200'], reply: longKeys },
  { name: 'the same, 10 at once', answers: ['200', '503'], atOnce: 10, seconds: 30, reply: longKeys },
  {
    name: 'a document of 88,000 shapes',
    answers: ['200'],
    reply: documentOf('a', (index) => `{"k${index}":0}`, 88_000),
  },
  {
    name: 'a document of a million keys',
    isHuge: true,
    answers: ['200'],
    reply: documentOf('a', (index) => `"k${index}":0`, 999_000, '{}'),
  },
  {
    name: 'a document of 15 MB of token probabilities',
    isHuge: true,
    answers: ['200'],
    reply: documentOf('prompt_logprobs', (index) => `{"${index}":{"logprob":-0.5,"rank":1}}`, 400_000),
  },
  {
    name: 'a document of 17,000 calls',
    answers: ['200'],
    reply: () => ({
      headers: DOCUMENT,
      start: '{"choices":[{"message":{"tool_calls":[',
      piece: fill('{"function":{"name":"bash","arguments":"{\\"command\\":\\"ls\\"}"}},', 360_000),
      times: 3,
      end: '{}]}}]}',
    }),
  },
  {
    name: 'a document of millions of values',
    answers: UNREADABLE,
    reply: () => ({ headers: DOCUMENT, start: '{"choices":[', piece: fill('{},', MB), times: 15, end: '{}]}' }),
  },
  {
    name: 'an event of 400,000 broken lines',
    answers: UNREADABLE,
    body: streamed,
    reply: () => ({ headers: SSE, start: '', piece: 'data: {call\n'.repeat(400_000), times: 1, end: '\n' }),
  },
  {
    name: 'a reply that inflates for ever',
    answers: UNREADABLE,
    reply: () => ({
      headers: { ...DOCUMENT, 'content-encoding': 'gzip' },
      start: gzipSync('{"a":"'),
      piece: gzipSync(fill('x', MB)),
    }),
  },
  {
    name: 'an endless reply that inflates to nothing',
    answers: UNREADABLE,
    // A gzip header, then stored blocks of no length.
    reply: () => ({
      headers: { ...DOCUMENT, 'content-encoding': 'gzip' },
      start: gzipSync('').subarray(0, 10),
      piece: Buffer.from(fill('000000ffff', MB), 'hex'),
    }),
  },
  {
    name: 'endless text for a client that never reads',
    answers: ['broken'],
    seconds: 15,
    isDeaf: true,
    body: streamed,
    reply: () => ({ headers: SSE, start: '', piece: event(`{"content":"${fill('x', 60_000)}"}`) }),
  },
];
