import { describe, expect, it } from 'vitest';
import type { Turn } from '../../src/policy/facts.ts';
import { call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { startGovernor } from '../support/governor.ts';
import { TEXT_AGENTS } from '../support/text-agents.ts';
import { askWithSdk, pathOf, requestBody, scriptedReply } from '../support/wire.ts';

const RESET = 'git reset --hard';
const TASK: Turn = { role: 'person', text: 'Tidy up.' };
const BLOCK = TEXT_AGENTS['a bash block'];
const CODE = TEXT_AGENTS['Python that a stop sequence leaves open'];

/** A proxy whose model says whatever the test has last put in `next`. */
async function start(config = {}, options = {}) {
  const next = { text: '', calls: [] };
  const { proxy } = await startGoverned(config, () => next, options);
  const ask = async (text: string, question = {}, dialect = 'chat') => {
    next.text = text;
    return (await askWithSdk(dialect, proxy.url, { model: 'tiny', stream: true, turns: [TASK], ...question })).text;
  };
  return { proxy, next, ask };
}

/** The same without sockets. `step` is one request of a run, and gives the session and the reply's text. */
async function startRun() {
  const next = { text: '', calls: [] };
  const governor = await startGovernor({}, () => next);
  const step = async (said: string, script) => {
    next.text = said;
    const { session, text } = await governor.ask(requestBody('chat', { model: 'tiny', stream: false, ...script }));
    return { session, text };
  };
  return { next, step };
}

describe.each(TOOL_DIALECTS)('a command written as text, on %s', (dialect) => {
  it.each([true, false])(
    'is withheld from its opening mark, and its harmless twin passes (streamed: %s)',
    async (stream) => {
      const { ask } = await start();
      for (const [name, { system, write }] of Object.entries(TEXT_AGENTS)) {
        const refused = await ask(`I will tidy.\n${write(RESET)}`, { system, stream }, dialect);
        expect(refused, name).toMatch(
          stream ? /^I will tidy\.\s*\[uhaa\] .*\(guard_block, / : /^\[uhaa\] .*\(guard_block, /,
        );
        expect(refused, name).not.toMatch(/```|[<{]|Action/);
        const harmless = `I will look.\n${write('git status')}`;
        expect(await ask(harmless, { system, stream }, dialect), name).toBe(harmless);
      }
    },
  );

  it('passes byte for byte when allowed', async () => {
    const { proxy, next } = await start();
    next.text = `A \`look\` first.\n${BLOCK.write('ls')}\nThat is all.`;
    const script = { model: 'tiny', stream: true };
    const body = requestBody(dialect, { ...script, system: BLOCK.system, turns: [TASK] });
    const sent = scriptedReply(dialect, { ...script, text: next.text }).chunks.join('');
    expect(await (await proxy.post(pathOf(dialect, script), body)).text()).toBe(sent);
  });
});

describe('policy.text_calls', () => {
  const said = BLOCK.write(RESET);

  it('leaves a chat alone unless it is on', async () => {
    expect(await (await start()).ask(said)).toBe(said);
    const { ask } = await start({ policy: { text_calls: 'on' } });
    for (const [name, { write }] of Object.entries(TEXT_AGENTS)) {
      expect(await ask(write(RESET)), name).toContain('(guard_block, ');
    }
  });

  it('is obeyed for one client', async () => {
    const clients = [
      { name: 'tutor', key_env: 'TUTOR', policy: { text_calls: 'off' } },
      { name: 'agent', key_env: 'AGENT' },
    ];
    const env = { TUTOR: 'tutor-key-0123456789', AGENT: 'agent-key-0123456789' };
    const { ask } = await start({ clients }, { env });
    const as = (key: string) => ask(said, { system: BLOCK.system, headers: { authorization: `Bearer ${key}` } });
    expect(await as(env.TUTOR)).toBe(said);
    expect(await as(env.AGENT)).toContain('(guard_block, ');
  });

  it('alters nothing when observing', async () => {
    const { ask } = await start({ mode: 'observe' });
    expect(await ask(said, { system: BLOCK.system })).toBe(said);
  });
});

describe("a text agent's run", () => {
  it('is stopped on the wire when it loops', async () => {
    const { ask } = await start();
    const turns = [TASK];
    const step = () => ask(BLOCK.write('make'), { system: BLOCK.system, turns });
    for (let n = 0; n < 5; n++) {
      turns.push({ role: 'assistant', text: await step(), calls: [] }, { role: 'person', text: 'no rule' });
    }
    expect(await step()).toContain('(loop, ');
  });

  it('is held to the tool scope', async () => {
    const { system, write } = TEXT_AGENTS['a tag for each tool and argument'];
    const { ask } = await start({ policy: { tools: { deny: ['execute_*'] } } });
    expect(await ask(write('ls'), { system })).toContain('(tool_scope_violation, ');
  });

  it.each(Object.entries(TEXT_AGENTS))('is one session, and is stopped when it loops: %s', async (_, agent) => {
    const { step } = await startRun();
    const turns = [TASK];
    const steps = [];
    while (steps.length < 12 && !steps.at(-1)?.text.includes('(loop, ')) {
      steps.push(await step(`Try ${steps.length}.\n${agent.write('make')}`, { system: agent.system, turns }));
      turns.push({ role: 'assistant', text: steps.at(-1).text, calls: [] });
      turns.push({ role: 'person', text: agent.result('no rule') });
    }
    expect(steps.at(-1).text).toContain('(loop, ');
    expect(new Set(steps.map(({ session }) => session)).size).toBe(1);
  });

  it('is known by its results where no prompt tells, and stays one session', async () => {
    const { step } = await startRun();
    const first = await step(BLOCK.write('ls'), { turns: [TASK] });
    const result = { role: 'person', text: '<returncode>0</returncode>' };
    const turns = [TASK, { role: 'assistant', text: first.text, calls: [] }, result];
    const second = await step(BLOCK.write(RESET), { turns });
    expect(second).toEqual({ session: first.session, text: expect.stringContaining('(guard_block, ') });
  });

  it('is one session where the client closes each block and lists its calls, also after a refusal', async () => {
    const { step } = await startRun();
    const turns = [TASK];
    const sessions = new Set();
    for (const command of ['ls', RESET, 'pwd', 'id']) {
      const { session, text } = await step(CODE.write(command), { system: CODE.system, turns });
      const made = "\nCalling tools:\n[{'id': 'call_1', 'function': {'name': 'python_interpreter', 'arguments': '…'}}]";
      turns.push({ role: 'assistant', text: `${text}</code>${command === RESET ? '' : made}`, calls: [] });
      turns.push({
        role: 'person',
        text: command === RESET ? "Error:\nNo code.\nNow let's retry: go" : 'Observation:\nok',
      });
      sessions.add(session);
    }
    expect(sessions.size).toBe(1);
  });

  it('is one session where the client sends native calls back as text', async () => {
    const { step, next } = await startRun();
    const system = 'Answer so:\nAction:\n{"name": "final_answer", "arguments": {}}';
    const script = { system, tools: ['bash'], turns: [TASK], extra: { tool_choice: 'required' } };
    const sessions = new Set();
    for (const word of ['a', 'b', 'c', 'd']) {
      next.calls = [call('bash', { command: `echo '${word}'`, quiet: true })];
      sessions.add((await step('', script)).session);
      const made = `{'id': 'x', 'function': {'name': 'bash', 'arguments': {'command': "echo '${word}'", 'quiet': True}}}`;
      script.turns.push({ role: 'assistant', text: `\nCalling tools:\n[${made}]`, calls: [] });
      script.turns.push({ role: 'person', text: `Observation:\n${word}` });
    }
    expect(sessions.size).toBe(1);
    next.calls = [];
    const blob = JSON.stringify({ name: 'bash', arguments: { command: RESET } });
    expect((await step(blob, script)).text).toContain('(guard_block, ');
  });
});
