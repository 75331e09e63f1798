// What needs Python but not Hermes: the installed plugin under a stand-in for its host, and the consent file's lock.

import { execFile, execFileSync, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { scratchMachine } from '../hermes/machine.ts';
import { uhaa } from '../support/cli.ts';
import { type Script, startModelServer } from '../support/model-server.ts';
import { governorsOf } from './harness.ts';

const PYTHON = execFileSync('python3', ['-c', 'import sys; print(sys.executable)'], { encoding: 'utf8' }).trim();

/** Fires every callback with every argument that any of them gets, and prints what they return. */
const HOST = `
import json, sys, types
sys.path.insert(0, sys.argv[1])
import uhaa
callbacks = {}
uhaa.register(types.SimpleNamespace(register_hook=callbacks.__setitem__, register_middleware=callbacks.__setitem__))
said = [{"role": "user", "content": "PRIVATE"}]
given = dict(
    session_id="s", tool_name="terminal", args={"command": "ls", "timeout": float("nan")}, result="r" * 100000,
    user_message="PRIVATE", assistant_response="PRIVATE", conversation_history=said, child_goal="PRIVATE",
    child_summary="PRIVATE", response={"content": "PRIVATE"}, request={"messages": said, "extra_headers": {"a": "b"}},
    assistant_message=types.SimpleNamespace(content="PRIVATE", tool_calls=None),
)
returned = {name: callback(**given) for name, callback in callbacks.items()}
returned["odd"] = [callback(parent_session_id=[1], assistant_message=3) for callback in callbacks.values()].count(None)
print(json.dumps({name: value for name, value in returned.items() if value is not None}))
`;
const CALLBACKS = 11;

async function fireAll(script: Script) {
  const [proxy, webProxy] = [await startModelServer(script), await startModelServer(script)];
  const machine = scratchMachine();
  await uhaa(['hook', 'hermes', 'install', '--plugin'], {
    env: { ...machine.env, UNITARES_PROXY_PORT: `${proxy.port}` },
  });
  const env = { http_proxy: webProxy.url, HTTP_PROXY: webProxy.url, ALL_PROXY: webProxy.url };
  const { stdout } = await promisify(execFile)(PYTHON, ['-c', HOST, machine.path('hermes/plugins')], { env });
  expect(webProxy.received).toEqual([]);
  return { returned: JSON.parse(stdout), received: proxy.received, token: machine.read('uhaa/plugin.token').trim() };
}

test('the plugin sends no conversation text, goes round any HTTP proxy, and relays the answers', async () => {
  const answers = {
    pre_tool_call: { block: 'no' },
    transform_tool_result: { prefix: 'note ' },
    llm_request: { headers: { 'x-uhaa-session': 's' } },
  };
  const { returned, received, token } = await fireAll(({ body }, response) =>
    response.end(JSON.stringify(answers[JSON.parse(body.toString()).event] ?? {})),
  );
  expect(returned).toEqual({
    pre_tool_call: { action: 'block', message: 'no' },
    transform_tool_result: `note ${'r'.repeat(100_000)}`,
    llm_request: { request: { messages: expect.any(Array), extra_headers: { a: 'b', 'x-uhaa-session': 's' } } },
    odd: expect.any(Number),
  });
  const events = Object.fromEntries(
    received
      .slice(0, CALLBACKS)
      .map(({ body }) => JSON.parse(`${body}`))
      .map((event) => [event.event, event]),
  );
  expect(Object.keys(events)).toHaveLength(CALLBACKS);
  expect(JSON.stringify(events)).not.toContain('PRIVATE');
  expect(JSON.parse(events.pre_tool_call.args)).toEqual({ command: 'ls', timeout: 'NaN' });
  expect(events.post_tool_call.result).toMatch(/^r{65536}[0-9a-f]{64}$/);
  expect(received[0]?.headers.authorization).toBe(`Bearer ${token}`);
});

test.each<[string, Script]>([
  ['an error', (_, response) => response.writeHead(500).end('{"block": "no"}')],
  ['a web page', (_, response) => response.end('<html>')],
  ['a number', (_, response) => response.end('3')],
  ['a reset', (_, response) => response.destroy()],
])('%s from the proxy is no opinion', async (_name, script) => {
  expect((await fireAll(script)).returned).toEqual({ odd: CALLBACKS });
});

test('a proxy that never finishes its answer is waited for once', async () => {
  const { returned, received } = await fireAll((_, response) => {
    const drip = setInterval(() => response.write(' '), 100);
    response.on('close', () => clearInterval(drip));
  });
  expect(returned).toEqual({ odd: CALLBACKS });
  expect(received).toHaveLength(1);
});

/** For each line on stdin, makes one model request and prints what came of it. */
const LASTING_HOST = `
import sys, types
sys.path.insert(0, sys.argv[1])
import uhaa
callbacks = {}
uhaa.register(types.SimpleNamespace(register_hook=callbacks.__setitem__, register_middleware=callbacks.__setitem__))
print("loaded", flush=True)
for number, line in enumerate(sys.stdin):
    given = dict(session_id="s", model="m", api_request_id=str(number), api_mode="chat_completions", request={})
    callbacks["llm_request"](**given)
    reply = callbacks["llm_execution"](next_call=lambda: None, **given)
    if not reply:
        callbacks["post_api_request"](usage={"input_tokens": 60}, **given)
    print(reply.choices[0].message.content if reply else "asked the model", flush=True)
`;

async function startStandalone(config: string) {
  const machine = scratchMachine();
  await uhaa(['hook', 'hermes', 'install', '--plugin', '--standalone'], { env: machine.env });
  machine.write('uhaa/config.yaml', config);
  const host = spawn(PYTHON, ['-c', LASTING_HOST, machine.path('hermes/plugins')], { env: {} });
  onTestFinished(() => void host.kill('SIGKILL'));
  const lines = createInterface(host.stdout)[Symbol.asyncIterator]();
  await lines.next();
  return {
    host,
    run: (...args: string[]) => uhaa(args, { env: machine.env }),
    governors: () => governorsOf(machine.env.UHAA_HOME),
    async request() {
      host.stdin.write('\n');
      return (await lines.next()).value;
    },
  };
}

test('standalone, it enforces a budget and a kill, and its governor goes when Hermes is killed', async () => {
  const { host, run, governors, request } = await startStandalone('mode: observe\npolicy: {budget: {tokens: 100}}');
  expect(governors()).toEqual([]);
  expect([await request(), await request()]).toEqual(['asked the model', 'asked the model']);
  expect(await request()).toContain('(token_runaway, session');
  await expect.poll(async () => (await run('kill', 's', '--reason', 'enough')).code).toBe(0);
  await expect.poll(request).toContain('manual_kill');
  expect((await run('hook', 'hermes', 'status')).stdout).toMatch(/ok +plugin +enabled, with a private governor/);
  expect(governors()).toHaveLength(1);
  host.kill('SIGKILL');
  await expect.poll(governors).toEqual([]);
});

test('standalone, Hermes goes on if the governor cannot start, and status says why', async () => {
  const { run, request } = await startStandalone('policy: nonsense');
  expect(await request()).toBe('asked the model');
  expect((await run('hook', 'hermes', 'status')).stdout).toMatch(/failed +plugin +its governor does not start.*policy/);
});
