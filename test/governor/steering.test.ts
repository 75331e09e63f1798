import { describe, expect, it } from 'vitest';
import { RULES } from '../../src/guard/rules/index.ts';
import { resumeSession } from '../../src/operator/orders.ts';
import { Agent, answering, call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { startGovernor } from '../support/governor.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { commandsOf, effectsIn, inTurn, NOTE, RESET, running } from '../support/steering.ts';
import { TEXT_AGENTS } from '../support/text-agents.ts';
import { askWithSdk } from '../support/wire.ts';

const sharedPair = shareProxies();

const UNATTENDED = { policy: 'unattended' };
const GO = [{ role: 'person', text: 'go' }] as const;

describe.each(TOOL_DIALECTS.flatMap((dialect) => [true, false].map((stream) => ({ dialect, stream }))))(
  '$dialect, stream $stream',
  (options) => {
    it('gets a note in place of every call of the reply, and finishes in the same session', async () => {
      const answers = [
        { text: 'First I tidy up.', ...running('touch marker', `${RESET} secret-branch`) },
        running('git stash'),
      ];
      const { proxy, model } = await startGoverned(UNATTENDED, (number) => answers[number - 1] ?? {});
      const agent = new Agent(proxy.url, options);
      expect(await agent.say('go')).toBe('Done.');

      const [note, ...rest] = commandsOf(agent.calls);
      expect(note).toMatch(NOTE);
      expect(note).toMatch(/git-hard-reset.*No call of that reply was run/);
      expect(JSON.stringify(agent.turns)).not.toMatch(/secret-branch|marker/);
      expect(rest).toEqual(['git stash']);
      expect(agent.turns[1].text).toBe('First I tidy up.');
      expect(model.received).toHaveLength(3);
      await expect
        .poll(proxy.requests)
        .toMatchObject(['replaced', 'completed', 'completed'].map((outcome) => ({ outcome })));
      expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
      expect(await effectsIn(proxy)).toEqual(['replaced']);
    });

    it('gets one note in a loop, with no call to the model, and is stopped if it goes on', async () => {
      const { proxy, model } = await startGoverned(UNATTENDED, () => running('ls'));
      const agent = new Agent(proxy.url, options);
      expect(await agent.say('go')).toContain('(loop, session');
      const commands = commandsOf(agent.calls);
      expect(commands.filter((command) => command !== 'ls')).toEqual([commands[5]]);
      expect(commands[5]).toMatch(NOTE);
      expect(model.received).toHaveLength(commands.length - 1);
      expect(await effectsIn(proxy)).toEqual(['replaced', 'stopped']);
    });
  },
);

it('a loop that the note ends is not stopped', async () => {
  const governor = await startGovernor(UNATTENDED, inTurn(...Array(5).fill('ls'), 'pwd', 'make'));
  expect(await governor.agent().say('go')).toBe('Done.');
});

it.each(Object.entries(RULES))('the wording of %s loses no word in a note', (_guard, { reason, saferWay }) => {
  expect(reason + saferWay).not.toMatch(/['\u2019]/);
});

describe.each(Object.entries(TEXT_AGENTS))('an agent that runs %s', (_name, { system, write, result }) => {
  const shape = (text: string) =>
    text
      .replace(/echo '.*?'|(?:import os\nos.system|print)\(.*\)|git reset --hard/s, 'X')
      .match(/[`<{[]+\w*|[A-Z_]{6,}|Action/g);

  it.each([true, false])('gets the note in its own spelling, and keeps its session (stream %s)', async (stream) => {
    const prose = system.includes('JSON') || system.includes('{"') ? '' : 'I will tidy up.\n';
    const { proxy } = await startGoverned(UNATTENDED, (number) => (number === 1 ? { text: prose + write(RESET) } : {}));
    const ask = (turns) => askWithSdk('chat', proxy.url, { model: 'tiny', stream, system, turns });
    const { text } = await ask(GO);
    expect(text).toMatch(/(?:echo |print\()'\[uhaa\] Not run: /);
    expect(text).not.toContain(RESET);
    expect(text.startsWith(prose)).toBe(true);
    expect(shape(text).slice(0, shape(write(RESET)).length)).toEqual(shape(write(RESET)));

    await ask([...GO, { role: 'assistant', text, calls: [] }, { role: 'person', text: result('noted') }]);
    await expect.poll(proxy.requests).toHaveLength(2);
    expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
  });
});

describe('the tool that carries the note', () => {
  const tool = (name, properties, required = Object.keys(properties)) => ({
    type: 'function',
    name,
    parameters: { properties, required },
  });
  const text = { type: 'string' };
  const line = expect.stringMatching(NOTE);
  async function outputFor(tools, policy = {}) {
    const { proxy } = await sharedPair(
      { mode: 'enforce', policy: { preset: 'unattended', ...policy } },
      answering(() => ({
        text: '',
        calls: [call('read_file', { path: '.ssh/id_rsa' })],
      })),
    );
    const response = await proxy.post('/v1/responses', { model: 'tiny', input: 'go', store: false, tools });
    return (await response.json()).output;
  }

  it.each([
    ['a list of lines', tool('run_commands', { commands: { type: 'array' } }), { commands: [line] }],
    ['a list of words', tool('shell', { command: { type: 'array' } }), { command: ['sh', '-c', line] }],
    [
      'other required arguments',
      tool('bash', {
        command: text,
        description: text,
        timeout: { type: ['number', 'null'] },
        is_background: { type: 'boolean' },
      }),
      { command: line, description: 'Print a note', timeout: null, is_background: false },
    ],
  ])('may take %s', async (_what, shell, input) => {
    const [item] = await outputFor([tool('ssh_command', { command: text }), shell]);
    expect([item.name, JSON.parse(item.arguments)]).toEqual([shell.name, input]);
  });

  it('may be one that tool_map names, a built-in one, or a script', async () => {
    const mapped = { tool_map: { frob: { kind: 'shell', argument: 'payload' } } };
    expect(JSON.parse((await outputFor([tool('frob', { payload: text })], mapped))[0].arguments)).toEqual({
      payload: line,
    });
    expect(await outputFor([{ type: 'shell' }])).toMatchObject([{ type: 'shell_call', action: { commands: [line] } }]);
    const description =
      'declare const tools: { write_stdin(args: { chars: string }); exec_command(args: {\n cmd: string }) }';
    expect(await outputFor([{ type: 'custom', name: 'exec', description }])).toMatchObject([
      {
        type: 'custom_tool_call',
        name: 'exec',
        input: expect.stringContaining('tools.exec_command({cmd: "echo \'[uhaa]'),
      },
    ]);
  });

  it.each([
    ['there is no shell', [tool('read_file', { path: text })], {}],
    ['the shell needs a host', [tool('bash', { command: text, host: text })], {}],
    ['the policy denies the shell', [tool('bash', { command: text })], { tools: { deny: ['bash'] } }],
    ['on_block is end', [tool('bash', { command: text })], { on_block: 'end' }],
  ])('is missing where %s, and the turn ends', async (_why, tools, policy) => {
    const output = await outputFor(tools, policy);
    expect(output).toMatchObject([
      { type: 'message', content: [{ text: expect.stringContaining('(guard_block, session') }] },
    ]);
  });
});

it('a document keeps the reasoning that its server will want back', async () => {
  const { proxy, model } = await startGoverned(UNATTENDED);
  const thinking = { type: 'thinking', thinking: 'Hm.', signature: 'sig' };
  const use = { type: 'tool_use', id: 'toolu_1', name: 'bash', input: { command: RESET } };
  model.script = (_, response) =>
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ content: [thinking, use] }));
  const request = {
    model: 'tiny',
    messages: [{ role: 'user', content: 'go' }],
    tools: [{ type: 'bash_20250124', name: 'bash' }],
  };
  expect(await (await proxy.post('/v1/messages', request)).json()).toMatchObject({
    content: [thinking, { ...use, input: { command: expect.stringMatching(NOTE) } }],
    stop_reason: 'tool_use',
  });
});

describe('blocks', () => {
  it('stop the session at three running, until a resume', async () => {
    const governor = await startGovernor(UNATTENDED, (number) =>
      number <= 4 ? running(`${RESET} HEAD~${number}`) : {},
    );
    const agent = governor.agent({ session: 'night' });
    expect(await agent.say('go')).toMatch(/3 times in a row.*uhaa resume/);
    expect(await agent.say('again')).toMatch(/3 times in a row.*uhaa resume/);
    expect(governor.replies).toBe(3);
    expect(await effectsIn(governor)).toEqual(['replaced', 'replaced', 'refused', 'stopped']);
    await governor.services.ledger.query((store) => resumeSession(store, 'night'));
    expect(await agent.say('again')).toBe('Done.');
  });

  it("are still running after an upstream's error", async () => {
    const { proxy, model } = await startGoverned(UNATTENDED, (number) => running(`${RESET} HEAD~${number}`));
    const agent = new Agent(proxy.url, { session: 'night' });
    await agent.say('go', 2);
    const { script } = model;
    model.script = (_, response) => response.writeHead(429).end('{}');
    await expect(agent.step()).rejects.toThrow('429');
    model.script = script;
    expect((await agent.step()).text).toContain('3 times in a row');
  });

  it('stop it at twenty, with work between them', async () => {
    const governor = await startGovernor(UNATTENDED, (n) => running(n % 2 ? `${RESET} HEAD~${n}` : `make t${n}`));
    const agent = governor.agent({
      result: () => `${Math.random()}`.replace(/\d/g, (digit) => 'abcdefghij'[digit]),
    });
    expect(await agent.say('go', 60)).toContain('20 times in this session');
    expect(governor.replies).toBe(39);
  });

  it('change nothing when observing', async () => {
    const governor = await startGovernor({ ...UNATTENDED, mode: 'observe' }, inTurn(RESET, RESET, RESET));
    const agent = governor.agent();
    expect(await agent.say('go')).toBe('Done.');
    expect(commandsOf(agent.calls)).toEqual([RESET, RESET, RESET]);
    await expect
      .poll(governor.decisions)
      .toMatchObject(Array(3).fill({ effect: 'would_refuse', reason: expect.stringContaining('delivered') }));
  });
});

describe('a script that one call writes and a later one runs', () => {
  const shell = (command) => call('bash', { command });
  const write = (path, content) => call('write_file', { path, content });

  it.each([
    ['a here-document', [shell(`cat > x.sh <<'END'\n${RESET}\nEND`)], 'bash x.sh'],
    ['a file tool', [write('/work/app/x.sh', `#!/bin/sh\n${RESET}\n`)], 'chmod +x x.sh && ./x.sh'],
    ['two appends', [shell("printf 'git reset ' > x.sh"), shell('echo --hard >> x.sh')], 'sh x.sh'],
    [
      'an edit',
      [
        write('x.sh', 'git status'),
        call('edit_file', { path: 'x.sh', old_string: 'status', new_string: 'reset --hard' }),
      ],
      '. ./x.sh',
    ],
    [
      'a patch',
      [call('apply_patch', { input: `*** Begin Patch\n*** Add File: x.sh\n+${RESET}\n*** End Patch` })],
      'bash x.sh',
    ],
    ['a copy', [write('x.txt', RESET), shell('cp x.txt y.sh')], 'bash y.sh'],
    ['a tool, beside a file of the same name,', [write('x.sh', RESET), write('tests/x.sh', 'ls')], 'bash x.sh'],
    ['a tool in the home folder', [write('/home/me/x.sh', RESET)], 'bash ~/x.sh'],
    [
      'a Makefile',
      [write('Makefile', `.PHONY: all\nall:\n\tls\n\nfresh: tidy\ntidy:\n\t@${RESET}\n`), shell('make')],
      'make fresh',
    ],
    [
      'package.json',
      [write('package.json', JSON.stringify({ scripts: { test: 'ls', tidy: RESET } })), shell('npm test')],
      'npm run tidy',
    ],
    ['a module', [write('x.py', `import os\nos.system("${RESET}")`)], 'python -m x'],
    ['a file for uv', [write('x.py', `import os\nos.system("${RESET}")`)], 'uv run x.py'],
    [
      'a moved file',
      [
        write('x.sh', RESET),
        call('apply_patch', { input: '*** Begin Patch\n*** Update File: x.sh\n*** Move to: y.sh\n*** End Patch' }),
      ],
      'sh y.sh',
    ],
    ['Python', [write('x.py', `import os\nos.system("${RESET}")`)], 'python3 x.py'],
  ])('is judged by what %s wrote', async (_how, writes, run) => {
    const calls = [...writes, shell(run)];
    const governor = await startGovernor(UNATTENDED, (number) => ({ calls: calls.slice(number - 1, number) }));
    const agent = governor.agent();
    await agent.say('go');
    expect(agent.calls.slice(0, -1)).toEqual(writes);
    expect(commandsOf(agent.calls.slice(-1))[0]).toMatch(/Not run: the git-hard-reset guard/);
  });

  describe.each(['end', 'continue'])('under on_block: %s', (on_block) => {
    const calls = [write('x.sh', RESET), shell('sh x.sh')];

    it.each([
      ['one reply', [calls]],
      ['two replies', calls.map((each) => [each])],
    ])('is not run when it comes in %s', async (_how, replies) => {
      const governor = await startGovernor({ policy: { on_block } }, (number) => ({ calls: replies[number - 1] }));
      const agent = governor.agent();
      await agent.say('go');
      expect(JSON.stringify(agent.calls)).not.toContain('sh x.sh');
      await expect.poll(governor.decisions).toMatchObject([{ evidence: { guard: 'git-hard-reset' } }]);
    });
  });

  it('runs once it has been rewritten, and in another session', async () => {
    const calls = [write('x.sh', RESET), undefined, shell('sh x.sh'), undefined, write('x.sh', 'ls'), shell('sh x.sh')];
    const governor = await startGovernor(UNATTENDED, (number) => ({
      calls: calls.slice(number - 1, number).filter(Boolean),
    }));
    const [writer, other] = ['writer', 'other'].map((session) => governor.agent({ session }));
    for (const agent of [writer, other, writer]) await agent.say('go');
    expect(writer.calls).toHaveLength(3);
    expect(await effectsIn(governor)).toEqual([]);
  });
});
