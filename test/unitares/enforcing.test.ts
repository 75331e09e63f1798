import { describe, expect, test } from 'vitest';
import { createGovernance } from '../../src/unitares/governance.ts';
import { CHAT, setUp } from './harness.ts';

test('requests that arrive together share one verdict, and each is still reported', async () => {
  const { governance, unitares, attempted } = await setUp();
  await governance.connect();
  unitares.hang();
  const answers = Promise.all([1, 2, 3].map((messageCount) => governance.ask({ model: 'm', messageCount })));
  await expect.poll(() => unitares.inFlight).toBe(1);
  unitares.release();
  unitares.hang();
  expect((await answers).map((answer) => answer.action)).toEqual(['proceed', 'proceed', 'proceed']);
  expect(unitares.checkins).toHaveLength(1);

  unitares.release();
  await attempted(3);
  expect(unitares.summaries).toEqual([1, 2, 3].map((count) => `openai-proxy: m chat (${count} msgs)`));
});

test('with the allowance spent a request takes the latest verdict and waits for nobody', async () => {
  const { governance, unitares } = await setUp();
  for (let n = 0; n < 20; n++) await governance.ask(CHAT);
  unitares.hang();
  expect(await governance.ask(CHAT)).toMatchObject({ action: 'proceed', identity: unitares.identities[0].uuid });
  expect(governance.health().pending).toBe(1);
});

test('a minute of heavy traffic never meets the rate limit, and every request is counted', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  await Promise.all(Array.from({ length: 50 }, () => governance.ask(CHAT)));
  await attempted(20);
  for (let step = 1; step <= 16; step++) {
    await clock.advance(4000);
    await Promise.all([governance.ask(CHAT), governance.ask(CHAT), governance.ask(CHAT)]);
    await attempted(20 + step);
  }
  expect(governance.health().pending).toBe(3);
  await governance.close(5000);
  expect(unitares.rateLimited).toBe(0);
  expect(unitares.completions).toBe(50 + 16 * 3);
});

test('guidance does not block, and is logged once', async () => {
  const { governance, unitares, logs } = await setUp();
  unitares.guide('Slow down');
  expect(await governance.ask(CHAT)).toMatchObject({ action: 'guide', reason: 'Slow down' });
  await governance.ask(CHAT);
  expect(logs.filter((line) => line.includes('Slow down'))).toHaveLength(1);
});

test('a listener that throws costs no verdict', async () => {
  const { unitares, clock } = await setUp();
  const settings = { url: unitares.url, identity: 'process', deadlineMs: 2000, onError: 'open' } as const;
  const listener = () => {
    throw new Error('broken');
  };
  const governance = createGovernance(settings, { info() {}, warn() {} }, listener, clock);
  expect((await governance.ask(CHAT)).action).toBe('proceed');
  await governance.close(1000);
});

describe('a block', () => {
  async function blocked(...args: Parameters<typeof setUp>) {
    const world = await setUp(...args);
    await world.governance.connect();
    world.unitares.pause(world.unitares.identities[0].uuid, 'Too risky');
    expect((await world.governance.ask(CHAT)).action).toBe('block');
    return world;
  }

  test('keeps its reason and identity, is announced once, and leaves refused requests unreported', async () => {
    const { governance, unitares, changes, logs } = await blocked();
    const block = { action: 'block', reason: 'Too risky', identity: unitares.identities[0].uuid };
    for (let n = 0; n < 100; n++) expect(await governance.ask(CHAT)).toEqual(block);

    expect(governance.standingBlock()).toEqual(block);
    expect(governance.health()).toMatchObject({ state: 'blocked', detail: 'Too risky', pending: 0 });
    expect(changes()).toEqual(['blocked']);
    expect(logs).toHaveLength(2);
    expect(unitares.identities).toHaveLength(1);
    expect(unitares.rateLimited).toBe(0);
  });

  test('is lifted for the first request after a resume', async () => {
    const { governance, unitares, changes } = await blocked();
    unitares.resume();
    expect((await governance.ask(CHAT)).action).toBe('proceed');
    expect(changes()).toEqual(['blocked', 'lifted']);
  });

  test('is seen to be lifted with no traffic, after which probing stops', async () => {
    const { governance, unitares, clock, attempted } = await blocked();
    await clock.advance(4000);
    await attempted(2);
    unitares.resume();
    await clock.advance(4000);
    await attempted(3);

    expect(governance.standingBlock()).toBeUndefined();
    expect(unitares.summaries.at(-1)).toBe('uhaa-proxy: status check');
    expect(clock.timers).toEqual([]);
  });

  test('is watched without taking the call that a request needs', async () => {
    const { governance, unitares, clock, attempted } = await blocked();
    for (let n = 0; n < 19; n++) await governance.ask(CHAT);
    await clock.advance(0);
    expect(clock.timers).toEqual([8000]);
    await clock.advance(8000);
    await attempted(21);
    unitares.resume();
    expect((await governance.ask(CHAT)).action).toBe('proceed');
  });

  test.each(['rate_limit', 'lock', 'pool', { nonsense: true }] as const)('outlasts %j', async (error) => {
    const { governance, unitares, clock } = await blocked();
    unitares.failWith = error;
    for (let n = 0; n < 5; n++) {
      expect((await governance.ask(CHAT)).action).toBe('block');
      await clock.advance(1000);
    }
  });

  test('ends at a loop error, whose cure is logged, and a verdict follows 45 s later', async () => {
    const { governance, unitares, clock, attempted, logs } = await blocked();
    unitares.failWith = 'loop';
    for (const _request of [1, 2]) expect((await governance.ask(CHAT)).action).toBe('unavailable');
    expect(logs.join()).toMatch(/v1\/tools\/call.*resume.*unstick/);
    unitares.failWith = undefined;
    unitares.resume();
    await clock.advance(44_999);
    expect((await governance.ask(CHAT)).action).toBe('unavailable');
    await clock.advance(1);
    await attempted(3);
    expect((await governance.ask(CHAT)).action).toBe('proceed');
  });

  test('follows from archiving', async () => {
    const { governance, unitares } = await setUp();
    await governance.ask(CHAT);
    unitares.archive();
    expect(await governance.ask(CHAT)).toMatchObject({ action: 'block', reason: 'The agent is archived' });
  });

  test('gives way while the server cannot be reached, and comes back with it', async () => {
    const { governance, unitares, clock, changes, logs } = await blocked();
    await unitares.stop();
    for (let n = 0; n < 5; n++) expect((await governance.ask(CHAT)).action).toBe('unavailable');
    expect(governance.standingBlock()).toBeUndefined();

    unitares.failWith = 'rate_limit';
    await unitares.start();
    await clock.advance(4000);
    await expect.poll(() => governance.standingBlock()?.reason).toBe('Too risky');
    expect(changes()).toEqual(['blocked', 'outage', 'recovered']);
    expect(logs.at(-1)).toContain('Too many calls; checking in less often');
  });

  test('gives way when the server falls silent', async () => {
    const { governance, unitares, clock } = await blocked();
    unitares.hang();
    const answer = governance.ask(CHAT);
    await clock.advance(2000);
    expect((await answer).action).toBe('unavailable');
  });

  test('that arrives after the deadline refuses later requests, however slow the server stays', async () => {
    const { governance, unitares, clock, attempted } = await setUp();
    await governance.connect();
    unitares.pause();
    unitares.hang();
    const first = governance.ask(CHAT);
    await clock.advance(2000);
    expect((await first).action).toBe('unavailable');
    unitares.release();
    await attempted(1);

    for (let round = 2; round <= 5; round++) {
      unitares.hang();
      expect((await governance.ask(CHAT)).action).toBe('block');
      await clock.advance(4000);
      await expect.poll(() => unitares.inFlight).toBe(1);
      await clock.advance(3000);
      expect((await governance.ask(CHAT)).action).toBe('block');
      unitares.release();
      await attempted(round);
    }
    expect(unitares.completions).toBe(1);
  });

  test.each([true, false])('outlives its binding, with no new identity taken (strict: %s)', async (strict) => {
    const { governance, unitares, clock, attempted, changes } = await blocked({}, { strict });
    unitares.loseBindings();
    expect(await governance.ask(CHAT)).toMatchObject({ action: 'block', reason: expect.stringContaining('restart') });
    governance.report(CHAT);
    await clock.advance(45_000);
    await attempted(3);

    expect((await governance.ask(CHAT)).action).toBe('block');
    expect(governance.health().pending).toBe(1);
    expect(unitares.calls.filter((call) => call.tool === 'start_session')).toHaveLength(1);
    expect(changes()).toEqual(['blocked']);
  });

  test('is not taken for a stranded one because its reason reads like one', async () => {
    const stranded = await blocked();
    stranded.unitares.loseBindings();
    const { reason } = await stranded.governance.ask(CHAT);

    const { governance, unitares } = await setUp();
    await governance.connect();
    unitares.pause(undefined, reason);
    expect(await governance.ask(CHAT)).toMatchObject({ action: 'block', reason });
    unitares.resume();
    expect((await governance.ask(CHAT)).action).toBe('proceed');
    expect(unitares.calls.at(-1)?.args.response_text).toBe('openai-proxy: qwen3 chat (3 msgs)');
  });
});

describe('a lost binding', () => {
  test.each([true, false])('is replaced in time for the request that met it (strict: %s)', async (strict) => {
    const { governance, unitares, changes } = await setUp({}, { strict });
    await governance.ask(CHAT);
    unitares.loseBindings();
    const answer = await governance.ask(CHAT);

    const successor = unitares.identities.at(-1);
    expect(answer).toMatchObject({ action: 'proceed', identity: successor?.uuid });
    expect(successor?.args).toMatchObject({ force_new: true, parent_agent_id: unitares.identities[0].uuid });
    expect(unitares.completions).toBe(2);
    expect(changes()).toEqual([]);
  });

  test("does not make another identity's pause ours", async () => {
    const { governance, unitares, changes } = await setUp();
    await governance.connect();
    const raw_governance = { agent_id: '00000000-0000-4000-8000-000000000000', decision: { action: 'pause' } };
    unitares.failWith = { success: true, raw_governance };
    expect((await governance.ask(CHAT)).action).toBe('unavailable');
    expect(changes()).toEqual(['outage']);
  });

  test('does not mint identities without end when no binding holds', async () => {
    const { governance, unitares, clock } = await setUp();
    unitares.failWith = { success: true, status: 'identity_required' };
    for (let n = 0; n < 50; n++) expect((await governance.ask(CHAT)).action).toBe('unavailable');
    expect(unitares.identities).toHaveLength(3);
    expect(clock.timers).toContain(45_000);
  });
});
