import { describe, expect, it } from 'vitest';
import { Agent } from '../support/agent.ts';
import { inTurn, RESET, running } from '../support/steering.ts';
import { governed } from './governed.ts';
import { CHAT, setUp } from './harness.ts';

it.each(['observe', 'enforce'])(
  'a check-in has the model, the harness, %s and a key, and nothing else is new',
  async (mode) => {
    const { unitares, proxy } = await governed({ mode }, inTurn(RESET), { findings: false });
    await new Agent(proxy.url, { session: 'worker' }).say('go', 1);
    await proxy.close();
    expect(unitares.calls.map(({ tool }) => tool)).toEqual(['start_session', 'sync_state']);
    expect(unitares.checkins[0].args).toMatchObject({ idempotency_key: expect.stringMatching(/^[\w-]{36}$/) });
    expect(unitares.checkins[0].args.provenance_context).toEqual({
      harness_type: 'uhaa-proxy',
      model: 'tiny',
      governance_mode: mode,
    });
  },
);

describe('with findings on', () => {
  it.each([
    ['enforce', 'was stopped: loop'],
    ['observe', 'would have been stopped: loop'],
  ])('a loop in %s mode is a finding and a bad outcome, until a resume', async (mode, what) => {
    const { unitares, proxy, run, statuses } = await governed({ mode }, () => running('ls private-folder'), {
      identity: 'session',
    });
    await new Agent(proxy.url, { session: 'private-name' }).say('go', 7);
    await expect
      .poll(() => unitares.outcomes)
      .toMatchObject([{ args: { outcome_type: 'task_failed', is_bad: true, detail: { code: 'loop', repeats: 5 } } }]);
    const [{ id }] = JSON.parse((await run('fleet', '--json')).stdout);
    expect(unitares.findings).toMatchObject([
      { summary: `uhaa: Session ${id} ${what}`, status: 'open', args: { tags: ['uhaa', 'loop'] } },
    ]);
    expect(unitares.identities.map(({ args }) => args.name)).toContain(`uhaa-proxy ${id}`);
    await run('resume', id);
    await expect.poll(statuses).toEqual(['resolved']);
    expect(JSON.stringify(unitares.calls)).not.toContain('private-');
  });
});

describe('findings', () => {
  const incident = (session: string) => ({
    session,
    topic: 'loop',
    code: 'loop',
    what: 'was stopped: loop',
    isStop: true,
    facts: {},
    at: 1,
  });

  it('are folded in a storm, after the check-ins, and all are counted', async () => {
    const { unitares, governance } = await setUp({ findings: true });
    for (let n = 0; n < 500; n++) governance.file(incident(`s${n}`));
    governance.report(CHAT);
    await governance.close(60_000);
    expect(unitares.calls.slice(1, 3).map(({ tool }) => tool)).toEqual(['sync_state', 'store_finding']);
    expect(unitares.findings).toMatchObject([{ summary: expect.stringContaining('500 stops') }]);
    expect(unitares.outcomes.reduce((sum, { args }) => sum + args.detail.count, 0)).toBe(500);
    expect(unitares.rateLimited).toBe(0);
  });

  it('are not kept back by steady traffic', async () => {
    const { unitares, governance, clock } = await setUp({ findings: true });
    for (let n = 0; n < 21; n++) governance.report(CHAT);
    await expect.poll(() => clock.timers).toContain(4000);
    governance.file(incident('a'));
    for (let step = 0; step < 4; step++) {
      await clock.advance(4000);
      governance.report(CHAT);
      await expect.poll(() => clock.timers).toContain(4000);
    }
    expect(unitares.calls.slice(-3).map(({ tool }) => tool)).toEqual(['store_finding', 'sync_state', 'record_result']);
  });

  it('are tried again after a refusal that will pass, and delay no check-in meanwhile', async () => {
    const { unitares, governance, clock, attempted } = await setUp({ findings: true });
    await governance.connect();
    unitares.identities[0].state = 'paused';
    governance.file(incident('a'));
    await expect.poll(() => clock.timers).toEqual([2000]);
    unitares.resume();
    governance.report(CHAT);
    await attempted(1);
    expect(unitares.findings).toEqual([]);
    await clock.advance(2000);
    await expect.poll(() => [unitares.findings.length, unitares.outcomes.length]).toEqual([1, 1]);
  });

  it('wait out a pause and an outage', async () => {
    const { unitares, governance, clock, attempted } = await setUp({ findings: true });
    unitares.pause();
    await governance.ask(CHAT);
    governance.file(incident('a'));
    await clock.advance(5000);
    await attempted(2);
    await unitares.stop();
    await clock.advance(5000);
    await attempted(3);
    expect(unitares.findings).toEqual([]);
    unitares.resume();
    await unitares.start();
    await expect.poll(() => clock.advance(5000).then(() => unitares.findings)).toHaveLength(1);
  });
});

describe('a block', () => {
  it('of one session shows everywhere with the call that lifts it, holds its sub-agents, and outlasts a resume', async () => {
    const { unitares, proxy, run } = await governed({}, () => ({}), { identity: 'session', findings: false });
    const agentOf = (headers) => new Agent(proxy.url, { headers });
    const [parent, child] = [
      agentOf({ 'x-session-id': 'boss' }),
      agentOf({ 'x-session-id': 'helper', 'x-parent-session-id': 'boss' }),
    ];
    await parent.say('go');
    const uuid = unitares.checkins[0].identity;
    unitares.pause(uuid);
    for (const agent of [parent, child]) expect(await agent.say('go')).toContain('unitares_block');
    expect(await agentOf({ 'x-session-id': 'other' }).say('go')).toBe('Done.');

    const lift = `curl '${new URL('/v1/tools/call', unitares.url)}' -H 'Content-Type: application/json' -d '{"name":"agent","arguments":{"action":"resume","agent_id":"${uuid}"}}'`;
    await expect.poll(async () => (await run('fleet')).stdout.match(/ blocked /g)).toHaveLength(2);
    for (const args of [['fleet'], ['logs'], ['logs', 'helper']]) expect((await run(...args)).stdout).toContain(lift);
    expect(await run('resume', 'boss')).toMatchObject({ stdout: '', stderr: expect.stringContaining('cannot lift') });
    const { governance } = await (await fetch(`${proxy.url}/_uhaa/health`)).json();
    expect(governance).toMatchObject({
      state: 'blocked',
      blocks: [{ identity: uuid, lift: expect.stringContaining(lift) }],
    });

    unitares.resume(uuid);
    for (const agent of [parent, child]) expect(await agent.say('go')).toBe('Done.');
    await expect.poll(async () => (await run('fleet')).stdout).not.toContain('blocked');
  });

  it('of an archived identity says so, and names a restart', async () => {
    const { unitares, proxy, run } = await governed({}, () => ({}));
    await new Agent(proxy.url).say('go');
    unitares.archive();
    const refusal = await new Agent(proxy.url).say('go');
    expect(refusal).toMatch(/archived.*restart the proxy, and then use "uhaa resume --all"/);
    expect(refusal).not.toContain('paused');
    await expect.poll(async () => (await run('fleet')).stdout).toContain('Restart the proxy');
    await proxy.close();
    expect((await run('fleet')).stdout).toMatch(/blocked.*uhaa resume --all/);
    await run('resume', '--all');
    expect((await run('fleet')).stdout).not.toContain('blocked');
  });

  it('is lifted by a server that accepts a check-in with assessment off', async () => {
    const { unitares, governance } = await setUp();
    unitares.pause();
    await governance.ask(CHAT);
    unitares.failWith = 'unassessed';
    expect(await governance.ask(CHAT)).toMatchObject({ action: 'proceed' });
    expect(governance.health().state).toBe('ok');
  });

  it('has the reason that an older verdict gives as its meaning', async () => {
    const { unitares, governance } = await setUp();
    unitares.failWith = { verdict: { value: 'pause', meaning: 'high risk' } };
    expect(await governance.ask(CHAT)).toMatchObject({ action: 'block', reason: 'high risk' });
  });
});

it('a finding that was refused during a pause is filed as soon as the pause is seen to end', async () => {
  const { unitares, governance } = await setUp({ findings: true });
  await governance.connect();
  unitares.identities[0].state = 'paused';
  governance.file({ session: 'a', topic: 'loop', code: 'loop', what: 'stopped', isStop: true, facts: {}, at: 1 });
  await expect.poll(() => unitares.calls.length).toBeGreaterThan(1);
  expect(await governance.ask(CHAT)).toMatchObject({ action: 'block' });
  unitares.resume();
  // The test's clock stands still, so no delay ends by itself.
  await governance.ask(CHAT);
  await expect.poll(() => unitares.findings).toHaveLength(1);
});
