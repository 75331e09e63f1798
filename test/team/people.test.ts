import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { readModelRequest } from '../../src/dialects/index.ts';
import { userOf } from '../../src/proxy/edge/user.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerOf, bearer, commandsAt, HELLO, person } from './support.ts';

const OVER = 'token_runaway';
const hundredTokens = () => ({ usage: { input: 90, output: 10 } });
const token = (claims: object) => `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.x`;

/** A listed key, `k`, that gives each person 100 tokens a day: one reply. */
async function startShared(per_user: object = { daily: { tokens: 100 } }, more = {}) {
  const config = { clients: [{ name: 'webui', key_env: 'KEY', per_user, ...more }] };
  const { proxy, model } = await startGoverned(config, hundredTokens, { env: { KEY: 'k' } });
  const ask = (headers = {}, body = {}, url = proxy.url) =>
    answerOf(url, { ...bearer('k'), ...headers }, { ...HELLO, ...body });
  const another = () =>
    startTestProxy({ mode: 'enforce', upstream: model.url, ...config }, { home: proxy.home, env: { KEY: 'k' } });
  return { proxy, model, ask, another };
}

it.each([
  ["Open WebUI's headers, before the body", person('Zoë 田中'), { user: 'other' }, 'Zoë 田中'],
  ["Open WebUI's token", { 'x-openwebui-user-jwt': token({ sub: '7', name: 'Ann' }) }, {}, 'Ann'],
  ['only a mail address, which is not kept', { 'x-openwebui-user-email': 'ann@example.com' }, {}, 'user 71d4f5'],
  ['a broken escape', { 'x-openwebui-user-name': '100% Ann' }, {}, '100% Ann'],
  ['a broken token', { 'x-openwebui-user-jwt': 'a.b.c' }, {}, undefined],
  ['control characters', person('a\u001b[2J\nb'), {}, 'a\uFFFD[2J\uFFFDb'],
  ['a long name', person('a'.repeat(500)), {}, `${'a'.repeat(63)}…`],
  ["OpenAI's user", {}, { user: 'ann' }, 'ann'],
  ['a number', {}, { user: 42 }, '42'],
  ["OpenAI's safety identifier", {}, { safety_identifier: 'ann', user: 'cache-key' }, 'ann'],
  ["Open WebUI's object", {}, { user: { id: '7', name: 'Ann', email: 'ann@example.com' } }, 'Ann'],
  ["Anthropic's metadata", {}, { metadata: { user_id: 'ann' } }, 'ann'],
  ["Claude Code's metadata", {}, { metadata: { user_id: '{"session_id":"1"}' } }, undefined],
  ['a blank', {}, { user: ' ' }, undefined],
  ['a list', {}, { user: ['ann'] }, undefined],
])('the person is read from %s', (_, headers, body, name) => {
  const { endUser } = readModelRequest({ path: '/', query: '' }, Buffer.from(JSON.stringify(body)));
  expect(userOf(headers, endUser)?.name).toBe(name);
});

describe('a cap for each person', () => {
  it('refuses the one who has reached it and says why, while the other goes on', async () => {
    const { proxy } = await startGoverned({ prices: { tiny: { input: 1e4, output: 1e4 } } }, hundredTokens);
    const { addKey, json, run } = commandsAt(proxy);
    const key = await addKey('webui', '--user-daily-usd', '1');
    await proxy.services.ledger.refreshControls();
    const say = (name: string) => new Agent(proxy.url, { headers: { ...key, ...person(name) } }).say('hi');
    expect(await say('Ann')).toBe('Done.');
    expect(await say('Ann')).toMatch(
      /This person's daily budget of \$1 is spent.*`uhaa keys edit webui --user-daily-usd/,
    );
    expect(await say('Bob')).toBe('Done.');

    await expect.poll(proxy.requests).toHaveLength(3);
    expect(await json('usage', '--by', 'user')).toMatchObject([
      { user: 'Ann', requests: 2, refused: 1, usd: 1 },
      { user: 'Bob', requests: 1, usd: 1 },
    ]);
    expect((await run('keys', 'list')).stdout).toMatch(/Ann \(cap reached\) +\$1\.00 of \$1 /);
    expect((await run('fleet')).stdout).toContain('Bob');

    await run('keys', 'edit', 'webui', '--user-daily-usd', '2');
    await expect.poll(() => say('Ann')).toBe('Done.');
    await proxy.close();
    for (const file of readdirSync(proxy.home).filter((name) => name.startsWith('ledger')))
      expect(readFileSync(join(proxy.home, file), 'latin1')).not.toMatch(/example\.com|id-of-/);
    expect(JSON.stringify(proxy.logs)).not.toMatch(/Ann|Bob/);
  });

  it('follows a person through a change of name, and keeps namesakes apart', async () => {
    const { proxy, ask } = await startShared();
    expect([await ask(person('Ann', '1')), await ask(person('Alex', '1')), await ask(person('Alex', '2'))]).toEqual([
      200,
      OVER,
      200,
    ]);
    await expect.poll(proxy.requests).toHaveLength(3);
    const rows = await commandsAt(proxy).json('usage', '--by', 'user');
    expect(rows.map(({ user, requests }) => `${user} ${requests}`).sort()).toEqual(['Alex (6b86) 2', 'Alex (d473) 1']);
  });

  it('is shared by the requests that name nobody, and covers embeddings', async () => {
    const { proxy, ask } = await startShared({ monthly: { tokens: 100 } });
    expect([await ask(), await ask(), await ask({}, { user: 'ann' })]).toEqual([200, OVER, 200]);
    expect(await answerOf(proxy.url, bearer('k'), { model: 'e', input: 'a', user: 'ann' }, '/v1/embeddings')).toBe(
      OVER,
    );
  });

  it("does not replace the key's own cap", async () => {
    const { ask } = await startShared(undefined, { daily: { tokens: 200 } });
    expect([await ask(person('a')), await ask(person('b')), await ask(person('c'))]).toEqual([200, 200, OVER]);
  });

  it('holds across processes in a burst, and after a restart', async () => {
    const { proxy, model, ask, another } = await startShared({ daily: { tokens: 1000 } });
    const other = await another();
    const burst = (_: unknown, index: number) => ask(person('Ann'), { max_tokens: 100 }, [proxy, other][index % 2].url);
    await Promise.all(Array.from({ length: 30 }, burst));
    expect([10, 11, 12]).toContain(model.received.length);
    await Promise.all([proxy.close(), other.close()]);
    const { url } = await another();
    expect([await ask(person('Ann'), {}, url), await ask(person('Bob'), {}, url)]).toEqual([OVER, 200]);
  });
});
