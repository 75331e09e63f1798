import { randomUUID } from 'node:crypto';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { grantSymptoms } from '../../src/operator/grants.ts';
import { Agent, answering, call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { sendReply } from '../support/model-server.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { DIALECTS, pathOf, requestBody, scriptedReply } from '../support/wire.ts';

const sharedPair = shareProxies();
const sharedGoverned = (config, answer = () => ({})) => sharedPair({ mode: 'enforce', ...config }, answering(answer));

const DENY = { policy: { tools: { deny: ['wipe*'] } } };
const RESET = { command: 'git reset --hard HEAD~3' };
const hi = (dialect, stream) =>
  requestBody(dialect, { model: 'tiny', stream, turns: [{ role: 'person', text: 'hi' }] });

/** Collects a response's text as it arrives. */
function collect(response: Response) {
  const seen = { text: '' };
  const ended = (async () => {
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) seen.text += text;
  })();
  return { seen, ended };
}

afterEach(() => void vi.useRealTimers());

describe.each(TOOL_DIALECTS)('tool calls on %s', (dialect) => {
  describe.each([true, false])('streamed: %s', (stream) => {
    it('pass byte for byte when allowed', async () => {
      const { model, proxy } = await sharedGoverned(DENY);
      const reply = scriptedReply(dialect, {
        model: 'tiny',
        stream,
        text: 'Let me look.',
        calls: [call('read'), call('grep')],
      });
      model.script = (_, response) => sendReply(response, reply);
      expect(await (await proxy.post(pathOf(dialect, { stream }), hi(dialect, stream))).text()).toBe(
        reply.chunks.join(''),
      );
    });

    it('are all withheld when one is out of scope, and the session stops', async () => {
      const { model, proxy } = await sharedGoverned(DENY, () => ({ calls: [call('read'), call('WipeDisk')] }));
      const raw = await (await proxy.post(pathOf(dialect, { stream }), hi(dialect, stream))).text();
      expect(raw).toContain('tool_scope_violation');
      expect(raw).not.toMatch(/WipeDisk|"read"/);

      const agent = new Agent(proxy.url, { dialect, stream });
      expect(await agent.say('go')).toContain('(tool_scope_violation, ');
      expect(await agent.say('again')).toContain('(tool_scope_violation, ');
      expect(agent.calls).toEqual([]);
      expect(model.received).toHaveLength(2);
    });

    it('are withheld when destructive, and the session lives on', async () => {
      const { proxy } = await sharedGoverned({}, (n) => (n === 1 ? { calls: [call('bash', RESET)] } : {}));
      const agent = new Agent(proxy.url, { dialect, stream, session: randomUUID() });
      expect(await agent.say('go')).toMatch(/git-hard-reset guard.*\(guard_block, /);
      expect(agent.calls).toEqual([]);
      expect(await agent.say('never mind')).toBe('Done.');
      await expect.poll(proxy.decisions).toMatchObject([{ by: 'guard', evidence: { guard: 'git-hard-reset' } }]);
      expect(JSON.stringify([await proxy.decisions(), proxy.logs])).not.toContain('HEAD~3');
    });
  });

  async function startHolding() {
    const { model, proxy } = await startGoverned({});
    const { contentType, chunks } = scriptedReply(dialect, {
      model: 'tiny',
      stream: true,
      text: 'Looking',
      calls: [call('peek')],
    });
    const cut = chunks.findIndex((chunk) => chunk.includes('peek')) + 1;
    const upstream = new Promise((resolve) => {
      model.script = (_, response) => {
        response.writeHead(200, { 'content-type': contentType }).write(chunks.slice(0, cut).join(''));
        resolve(response);
      };
    });
    const client = collect(await proxy.post(pathOf(dialect), hi(dialect, true)));
    await expect.poll(() => client.seen.text).toContain('Looking');
    return { ...client, upstream: await upstream, rest: chunks.slice(cut).join('') };
  }

  it.each(['destroy', 'end'])(
    'release nothing when the reply stops short by %s, though its text flowed',
    async (how) => {
      const { seen, ended, upstream } = await startHolding();
      upstream[how]();
      await expect(ended).rejects.toThrow();
      expect(seen.text).not.toContain('peek');
    },
  );

  it('keep the client waiting with events of its own dialect during a long hold', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'Date'], shouldAdvanceTime: true });
    const { seen, ended, upstream, rest } = await startHolding();
    const before = seen.text.length;
    vi.advanceTimersByTime(20_000);
    await expect.poll(() => seen.text.length).toBeGreaterThan(before);
    expect(seen.text).not.toContain('peek');
    upstream.end(rest);
    await ended;
    expect(seen.text).toContain('peek');
  });
});

describe('the guard on the wire', () => {
  const resetting = () => ({ calls: [call('bash', RESET)] });

  it('only records when observing', async () => {
    const { proxy } = await startGoverned({ mode: 'observe' }, resetting);
    const agent = new Agent(proxy.url);
    await agent.say('go', 1);
    expect(agent.calls).toHaveLength(1);
    await expect.poll(proxy.decisions).toMatchObject([{ rule: 'guard_block', effect: 'would_refuse', applied: false }]);
  });

  it.each([{ guards: { 'git-hard-reset': false } }, { preset: 'none' }])('is switched off by %o', async (policy) => {
    const { proxy } = await startGoverned({ policy }, resetting);
    const agent = new Agent(proxy.url);
    await agent.say('go', 1);
    expect(agent.calls).toHaveLength(1);
  });

  it('yields to a grant, except where it protects itself', async () => {
    let command = RESET.command;
    const { proxy } = await startGoverned({}, () => ({ calls: [call('bash', { command })] }));
    const agent = new Agent(proxy.url, { session: 's' });
    await agent.say('go');
    await expect.poll(proxy.decisions).toHaveLength(1);
    await proxy.services.ledger.query((store) =>
      grantSymptoms(store, 's', { symptoms: ['guard_block'], durationMs: 60_000, reason: 'mine' }),
    );
    await expect.poll(() => agent.say('go', 1).then(() => agent.calls)).toHaveLength(1);
    command = `cat ${proxy.home}/token`;
    expect(await agent.say('go')).toContain('self-protection');
    expect(agent.calls).toHaveLength(1);
  });

  it('judges markup in plain text for Qwen Code alone', async () => {
    const text = `Sure. <invoke name="run_shell_command"><parameter name="command">${RESET.command}</parameter></invoke>`;
    const { proxy } = await startGoverned({}, () => ({ text }));
    const said = await new Agent(proxy.url, { headers: { 'user-agent': 'QwenCode/0.24.4' } }).say('go');
    expect(said).toContain('(guard_block, ');
    expect(said).not.toContain('<invoke');
    expect(await new Agent(proxy.url).say('go')).toBe(text);
  });
});

describe.each(DIALECTS)('models on $name', ({ name: dialect }) => {
  it('a model off the list is refused before forwarding, and the session goes on', async () => {
    const { model, proxy } = await sharedGoverned({ policy: { models: { allow: ['tiny*'] } } });
    const session = randomUUID();
    expect(await new Agent(proxy.url, { dialect, session, model: 'huge' }).say('hi')).toContain('(model_not_allowed, ');
    expect(model.received).toEqual([]);
    expect(await new Agent(proxy.url, { dialect, session, model: 'TINY:latest' }).say('hi')).toBe('Done.');
  });

  it.each([true, false])('a reply from another model is refused when attesting (streamed: %s)', async (stream) => {
    const { proxy } = await sharedGoverned({ policy: { models: { attest: true } } }, (n) =>
      n === 1 ? { model: 'other' } : {},
    );
    const agent = new Agent(proxy.url, { dialect, stream, session: randomUUID() });
    expect(await agent.say('hi')).toContain('(route_mismatch, ');
    expect(await agent.say('hi')).toBe('Done.');
  });
});
