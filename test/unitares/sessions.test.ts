import { expect, test } from 'vitest';
import { MAX_SESSIONS } from '../../src/unitares/identities.ts';
import { CHAT, setUp } from './harness.ts';

const named = (id: string, parent: string | null = null) => ({ id, parent });

test("by default every session shares the process's identity and its block", async () => {
  const { governance, unitares } = await setUp();
  unitares.pause();
  await governance.ask(CHAT, named('a'));
  expect(governance.standingBlock(named('b'))?.action).toBe('block');
  expect(unitares.identities).toHaveLength(1);
});

test('each named session has its own identity, verdict and User-Agent', async () => {
  const { governance, unitares, logs } = await setUp({ identity: 'session' });
  await governance.ask(CHAT, named('a'));
  unitares.pause(unitares.identities[0].uuid);

  expect((await governance.ask(CHAT, named('a'))).action).toBe('block');
  expect((await governance.ask(CHAT, named('b'))).action).toBe('proceed');
  expect((await governance.ask(CHAT)).action).toBe('proceed');
  expect(governance.standingBlock(named('a'))?.identity).toBe(unitares.identities[0].uuid);
  expect(governance.standingBlock(named('unseen'))).toBeUndefined();
  expect(JSON.parse(logs[0])).toMatchObject({ session: 'a', identity: unitares.identities[0].uuid });
  expect(new Set(unitares.requests.map((request) => request.headers['user-agent'])).size).toBe(3);
});

test('a sub-agent names its parent, even one still onboarding, and an unknown parent is not invented', async () => {
  const { governance, unitares } = await setUp({ identity: 'session' });
  const subjects = [named('parent'), named('child', 'parent'), named('orphan', 'unknown')];
  const answers = await Promise.all(subjects.map((subject) => governance.ask(CHAT, subject)));
  const [parent, child, orphan] = answers.map((answer) =>
    unitares.identities.find(({ uuid }) => 'identity' in answer && uuid === answer.identity),
  );
  expect(child?.args).toMatchObject({ parent_agent_id: parent?.uuid, spawn_reason: 'subagent' });
  expect(orphan?.args).not.toHaveProperty('parent_agent_id');
});

test('four calls are in flight at most, and a waiting request goes before background reports', async () => {
  const { governance, unitares } = await setUp({ identity: 'session' });
  unitares.hang();
  for (let n = 0; n < 30; n++) governance.report(CHAT, named(`s${n}`));
  const answer = governance.ask({ model: 'urgent', messageCount: 1 }, named('last'));
  await expect.poll(() => unitares.inFlight).toBe(4);
  unitares.release();
  await answer;
  expect(unitares.checkins.length).toBeLessThan(20);

  await expect.poll(() => unitares.completions).toBe(31);
  expect(unitares.mostInFlight).toBe(4);
});

test("a full table forgets an idle session but never a blocked one, then lends the process's identity", async () => {
  const { governance, unitares, clock } = await setUp({ identity: 'session' });
  await governance.ask(CHAT, named('blocked'));
  unitares.archive();
  await governance.ask(CHAT, named('blocked'));
  await clock.advance(1);
  await governance.ask(CHAT, named('idle'));
  await governance.connect();

  unitares.hang();
  for (let n = 0; n < MAX_SESSIONS + 10; n++) governance.report(CHAT, named(`s${n}`));
  expect(governance.health().pending).toBe(MAX_SESSIONS + 10);
  expect(governance.standingBlock(named('blocked'))?.action).toBe('block');
  expect(await governance.adapter.startSession('idle')).toBe(governance.health().identity);
});

test("a host's session and the proxy's traffic under the same id are one identity", async () => {
  const { governance, unitares } = await setUp();
  const uuid = await governance.adapter.startSession('s', { name: 'Hermes Agent' });
  expect(await governance.ask(CHAT, named('s'))).toMatchObject({ identity: uuid });
  expect(unitares.identities.map((identity) => identity.args.name)).toEqual(['Hermes Agent']);
});

test('a host that opens a session after its traffic began adopts its identity', async () => {
  const { governance, unitares } = await setUp({ identity: 'session' });
  await governance.ask(CHAT, named('s'));
  expect(await governance.adapter.startSession('s')).toBe(unitares.identities[0].uuid);
});
