import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { startTestProxy } from '../support/proxy.ts';
import { askWithSdk } from '../support/wire.ts';
import { CHAT, chatBody, deadServer, dial, MODES, rawPost, sayOk, send, startManual, startPair } from './support.ts';

const openAi = (code: string, message: unknown) => ({
  error: { code, message, type: expect.any(String), param: null },
});
const anthropic = (code: string, message: unknown) => ({
  type: 'error',
  error: { code, message, type: expect.any(String) },
});
const ollama = (code: string, message: unknown) => ({ error: message, code });

/** Of each client: a governed route, one whose body is read for its model, and one that is streamed unread. */
const SHAPES = Object.entries({
  [CHAT]: openAi,
  '/v1/embeddings': openAi,
  '/v1/files': openAi,
  '/v1/messages': anthropic,
  '/v1/messages/count_tokens': anthropic,
  '/v1/messages/batches': anthropic,
  '/api/chat': ollama,
  '/api/embed': ollama,
  '/api/pull': ollama,
});

async function expectInEachShape(
  url: string,
  sending: Parameters<typeof send>[2],
  status: number,
  code: string,
  words: string,
) {
  await Promise.all(
    SHAPES.map(async ([path, shape]) => {
      const answer = await send(url, path, sending);
      expect([answer.status, answer.json()], path).toEqual([status, shape(code, expect.stringContaining(words))]);
    }),
  );
}

describe.each(MODES)('in %s mode', (mode) => {
  it.each([{}, { 'transfer-encoding': 'chunked' }])(
    'a body over the limit, sent with %o, gets 413',
    async (headers) => {
      const { model, proxy } = await startPair({ mode, limits: { body: '64KB' } }, sayOk);
      await expectInEachShape(
        proxy.url,
        { headers, body: Buffer.alloc(8 * 1024 * 1024) },
        413,
        'request_too_large',
        'limits.body',
      );
      expect(model.received).toEqual([]);
      expect((await send(proxy.url, CHAT, { headers, body: chatBody().padEnd(64 * 1024) })).status).toBe(200);
    },
  );

  it('an unreachable upstream gets 502', async () => {
    const { url } = await deadServer();
    const proxy = await startTestProxy({ mode, upstream: url });
    await expectInEachShape(proxy.url, { body: chatBody() }, 502, 'upstream_unreachable', url);
  });

  it('a silent upstream gets 504', async () => {
    const { proxy } = await startManual({ mode, limits: { timeout: '200ms' } });
    await expectInEachShape(proxy.url, { body: chatBody() }, 504, 'upstream_timeout', 'limits.timeout');
  });
});

it.each(['chat', 'responses', 'messages', 'ollama-chat'] as const)(
  'the SDK for %s shows the cause',
  async (dialect) => {
    const proxy = await startTestProxy({ upstream: (await deadServer()).url });
    await expect(askWithSdk(dialect, proxy.url, { model: 'tiny', stream: true, turns: [] })).rejects.toThrow(
      'cannot be reached',
    );
  },
);

it('a body that trickles in gets 408', async () => {
  const { proxy } = await startPair();
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const slow = [CHAT, '/v1/messages', '/api/chat'].map((path) =>
    dial(proxy.url, rawPost(path, chatBody()).slice(0, -5)),
  );
  await expect
    .poll(() => {
      vi.advanceTimersByTime(10_000);
      return slow
        .map(({ text }) => /^HTTP\/1.1 408 .*\r\n\r\n(.+)/s.exec(text())?.[1])
        .map((text) => text && JSON.parse(text));
    })
    .toEqual([openAi, anthropic, ollama].map((shape) => shape('request_too_slow', expect.any(String))));
});

it('bodies that would fill the memory get 503, until there is room again', async () => {
  const memory = vi.spyOn(process, 'constrainedMemory').mockReturnValue(1);
  onTestFinished(() => memory.mockRestore());
  const { proxy, nextResponse } = await startManual({ limits: { body: '64KB' } });
  const body = chatBody().padEnd(60 * 1024);
  const answers = [send(proxy.url, CHAT, { body }), send(proxy.url, CHAT, { body })];
  const open = [await nextResponse(), await nextResponse()];
  for (const [path, shape] of [
    [CHAT, openAi],
    ['/v1/messages', anthropic],
    ['/api/chat', ollama],
  ] as const) {
    const answer = await send(proxy.url, path, { body });
    expect([answer.status, answer.json()]).toEqual([503, shape('proxy_busy', expect.any(String))]);
  }
  for (const response of open) response.end('{}');
  await Promise.all(answers);
  const later = send(proxy.url, CHAT, { body });
  (await nextResponse()).end('{}');
  expect((await later).status).toBe(200);
});

it('a request on an open connection during shutdown gets 503', async () => {
  const { proxy, nextResponse } = await startManual();
  const client = dial(proxy.url, rawPost(CHAT, chatBody()));
  const upstream = await nextResponse();
  const holding = send(proxy.url, CHAT, { body: chatBody() });
  const last = await nextResponse();
  const closed = proxy.close();
  upstream.end('{}');
  await expect.poll(client.text).toMatch(/{}$/);
  client.socket.write(rawPost('/api/chat', chatBody()));
  await client.ended;
  expect(client.text()).toMatch(/HTTP\/1.1 503 .*{"error":"\[uhaa\] The proxy is shutting down/s);
  last.end('{}');
  await Promise.all([holding, closed]);
});
