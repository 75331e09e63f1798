import OpenAI from 'openai';
import { describe, expect, it, onTestFinished } from 'vitest';
import { uhaa } from '../support/cli.ts';
import { startTestProxy } from '../support/proxy.ts';
import { startUnitares } from '../support/unitares.ts';
import { askWithSdk, DIALECTS } from '../support/wire.ts';
import { CHAT, chatBody, MODES, send, startPair } from './support.ts';

const SECRET = 'a private question';
const question = {
  model: 'tiny',
  messages: [
    { role: 'system' as const, content: SECRET },
    { role: 'user' as const, content: SECRET },
  ],
};

async function startAll(
  mode: string,
  { late = false, refusal = 'message', ...settings }: Record<string, unknown> = {},
) {
  const unitares = await startUnitares();
  onTestFinished(() => unitares.stop());
  if (late) await unitares.stop();
  const { model, proxy } = await startPair({
    mode,
    refusal,
    unitares: { url: unitares.url, deadline: '20s', ...settings },
  });
  const { completions } = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'unused' }).chat;
  const chat = async (headers = {}) => (await completions.create(question, { headers })).choices[0]?.message.content;
  const health = async () => (await send(proxy.url, '/_uhaa/health')).json();
  return { unitares, model, proxy, completions, chat, health };
}

describe.each(MODES)('in %s mode', (mode) => {
  it('each completion is reported by its model and message count, and nothing else', async () => {
    const { unitares, proxy, completions, chat } = await startAll(mode);
    expect(await chat()).toBe('Done.');
    await send(proxy.url, '/v1/models');
    await send(proxy.url, '/api/chat', { body: chatBody({ messages: [] }) });
    await completions.stream(question).finalContent();
    await proxy.close();
    expect(unitares.summaries).toEqual(Array(2).fill('openai-proxy: tiny chat (2 msgs)'));
    expect(JSON.stringify([unitares.calls, unitares.requests, proxy.logs])).not.toMatch(/private|Done\.|unused/);
    expect(JSON.stringify(proxy.logs)).not.toContain('binding-');
  });

  it('every dialect is reported', async () => {
    const { unitares, proxy } = await startAll(mode);
    for (const { name } of DIALECTS)
      await askWithSdk(name, proxy.url, { model: name, stream: true, turns: [{ role: 'person', text: 'hi' }] });
    await expect
      .poll(() => unitares.summaries)
      .toEqual(DIALECTS.map(({ name }) => `openai-proxy: ${name} chat (1 msgs)`));
  });

  it('chats go on through an outage, which health shows', async () => {
    const { unitares, chat, health } = await startAll(mode);
    await chat();
    await expect.poll(health).toMatchObject({ status: 'ok', governance: { state: 'ok', pending: 0 } });
    await unitares.stop();
    for (let turn = 0; turn < 4; turn++) expect(await chat()).toBe('Done.');
    await expect.poll(health).toMatchObject({
      status: 'degraded',
      governance: { state: 'unavailable' },
      ungoverned: mode === 'enforce' ? 4 : 0,
    });
  });

  it('a server that starts late is picked up, and hears what it missed', async () => {
    const { unitares, chat, health } = await startAll(mode, { late: true });
    expect(await chat()).toBe('Done.');
    await expect.poll(health).toMatchObject({ governance: { state: 'unavailable' } });
    await unitares.start();
    await expect.poll(() => unitares.completions, { timeout: 20_000 }).toBe(1);
  });
});

describe('observing', () => {
  it('a server that never answers delays no reply', async () => {
    const { unitares, chat } = await startAll('observe');
    unitares.hang();
    await chat();
    await expect.poll(() => unitares.inFlight).toBe(1);
    expect([await chat(), unitares.inFlight]).toEqual(['Done.', 1]);
    unitares.release();
  });

  it('a pause is recorded and refuses nothing', async () => {
    const { unitares, proxy, chat, health } = await startAll('observe');
    unitares.pause();
    await chat();
    await expect.poll(health).toMatchObject({ governance: { state: 'blocked' } });
    expect(await chat()).toBe('Done.');
    await expect.poll(proxy.decisions).toMatchObject([{ rule: 'unitares_block', effect: 'would_refuse' }]);
  });
});

describe('enforcing', () => {
  const REASON = /^\[UNITARES\] .*paused.*resume identity/;

  it('a pause is answered as a filtered completion, without the model, until it is lifted', async () => {
    const { unitares, model, completions, chat } = await startAll('enforce');
    unitares.pause(undefined, 'Too risky');
    const { data, response } = await completions.create(question).withResponse();
    expect([response.status, response.headers.get('x-uhaa-refusal')]).toEqual([200, 'unitares_block']);
    expect(data).toMatchObject({
      id: 'unitares-governance-block',
      object: 'chat.completion',
      model: 'tiny',
      choices: [
        { finish_reason: 'content_filter', message: { role: 'assistant', content: expect.stringMatching(REASON) } },
      ],
    });
    for (const part of ['Too risky', unitares.identities[0]?.uuid, response.headers.get('x-uhaa-session')]) {
      expect(data.choices[0]?.message.content).toContain(part);
    }
    expect((await completions.stream(question).finalChatCompletion()).choices).toMatchObject([
      { finish_reason: 'stop', message: { content: expect.stringMatching(REASON) } },
    ]);
    expect(model.received).toEqual([]);
    unitares.resume();
    expect(await chat()).toBe('Done.');
  });

  it('every dialect shows the refusal', async () => {
    const { unitares, proxy } = await startAll('enforce');
    unitares.pause();
    for (const { name } of DIALECTS) {
      for (const stream of [true, false]) {
        expect(
          (await askWithSdk(name, proxy.url, { model: 'tiny', stream, turns: [{ role: 'person', text: 'hi' }] })).text,
        ).toMatch(REASON);
      }
    }
  });

  it('as an error, the refusal is a 400 that the SDK does not repeat', async () => {
    const { unitares, proxy, chat } = await startAll('enforce', { refusal: 'error' });
    unitares.pause();
    const error = await chat().catch((error) => error);
    expect([error.status, error.code, error.headers.get('x-should-retry')]).toEqual([400, 'unitares_block', 'false']);
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'refused' }]);
  });

  it('guidance is logged and does not block', async () => {
    const { unitares, proxy, chat } = await startAll('enforce');
    unitares.guide('Slow down a little');
    expect(await chat()).toBe('Done.');
    expect(JSON.stringify(proxy.logs)).toContain('Slow down a little');
  });

  it.each([
    ['open', /^Done/],
    ['closed', /governance_unavailable/],
  ])('a silent server costs only the deadline when on_error is %s', async (on_error, expected) => {
    const { unitares, chat } = await startAll('enforce', { deadline: '100ms', on_error });
    unitares.hang();
    expect(await chat()).toMatch(expected);
    unitares.release();
  });

  it('a client that leaves while the verdict is awaited costs the model nothing', async () => {
    const { unitares, model, proxy, chat } = await startAll('enforce');
    await chat();
    unitares.hang();
    const leaving = new AbortController();
    const left = proxy.post(CHAT, chatBody(), {}, { signal: leaving.signal }).catch(() => {});
    await expect.poll(() => unitares.inFlight).toBe(1);
    leaving.abort();
    await left;
    await send(proxy.url, '/_uhaa/health');
    unitares.release();
    await expect.poll(proxy.requests).toContainEqual(expect.objectContaining({ outcome: 'abandoned' }));
    expect(model.received).toHaveLength(1);
  });

  it('each named session can have its own identity and verdict, with lineage to its parent', async () => {
    const { unitares, chat } = await startAll('enforce', { identity: 'session' });
    const parent = { 'x-session-id': 'parent' };
    const child = { 'x-session-id': 'child', 'x-parent-session-id': 'parent' };
    for (const headers of [parent, child, {}]) await chat(headers);
    const [parents, childs, shared] = unitares.checkins.map(({ identity }) => identity);
    expect(new Set([parents, childs, shared]).size).toBe(3);
    expect(unitares.identities.find(({ uuid }) => uuid === childs)?.args).toMatchObject({
      parent_agent_id: parents,
      spawn_reason: 'subagent',
    });
    unitares.pause(childs);
    expect([await chat(child), await chat(parent), await chat()]).toEqual([
      expect.stringMatching(REASON),
      'Done.',
      'Done.',
    ]);
  });
});

describe('a pause outlives a restart of the proxy', () => {
  async function restartedWhilePaused(prepare = async (_: Awaited<ReturnType<typeof startAll>>) => {}) {
    const all = await startAll('enforce');
    const { unitares, proxy, model, chat } = all;
    await chat();
    unitares.pause((await all.health()).governance.identity);
    expect(await chat()).toContain('unitares_block');
    await prepare(all);
    await proxy.close();
    const config = { mode: 'enforce', upstream: model.url, unitares: { url: unitares.url, deadline: '20s' } };
    const { url } = await startTestProxy(config, { home: proxy.home });
    const ask = async () => (await send(url, CHAT, { body: chatBody() })).json().choices[0].message.content;
    return { ask, run: (...args: string[]) => uhaa(args, { home: proxy.home }) };
  }

  it.each(['--all', 'the refused session'])('until `uhaa resume` names %s', async (target) => {
    const { ask, run } = await restartedWhilePaused();
    const refusal = await ask();
    expect(refusal).toMatch(/uhaa resume --all.*unitares_block/);
    const session = /session (\w+)\)/.exec(refusal)?.[1] ?? '';
    await expect.poll(async () => (await run('fleet')).stdout).toMatch(new RegExp(`After a restart.*${session}`, 's'));
    await run('resume', target === '--all' ? target : session);
    expect(await ask()).toBe('Done.');
  });

  it('unless UNITARES lifted it first', async () => {
    const { ask } = await restartedWhilePaused(async ({ unitares, chat, health }) => {
      unitares.resume((await health()).governance.identity);
      await expect.poll(chat).toBe('Done.');
    });
    expect(await ask()).toBe('Done.');
  });
});
