import { expect, test } from 'vitest';
import { CHAT, setUp } from './harness.ts';

test('a completion is reported by model and message count, and nothing else', async () => {
  const { governance, unitares, attempted } = await setUp();
  governance.report({ ...CHAT, prompt: 'private' } as typeof CHAT, { id: 'private', parent: null });
  await attempted(1);

  expect(unitares.calls).toEqual([
    {
      tool: 'start_session',
      args: { force_new: true, name: 'uhaa-proxy', model_type: 'openai-proxy', client_hint: 'uhaa-proxy' },
    },
    {
      tool: 'sync_state',
      args: {
        client_session_id: unitares.identities[0].binding,
        response_text: 'openai-proxy: qwen3 chat (3 msgs)',
        complexity: 0.1,
        epistemic_class: 'substrate_interpretation',
        response_mode: 'compact',
        provenance_context: { harness_type: 'uhaa-proxy', model: 'qwen3' },
        idempotency_key: expect.stringMatching(/^[\da-f-]{36}$/),
      },
    },
  ]);
  expect(governance.health()).toEqual({
    state: 'ok',
    identity: unitares.identities[0].uuid,
    verdict: 'proceed',
    detail: null,
    pending: 0,
  });
});

test('nothing is sent during start-up, and the identity is taken a moment later', async () => {
  const { governance, unitares, clock } = await setUp();
  await clock.advance(999);
  expect(governance.health().state).toBe('connecting');
  expect(unitares.requests).toEqual([]);

  await clock.advance(1);
  await expect.poll(() => governance.health().state).toBe('ok');
  expect(unitares.checkins).toEqual([]);
});

test('twenty completions get a check-in each, one at a time, and the rest are folded into the next', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  await governance.connect();
  for (let count = 1; count <= 20; count++) governance.report({ model: 'a', messageCount: count });
  for (const model of ['a', 'b', 'a']) governance.report({ model, messageCount: 1 });
  await attempted(20);
  expect(unitares.summaries).toEqual(Array.from({ length: 20 }, (_, n) => `openai-proxy: a chat (${n + 1} msgs)`));
  expect(governance.health().pending).toBe(3);
  await expect.poll(() => clock.timers).toEqual([4000]);

  await clock.advance(4000);
  await attempted(21);
  expect(unitares.summaries[20]).toBe('openai-proxy: 3 chats (a x2, b x1)');
  expect(unitares.mostInFlight).toBe(1);

  governance.report(CHAT);
  await clock.advance(4000);
  await attempted(22);
  expect(unitares.summaries[21]).toBe('openai-proxy: qwen3 chat (3 msgs)');
});

test('a flood of long, distinct model names folds into a short summary with the right total', async () => {
  const { governance, unitares } = await setUp();
  for (let n = 0; n < 5000; n++) governance.report({ model: `${n}\u001b${'x'.repeat(5000)}`, messageCount: 1 });
  await governance.close(5000);

  expect(unitares.completions).toBe(5000);
  expect(unitares.summaries.at(-1)).toMatch(/other models x4970\)$/);
  for (const summary of unitares.summaries) {
    expect(summary.length).toBeLessThan(1200);
    expect(summary).not.toContain('\u001b');
  }
});

test.each(['lock', 'pool', 'rate_limit', 'loop'] as const)(
  'a %s error loses no count and doubles none',
  async (error) => {
    const { governance, unitares, clock, attempted } = await setUp();
    unitares.failWith = error;
    for (let n = 0; n < 30; n++) governance.report(CHAT);
    await attempted(1);
    await clock.advance(45_000);
    await attempted(2);
    expect(governance.health()).toMatchObject({ state: 'unavailable', pending: 30 });

    unitares.failWith = undefined;
    await governance.close(5000);
    expect(unitares.completions).toBe(30);
  },
);

test('a check-in that was recorded without a verdict is not sent again', async () => {
  const { governance, unitares } = await setUp();
  unitares.failWith = { success: true, checkpoint: 'saved' };
  expect(await governance.ask(CHAT)).toMatchObject({ action: 'unavailable' });
  expect(governance.health().pending).toBe(0);
});

const PAUSE = { success: true, action: 'pause' };

test.each([PAUSE, { ok: true }, ['thanks']])(
  'with %j for an answer, each completion is sent once, at once, and nothing else is',
  async (answer) => {
    const { governance, unitares, clock, attempted } = await setUp();
    await governance.connect();
    unitares.failWith = answer;
    for (let n = 0; n < 5; n++) governance.report(CHAT);
    await attempted(5);
    await expect.poll(() => clock.timers).toEqual([]);

    for (let n = 0; n < 5; n++) governance.report(CHAT);
    await governance.close(5000);
    const sent = unitares.calls.slice(1).map(({ args }) => args.response_text);
    expect(sent).toEqual(Array(10).fill('openai-proxy: qwen3 chat (3 msgs)'));
  },
);

test('after a loop error check-ins are 45 s apart, and requests take the latest verdict', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  await governance.connect();
  await governance.ask(CHAT);
  unitares.failWith = 'loop';
  expect((await governance.ask(CHAT)).action).toBe('unavailable');
  unitares.failWith = undefined;
  expect((await governance.ask(CHAT)).action).toBe('proceed');
  await expect.poll(() => clock.timers).toEqual([45_000]);

  await clock.advance(45_000);
  await attempted(3);
  governance.report(CHAT);
  await expect.poll(() => clock.timers).toEqual([45_000]);
});

test('completions made during a pause are reported once it is lifted', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  await governance.connect();
  unitares.archive();
  for (let n = 0; n < 3; n++) governance.report(CHAT);
  await attempted(1);
  expect(governance.standingBlock()?.action).toBe('block');
  await expect.poll(() => clock.timers).toEqual([4000]);

  unitares.resume();
  await clock.advance(4000);
  await expect.poll(() => unitares.completions).toBe(3);
  expect(governance.standingBlock()).toBeUndefined();
});

test('closing folds what is left into one check-in once a third of its time is gone', async () => {
  const { governance, unitares, clock } = await setUp();
  await governance.connect();
  unitares.hang();
  for (let n = 0; n < 10; n++) governance.report(CHAT);
  const closed = governance.close(1000);
  await clock.advance(334);
  unitares.release();
  await closed;
  expect(unitares.summaries).toEqual(['openai-proxy: qwen3 chat (3 msgs)', 'openai-proxy: 9 chats (qwen3 x9)']);
});

test('closing gives up on a silent server at the deadline, says what was lost and leaves no timer', async () => {
  const { governance, unitares, clock, logs, changes } = await setUp();
  await governance.connect();
  unitares.hang();
  governance.report(CHAT);
  const closed = governance.close(1000);
  await clock.advance(334);
  await clock.advance(667);
  await closed;

  expect(logs.at(-1)).toContain('"unreported":1');
  await expect.poll(() => clock.timers).toEqual([]);
  expect(changes()).toEqual([]);
  expect((await governance.ask(CHAT)).action).toBe('unavailable');
});

test('a check-in that is sent again has the same key, and the next has another', async () => {
  const { unitares, governance, clock, attempted } = await setUp();
  unitares.failWith = 'lock';
  governance.report(CHAT);
  await attempted(1);
  unitares.failWith = undefined;
  governance.report(CHAT);
  await clock.advance(1000);
  await attempted(3);
  const [first, again, next] = unitares.calls.slice(1).map(({ args }) => args.idempotency_key);
  expect([again === first, next === first]).toEqual([true, false]);
});

test.each([
  ['assessment', 0],
  ['conflict', 0],
  ['lookup', 1],
])('after the error %s the identity is kept, with %i to send again', async (failWith, pending) => {
  const { unitares, governance, attempted } = await setUp();
  unitares.failWith = failWith;
  governance.report(CHAT);
  await attempted(1);
  expect([governance.health().pending, unitares.identities.length]).toEqual([pending, 1]);
});

test.each(['observe', 'enforce'])(
  'a check-in whose answer was lost is recorded once and ends the outage, with the mode then set to %s',
  async (laterMode) => {
    let mode = 'observe';
    const { governance, unitares, clock, attempted, changes } = await setUp(
      {},
      { checkpoints: true, mode: () => mode },
    );
    await governance.connect();
    unitares.losesAnswers = true;
    governance.report(CHAT);
    await attempted(1);
    unitares.losesAnswers = false;
    mode = laterMode;
    await clock.advance(500);
    await attempted(2);

    expect(governance.health()).toMatchObject({ state: 'ok', pending: 0 });
    expect(changes()).toEqual(['outage', 'recovered']);
    expect(unitares.completions).toBe(1);
    expect((await governance.ask(CHAT)).action).toBe('proceed');
    expect(unitares.checkins[1].args.provenance_context.governance_mode).toBe(laterMode);
  },
);
