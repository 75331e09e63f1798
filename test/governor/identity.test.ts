import { describe, expect, it } from 'vitest';
import type { Turn } from '../../src/policy/facts.ts';
import { call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { startGovernor, type TestGovernor } from '../support/governor.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';
import { pathOf, requestBody } from '../support/wire.ts';

const person = (text: string): Turn => ({ role: 'person', text });
const assistant = (text: string): Turn => ({ role: 'assistant', text, calls: [] });
const numbered = (n: number) => ({ text: `This is the answer numbered ${n}.` });

async function sessionOnWire(proxy: TestProxy, turns: Turn[], { dialect = 'chat', headers = {}, ...script } = {}) {
  const response = await proxy.post(
    pathOf(dialect),
    requestBody(dialect, { model: 'tiny', stream: true, turns, ...script }),
    headers,
  );
  await response.text();
  return response.headers.get('x-uhaa-session');
}

async function sessionOf(governor: TestGovernor, turns: Turn[], { dialect = 'chat', headers = {}, ...script } = {}) {
  const body = requestBody(dialect, { model: 'tiny', stream: false, turns, ...script });
  return (await governor.ask(body, { dialect, headers })).session;
}

describe('a request that names no session', () => {
  const ASKED = person('question');

  it.each<[string, Turn[], (reply: Turn) => Turn[]]>([
    ['a message of the client after the reply', [ASKED], (reply) => [ASKED, reply, assistant('Saved.'), person('on')]],
    ['a message of the client before the reply', [ASKED], (reply) => [ASKED, assistant('Hm.'), reply, person('on')]],
    [
      'a reply that went on from an earlier one',
      [ASKED, assistant('Hm.')],
      (reply) => [ASKED, assistant('Hm.'), reply],
    ],
    ['fifty user messages', [ASKED], (reply) => [ASKED, reply, ...Array(50).fill(person('more'))]],
  ])('stays in one with %s', async (_what, first, next) => {
    const governor = await startGovernor({}, () => ({ text: 'OK' }));
    const session = await sessionOf(governor, first);
    expect(await sessionOf(governor, next(assistant('OK')))).toBe(session);
  });

  it.each(TOOL_DIALECTS)('stays in one as it grows on %s, though its system prompt changes', async (dialect) => {
    const { proxy } = await startGoverned({}, numbered);
    const turns: Turn[] = [];
    const ids = [];
    for (let n = 1; n <= 4; n++) {
      turns.push(person(`question ${n}`));
      ids.push(await sessionOnWire(proxy, turns, { dialect, system: `The time is ${n}.` }));
      turns.push(assistant(numbered(n).text));
    }
    expect(ids[0]).toMatch(/^[0-9a-z]{12}$/);
    expect(new Set(ids).size).toBe(1);
  });

  it('keeps apart two chats that both open with "hi"', async () => {
    const governor = await startGovernor({}, numbered);
    const first = await sessionOf(governor, [person('hi')]);
    const second = await sessionOf(governor, [person('hi')]);
    expect(first).not.toBe(second);
    expect(await sessionOf(governor, [person('hi'), assistant(numbered(2).text), person('more')])).toBe(second);
    expect(await sessionOf(governor, [person('hi'), assistant(numbered(1).text), person('more')])).toBe(first);
  });

  it('tells equal replies apart by their prompts, and opens a new session when even those are equal', async () => {
    const governor = await startGovernor({}, () => ({ text: 'OK' }));
    const [cats, dogs, dogsAgain] = [
      await sessionOf(governor, [person('cats')]),
      await sessionOf(governor, [person('dogs')]),
      await sessionOf(governor, [person('dogs')]),
    ];
    expect(await sessionOf(governor, [person('cats'), assistant('OK'), person('more')])).toBe(cats);
    expect([cats, dogs, dogsAgain]).not.toContain(
      await sessionOf(governor, [person('dogs'), assistant('OK'), person('more')]),
    );
    expect([cats, dogs, dogsAgain]).not.toContain(
      await sessionOf(governor, [person('eels'), assistant('OK'), person('more')]),
    );
  });

  it.each([
    ['the same words', () => ({ text: 'OK' })],
    ['the same call under the same id', () => ({ calls: [{ ...call('bash'), id: 'call_0' }] })],
  ])('keeps a dozen conversations whole and apart that differ only in their opening: %s', async (_reply, answer) => {
    const governor = await startGovernor({}, answer);
    const agents = Array.from({ length: 12 }, () => governor.agent());
    await Promise.all(agents.map((agent, n) => agent.say(`task ${n}`, 1)));
    for (let round = 0; round < 2; round++) await Promise.all(agents.map((agent) => agent.say('next', 1)));
    await expect.poll(governor.requests).toHaveLength(36);
    const ids = (await governor.requests()).map(({ session }) => session);
    expect([...new Set(ids)].map((id) => ids.filter((other) => other === id).length)).toEqual(Array(12).fill(3));
  });

  it('follows a call whose id or arguments the client rewrote, but not another call of the same tool', async () => {
    const made = call('bash', { command: 'ls' });
    const governor = await startGovernor({}, (n) => (n === 1 ? { text: '', calls: [made] } : {}));
    const id = await sessionOf(governor, [person('go')]);
    const after = (task: string, carried: typeof made) =>
      sessionOf(governor, [
        person(task),
        { role: 'assistant', text: '', calls: [carried] },
        { role: 'tool', results: [{ callId: carried.id, text: 'same' }] },
      ]);
    expect(await after('other', call('bash', { command: 'pwd' }))).not.toBe(id);
    expect(await after('other', call('bash', { command: 'ls' }))).not.toBe(id);
    expect(await after('go', { ...made, id: 'rewritten' })).toBe(id);
    expect(await after('go', { ...made, arguments: '{"command":"ls","timeout":5}' })).toBe(id);
    expect(await after('go, with retrieved notes', made)).toBe(id);
  });

  it.each(['chat', 'ollama-chat'])('stays in one on %s though only the end of its history is sent', async (dialect) => {
    const governor = await startGovernor({}, (n) => ({ text: '', calls: [call('read', { n })] }));
    await governor.agent({ dialect, window: (turns) => turns.slice(-4) }).say('go', 6);
    await expect.poll(governor.requests).toHaveLength(6);
    expect(new Set((await governor.requests()).map(({ session }) => session)).size).toBe(1);
  });

  it('stays in one when the client changes dialect', async () => {
    const governor = await startGovernor({}, numbered);
    const id = await sessionOf(governor, [person('hi')]);
    const turns = [person('hi'), assistant(numbered(1).text), person('more')];
    expect(await sessionOf(governor, turns, { dialect: 'messages' })).toBe(id);
  });

  it('knows a reply that the client trimmed and stripped of its reasoning', async () => {
    const governor = await startGovernor({}, () => ({
      text: `<think>${'Hmm.'.repeat(5000)}</think>\n\nIt is  four.\n`,
    }));
    const id = await sessionOf(governor, [person('2+2?')]);
    expect(await sessionOf(governor, [person('2+2?'), assistant('It is four.'), person('3+3?')])).toBe(id);
  });

  it('does not merge requests that share a canned example', async () => {
    const governor = await startGovernor({}, numbered);
    const fewShot = [person('example'), assistant('An example answer that no model gave.')];
    expect(await sessionOf(governor, [...fewShot, person('a')])).not.toBe(
      await sessionOf(governor, [...fewShot, person('b')]),
    );
  });

  it('finds its session again after a restart', async () => {
    const { model, proxy } = await startGoverned({}, numbered);
    const id = await sessionOnWire(proxy, [person('hi')]);
    await proxy.close();
    const restarted = await startTestProxy({ upstream: model.url }, { home: proxy.home });
    expect(await sessionOnWire(restarted, [person('hi'), assistant(numbered(1).text), person('more')])).toBe(id);
  });
});

describe('a request that names its session', () => {
  const hi = [person('hi')];

  it.each([
    'x-uhaa-session',
    'x-session-id',
    'session_id',
    'session-id',
    'x-openwebui-chat-id',
    'x-claude-code-session-id',
  ])('is known by %s', async (header) => {
    const governor = await startGovernor({});
    const one = await sessionOf(governor, hi, { headers: { [header]: 'one' } });
    expect(await sessionOf(governor, hi, { headers: { [header]: 'one' } })).toBe(one);
    expect(await sessionOf(governor, hi, { headers: { [header]: 'two' } })).not.toBe(one);
  });

  it('may send back the id that a reply gave it, which the upstream never sees', async () => {
    const { model, proxy } = await startGoverned({});
    const id = await sessionOnWire(proxy, hi);
    expect(await sessionOnWire(proxy, hi, { headers: { 'x-uhaa-session': id } })).toBe(id);
    expect(model.received[1].headers).not.toHaveProperty('x-uhaa-session');
  });

  it.each([
    ['opencode', { 'x-session-id': 'p' }, { 'x-session-id': 'c', 'x-parent-session-id': 'p' }],
    [
      'Codex',
      { 'session-id': 'p', 'thread-id': 'p' },
      { 'session-id': 'p', 'thread-id': 'c', 'x-codex-parent-thread-id': 'p' },
    ],
    [
      'Claude Code',
      { 'x-claude-code-session-id': 'p' },
      { 'x-claude-code-session-id': 'p', 'x-claude-code-agent-id': 'c' },
    ],
  ])('keeps a sub-agent of %s under its parent', async (_agent, parentHeaders, childHeaders) => {
    const governor = await startGovernor({});
    const child = await sessionOf(governor, hi, { headers: childHeaders });
    const parent = await sessionOf(governor, hi, { headers: parentHeaders });
    expect(child).not.toBe(parent);
    await expect.poll(() => governor.services.ledger.session(child)).toMatchObject({ parent });
  });

  it("cannot reach another client's session by its name, its id or its reply", async () => {
    const clients = [
      { name: 'a', key_env: 'A' },
      { name: 'b', key_env: 'B' },
    ];
    const { proxy } = await startGoverned({ clients }, numbered, { env: { A: 'key-of-a', B: 'key-of-b' } });
    const [a, b] = [{ authorization: 'Bearer key-of-a' }, { authorization: 'Bearer key-of-b' }];
    const inferred = await sessionOnWire(proxy, hi, { headers: a });
    const named = await sessionOnWire(proxy, hi, { headers: { ...a, 'x-uhaa-session': 'work' } });
    expect(await sessionOnWire(proxy, hi, { headers: { ...b, 'x-uhaa-session': 'work' } })).not.toBe(named);
    expect(await sessionOnWire(proxy, hi, { headers: { ...b, 'x-uhaa-session': named } })).not.toBe(named);
    expect(await sessionOnWire(proxy, [...hi, assistant(numbered(1).text), person('more')], { headers: b })).not.toBe(
      inferred,
    );
  });
});
