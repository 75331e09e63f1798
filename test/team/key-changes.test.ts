import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { readControls } from '../../src/operator/controls.ts';
import { editKey } from '../../src/operator/keys.ts';
import { followSettings } from '../../src/server/follow-settings.ts';
import { CONTROL } from '../../src/store/controls/control.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerOf, bearer, CHAT, commandsAt, HELLO } from './support.ts';

async function withKey(...terms: string[]) {
  const { proxy, model } = await startGoverned({});
  const commands = commandsAt(proxy);
  const key = await commands.addKey('ann', ...terms);
  await proxy.services.ledger.refreshControls();
  return { proxy, model, key, ...commands };
}

it('`keys edit` changes only the terms that it is given, and keeps the secret and the spend', async () => {
  const { proxy, key, json, run } = await withKey('--monthly-tokens', '5', '--daily-usd', '3', '--policy', 'none');
  expect(await answerOf(proxy.url, key)).toBe(200);
  expect(await new Agent(proxy.url, { headers: key }).say('hi')).toContain(
    '`uhaa keys edit ann --monthly-tokens AMOUNT`',
  );
  await expect.poll(() => json('keys', 'list')).toMatchObject([{ name: 'ann', atCap: true }]);

  const terms = { policy: 'none', daily: { usd: 3 }, monthly: { tokens: 20 }, perUser: { daily: {}, monthly: {} } };
  expect(await json('keys', 'edit', 'ANN', '--monthly-tokens', '20')).toEqual({ name: 'ann', ...terms });
  await expect.poll(() => answerOf(proxy.url, key)).toBe(200);
  expect(await answerOf(proxy.url, key)).toBe('token_runaway');
  expect(await json('keys', 'edit', 'ann', '--daily-usd', 'off', '--policy', '')).toEqual({
    name: 'ann',
    ...terms,
    policy: null,
    daily: {},
  });

  for (const [args, code, message] of [
    [['ann'], 2, 'name what to change'],
    [['ann', '--user-daily-usd', 'lots'], 2, '--user-daily-usd is "lots"'],
    [['nobody', '--daily-usd', '1'], 1, 'No key is named'],
  ] as const)
    expect(await run('keys', 'edit', ...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
});

it('an edit never brings back a key that is revoked at the same time', async () => {
  const { proxy } = await withKey();
  const { ledger, settings } = proxy.services;
  await ledger.query(async (store) => {
    const controls = await readControls(store);
    const edit = () => editKey({ controls, store }, settings, { name: 'ann', daily: { usd: 1 } });
    // This one waits in another machine's outbox, and reaches the ledger after the edit.
    const revocation = { ...controls.revise(CONTROL.key('ann'), null), revision: Date.now() + 2 };
    await edit();
    await store.decide([], [revocation]);
    await expect(edit()).rejects.toThrow(/changed or revoked just now/);
    expect(controls.keys).toEqual([]);
  });
});

it("a key that is added again in another letter case keeps the person's spend and stops", async () => {
  const { proxy, key, run, addKey } = await withKey();
  const session = { 'x-uhaa-session': 'work' };
  await answerOf(proxy.url, { ...key, ...session });
  await expect.poll(proxy.requests).toHaveLength(1);
  await run('kill', 'work', '--reason', 'enough');
  await run('keys', 'revoke', 'ann');
  const again = await addKey('Ann', '--monthly-tokens', '5');
  await expect.poll(() => answerOf(proxy.url, { ...again, ...session })).toBe('manual_kill');
  expect(await answerOf(proxy.url, again)).toBe('token_runaway');
});

it('revoking a key cuts its open reply, and editing it does not', async () => {
  const { proxy, model, key, run } = await withKey();
  model.script = (_, response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content: 'Once' } }] })}\n\n`);
  };
  const body = { model: 'tiny', stream: true, messages: [{ role: 'user', content: 'hi' }] };
  const reply = await proxy.post('/v1/chat/completions', body, key);
  await run('keys', 'edit', 'ann', '--daily-usd', '5');
  await proxy.services.ledger.refreshControls();
  expect(proxy.services.governor.openContexts).toBe(1);
  await run('keys', 'revoke', 'ann');
  expect(await reply.text()).toMatch(/Once.*An operator revoked this key/s);
});

it("removing a client from the file cuts its open replies, and nobody else's", async () => {
  const model = await startModelServer((_, response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content: 'Once' } }] })}\n\n`);
  });
  const proxy = await startTestProxy({ upstream: model.url });
  const sources = { env: { UHAA_HOME: proxy.home, ANN: 'a', BOB: 'b' } };
  const list = (...names: string[]) => {
    const clients = names.map((name) => ({ name, key_env: name.toUpperCase() }));
    writeFileSync(join(proxy.home, 'config.yaml'), JSON.stringify({ upstream: model.url, clients }));
  };
  list('ann', 'bob');
  proxy.services.settings = await loadSettings(sources);
  onTestFinished(followSettings(sources, proxy.services));
  const chat = (key: string) => proxy.post(CHAT, { ...HELLO, stream: true }, bearer(key));
  const [ofAnn, ofBob] = [await chat('a'), await chat('b')];
  const speech = await proxy.post('/v1/audio/speech', { model: 'tiny', input: 'hi' }, bearer('a'));

  list('bob');
  expect(await ofAnn.text()).toMatch(/Once.*An operator revoked this key/s);
  await expect(speech.text()).rejects.toThrow();
  await expect.poll(() => proxy.services.governor.openContexts).toBe(1);
  await ofBob.body.cancel();
});
