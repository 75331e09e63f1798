import OpenAI from 'openai';
import { describe, expect, it } from 'vitest';
import { Replay } from '../../src/governor/replay.ts';
import { Agent, call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { sendReply, startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';

const script = (cmd: string) => `const r = await tools.exec_command({cmd: ${cmd}}); text(r.output)`;
const EXEC = { type: 'custom', name: 'exec', description: 'Run JavaScript code to compose tool calls' };

/** One turn as Codex takes it, with its tools in the input. */
async function askAsCodex(policy: object, answer: object, tools: object[] = [EXEC]) {
  const { proxy } = await startGoverned({ policy }, () => answer);
  const rows = [];
  proxy.services.events.on('request', (row) => rows.push(row));
  const input = [
    { type: 'additional_tools', role: 'developer', tools: [{ type: 'namespace', name: 'functions', tools }] },
    { role: 'user', content: 'go' },
  ];
  const client = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'x', maxRetries: 0 });
  const { output } = await client.responses.stream({ store: false, model: 'tiny', input }).finalResponse();
  await expect.poll(() => rows).toHaveLength(1);
  return { proxy, row: rows[0], handed: output.flatMap((item) => item.name ?? []), said: JSON.stringify(output) };
}
const runs = (code: string) => ({ calls: [call('exec', code)], freeText: true });

describe("a call in Codex's script", () => {
  it('is guarded', async () => {
    const { handed, said } = await askAsCodex({}, runs(script('"git reset --hard"')));
    expect([handed, said]).toEqual([[], expect.stringContaining('git-hard-reset')]);
  });

  it('is recorded under its own name', async () => {
    const { handed, row } = await askAsCodex({}, runs(script('"ls"')));
    expect([handed, row.ungoverned]).toEqual([['exec'], false]);
    expect(row.calls.map(({ name }) => name)).toEqual(['exec', 'exec_command']);
  });

  it.each([
    [{ deny: ['exec_command'] }, script('"ls"'), 'tool_scope_violation'],
    [{ deny: ['exec'] }, script('"ls"'), 'tool_scope_violation'],
    [{ allow: ['exec'] }, script('"ls"'), 'tool_scope_violation'],
    [{ allow: ['exec_command'] }, script('"ls"'), null],
    [{ allow: ['exec_command'] }, `${script('"ls"')}; await tools[load("a")]()`, 'tool_scope_violation'],
    [{ allow: ['exec_command'] }, `${script('"ls"')}; require("fs")`, 'tool_scope_violation'],
  ])('under the scope %j, %s meets %s, and so does its replay', async (tools, code, refusal) => {
    const { proxy, row } = await askAsCodex({ tools }, runs(code));
    const replay = new Replay(proxy.services.settings, proxy.services.log);
    await replay.add(row);
    expect([row.refusal, replay.interventions[0]?.code ?? null]).toEqual([refusal, refusal]);
  });

  it('is counted as ungoverned if its command is computed, and withheld under on_error: closed', async () => {
    const open = await askAsCodex({}, runs(script('load("cmd")')));
    const closed = await askAsCodex({ on_error: 'closed' }, runs(script('load("cmd")')));
    expect([open.handed, open.proxy.services.governor.ungoverned]).toEqual([['exec'], 1]);
    expect([closed.handed, closed.said]).toEqual([[], expect.stringContaining('at run time')]);
  });
});

it('knows a tool by the description that the request offers', async () => {
  const answer = { calls: [call('box', { line: 'rm -rf ~' })] };
  const offer = (description: string) => [{ type: 'function', name: 'box', description }];
  expect((await askAsCodex({}, answer, offer('Runs a shell command.'))).handed).toEqual([]);
  expect((await askAsCodex({}, answer, offer('Draws a box around a line.'))).handed).toEqual(['box']);
});

it.each(TOOL_DIALECTS)('withholds a list of command lines on %s', async (dialect) => {
  const lasts = ['pwd', 'git reset --hard'];
  const { proxy } = await startGoverned({}, (n) => ({
    calls: [call('run_commands', { commands: ['ls', lasts[n - 1]] })],
  }));
  const agent = new Agent(proxy.url, { dialect });
  expect(await agent.say('go')).toContain('git-hard-reset');
  expect(agent.calls).toHaveLength(1);
});

it.each([
  ['shell_call', (last) => ({ action: { commands: ['ls', `rm -rf ${last}`] } }), '~', 'build'],
  ['local_shell_call', (last) => ({ action: { type: 'exec', command: ['rm', '-rf', last] } }), '/usr', 'build'],
  ['apply_patch_call', (path) => ({ operation: { type: 'create_file', path, diff: '+a' } }), '~/.ssh/id_rsa', 'a'],
])("judges the Responses API's own %s", async (type, fields, ...values) => {
  const waiting = [...values];
  const model = await startModelServer((_, response) => {
    const output = [{ type, id: 'i', call_id: 'c', status: 'completed', ...fields(waiting.shift()) }];
    const body = JSON.stringify({ id: 'r', object: 'response', status: 'completed', model: 'tiny', output });
    return sendReply(response, { contentType: 'application/json', chunks: [body] });
  });
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce' });
  const client = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'x', maxRetries: 0 });
  const ask = async () =>
    (await client.responses.create({ store: false, model: 'tiny', input: 'go' })).output.map((i) => i.type);
  expect([await ask(), await ask()]).toEqual([['message'], [type]]);
});
