// Floods, and clients or servers that are slow to read.
import { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { startTestProxy } from '../support/proxy.ts';
import {
  begin,
  CHAT,
  dial,
  follow,
  LAST_EVENTS,
  PASSAGES,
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

it('a client that was once behind is not dropped while a call is held for longer than the limit', async () => {
  const { proxy, nextResponse } = await startManual({ mode: 'enforce', limits: { timeout: '1h' } });
  // The limit is the idle timeout of the client's socket, so it is enough to see that one is set and then cleared.
  const setIdleTimeout = vi.spyOn(ServerResponse.prototype, 'setTimeout');
  const { response } = begin(proxy.url, CHAT, { body: STREAMED });
  const upstream = (await nextResponse()).writeHead(200, SSE);
  const written = await writeUntilBlocked(upstream);
  expect(setIdleTimeout).toHaveBeenLastCalledWith(3_600_000);
  const socket = setIdleTimeout.mock.contexts.at(-1).socket;

  const client = follow(await response);
  const fragment = { index: 0, id: 'a', function: { name: 'note', arguments: ' ' } };
  upstream.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { tool_calls: [fragment] } }] })}\n\n`);
  await expect.poll(() => client.text().length).toBe(written);
  await expect.poll(() => socket.timeout).toBe(0);
  upstream.end(LAST_EVENTS);
  expect(await client.ended).toBe('cleanly');
});
