import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import OpenAI from 'openai';
import { describe, expect, it, vi } from 'vitest';
import { grantSymptoms, revokeGrant } from '../../src/operator/grants.ts';
import { killSession, resumeSession } from '../../src/operator/orders.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import type { TestProxy } from '../support/proxy.ts';
import { DIALECTS, scriptedReply } from '../support/wire.ts';

const order = async (proxy: TestProxy, name: string, give: Parameters<TestProxy['services']['ledger']['query']>[0]) => {
  await expect.poll(() => proxy.services.ledger.query((store) => store.sessionsLike(name, 1))).toHaveLength(1);
  return proxy.services.ledger.query(give);
};
const kill = (proxy: TestProxy, name: string) =>
  order(proxy, name, (store) => killSession(store, proxy.home, name, 'gone astray'));
const KILLED = /\[uhaa\] .*gone astray.*\(manual_kill, session \w+\)$/i;

describe('a kill', () => {
  it.each(['observe', 'enforce'])(
    'refuses the session and its sub-agents, old and new, in %s mode, until a resume',
    async (mode) => {
      const { proxy } = await startGoverned({ mode });
      const child = (id: string) =>
        new Agent(proxy.url, { headers: { 'x-session-id': id, 'x-parent-session-id': 'parent' } });
      const parent = new Agent(proxy.url, { headers: { 'x-session-id': 'parent' } });
      await child('old').say('hi');
      await kill(proxy, 'parent');
      await expect.poll(() => parent.say('hi')).toMatch(KILLED);
      expect(await child('old').say('hi')).toMatch(KILLED);
      expect(await child('new').say('hi')).toMatch(KILLED);
      expect(await new Agent(proxy.url, { session: 'other' }).say('hi')).toBe('Done.');

      await order(proxy, 'new', (store) => resumeSession(store, 'parent'));
      expect(await child('newer').say('hi')).toBe('Done.');
      expect(await child('new').say('hi')).toBe('Done.');
      expect(await parent.say('hi')).toBe('Done.');
    },
  );

  describe.each(['observe', 'enforce'])('in %s mode', (mode) => {
    it.each(DIALECTS)('ends a $name stream in flight with the reason, and cancels the generation', async ({ name }) => {
      const { model, proxy } = await startGoverned({ mode });
      const { contentType, chunks } = scriptedReply(name, { model: 'tiny', stream: true, text: 'one two three' });
      const opening = chunks.slice(0, chunks.findIndex((chunk) => chunk.includes('one')) + 1);
      model.script = (_, response) => response.writeHead(200, { 'content-type': contentType }).write(opening.join(''));
      const said = new Agent(proxy.url, { dialect: name, session: 's' }).say('hi');
      await kill(proxy, 's');
      expect(await said).toMatch(/^one\s*\[uhaa\]/);
      expect(await said).toMatch(KILLED);
      expect(await model.received[0].cancelled).toBe(true);
    });
  });

  it('answers a request that is still waiting for the model', async () => {
    const { model, proxy } = await startGoverned({}, () => new Promise(() => {}));
    const said = new Agent(proxy.url, { session: 's', stream: false }).say('hi');
    await kill(proxy, 's');
    expect(await said).toMatch(KILLED);
    expect(await model.received[0].cancelled).toBe(true);
  });
});

describe('a grant', () => {
  it('lifts a stop and turns its symptom into one warning, until it is revoked', async () => {
    const { proxy } = await startGoverned({}, () => ({ calls: [call('bash')] }));
    const agent = new Agent(proxy.url, { session: 's' });
    await agent.say('go');
    agent.turns.pop();
    await expect.poll(proxy.decisions).toHaveLength(1);
    const terms = { symptoms: ['loop'], durationMs: 60_000, reason: 'polling' };
    const { grant } = await order(proxy, 's', (store) => grantSymptoms(store, 's', terms));
    expect((await agent.resend()).calls).toHaveLength(1);
    for (let n = 0; n < 8; n++) expect((await agent.step()).calls).toHaveLength(1);
    await expect
      .poll(async () => (await proxy.decisions()).filter(({ effect }) => effect === 'warned'))
      .toHaveLength(1);

    await order(proxy, 's', (store) => revokeGrant(store, grant.id));
    await expect.poll(async () => (await agent.step()).text).toContain('(loop, ');
  });

  it('that answers a refusal holds for the very next request', async () => {
    const { proxy } = await startGoverned({}, () => ({ calls: [call('bash', { command: 'git reset --hard' })] }));
    const terms = { symptoms: ['guard_block'], durationMs: 60_000, reason: 'meant' };
    for (const session of ['one', 'two', 'three']) {
      const agent = new Agent(proxy.url, { session });
      expect(await agent.say('go')).toContain('(guard_block, ');
      await order(proxy, session, (store) => grantSymptoms(store, session, terms));
      expect((await agent.resend()).calls).toHaveLength(1);
    }
  });
});

describe('an order given just before a limit is met', () => {
  const terms = { symptoms: ['loop', 'token_runaway'], durationMs: 60_000, reason: 'expected' };
  const orders = {
    resume: (store) => resumeSession(store, 's'),
    grant: (store) => grantSymptoms(store, 's', terms),
  };

  it.each(Object.keys(orders))('is not undone by the very next request: %s', async (name) => {
    const answer = () => ({ calls: [call('bash')], usage: { input: 10, output: 90 } });
    const { proxy } = await startGoverned({ policy: { budget: { tokens: 500 } } }, answer);
    const agent = new Agent(proxy.url, { session: 's' });
    await agent.say('go', 5);
    await expect.poll(proxy.requests).toHaveLength(5);
    await order(proxy, 's', orders[name]);
    expect((await agent.step()).calls).toHaveLength(1);
  });
});

describe('a stop', () => {
  it('leaves a receipt, and a certificate in the log and in the home folder', async () => {
    const { proxy } = await startGoverned({}, () => ({ calls: [call('bash')] }));
    await new Agent(proxy.url).say('go');
    const digest = expect.stringMatching(/^[\w-]{16}$/);
    await expect
      .poll(proxy.decisions)
      .toMatchObject([
        { rule: 'loop', effect: 'stopped', by: 'policy', applied: true, inputsDigest: digest, policyDigest: digest },
      ]);
    await proxy.close();
    const folder = join(proxy.home, 'certificates');
    const saved = readdirSync(folder).map((name) => JSON.parse(readFileSync(join(folder, name), 'utf8')));
    expect(saved).toMatchObject([{ cause: { code: 'loop' }, evidence: { tools: ['bash'] } }]);
    expect(proxy.logs.flatMap(({ certificate }) => certificate ?? [])).toMatchObject([{ cause: { code: 'loop' } }]);
  });

  it("has the request that a kill cut short in its certificate's totals", async () => {
    const { proxy } = await startGoverned({}, () => new Promise(() => {}));
    const said = new Agent(proxy.url, { session: 's' }).say('hi');
    await kill(proxy, 's');
    await said;
    await expect
      .poll(() => proxy.logs.filter(({ certificate }) => certificate))
      .toMatchObject([{ certificate: { totals: { requests: 1 } }, msg: expect.stringMatching(/Totals +1 request/) }]);
  });

  it('has a certificate even if it is lifted before that is written', async () => {
    const { proxy } = await startGoverned({}, (n) => (n > 5 ? {} : { calls: [call('bash')] }));
    const { ledger } = proxy.services;
    const query = ledger.query.bind(ledger);
    const agent = new Agent(proxy.url);
    await agent.say('go', 5);
    const lifted = agent.step().then(() => agent.say('go on'));
    vi.spyOn(ledger, 'query').mockImplementation((use) => lifted.then(() => query(use)));
    expect(await lifted).toBe('Done.');
    await expect.poll(() => proxy.logs.flatMap(({ certificate }) => certificate?.cause.code ?? [])).toEqual(['loop']);
  });

  it('of a sub-agent by its parent names the parent to resume', async () => {
    const { proxy } = await startGoverned({ policy: { budget: { tokens: 1 } } });
    const child = new Agent(proxy.url, { headers: { 'x-session-id': 'child', 'x-parent-session-id': 'parent' } });
    await child.say('hi');
    const [resume] = /uhaa resume \w+/.exec(await child.say('more')) ?? [];
    await expect.poll(() => proxy.logs.flatMap(({ certificate }) => certificate?.resume ?? [])).toEqual([resume]);
  });

  it.each([
    ['token_runaway', 'Reply with a command.', { budget: { tokens: 1 } }],
    ['loop', '[SYSTEM] This run is not complete until you call a tool.', {}],
  ])('for %s becomes an error to an agent that keeps answering it with "%s"', async (code, nudge, policy) => {
    const { proxy, model } = await startGoverned({ policy }, () => ({ calls: [call('bash', { command: 'ls' })] }));
    const agent = new Agent(proxy.url);
    expect(await agent.say('go')).toContain(`(${code}, session `);
    const asked = model.received.length;
    for (let refusals = 2; refusals <= 5; refusals++) expect(await agent.say(nudge)).toContain(`(${code}, session `);
    await expect(agent.say(nudge)).rejects.toMatchObject({ status: 400, code });
    expect(model.received).toHaveLength(asked);
  });

  it('as an error is tried once by an SDK, and has no number or word that makes an agent retry', async () => {
    const { proxy } = await startGoverned({ refusal: 'error', policy: { budget: { tokens: 1 } } });
    const client = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'x', defaultHeaders: { 'x-uhaa-session': 's' } });
    const ask = () => client.chat.completions.create({ model: 'tiny', messages: [{ role: 'user', content: 'hi' }] });
    await ask();
    const error = await ask().catch((thrown) => thrown);
    expect(error).toMatchObject({ status: 400, code: 'token_runaway' });
    expect(error.error.message).not.toMatch(/\d|timeout|token limit/i);
    await expect
      .poll(async () => (await proxy.requests()).map(({ outcome }) => outcome))
      .toEqual(['completed', 'refused']);
  });
});
