import { setImmediate as nextTurn } from 'node:timers/promises';
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { sendReply } from '../support/model-server.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { DIALECTS, pathOf, requestBody, scriptedReply } from '../support/wire.ts';
import {
  begin,
  CHAT,
  chatBody,
  follow,
  GOVERNED,
  LAST_EVENTS,
  MODES,
  PASSAGES,
  SSE,
  STREAMED,
  sayOk,
  send,
  startManual,
  startPair,
  textEvent,
} from './support.ts';

const sharedPair = shareProxies();

const USAGE = 'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":3}}\n\n';
const EXACT_USAGE = { input: 9, output: 3, estimated: false };

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  it('forwards a body that parsing and writing again would change, under any content type', async () => {
    const { model, proxy } = await sharedPair({ mode }, sayOk);
    const body = `{ "model":"tiny", "messages":[{"role":"user","content":"\\u00e9é"}], "seed":12345678901234567890,
      "top_p":1.0, "logit_bias":{"9":1,"2":1}, "__proto__":{}, "chat_template_kwargs":{"enable_thinking":false} }\n`;
    const types = [
      'application/json',
      'text/plain; charset=utf-8',
      'application/x-www-form-urlencoded',
      'json',
      '',
      undefined,
    ];
    for (const type of types) {
      const headers = type === undefined ? {} : { 'content-type': type };
      expect((await send(proxy.url, path, { body, headers })).status).toBe(200);
    }
    expect(model.received.map((got) => [got.headers['content-type'], String(got.body)])).toEqual(
      types.map((type) => [type, body]),
    );
  });

  it('sends the headers, then each comment and event, before the next exists', async () => {
    const { proxy, nextResponse } = await startManual({ mode });
    const { response } = begin(proxy.url, path, { body: STREAMED, headers: { 'accept-encoding': 'gzip' } });
    const upstream = await nextResponse();
    upstream.writeHead(200, SSE).flushHeaders();
    const { headers } = await response;
    expect([headers['x-accel-buffering'], headers['content-encoding']]).toEqual(['no', undefined]);

    const client = follow(await response);
    let sent = '';
    for (const piece of [': keep-alive\n\n', textEvent('a'), ':\n\n', textEvent('b'), LAST_EVENTS]) {
      upstream.write(piece);
      sent += piece;
      await expect.poll(client.text).toBe(sent);
    }
    upstream.end();
    expect(await client.ended).toBe('cleanly');
  });

  it("relays the upstream's error as it came", async () => {
    const { model, proxy } = await sharedPair({ mode }, (_received, response) =>
      response.writeHead(429, { 'retry-after': '30' }).end('slow down'),
    );
    expect(await send(proxy.url, path, { body: STREAMED })).toMatchObject({
      status: 429,
      headers: { 'retry-after': '30' },
      text: 'slow down',
    });
    expect(model.received).toHaveLength(1);
  });

  it.each([
    ['gzip', gzipSync],
    ['deflate', deflateSync],
    ['br', brotliCompressSync],
  ])('relays a document in %s as it came', async (encoding, compress) => {
    const { chunks } = scriptedReply('chat', {
      model: 'tiny',
      stream: false,
      text: 'Hi.',
      usage: { input: 9, output: 3 },
    });
    const packed = compress(chunks.join(''));
    const headers = {
      'content-type': 'application/json',
      'content-encoding': encoding,
      'content-length': String(packed.length),
    };
    const { proxy } = await sharedPair({ mode }, (_received, response) => response.writeHead(200, headers).end(packed));
    expect(await send(proxy.url, path, { body: chatBody() })).toMatchObject({ headers, bytes: packed });
    await expect.poll(proxy.requests).toMatchObject(path === CHAT ? [{ usage: EXACT_USAGE }] : []);
  });
});

describe.each(GOVERNED)('$name', ({ mode }) => {
  it.each([
    ['the usual spelling', (events: string) => events],
    ['CRLF', (events: string) => events.replaceAll('\n', '\r\n')],
    ['no space after the colon', (events: string) => events.replaceAll('data: ', 'data:')],
  ])('reads and relays a stream that comes a byte at a time, in %s', async (_name, spell) => {
    const events = spell(textEvent('好🙂') + LAST_EVENTS.replace('data: [DONE]', `${USAGE}data: [DONE]`));
    const { proxy } = await startPair({ mode }, async (_received, response) => {
      response.writeHead(200, SSE);
      for (const byte of Buffer.from(events)) await nextTurn(response.write(Buffer.of(byte)));
      response.end();
    });
    const first = await send(proxy.url, CHAT, { body: STREAMED });
    expect(first.text).toBe(events);
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'completed', usage: EXACT_USAGE }]);

    // A conversation is known by the reply that it carries, so this shows that the proxy read the text right.
    const messages = ['hi', '好🙂', 'more'].map((content, turn) => ({
      role: turn === 1 ? 'assistant' : 'user',
      content,
    }));
    const second = await send(proxy.url, CHAT, { body: chatBody({ stream: true, messages }) });
    expect(second.headers['x-uhaa-session']).toBe(first.headers['x-uhaa-session']);
  });

  it('asks for an uncompressed reply, and still reads a gzipped stream as it flows', async () => {
    const { model, proxy, nextResponse } = await startManual({ mode });
    const answer = proxy.post(CHAT, STREAMED);
    const gzip = createGzip();
    gzip.pipe((await nextResponse()).writeHead(200, { ...SSE, 'content-encoding': 'gzip' }));
    gzip.write(textEvent('a'));
    gzip.flush();
    const reader = (await answer).body?.pipeThrough(new TextDecoderStream()).getReader();
    expect((await reader?.read())?.value).toBe(textEvent('a'));
    gzip.end(USAGE + LAST_EVENTS);
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'completed', usage: EXACT_USAGE }]);
    expect(model.received[0]?.headers['accept-encoding']).toBe('identity');
  });

  it('passes a reply in an encoding that it cannot read, and counts that', async () => {
    const { proxy } = await sharedPair({ mode }, (_received, response) =>
      response.writeHead(200, { 'content-encoding': 'lzma' }).end('opaque'),
    );
    expect((await send(proxy.url, CHAT, { body: chatBody() })).text).toBe('opaque');
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'completed', ungoverned: true }]);
  });
});

it.each(MODES)('passes every dialect unchanged both ways in %s mode', async (mode) => {
  const { model, proxy } = await sharedPair({ mode });
  for (const { name } of DIALECTS) {
    for (const stream of [true, false]) {
      const reply = scriptedReply(name, { model: 'tiny', stream, text: 'Two words.' });
      const body = JSON.stringify(
        requestBody(name, { model: 'tiny', stream, turns: [{ role: 'person', text: 'hi' }] }),
      );
      model.script = (_received, response) => sendReply(response, reply);
      expect((await send(proxy.url, pathOf(name, { stream }), { body })).text).toBe(reply.chunks.join(''));
      expect(String(model.received.at(-1)?.body)).toBe(body);
    }
  }
  await expect
    .poll(proxy.requests)
    .toMatchObject(Array(DIALECTS.length * 2).fill({ outcome: 'completed', usage: { input: 10, output: 5 } }));
});

it.each([true, false])('withholds a tool call from a gzipped reply (streamed: %s)', async (stream) => {
  const calls = [{ id: 'a', name: 'deploy', arguments: '{}' }];
  const { contentType, chunks } = scriptedReply('chat', { model: 'tiny', stream, text: 'Now.', calls });
  const { proxy } = await startPair(
    { mode: 'enforce', policy: { tools: { deny: ['deploy'] } } },
    (_received, response) =>
      response
        .writeHead(200, { 'content-type': contentType, 'content-encoding': 'gzip' })
        .end(gzipSync(chunks.join(''))),
  );
  const text = await (await proxy.post(CHAT, chatBody({ stream }))).text();
  expect([text.includes('tool_scope_violation'), text.includes('tool_calls')]).toEqual([true, false]);
});
