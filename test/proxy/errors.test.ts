import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { dialectFor } from '../../src/dialects/index.ts';
import type { Dialect } from '../../src/dialects/types.ts';
import { reservation, sessionBudget } from '../../src/policy/rules/budgets.ts';
import { guard, toolScope } from '../../src/policy/rules/calls.ts';
import { loop } from '../../src/policy/rules/loop.ts';
import { allowedModel, attestation } from '../../src/policy/rules/models.ts';
import { answering, call } from '../support/agent.ts';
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

describe('a rule that throws', () => {
  const RULES = { allowedModel, loop, sessionBudget, reservation, attestation, toolScope, guard };
  const PLACES = [...Object.keys(RULES), 'finding the session'];
  async function startBroken(place: string, on_error: string) {
    const policy = { on_error, budget: { tokens: '1M' } };
    const { proxy } = await startPair(
      { mode: 'enforce', policy },
      answering(() => ({ calls: [call('bash')] })),
    );
    const spy = RULES[place] ? vi.spyOn(RULES[place], 'check') : vi.spyOn(proxy.services.governor, 'open');
    onTestFinished(() => spy.mockRestore());
    spy.mockImplementationOnce(() => {
      throw new Error('a bug');
    });
    return { proxy, answer: await send(proxy.url, CHAT, { body: chatBody() }) };
  }

  it.each(PLACES)('in %s lets the request through, counted and logged', async (rule) => {
    const { proxy, answer } = await startBroken(rule, 'open');
    expect(answer.json().choices[0].message.content).toBe('Done.');
    expect((await send(proxy.url, '/_uhaa/health')).json().ungoverned).toBe(1);
    expect(proxy.logs).toContainEqual(expect.objectContaining({ level: 'error', msg: 'a rule failed: a bug' }));
  });

  it.each(PLACES)('in %s refuses it when on_error is closed', async (rule) => {
    const { answer } = await startBroken(rule, 'closed');
    expect(answer.headers['x-uhaa-refusal']).toBe('governance_unavailable');
    expect(answer.text).not.toContain('Done.');
  });
});

it.each(MODES)('a request whose reading throws goes through as it came in %s mode, and is counted', async (mode) => {
  const { model, proxy } = await startPair({ mode, policy: { models: { allow: ['tiny'] } } });
  const reading = vi.spyOn(dialectFor(CHAT) as Dialect, 'readRequest').mockImplementationOnce(() => {
    throw new Error('a bug');
  });
  onTestFinished(() => reading.mockRestore());
  const body = chatBody({ stream: true });
  expect((await send(proxy.url, CHAT, { body })).text).toMatch(/Done.*\[DONE\]/s);
  expect(String(model.received[0]?.body)).toBe(body);
  await expect.poll(proxy.requests).toMatchObject([{ outcome: 'completed', ungoverned: true }]);
});

it('a listener that throws or rejects lifts no refusal, and keeps no other listener from hearing', async () => {
  const { model, proxy } = await startPair({ mode: 'enforce', policy: { models: { allow: ['other'] } } });
  const heard = vi.fn();
  proxy.services.events
    .on('decision', () => {
      throw new Error('a bug');
    })
    .on('decision', () => Promise.reject(new Error('a later bug')))
    .on('decision', heard);
  const answer = await send(proxy.url, CHAT, { body: chatBody() });
  expect([answer.headers['x-uhaa-refusal'], model.received]).toEqual(['model_not_allowed', []]);
  expect(heard).toHaveBeenCalledOnce();
  expect(proxy.logs.filter(({ level }) => level === 'error').map(({ msg }) => msg)).toEqual([
    'a listener for "decision" failed: a bug',
    'a listener for "decision" failed: a later bug',
  ]);
});
