import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { scriptedReply } from '../support/wire.ts';
import { CHAT, chatBody, dial, GOVERNED, PASSAGES, rawPost, sayOk, send, startManual, startPair } from './support.ts';

const EXACT_USAGE = { input: 9, output: 3, estimated: false };

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  it.each([{}, { 'transfer-encoding': 'chunked' }])('forwards 15 MB sent with %o', async (headers) => {
    const { model, proxy } = await startPair({ mode }, sayOk);
    const body = Buffer.from(chatBody({ image: 'A'.repeat(15 * 1024 * 1024) }));
    expect((await send(proxy.url, path, { body, headers })).status).toBe(200);
    expect(model.received[0]?.body.equals(body)).toBe(true);
  });
});

describe.each(GOVERNED)('$name', ({ mode }) => {
  it.each([true, false])('reads a large gzipped reply to its end (streamed: %s)', async (stream) => {
    const text = randomBytes(1_500_000)
      .toString('base64')
      .replace(/.{3000}/g, '$& ');
    const { contentType, chunks } = scriptedReply('chat', {
      model: 'tiny',
      stream,
      text,
      usage: { input: 9, output: 3 },
    });
    const packed = gzipSync(chunks.join(''));
    const headers = { 'content-type': contentType, 'content-encoding': 'gzip', 'content-length': packed.length };
    const { proxy } = await startPair({ mode }, (_received, response) => response.writeHead(200, headers).end(packed));
    const { bytes, headers: got } = await send(proxy.url, CHAT, { body: chatBody({ stream }) });
    expect(String(got['content-encoding'] ? gunzipSync(bytes) : bytes) === chunks.join('')).toBe(true);
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'completed', usage: EXACT_USAGE }]);
  });
});

describe('a held reply', () => {
  it('that outgrows its bound releases nothing', async () => {
    const { proxy } = await startGoverned({}, () => ({ calls: [call('write', { content: 'x'.repeat(34 << 20) })] }));
    const agent = new Agent(proxy.url);
    expect(await agent.say('go')).toContain('(ambiguous_request, ');
    expect(agent.calls).toEqual([]);
  });
});

it('a whole reply that its client is still reading at shutdown is delivered', async () => {
  const { proxy, nextResponse } = await startManual({ mode: 'enforce' });
  const settled = new Promise((resolve) => proxy.services.events.on('request', resolve));
  const client = dial(proxy.url, rawPost(CHAT, chatBody()));
  client.socket.pause();
  const body = JSON.stringify({ choices: [{ message: { content: 'x'.repeat(12_000_000) } }] });
  (await nextResponse()).end(body);
  await settled;
  const closed = proxy.close();
  await expect.poll(() => fetch(`${proxy.url}/_uhaa/health`).then(Boolean, () => false)).toBe(false);
  client.socket.resume();
  await Promise.all([client.ended, closed]);
  expect(client.text().length).toBeGreaterThan(body.length);
});
