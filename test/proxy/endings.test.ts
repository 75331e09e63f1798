// However a request or its reply ends, it is judged, recorded, and blamed on the right party.

import { constants, gzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { busy, MemoryBudget } from '../../src/proxy/body/memory-budget.ts';
import { CHAT, chatBody, dial, MODES, replyWith, send, startPair, startStream } from './support.ts';

describe.each(MODES)('a stream that changes its model, in %s mode', (mode) => {
  it.each(['at once', 'later'])('gets a receipt when the second name comes %s, and keeps that name', async (when) => {
    const { proxy, upstream, client } = await startStream({ mode, policy: { models: { attest: true } } });
    const [tiny, other] = [replyWith('ls'), replyWith('ls', 'other')];
    if (when === 'later') {
      upstream.write(tiny[0]);
      await expect.poll(client.text).toBe(tiny[0]);
    }
    upstream.end([when === 'later' ? '' : tiny[0], other[1], ...tiny.slice(2)].join(''));
    await client.ended;
    expect(/"other"|bash/.test(client.text())).toBe(mode === 'observe');
    await expect.poll(proxy.decisions).toMatchObject([{ rule: 'route_mismatch', applied: mode === 'enforce' }]);
    await expect.poll(proxy.requests).toMatchObject([{ servedModel: 'other' }]);
  });
});

describe('a client that hangs up', () => {
  const events = replyWith('git reset --hard');
  const gzipped = gzipSync(events.join(''), { finishFlush: constants.Z_SYNC_FLUSH });
  it.each([
    ['at the last event', Buffer.from(events.join('')), {}],
    [
      'as soon as it has the call',
      Buffer.from(events.slice(0, events.findIndex((event) => event.includes('hard')) + 1).join('')),
      {},
    ],
    ['at the last event of a compressed stream', gzipped, { 'content-encoding': 'gzip' }],
  ])('%s has its call judged', async (_, bytes, headers) => {
    const { proxy, upstream, client, leave } = await startStream({ mode: 'observe' }, headers);
    upstream.write(bytes);
    await expect.poll(() => client.text('latin1')).toBe(bytes.toString('latin1'));
    leave();
    await expect.poll(proxy.decisions).toMatchObject([{ rule: 'guard_block', effect: 'would_refuse' }]);
  });

  it('inside a call is not accused of what half of it says', async () => {
    const { proxy, upstream, client, leave } = await startStream({ mode: 'observe' });
    const half = { tool_calls: [{ index: 0, id: 'a', function: { name: 'bash', arguments: '{"command":"rm -rf /' } }] };
    upstream.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: half }] })}\n\n`);
    await expect.poll(client.text).toContain('rm');
    leave();
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'abandoned' }]);
    expect(await proxy.decisions()).toEqual([]);
  });
});

describe('a request that is turned away', () => {
  const TROUBLES = {
    413: (url: string, path: string) => send(url, path, { body: chatBody({ padding: 'x'.repeat(3000) }) }),
    503(url: string, path: string) {
      const spy = vi.spyOn(MemoryBudget.prototype, 'reserveFor').mockReturnValue(() => {
        throw busy();
      });
      return send(url, path, { body: chatBody() }).finally(() => spy.mockRestore());
    },
    async 408(url: string, path: string) {
      const spy = vi.spyOn(globalThis, 'setInterval');
      onTestFinished(() => spy.mockRestore());
      const client = dial(url, `POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{`);
      const paceCheck = () => spy.mock.calls.find(([, ms]) => ms === 10_000)?.[0];
      await expect.poll(paceCheck).toBeDefined();
      paceCheck()?.();
      await expect.poll(client.text).toContain('408');
    },
  };
  const cases = Object.keys(TROUBLES).flatMap((status) =>
    [CHAT, '/v1/embeddings'].map((path) => [Number(status), path]),
  );

  it.each(cases)('with %i on %s is logged and counted, and has a row', async (status, path) => {
    const { proxy } = await startPair({ limits: { body: '2KB' } });
    await TROUBLES[status](proxy.url, path);
    await expect.poll(proxy.requests).toMatchObject([{ status, outcome: 'failed', ungoverned: false }]);
    expect(proxy.logs).toContainEqual(expect.objectContaining({ level: 'warn', status }));
    expect((await proxy.services.metrics.render()).text).toMatch(/^uhaa_rejections_total\{code="\w+"\} 1$/m);
  });
});
