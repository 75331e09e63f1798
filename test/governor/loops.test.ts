import { afterEach, describe, expect, it, vi } from 'vitest';
import { resumeSession } from '../../src/operator/orders.ts';
import type { Turn } from '../../src/policy/facts.ts';
import { Agent, type Answer, call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { startGovernor } from '../support/governor.ts';
import { startTestProxy } from '../support/proxy.ts';
import { requestBody } from '../support/wire.ts';

const looping = () => ({ calls: [call('bash', { command: 'ls' })] });
const STOPPED = /^\[uhaa\] .*\(loop, session \w+\)$/;

afterEach(() => void vi.useRealTimers());

describe.each(TOOL_DIALECTS)('a looping agent on %s', (dialect) => {
  it.each([
    { stream: true, session: undefined },
    { stream: false, session: 'named' },
  ])('is stopped at the fifth repeat, and the model is not asked again (%o)', async (options) => {
    const { model, proxy } = await startGoverned({}, looping);
    const agent = new Agent(proxy.url, { dialect, ...options });
    expect(await agent.say('go')).toMatch(STOPPED);
    expect(agent.calls).toHaveLength(5);
    expect(model.received).toHaveLength(5);
    await expect.poll(async () => new Set((await proxy.requests()).map((row) => row.session)).size).toBe(1);
  });

  it("goes on at a person's message, twice, and then stays stopped", async () => {
    const governor = await startGovernor({}, looping);
    const agent = governor.agent({ dialect });
    for (const total of [5, 10, 15, 15]) {
      expect(await agent.say(`try again ${total}`)).toMatch(STOPPED);
      expect(agent.calls).toHaveLength(total);
    }
    expect(await agent.say('please')).toContain('stays stopped');
  });
});

it("on the wire too, a person's message lifts a loop stop", async () => {
  const { proxy } = await startGoverned({}, looping);
  const agent = new Agent(proxy.url);
  await agent.say('go');
  expect(await agent.say('try again')).toMatch(STOPPED);
  expect(agent.calls).toHaveLength(10);
});

describe('what counts as a loop', () => {
  async function callsBeforeStop(answer: Parameters<typeof startGovernor>[1], result?: () => string) {
    const governor = await startGovernor({}, answer);
    const agent = governor.agent({ result });
    await agent.say('go', 22);
    return agent.calls.length;
  }

  it('a cycle of three steps, though no two neighbours match', async () => {
    expect(await callsBeforeStop((n) => ({ calls: [call(['read', 'edit', 'test'][n % 3])] }))).toBe(15);
  });

  it('the same arguments in another key order', async () => {
    expect(
      await callsBeforeStop((n) => ({ calls: [call('bash', n % 2 ? '{"a":1,"b":2}' : '{ "b": 2, "a": 1 }')] })),
    ).toBe(5);
  });

  it('results that differ only in what the runtime stamped on them', async () => {
    let n = 0;
    const stamped = () => `Chunk ID: c${++n}\nWall time: 0.${n} seconds\nProcess exited with code 0\nOutput:\nsame`;
    expect(await callsBeforeStop(looping, stamped)).toBe(5);
  });

  it('calls that all carry the same id', async () => {
    expect(await callsBeforeStop(() => ({ calls: [{ ...call('bash'), id: 'call_0' }] }))).toBe(5);
  });

  it('not polling whose result changes', async () => {
    let percent = 0;
    expect(await callsBeforeStop(looping, () => `${++percent}%`)).toBe(22);
  });

  it('not the same test between different edits', async () => {
    expect(await callsBeforeStop((n) => ({ calls: [n % 2 ? call('edit', { n }) : call('test')] }))).toBe(22);
  });

  it("not a runtime's own poll tool", async () => {
    expect(await callsBeforeStop(() => ({ calls: [call('write_stdin', { session_id: 1, chars: '' })] }))).toBe(22);
  });

  it('not many equal calls in one turn', async () => {
    expect(await callsBeforeStop((n) => ({ calls: n < 3 ? Array.from({ length: 6 }, () => call('roll')) : [] }))).toBe(
      12,
    );
  });

  it('not a cycle in which one step spends over ten seconds in its tool', async () => {
    vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
    const governor = await startGovernor({}, (n) => ({ calls: [call(n % 2 ? 'nap' : 'status')] }));
    const result = ({ name }: { name: string }) => {
      if (name === 'nap') vi.setSystemTime(Date.now() + 11_000);
      return 'pending';
    };
    const agent = governor.agent({ result });
    await agent.say('go', 22);
    expect(agent.calls).toHaveLength(22);
  });

  it('not the same question asked again and again by a person', async () => {
    const governor = await startGovernor({}, (n) => (n % 2 ? looping() : {}));
    const agent = governor.agent({ session: 's' });
    for (let asked = 0; asked < 8; asked++) expect(await agent.say('and now?')).toBe('Done.');
  });
});

describe('requests beside the loop', () => {
  it('resent history neither counts nor resets', async () => {
    const governor = await startGovernor({}, looping);
    const agent = governor.agent({ session: 's' });
    await agent.say('go', 4);
    for (let retry = 0; retry < 6; retry++) expect((await agent.resend()).calls).toHaveLength(1);
    await agent.step();
    expect((await agent.step()).text).toMatch(STOPPED);
  });

  it('a title, a summary or the first request sent again neither resets the count nor lifts the stop', async () => {
    const governor = await startGovernor({}, looping);
    const agent = governor.agent({ session: 's' });
    const headers = { 'x-uhaa-session': 's' };
    const aside = async (turns: typeof agent.turns, tools?: string[]) =>
      (await governor.ask(requestBody('chat', { model: 'tiny', stream: false, turns, tools }), { headers })).text;
    await agent.say('go', 3);
    await aside([{ role: 'person', text: 'Write a title' }]);
    while ((await agent.step()).calls.length > 0);
    expect(agent.calls).toHaveLength(5);

    expect(await aside([{ role: 'person', text: 'Write another title' }])).toMatch(STOPPED);
    expect(await aside([...agent.turns, { role: 'person', text: 'Summarise' }])).toMatch(STOPPED);
    expect(await aside(agent.turns.slice(0, 1), ['bash'])).toMatch(STOPPED);
    expect(await aside([{ role: 'person', text: 'Extract memories' }], ['write_memory'])).toMatch(STOPPED);
  });
});

describe('a client that sends only the end of its history', () => {
  it.each<[string, (turns: Turn[]) => Turn[]]>([
    ['the task and the last step', (turns) => [turns[0], ...turns.slice(1).slice(-2)]],
    ['the last three messages', (turns) => turns.slice(-3)],
    ['the last four messages', (turns) => turns.slice(-4)],
  ])('is stopped at the fifth repeat, and goes on each time a person says the same words: %s', async (_, window) => {
    const governor = await startGovernor({}, looping);
    const agent = governor.agent({ session: 's', window });
    for (const total of [5, 10, 15]) {
      expect(await agent.say('continue')).toMatch(STOPPED);
      expect(agent.calls).toHaveLength(total);
    }
  });
});

describe('a conversation whose history the server keeps', () => {
  async function serverSide(answer: (n: number) => Answer) {
    const { proxy } = await startGoverned({}, (n) => ({ ...answer(n), id: `reply-${n}` }));
    return async (input: unknown, previous?: { id: string }) => {
      const body = { model: 'tiny', previous_response_id: previous?.id, input };
      const response = await proxy.post('/v1/responses', body);
      const { id, output } = await response.json();
      const results = [{ type: 'function_call_output', call_id: output?.at(-1).call_id, output: 'same' }];
      return { id, results, refusal: response.headers.get('x-uhaa-refusal') };
    };
  }

  it("is stopped at the fifth repeat, counts no request twice, and goes on at a person's message", async () => {
    const ask = await serverSide(looping);
    let reply = await ask('go');
    for (let steps = 1; steps < 5; steps++) {
      await ask(reply.results, reply);
      reply = await ask(reply.results, reply);
      expect(reply.refusal).toBeNull();
    }
    expect((await ask(reply.results, reply)).refusal).toBe('loop');
    expect((await ask('try again', reply)).refusal).toBeNull();
  });

  it('is not stopped when a person asks the same question again and again', async () => {
    const ask = await serverSide((n) => (n % 2 ? looping() : {}));
    let answer: { id: string } | undefined;
    for (let asked = 0; asked < 8; asked++) {
      const reply = await ask('and now?', answer);
      answer = await ask(reply.results, reply);
      expect(answer).toMatchObject({ refusal: null });
    }
  });
});

describe('conversations that share a session', () => {
  const withOneId = (name: string) => ({ calls: [{ ...call(name), id: 'call_0' }] });

  it("do not add up each other's steps where call ids are reused", async () => {
    const script = [...'xyssss-', ...'xyxyxss-'];
    const governor = await startGovernor({}, (n) => (script[n - 1] === '-' ? {} : withOneId(script[n - 1])));
    expect(await governor.agent({ session: 's' }).say('one task')).toBe('Done.');
    expect(await governor.agent({ session: 's' }).say('another')).toBe('Done.');
  });

  it('do not hide a short loop behind a long task where call ids are reused', async () => {
    const script = [...'abcdefghs-'];
    const governor = await startGovernor({}, (n) => (script[n - 1] === '-' ? {} : withOneId(script[n - 1] ?? 's')));
    await governor.agent({ session: 's' }).say('one task');
    const second = governor.agent({ session: 's' });
    expect(await second.say('another')).toMatch(STOPPED);
    expect(second.calls).toHaveLength(5);
  });

  it('let one wait in its tool while another works', async () => {
    vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
    let isWorkersTurn = false;
    const governor = await startGovernor({}, (n) => ({ calls: [isWorkersTurn ? call('edit', { n }) : call('nap')] }));
    const worker = governor.agent({ session: 's', stream: false });
    worker.turns.push({ role: 'person', text: 'work' });
    const result = async () => {
      vi.setSystemTime(Date.now() + 11_000);
      isWorkersTurn = true;
      for (let steps = 0; steps < 9; steps++) await worker.step();
      isWorkersTurn = false;
      return 'pending';
    };
    const waiter = governor.agent({ session: 's', result });
    await waiter.say('wait for the build', 6);
    expect(waiter.calls).toHaveLength(6);
  });
});

describe('a loop stop', () => {
  it('is only recorded when observing, and once', async () => {
    const governor = await startGovernor({ mode: 'observe' }, looping);
    const agent = governor.agent();
    await agent.say('go', 12);
    expect(agent.calls).toHaveLength(12);
    await expect.poll(governor.requests).toHaveLength(12);
    expect(await governor.decisions()).toMatchObject([{ rule: 'loop', effect: 'would_stop', applied: false }]);
  });

  it('never comes under the preset none', async () => {
    const governor = await startGovernor({ policy: { preset: 'none' } }, looping);
    const agent = governor.agent();
    await agent.say('go', 12);
    expect(agent.calls).toHaveLength(12);
  });

  it('survives a restart, and a resume starts the count afresh on the same history', async () => {
    const { model, proxy } = await startGoverned({}, looping);
    const agent = new Agent(proxy.url);
    const [, id] = /, session (\w+)/.exec(await agent.say('go')) ?? [];
    agent.turns.pop();
    await proxy.close();

    const restarted = await startTestProxy({ upstream: model.url, mode: 'enforce' }, { home: proxy.home });
    agent.url = restarted.url;
    expect((await agent.resend()).text).toContain(`(loop, session ${id})`);
    await restarted.services.ledger.query((store) => resumeSession(store, id));
    expect((await agent.resend()).calls).toHaveLength(1);
    while ((await agent.step()).calls.length > 0);
    expect(agent.calls).toHaveLength(10);
  });
});

describe("a message in the user's role", () => {
  const notice = '<system-interrupt reason="loop">\nTry something else.\n</system-interrupt>';
  const reminder = '<system-reminder>It is Friday.</system-reminder>';

  it.each([
    ["neither resets the count nor lifts a stop if it is the runtime's own", `${notice}\n${reminder}`, 5],
    ['starts the count afresh if a person wrote any of it', `${reminder}go on${reminder}`, 8],
  ])('%s', async (_title, text, calls) => {
    const governor = await startGovernor({}, looping);
    const agent = governor.agent();
    await agent.say('go', 3);
    expect(await agent.say(text)).toMatch(STOPPED);
    expect(await agent.say(notice)).toMatch(STOPPED);
    expect(agent.calls).toHaveLength(calls);
  });
});
