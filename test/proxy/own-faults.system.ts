// An exception in our own code must not lose a reply or lift a refusal.
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { ChatDecoder } from '../../src/dialects/chat/decoder.ts';
import { dialectFor } from '../../src/dialects/index.ts';
import { Framer } from '../../src/dialects/reply/framer.ts';
import type { Dialect } from '../../src/dialects/types.ts';
import { reservation, sessionBudget } from '../../src/policy/rules/budgets.ts';
import { guard, toolScope } from '../../src/policy/rules/calls.ts';
import { loop } from '../../src/policy/rules/loop.ts';
import { allowedModel, attestation } from '../../src/policy/rules/models.ts';
import { answering, call } from '../support/agent.ts';
import { CHAT, chatBody, MODES, replyWith, send, startPair, startStream } from './support.ts';

describe('a rule that throws', () => {
  const RULES = { allowedModel, loop, sessionBudget, reservation, attestation, toolScope, guard };
  const PLACES = [...Object.keys(RULES), 'finding the session'];
  async function startBroken(place: string, on_error: string) {
    const policy = { on_error, budget: { tokens: '1M' }, models: { allow: ['*'], attest: true } };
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

describe.each([
  ['the framer', () => vi.spyOn(Framer.prototype, 'push')],
  ["the framer's end", () => vi.spyOn(Framer.prototype, 'end')],
  ['a decoder', () => vi.spyOn(ChatDecoder.prototype, 'read')],
  ["a decoder's calls", () => vi.spyOn(ChatDecoder.prototype, 'calls')],
])('our own exception in %s', (_, spyOn) => {
  const whole = replyWith('ls').join('');
  async function breakMidStream(config: Record<string, unknown>) {
    const { proxy, upstream, client } = await startStream(config);
    const midEvent = whole.indexOf('two');
    upstream.write(whole.slice(0, midEvent));
    await expect.poll(client.text).toContain('One');
    const spy = spyOn().mockImplementation(() => {
      throw new TypeError('a bug');
    });
    onTestFinished(() => spy.mockRestore());
    upstream.end(whole.slice(midEvent));
    expect(await client.ended).toBe('cleanly');
    await expect.poll(proxy.requests).toHaveLength(1);
    expect(proxy.logs.filter(({ level }) => level === 'error')).toMatchObject([{ msg: 'a rule failed: a bug' }]);
    expect(JSON.stringify(proxy.logs)).not.toContain('broke off');
    return { text: client.text(), row: (await proxy.requests())[0] };
  }

  it.each(MODES)('loses no byte of the stream in %s mode, and is counted', async (mode) => {
    expect(await breakMidStream({ mode })).toMatchObject({
      text: whole,
      row: { outcome: 'completed', ungoverned: true },
    });
  });

  it('withholds the call when on_error is closed', async () => {
    const { text, row } = await breakMidStream({ mode: 'enforce', policy: { on_error: 'closed' } });
    expect([text.includes('bash'), text.includes('[uhaa]'), row?.refusal]).toEqual([
      false,
      true,
      'governance_unavailable',
    ]);
  });
});
