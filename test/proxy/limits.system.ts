import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { MAX_VALUES } from '../../src/dialects/json/scan.ts';
import { startTestProxy } from '../support/proxy.ts';
import {
  CHAT,
  chatBody,
  dial,
  MODES,
  SSE,
  STREAMED,
  sayOk,
  send,
  startManual,
  startPair,
  startRawServer,
} from './support.ts';

const MB = 1024 * 1024;
const enforcing = { mode: 'enforce' };
const callEvent = (args: string) =>
  `data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"name":"f","arguments":"${args}"}}]}}]}\n\n`;

function withMemory(bytes: number) {
  const memory = vi.spyOn(process, 'constrainedMemory').mockReturnValue(bytes);
  onTestFinished(() => memory.mockRestore());
}

/** How many pieces a plain server of Node's gets this request's body in. */
async function piecesOf(wire: string) {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  let pieces = 0;
  const ended = new Promise((resolve) =>
    server.on('request', (request) => request.on('data', () => pieces++).on('end', resolve)),
  );
  dial(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, wire);
  await ended;
  return pieces;
}

describe('a request', () => {
  it('of over a million values is refused, and one of fewer is served', async () => {
    const { proxy } = await startPair(enforcing);
    const ask = (count: number) => send(proxy.url, CHAT, { body: chatBody({ context: Array(count).fill(0) }) });
    const refused = await ask(MAX_VALUES);
    expect([refused.status, refused.json().error.message]).toEqual([400, expect.stringContaining('values')]);
    expect((await ask(MAX_VALUES - 100)).status).toBe(200);
  });

  it('with a huge key over a long list is served', async () => {
    const { proxy } = await startPair(enforcing);
    // Decoding the key for each item would take hours.
    const body = chatBody({ ['K'.repeat(4 * MB)]: [Array(500_000).fill(0), Array(10_000).fill('x'.repeat(256))] });
    expect((await send(proxy.url, CHAT, { body })).text).toContain('Done.');
  });

  it('in countless tiny chunks gets 400, unless this Node joins them itself', async () => {
    const { proxy } = await startPair();
    const head = `POST ${CHAT} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n`;
    const inBytes = (body: string) => `${head}${body.replace(/./g, '1\r\n$&\r\n')}0\r\n\r\n`;
    const expected =
      (await piecesOf(inBytes('ab'))) === 2 ? /^HTTP\/1.1 400 .*request_fragmented/s : /^HTTP\/1.1 200 .*Done/s;
    const { text } = dial(proxy.url, inBytes(chatBody().padEnd(250_001)));
    await expect.poll(text, { timeout: 25_000 }).toMatch(expected);
  });

  it('that is small is served while large ones fill the memory', async () => {
    withMemory(32 * MB);
    const { proxy, nextResponse } = await startManual({ limits: { body: '3MB' } });
    const ask = (bytes: number) => send(proxy.url, CHAT, { body: chatBody().padEnd(bytes) });
    // The text of each counts twice.
    const answers = [ask(1.15 * MB), ask(1.15 * MB), ask(1.15 * MB)];
    const open = [await nextResponse(), await nextResponse(), await nextResponse()];
    expect((await ask(1.05 * MB)).status).toBe(503);
    answers.push(ask(MB / 2));
    for (const response of [...open, await nextResponse()]) response.end('{}');
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
  });

  it('that inflates too far does not fail those that wait behind it', async () => {
    const { proxy } = await startPair({ ...enforcing, limits: { body: '64KB' } }, sayOk);
    const headers = { 'content-encoding': 'gzip' };
    const ask = async (size: number) =>
      (await send(proxy.url, CHAT, { body: gzipSync(chatBody().padEnd(size)), headers })).status;
    expect(await Promise.all([MB, 0, MB, 0].map(ask))).toEqual([413, 200, 413, 200]);
  });
});

describe('a reply', () => {
  it('that is held takes room, and gets 503 when there is none', async () => {
    withMemory(16 * MB);
    const { proxy } = await startPair({ ...enforcing, limits: { body: '1MB' } }, ({ headers }, response) =>
      response.end(JSON.stringify({ padding: 'x'.repeat(Number(headers['x-size'])) })),
    );
    const ask = (size: number) => send(proxy.url, CHAT, { body: chatBody(), headers: { 'x-size': size } });
    expect((await ask(2 * MB)).json().error.code).toBe('proxy_busy');
    for (let round = 0; round < 3; round++) expect((await ask(MB)).status).toBe(200);
  });

  it('is served while a rival that found no room gives way', async () => {
    withMemory(16 * MB);
    const reply = JSON.stringify({ padding: 'x'.repeat(MB) });
    const { proxy } = await startPair({ ...enforcing, limits: { body: '1MB' } }, (_, response) => response.end(reply));
    const answers = await Promise.all(Array.from({ length: 12 }, () => send(proxy.url, CHAT, { body: chatBody() })));
    expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200, 503]));
  });

  it.each([
    ['ls', undefined],
    ['git reset --hard', 'guard_block'],
  ])('with millions of token probabilities has its call of `%s` judged', async (command, refusal) => {
    const tokens = Array(150_000).fill({ token: ']}"\\', logprob: -0.5, bytes: [93, 125, 34, 92] });
    const call = { id: 'c', function: { name: 'bash', arguments: JSON.stringify({ command }) } };
    const choice = { logprobs: { content: tokens }, message: { tool_calls: [call] } };
    const reply = JSON.stringify({ choices: [choice], prompt_logprobs: [{}] });
    const { proxy } = await startPair(enforcing, (_, response) => response.end(reply));
    const { headers, text } = await send(proxy.url, CHAT, { body: chatBody() });
    expect([headers['x-uhaa-refusal'], text === reply]).toEqual([refusal, !refusal]);
  });

  it('that inflates to nothing is not held without end', async () => {
    const emptyBlocks = Buffer.from('000000ffff'.repeat(7 * MB), 'hex');
    const { proxy } = await startPair(enforcing, (_, response) =>
      response
        .writeHead(200, { 'content-encoding': 'gzip' })
        .write(Buffer.concat([gzipSync('').subarray(0, 10), emptyBlocks])),
    );
    expect((await send(proxy.url, CHAT, { body: chatBody() })).headers['x-uhaa-refusal']).toBe('ambiguous_request');
  });

  it.each([
    ['millions of values', `data: {"choices":[${'{},'.repeat(2 * MB)}{}]}\n\n`],
    ['over 16 MB', callEvent('x'.repeat(16 * MB))],
    ['a call among countless broken lines', `${'data: x\n'.repeat(1000)}${callEvent('{}')}`],
  ])('with an event of %s is withheld unread', async (_, event) => {
    const { proxy } = await startPair(enforcing, (_, response) => response.writeHead(200, SSE).end(event));
    const { text } = await send(proxy.url, CHAT, { body: STREAMED });
    expect(text).toContain('ambiguous_request');
    expect(text).not.toContain('tool_calls');
  });

  it.each(['\n', '\r'])('with a call between long comments that end in %j has it judged', async (end) => {
    const event = `id: 1\n: "logprobs":[${end}${callEvent('{}').trim()}${end}:${'{},'.repeat(MB)}]\n\n`;
    const config = { ...enforcing, policy: { tools: { deny: ['*'] } } };
    const reply = `${event}data: [DONE]\n\n`;
    const { proxy } = await startPair(config, (_, response) => response.writeHead(200, SSE).end(reply));
    const { text } = await send(proxy.url, CHAT, { body: STREAMED });
    expect(text).toContain('tool_scope_violation');
    expect(text).not.toContain('tool_calls');
  });

  describe.each([
    ['/api/chat', (line: string, rest: string) => `{"logprobs":[\n${line}\n${rest}]}\n`],
    [CHAT, (line: string, rest: string) => `data: {"logprobs":[\ndata: ${line}\ndata: ${rest}]}\n\n`],
  ])('on %s, whose sound JSON has a line that is a call by itself,', (path, wrap) => {
    const said = { tool_calls: [{ function: { name: 'denied', arguments: {} } }] };
    const line = JSON.stringify(
      path === CHAT ? { choices: [{ delta: said, finish_reason: 'stop' }] } : { message: said, done: true },
    );
    it.each([
      ['tool_scope_violation', ''],
      ['ambiguous_request', ' '.repeat(16 * MB)],
    ])('is withheld as %s', async (code, rest) => {
      const config = { ...enforcing, policy: { tools: { deny: ['denied'] } } };
      const { proxy } = await startPair(config, (_, response) => response.end(wrap(line, rest)));
      const { text } = await send(proxy.url, path, { body: STREAMED });
      expect(text).toContain(code);
      expect(text).not.toContain('tool_calls');
    });
  });

  it.each([
    '[\nA\n]',
    '[\nA\n  \n]',
    '[\nA,\nB\n]',
    '[\nA\n,\nB\n]',
    '[\nA\n,\nA\n]',
    '[{"x":\nA\n}]',
    '[\n{},{}\n,[\nA\n,\nB\n]]',
  ])('that lists documents as in %j has each call counted once', async (layout) => {
    const calling = (name: string) =>
      JSON.stringify({ choices: [{ message: { tool_calls: [{ function: { name, arguments: '{}' } }] } }] });
    const { proxy } = await startPair(enforcing, (_, response) => response.end(layout.replace(/[AB]/g, calling)));
    await send(proxy.url, CHAT, { body: STREAMED });
    await expect.poll(proxy.requests).toMatchObject([{ calls: layout.match(/[AB]/g)?.map((name) => ({ name })) }]);
  });

  it.each(MODES)('that the connection ends in the middle of a call has failed, in %s mode', async (mode) => {
    const cut = 'HTTP/1.1 200 OK\r\n\r\n{"choices":[{"message":{"tool_calls":[{"function":{"na';
    const upstream = await startRawServer((socket) => socket.end(cut));
    const proxy = await startTestProxy({ mode, upstream: upstream.url });
    const answer = await send(proxy.url, CHAT, { body: chatBody() }).catch(() => ({ status: 'broken' }));
    expect(answer.status).toBe(mode === 'enforce' ? 502 : 'broken');
  });
});
