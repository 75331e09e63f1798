import type { ServerResponse } from 'node:http';
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { startTestProxy } from '../support/proxy.ts';
import {
  begin,
  CHAT,
  dial,
  follow,
  GOVERNED,
  LAST_EVENTS,
  PASSAGES,
  rawPost,
  SSE,
  STREAMED,
  send,
  startManual,
  startRawServer,
  textEvent,
} from './support.ts';

const BIG_EVENT = textEvent('x'.repeat(60_000));
const FAR_MORE_THAN_BUFFERS = 96 * 1024 * 1024;
const CLOSE_DELIMITED = 'HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n';

/** Writes until nothing more is taken, and returns how much that was. */
async function writeUntilBlocked(target: ServerResponse | Socket, piece = BIG_EVENT) {
  let written = 0;
  while (written < FAR_MORE_THAN_BUFFERS) {
    written += piece.length;
    let isTaken = false;
    const taken = new Promise((resolve) => target.write(piece, resolve)).then((error) => {
      isTaken = !error;
    });
    // Many short waits, since one long one can pass while this process is not running at all.
    for (let turn = 0; turn < 30 && !isTaken; turn++) await Promise.race([taken, sleep(10)]);
    if (!isTaken) break;
  }
  return written;
}

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  it.each(['before the headers', 'in mid-stream'])('a client that leaves %s cancels the upstream', async (when) => {
    const { model, proxy, nextResponse } = await startManual({ mode });
    const { response, leave } = begin(proxy.url, path, { body: STREAMED });
    const upstream = await nextResponse();
    if (when === 'in mid-stream') {
      upstream.writeHead(200, SSE).write(textEvent('a'));
      await response;
    }
    leave();
    expect(await model.received[0]?.cancelled).toBe(true);
    await expect.poll(proxy.requests).toMatchObject(path === CHAT ? [{ outcome: 'abandoned' }] : []);
    expect(proxy.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  });

  it.each(['1.1', '1.0'])('an upstream that dies is no clean end to an HTTP/%s client', async (version) => {
    const { proxy, nextResponse } = await startManual({ mode });
    const client = dial(proxy.url, rawPost(path, STREAMED, version));
    const upstream = await nextResponse();
    upstream.writeHead(200, SSE).write(textEvent('a') + textEvent('b'));
    await expect.poll(client.text).toContain(textEvent('b'));
    const before = client.text();
    upstream.destroy();
    // With chunks, the missing last one is the sign. Without, only a reset can be.
    expect(await client.ended).toBe(version === '1.1' ? 'cleanly' : 'broken');
    expect(client.text()).toBe(before);
    await expect.poll(proxy.requests).toMatchObject(path === CHAT ? [{ outcome: 'failed' }] : []);
  });

  it('waits longer than five minutes for the headers, and again between events', async () => {
    const { tick } = createRequire(import.meta.url)('undici/lib/util/timers.js');
    const sixMinutesPass = () => [0, 360_000, 0].forEach((ms) => void tick(ms));
    const { proxy, nextResponse } = await startManual({ mode });
    const { response } = begin(proxy.url, path, { body: STREAMED });
    const upstream = await nextResponse();
    sixMinutesPass();
    upstream.writeHead(200, SSE).write(textEvent('a'));
    const client = follow(await response);
    sixMinutesPass();
    upstream.end(LAST_EVENTS);
    expect([await client.ended, client.text()]).toEqual(['cleanly', textEvent('a') + LAST_EVENTS]);
  });

  it('breaks off a stream that is silent for longer than the limit', async () => {
    const { model, proxy, nextResponse } = await startManual({ mode, limits: { timeout: '1s' } });
    const { response } = begin(proxy.url, path, { body: STREAMED });
    (await nextResponse()).writeHead(200, SSE).write(textEvent('a'));
    expect(await follow(await response).ended).toBe('broken');
    expect(await model.received[0]?.cancelled).toBe(true);
  });

  it('carries 200 streams at once', async () => {
    const { proxy, nextResponse } = await startManual({ mode });
    const answers = Array.from({ length: 200 }, () => send(proxy.url, path, { body: STREAMED }));
    const upstreams = [];
    for (const _ of answers) upstreams.push((await nextResponse()).writeHead(200, SSE));
    for (const [index, upstream] of upstreams.entries()) upstream.end(textEvent(`${index}`) + LAST_EVENTS);
    expect(new Set((await Promise.all(answers)).map(({ text }) => text)).size).toBe(200);
  });

  it.each(['ends', 'dies'])('holds the upstream back for a client that does not read, and then it %s', async (end) => {
    const { proxy, nextResponse } = await startManual({ mode });
    const { response } = begin(proxy.url, path, { body: STREAMED });
    const upstream = (await nextResponse()).writeHead(200, SSE);
    const written = await writeUntilBlocked(upstream);
    expect(written).toBeLessThan(FAR_MORE_THAN_BUFFERS / 2);
    if (end === 'ends') upstream.end(LAST_EVENTS);
    else upstream.socket?.resetAndDestroy();
    const client = follow(await response);
    expect(await client.ended).toBe(end === 'ends' ? 'cleanly' : 'broken');
    if (end === 'ends') expect(client.text().length).toBe(written + LAST_EVENTS.length);
  });

  it.each([
    ['by closing', () => CLOSE_DELIMITED],
    ['by its length', (length: number) => `${CLOSE_DELIMITED.trim()}\r\nContent-Length: ${length}\r\n\r\n`],
  ])('delivers a reply that ends %s just as the client is behind', async (_how, head) => {
    let events = '';
    const upstream = await startRawServer((socket) => socket.end(head(events.length) + events));
    const proxy = await startTestProxy({ mode, upstream: upstream.url });
    for (const count of [1, 2, 3, 20, 150]) {
      events = BIG_EVENT.repeat(count) + LAST_EVENTS;
      const response = await begin(proxy.url, path, { body: STREAMED }).response;
      await sleep(50);
      const client = follow(response);
      expect([await client.ended, client.text().length]).toEqual(['cleanly', events.length]);
    }
  });

  it('lets go of a client that has stopped reading for longer than the limit', async () => {
    const { model, proxy, nextResponse } = await startManual({ mode, limits: { timeout: '1s' } });
    const { leave } = begin(proxy.url, path, { body: STREAMED });
    (await nextResponse()).writeHead(200, SSE).write(BIG_EVENT.repeat(600));
    expect(await model.received[0]?.cancelled).toBe(true);
    leave();
  });

  it('does not reuse a connection that a local server may be closing', async () => {
    const upstream = await startRawServer((socket) => socket.write('HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}'));
    const proxy = await startTestProxy({ mode, upstream: upstream.url });
    await send(proxy.url, path, { body: STREAMED });
    await sleep(2000);
    expect((await send(proxy.url, path, { body: STREAMED })).status).toBe(200);
    expect(upstream.sockets).toHaveLength(2);
  });
});

describe.each(GOVERNED)('$name', ({ mode }) => {
  it('charges an estimate for what a client got before it left', async () => {
    const { proxy, nextResponse } = await startManual({ mode });
    const { response, leave } = begin(proxy.url, CHAT, { body: STREAMED });
    const events = textEvent(' word').repeat(50);
    (await nextResponse()).writeHead(200, SSE).write(events);
    await expect.poll(follow(await response).text).toBe(events);
    leave();
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'abandoned', usage: { estimated: true } }]);
    expect((await proxy.requests())[0]?.usage.output).toBeGreaterThanOrEqual(50);
  });

  it('sees that a reply delimited only by closing was cut short', async () => {
    const upstream = await startRawServer((socket) => socket.end(CLOSE_DELIMITED + textEvent('a')));
    const proxy = await startTestProxy({ mode, upstream: upstream.url });
    await expect(send(proxy.url, CHAT, { body: STREAMED })).rejects.toThrow('aborted');
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'failed' }]);
  });

  it('forwards nothing of a request that breaks off', async () => {
    const { model, proxy } = await startManual({ mode });
    const client = dial(proxy.url, rawPost(CHAT, STREAMED).slice(0, -5));
    client.socket.end();
    await client.ended;
    await proxy.close();
    expect(model.received).toEqual([]);
    expect(proxy.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  });
});

describe('an upload that is passed through', () => {
  const upload = (url: string) =>
    dial(url, `POST /api/blobs/sha256:0 HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${2 ** 30}\r\n\r\n`);

  it('goes no faster than the upstream reads, whatever its size', async () => {
    const upstream = await startRawServer((socket) => socket.pause());
    const { socket, text } = upload((await startTestProxy({ upstream: upstream.url })).url);
    expect(await writeUntilBlocked(socket)).toBeLessThan(FAR_MORE_THAN_BUFFERS / 2);
    expect(text()).toBe('');
    upstream.sockets[0]?.destroy();
    await expect.poll(text).toContain('upstream_broke_off');
  });

  it('can be finished by a client that reads the early answer only afterwards', async () => {
    const upstream = await startRawServer((socket) => socket.write('HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nhave'));
    const { socket, text } = upload((await startTestProxy({ upstream: upstream.url })).url);
    const error = await new Promise((resolve) => socket.write(Buffer.alloc(32 * 1024 * 1024), resolve));
    expect(error).toBeFalsy();
    await expect.poll(text).toMatch(/have$/);
  });
});

describe.each(GOVERNED)('$name, with no sign of the end but the connection', ({ mode, path }) => {
  const [finish] = LAST_EVENTS.split('data: [DONE]');

  it.each([
    ['data: {"choices":[],"usa', 'broken'],
    ['data: [DO', 'broken'],
    ['da', 'broken'],
    ['data: [DONE]', 'cleanly'],
    [': ping', 'cleanly'],
  ])('a stream that stops at "%s" after its finish reason ends %s', async (tail, end) => {
    const upstream = await startRawServer((socket) => socket.end(CLOSE_DELIMITED + textEvent('a') + finish + tail));
    const proxy = await startTestProxy({ mode, upstream: upstream.url });
    expect(await follow(await begin(proxy.url, path, { body: STREAMED }).response).ended).toBe(end);
  });
});

it('a client that was once behind is not dropped while a call is held for longer than the limit', async () => {
  const { proxy, nextResponse } = await startManual({ mode: 'enforce', limits: { timeout: '2s' } });
  const { response } = begin(proxy.url, CHAT, { body: STREAMED });
  const upstream = (await nextResponse()).writeHead(200, SSE);
  const client = follow(await response);
  upstream.write(BIG_EVENT);
  const fragment = { index: 0, id: 'a', function: { name: 'note', arguments: ' ' } };
  for (let n = 0; n < 30; n++) {
    upstream.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { tool_calls: [fragment] } }] })}\n\n`);
    await sleep(100);
  }
  upstream.end(LAST_EVENTS);
  expect(await client.ended).toBe('cleanly');
});
