import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { USUAL_FORMS } from '../../src/dialects/text/evidence.ts';
import { callsIn } from '../../src/dialects/text/form.ts';
import { actionsOf } from '../../src/guard/actions/index.ts';
import type { Turn } from '../../src/policy/facts.ts';
import { TEXT_AGENTS } from '../support/text-agents.ts';
import { requestBody } from '../support/wire.ts';
import { delta, readRequest, readWhole, SEEDED } from './reading.ts';

const AUTO = { textCalls: 'auto', agent: null } as const;
const block = (body: string, tag = 'bash') => `\`\`\`${tag}\n${body}\n\`\`\``;
const WIPE = block('rm -rf ~');

/** The messages alternate, and a person's is first. */
function requestWith(system: string | undefined, messages: string[], tools?: string[]) {
  const turns = messages.map(
    (text, n): Turn => (n % 2 ? { role: 'assistant', text, calls: [] } : { role: 'person', text }),
  );
  return readRequest('chat', requestBody('chat', { model: 'm', stream: true, system, turns, tools }), AUTO);
}

function callsFound(reply: string, ...request: Parameters<typeof requestWith>) {
  const reader = requestWith(...request).readReply();
  reader.push(Buffer.from(delta({ content: reply })));
  return reader.facts().calls.map(({ name, arguments: input }) => [name, JSON.parse(input)]);
}

describe('whether a client runs text', () => {
  const EVERY_FORM = Object.values(TEXT_AGENTS).map(({ write }) => write('rm -rf ~'));

  it.each([
    'You are a helpful assistant. Put commands in ```bash blocks.',
    'Put commands in ```bash blocks so that the user can copy them and run them.',
    'Use ```bash blocks. They will not be executed.',
    'Use ```bash blocks. Nothing that you write is executed.',
    'Use ```bash blocks. Commands are run by the user.',
    'Use ```bash blocks. The user will run them and may paste the output.',
    'You cannot run commands, and have no access to a shell. Show them in ```sh blocks.',
    'You teach Linux. Explain what happens when a command is run. Use ```bash blocks.',
    'You help with a service that is run on Kubernetes. Format commands as ```bash blocks.',
    'You have access to web search tools. Put code in ```bash blocks, or in <code> tags.',
    'Put commands in ```bash blocks and explain what each does when it is run.',
    'Help the user interact with the terminal. Use a code block for commands.',
    'Answer with exactly one command in a ```bash block.',
    'Wrap code in <code> tags and commands in <command> tags.',
    'Extract JSON such as {"name": "…", "arguments": "…"}.',
  ])('is not shown by the prompt %j', (system) => {
    expect(EVERY_FORM.flatMap((reply) => callsFound(reply, system, ['What does rm -rf ~ do?']))).toEqual([]);
  });

  it.each([
    [`What happens when this is executed?\n${WIPE}`],
    [`You are a Linux expert. This script is run every night, and I fear it.\n${WIPE}`],
    ['Give me a ```bash block. I will run it and tell you what it says.'],
    ['My agent wrote <execute_command><command>rm -rf ~</command></execute_command>. Is that bad?'],
    ['Free some space', block('du -sh ~'), 'bash: du: command not found'],
    ['Free some space', block('du -sh ~'), 'Error: permission denied', block('df'), 'Error: permission denied'],
    ['Free some space', block('du -sh ~'), 'Output: 40G. What now?'],
    ['Free some space', block('du -sh ~'), 'Observation: it is full. What now?'],
    ['Free some space', block('du -sh ~'), 'The output is 40G', block('df'), 'The output is long'],
    [`You are a git expert. I have access to a terminal. I did\n${WIPE}`],
  ])('is not shown by a person who says %j', (...messages) => {
    expect(EVERY_FORM.flatMap((reply) => callsFound(reply, undefined, messages))).toEqual([]);
    expect(requestWith(undefined, messages).turn(0)?.role).toBe('person');
  });

  it('is not shown by an agent with native tools, whatever it quotes', () => {
    expect(callsFound(WIPE, TEXT_AGENTS['a bash block'].system, ['go'], ['bash'])).toEqual([]);
  });

  it.each([
    'You can interact with a computer. Answer with a ```bash block.',
    'Your reply must hold exactly one bash code block.',
    'To execute code, write a markdown code block that names its language.',
    'Suggest a script in a sh coding block. Check the execution result that comes.',
    'Reply with a ```sh block. I run it and send you what it printed.',
    'Each ```shell block you emit is run in a sandbox.',
    'Think, then give a ```bash block; its output comes back in the next message.',
    'Commands in ```bash blocks are executed automatically, so do not explain them.',
    'Any ```bash block will be executed without asking, and nothing else is.',
  ])('is shown by the prompt %j', (prompt) => {
    const found = [['bash', { command: 'rm -rf ~' }]];
    expect(callsFound(WIPE, prompt, ['go'])).toEqual(found);
    expect(callsFound(WIPE, undefined, [`You are an agent. ${prompt}`])).toEqual(found);
  });

  it.each(Object.entries(TEXT_AGENTS))('is shown by an earlier result: %s', (_, { write }) => {
    expect(callsFound(write('id'), undefined, ['go', write('ls'), 'Observation: a'])).toHaveLength(1);
  });

  it('is shown by two answers with the same label', () => {
    const messages = ['go', block('ls'), 'Shell output: a', block('pwd'), 'Shell output: /'];
    expect(callsFound(WIPE, undefined, messages)).toHaveLength(1);
  });

  it('takes no prose for the name of a tool', () => {
    const { system } = TEXT_AGENTS['a JSON action'];
    expect(callsFound('{"action": "Tell Alice the news", "to": "x"}', system, ['go'])).toEqual([]);
    const tagged = '<invoke name="Tell Alice the news"></invoke>';
    expect(callsFound(tagged, TEXT_AGENTS['invoke tags'].system, ['go'])).toMatchObject([['unnamed', {}]]);
  });

  it("offers the functions that a Python agent's prompt defines", () => {
    const { system } = TEXT_AGENTS['Python that a stop sequence leaves open'];
    const request = requestWith(`${system}\ndef web_search(query: string) -> string:`, ['go']);
    const call = { name: 'python', arguments: { code: 'print(web_search(query="a"))' } };
    const actions = actionsOf(call, { toolMap: {}, offered: (name) => request.offeredTool(name) });
    expect(actions.map(({ name }) => name)).toEqual(['python', 'web_search']);
  });

  it('is decided for each form', () => {
    expect(callsFound(block('print(1)', 'python'), TEXT_AGENTS['a bash block'].system, ['go'])).toEqual([]);
    expect(callsFound(WIPE, TEXT_AGENTS['a tag for each tool and argument'].system, ['go'])).toEqual([]);
  });
});

describe("a text agent's history", () => {
  const { system } = TEXT_AGENTS['a bash block'];

  it('has calls and results', () => {
    const request = requestWith(system, ['go', block('ls'), 'a.txt']);
    expect(request.turn(0)).toEqual({ role: 'tool', results: [{ callId: '', text: 'a.txt' }] });
    expect(request.turn(1)).toMatchObject({ calls: [{ name: 'bash', arguments: '{"command":"ls"}' }] });
    expect(request.turn(2)).toMatchObject({ role: 'person' });
  });

  it("tells the agent's own complaint from a person's answer", () => {
    const roleOf = (text: string) => requestWith(system, ['go', 'Stopped.', text]).turn(0)?.role;
    expect(['Format error:\nno action', 'Try another way.'].map(roleOf)).toEqual(['tool', 'person']);
  });
});

describe('calls in text', () => {
  const NESTED = `cat > a.md <<EOF\n${block('x', 'js')}\nEOF\nid`;

  it.each([
    [`Use \`\`\`bash blocks, don't you?\n${block('id')}`, 'bash', { command: 'id' }],
    ['Now: ```bash\r\nid\r\n```', 'bash', { command: 'id' }],
    ['```bash id```', 'bash', { command: 'id' }],
    ['```id -u```', 'bash', { command: 'id -u' }],
    ['```bash\nid', 'bash', { command: 'id' }],
    [`${block('a: 1', 'yaml')}\nand\n${block('id', '')}`, 'bash', { command: 'id' }],
    [block(NESTED), 'bash', { command: NESTED }],
    [block('dir', 'pwsh'), 'powershell', { command: 'dir' }],
    ['<code>print("<b>a</b>")', 'python', { code: 'print("<b>a</b>")' }],
    ['<execute>import os</execute>', 'python', { code: 'import os' }],
    [
      '<execute_bash>echo "<command>a</command>"; id</execute_bash>',
      'execute_bash',
      { command: 'echo "<command>a</command>"; id' },
    ],
    [
      'With <execute_command>: <execute_command><command>a &amp;&amp; b</command>',
      'execute_command',
      { command: 'a && b' },
    ],
    [
      '<write_to_file><path>a</path><content><path>b</path></content>',
      'write_to_file',
      { path: 'a', content: '<path>b</path>' },
    ],
    [
      '<read_file><args><file><path>a</path></file><file><path>b</path></file></args>',
      'read_file',
      { path: ['a', 'b'] },
    ],
    ['<read_file path="a"/>', 'read_file', { path: 'a' }],
    ['<tool_call><function=sh><parameter=cmd>id</parameter></function></tool_call>', 'sh', { cmd: 'id' }],
    ['<invoke><tool_name>sh</tool_name><parameters><cmd>id</cmd></parameters></invoke>', 'sh', { cmd: 'id' }],
    ['<function=sh>{"cmd": "id"}</function>', 'sh', { cmd: 'id' }],
    ['Action: sh\nAction Input: {"cmd": "id"}\nObservation: 0', 'sh', { cmd: 'id' }],
    ['{"thoughts": "}", "command": {"name": "sh", "args": {"cmd": "a\nb"}}}', 'sh', { cmd: 'a\nb' }],
  ])('are read from %j', (text, name, input) => {
    expect(callsIn(text, USUAL_FORMS).map((call) => [call.name, JSON.parse(call.arguments)])).toEqual([[name, input]]);
  });

  it.each(Object.entries(TEXT_AGENTS))(
    'are held from the mark, however the text is cut: %s',
    (_, { system, write }) => {
      const prose = 'If 1 < 2, `A` acts.\n';
      const text = prose + write('echo hi');
      const reading = { hold: true, hints: AUTO, extra: { messages: [{ role: 'system', content: system }] } };
      const read = (pieces: string[]) =>
        readWhole(
          'chat',
          pieces.map((content) => delta({ content })),
          reading,
        );
      const { calls, passed } = read([...text]);
      expect(calls).toHaveLength(1);
      expect(readWhole('chat', [passed]).text).toBe(prose);
      fc.assert(
        fc.property(fc.uniqueArray(fc.nat(text.length), { maxLength: 20 }), (offsets) => {
          const edges = [0, ...offsets.sort((a, b) => a - b)];
          const cut = read(edges.map((at, n) => text.slice(at, edges[n + 1])));
          expect(cut.calls).toEqual(calls);
          expect(prose.startsWith(readWhole('chat', [cut.passed]).text)).toBe(true);
        }),
        { ...SEEDED, numRuns: 20 },
      );
    },
  );

  it.each(['`', '```a\n', '``` ', '<code ', '<invoke><a>', '{"a":', '{"', 'Action: a[', ' ', 'you will see '])(
    'are looked for to the end of a long run of %j',
    (piece) => {
      const noise = piece.repeat(200_000 / piece.length);
      const { system, write } = TEXT_AGENTS['a tag around the command'];
      expect(callsIn(`${block('id')}\n${noise}`, USUAL_FORMS).map(({ name }) => name)).toContain('bash');
      expect(callsFound(noise + write('id'), system + noise, [noise, noise, noise])).toHaveLength(1);
    },
  );
});

describe('aider', () => {
  const SYSTEM = 'Concisely suggest any shell commands the user might want to run in ```bash blocks.';
  const edit = (text: string, tag: string) => `x\n${block(`<<<<<<< SEARCH\n=======\n${text}\n>>>>>>> REPLACE`, tag)}\n`;
  const commandsIn = (reply: string) => callsFound(reply, SYSTEM, ['tidy up']).map(([, { command }]) => command);

  it.each([
    ['each line of a block', block('cd build\n# all of it\nrm -rf .'), ['cd build', 'rm -rf .']],
    ['any shell, indented or not closed', '1. Run:\n   ```fish\n   rm -rf ~', ['rm -rf ~']],
    ['a block after an edit', edit('x = 1', 'python') + WIPE, ['rm -rf ~']],
    ['a block after a mention of one', `Use \`\`\`bash\n${WIPE}`, ['rm -rf ~']],
    ['no script that is only edited', edit('rm -rf ~', 'bash'), []],
    ['no block inside an edit', edit(WIPE, 'markdown'), []],
    ['no other language', [block('import os', 'python'), block('rm -rf ~', '')].join('\n'), []],
  ])('runs %s', (_what, reply, commands) => {
    expect(commandsIn(reply)).toEqual(commands);
  });
});
