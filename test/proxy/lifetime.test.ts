import { createRequire } from 'node:module';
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

const CLOSE_DELIMITED = 'HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n';

/** Moves the clock by which undici times an upstream. */
function sixMinutesPass() {
  const { tick } = createRequire(import.meta.url)('undici/lib/util/timers.js');
  for (const ms of [0, 360_000, 0]) tick(ms);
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
    const { model, proxy, nextResponse } = await startManual({ mode, limits: { timeout: '5m' } });
    const { response } = begin(proxy.url, path, { body: STREAMED });
    (await nextResponse()).writeHead(200, SSE).write(textEvent('a'));
    const client = follow(await response);
    await expect.poll(client.text).toBe(textEvent('a'));
    sixMinutesPass();
    expect(await client.ended).toBe('broken');
    expect(await model.received[0]?.cancelled).toBe(true);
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
