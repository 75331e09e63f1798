// The real Hermes Agent, against a scripted model. docs/development.md says how to run this.

import { execFile, execFileSync } from 'node:child_process';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scratchMachine } from '../hermes/machine.ts';
import { type Answer, call } from '../support/agent.ts';
import { type CliResult, MAIN, uhaa } from '../support/cli.ts';
import { sendReply, startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { startUnitares } from '../support/unitares.ts';
import { scriptedReply } from '../support/wire.ts';
import { AGENTS_PATH, governorsOf } from './harness.ts';

vi.setConfig({ testTimeout: 300_000 });

const MARKER = 'Hermes assistant turn completed';
const shell = (command: string): Answer => ({ text: '', calls: [call('terminal', { command })] });
const counted = () => shell('printf x >> ran; echo same');
const reset = () => shell('git reset --hard');

interface Options {
  /** Whether Hermes's model traffic passes the proxy. */
  proxied?: boolean;
  config?: Record<string, unknown>;
  hermes?: string;
}

/** `script` answers the requests that offer tools, counted from 1. Past its end the model says that it is done. */
async function setUp(script: (number: number) => Answer | undefined, { proxied, config, hermes = '' }: Options = {}) {
  const asked: { messages: { role: string; content: string }[] }[] = [];
  const model = await startModelServer(({ url, body }, response) => {
    if (!url.endsWith('/chat/completions')) return response.writeHead(404).end();
    const request = JSON.parse(body.toString());
    const answer = request.tools ? script(asked.push(request)) : { text: 'A side answer.' };
    return sendReply(
      response,
      scriptedReply('chat', { model: 'tiny', stream: !!request.stream, text: 'All done.', ...answer }),
    );
  });
  const unitares = await startUnitares({ presence: true });
  onTestFinished(() => unitares.stop());
  const machine = scratchMachine({ 'work/notes': 'committed' });
  const proxy = await startTestProxy(
    {
      upstream: model.url,
      mode: 'enforce',
      unitares: { url: unitares.url },
      policy: { loop: { repeats: 3 } },
      ...config,
    },
    { home: machine.env.UHAA_HOME },
  );
  machine.write(
    'hermes/config.yaml',
    `model: {provider: custom, base_url: "${proxied ? proxy.url : model.url}/v1", default: tiny, context_length: 64000}
model_catalog: {enabled: false}
security: {tirith_enabled: false}
${hermes}`,
  );
  const cwd = machine.path('work');
  const quiet = { HERMES_DISABLE_LAZY_INSTALLS: '1', HERMES_SKIP_NODE_BOOTSTRAP: '1', DO_NOT_TRACK: '1' };
  const env = {
    ...machine.env,
    PATH: AGENTS_PATH,
    ...quiet,
    AWS_EC2_METADATA_DISABLED: 'true',
    LANG: 'C.UTF-8',
    SHELL: '/bin/bash',
  };
  const git = 'git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm notes';
  execFileSync('sh', ['-c', git], { cwd, env });
  machine.write('work/notes', 'not committed');
  const port = new URL(proxy.url).port;
  const run = (command: string, ...args: string[]) =>
    new Promise<CliResult>((resolve, reject) => {
      const child = execFile(command, args, { cwd, env, timeout: 140_000 }, (error, stdout, stderr) =>
        error?.code === 'ENOENT' ? reject(error) : resolve({ code: child.exitCode, stdout, stderr }),
      );
      child.stdin?.end();
    });

  return {
    ...machine,
    proxy,
    port,
    unitares,
    asked,
    run,
    install: (...flags: string[]) =>
      uhaa(['hook', 'hermes', 'install', ...flags], { env: { ...env, UNITARES_PROXY_PORT: port } }),
    async say(...args: string[]) {
      const { code, stdout, stderr } = await run('hermes', ...(args.length > 0 ? args : ['-z', 'a private question']));
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    },
    /** What the model was last told of its tools. */
    results: () => asked.at(-1)?.messages.flatMap(({ role, content }) => (role === 'tool' ? [content] : [])) ?? [],
    fleet: async () => JSON.parse((await uhaa(['fleet', '--json'], { env })).stdout),
    identities: () => unitares.identities.filter(({ args }) => args.name === 'Hermes Agent'),
  };
}

test('the hook alone blocks a hard reset, with no proxy, and Hermes finds it healthy', async () => {
  const hermes = await setUp((number) => [reset(), counted()][number - 1]);
  await hermes.proxy.close();
  await hermes.install('--fail-closed');
  expect(await hermes.say()).toContain('All done.');
  expect(hermes.results()[0]).toContain('[uhaa] The git-hard-reset guard blocked this call');
  expect([hermes.read('work/notes'), hermes.read('work/ran')]).toEqual(['not committed', 'x']);
  expect(await hermes.say('hooks', 'doctor')).toContain('All shell hooks look healthy');

  // Hermes writes the whole file again, in its own style.
  await hermes.say('config', 'set', 'display.compact', 'true');
  expect((await hermes.install()).stdout).toContain('Already installed');
  await hermes.hook('uninstall');
  expect(hermes.read('hermes/config.yaml')).not.toContain('hooks');
});

test.each([
  ['bypasses', false, 'hermes'],
  ['passes', true, 'chat'],
])('a turn whose traffic %s the proxy is reported, and is one session counted once', async (_how, proxied, dialect) => {
  const hermes = await setUp((number) => [counted()][number - 1], { proxied });
  await hermes.install('--plugin');
  expect(await hermes.say()).toContain('All done.');

  const report = () => hermes.unitares.checkins.find(({ summary }) => summary.includes(MARKER));
  await expect.poll(report).toMatchObject({ args: { sensor_data: { afferents: { values: { turn_tool_calls: 1 } } } } });
  expect(new Set(hermes.unitares.checkins.map(({ identity }) => identity))).toEqual(
    new Set([hermes.identities()[0]?.uuid]),
  );
  expect(JSON.stringify(hermes.unitares.calls)).not.toMatch(/private question|All done|terminal/);
  await expect.poll(hermes.fleet).toMatchObject([{ requests: 2, tokens: { input: 20, output: 10 } }]);
  expect((await hermes.proxy.requests()).map((row) => row.dialect)).toEqual([dialect, dialect]);
  expect((await hermes.proxy.requests()).flatMap(({ calls }) => calls)).toMatchObject([{ name: 'terminal' }]);
});

test.each([false, true])('a loop is stopped at its third round (proxied: %s)', async (proxied) => {
  const hermes = await setUp((number) => (number <= 5 ? counted() : undefined), { proxied });
  await hermes.install('--plugin');
  const said = await hermes.say();
  expect(hermes.read('work/ran')).toBe('xxx');
  expect(proxied ? said : hermes.results().at(-1)).toContain('[uhaa] The same tool call got the same result 3 times');
  await expect.poll(hermes.fleet).toMatchObject([{ state: 'stopped', stop: { code: 'loop' } }]);
});

test('a sub-agent has its own identity and session, under its parent', async () => {
  const delegate = { text: '', calls: [call('delegate_task', { goal: 'say done' })] };
  const hermes = await setUp((number) => [delegate][number - 1]);
  await hermes.install('--plugin');
  await hermes.say();
  await expect.poll(hermes.identities).toHaveLength(2);
  const [parent, child] = hermes.identities();
  expect(child?.args).toMatchObject({ spawn_reason: 'subagent', parent_agent_id: parent?.uuid });
  expect((await hermes.fleet()).filter((session) => session.parent)).toHaveLength(1);
});

test('quitting releases presence, and a resumed session names its earlier identity', async () => {
  const hermes = await setUp(() => undefined);
  await hermes.install('--plugin');
  await hermes.say('chat', '-Q', '-q', 'first');
  await expect.poll(hermes.identities).toMatchObject([{ released: true }]);
  await hermes.say('chat', '-Q', '-q', 'second', '--continue');
  const lineage = { spawn_reason: 'explicit', parent_agent_id: hermes.identities()[0]?.uuid };
  await expect.poll(hermes.identities).toMatchObject([{}, { args: lineage }]);
  expect(await hermes.fleet()).toMatchObject([{ requests: 2 }]);
});

test('compaction under a new id is one session, with a successor in UNITARES', async () => {
  const big = (number: number) => ({
    ...shell(`seq ${number} 2000`),
    usage: { input: number === 9 ? 63_000 : 10, output: 5 },
  });
  const hermes = await setUp((number) => (number <= 9 ? big(number) : undefined), {
    hermes: 'compression: {in_place: false, protect_last_n: 2, protect_first_n: 1}\n',
  });
  await hermes.install('--plugin');
  await hermes.say();
  await expect.poll(hermes.identities).toMatchObject([{ released: true }, { args: { spawn_reason: 'compaction' } }]);
  await expect.poll(hermes.fleet).toMatchObject([{ requests: 10 }]);
});

test('guidance reaches the model with a result, and a pause blocks the next tool', async () => {
  const hermes = await setUp(
    (number) => {
      if (number === 2) hermes.unitares.pause(undefined, 'too risky');
      return number <= 2 ? counted() : undefined;
    },
    { config: { hermes: { gate: true, ambient: true, outcomes: true } } },
  );
  hermes.unitares.guide('slow down');
  await hermes.install('--plugin');
  await hermes.say();
  expect(hermes.results()).toEqual([
    expect.stringContaining('Guidance: slow down'),
    expect.stringContaining('too risky'),
  ]);
  expect(hermes.read('work/ran')).toBe('x');
  expect(hermes.unitares.outcomes.length).toBeGreaterThan(0);
});

test("under uhaa run, the plugin reports to the run's own session", async () => {
  const hermes = await setUp((number) => [counted()][number - 1]);
  await hermes.install('--plugin');
  hermes.write('uhaa/config.yaml', `unitares: {url: "${hermes.unitares.url}"}\n`);
  const { stdout, stderr } = await hermes.run(process.execPath, MAIN, 'run', '--', 'hermes', '-z', 'hello');
  expect(stdout, stderr).toContain('All done.');
  expect(await hermes.fleet()).toMatchObject([{ requests: 2 }]);
  expect(hermes.unitares.summaries.join()).toContain(MARKER);
});

test.each(['down', 'hung'])('Hermes is unharmed with the proxy %s', async (state) => {
  const hermes = await setUp((number) => [counted(), reset()][number - 1]);
  await hermes.install('--plugin');
  await hermes.proxy.close();
  let connections = 0;
  if (state === 'hung') {
    const silent = createServer((socket) => {
      connections++;
      socket.on('error', () => {}).resume();
    }).listen(Number(hermes.port), '127.0.0.1');
    onTestFinished(() => void silent.close());
  }
  // With -z Hermes keeps no log.
  expect((await hermes.say('chat', '-Q', '-q', 'hello')).trim()).toMatch(/All done\.$/);
  expect([hermes.read('work/ran'), hermes.read('work/notes')]).toEqual(['x', 'not committed']);
  // Each costs one deadline.
  expect(connections).toBe(state === 'hung' ? 1 : 0);
  expect(hermes.read('hermes/logs/agent.log').match(/uhaa-proxy is unavailable/g)).toHaveLength(1);
});

test('standalone, with nothing else running, a loop ends the turn, is reported, and leaves no process', async () => {
  const hermes = await setUp(counted);
  await hermes.proxy.close();
  hermes.write('uhaa/config.yaml', `unitares: ${hermes.unitares.url}\npolicy: {loop: {repeats: 3}}`);
  await hermes.install('--plugin', '--standalone');
  expect(await hermes.say()).toContain('[uhaa] The same tool call got the same result 3 times in a row');
  expect([hermes.read('work/ran'), hermes.asked.length]).toEqual(['xxx', 3]);
  expect(await hermes.fleet()).toMatchObject([{ agent: 'hermes', requests: 4, stop: { code: 'loop' } }]);
  expect(hermes.unitares.checkins).toMatchObject([
    { summary: MARKER, args: { provenance_context: { model: 'tiny' } } },
  ]);
  expect(hermes.identities()).toMatchObject([{ args: { model_type: 'tiny', client_hint: 'hermes:cli:tiny' } }]);
  expect(governorsOf(hermes.env.UHAA_HOME)).toEqual([]);
});

test.each(['anthropic_messages', 'codex_responses'])(
  'standalone, a refused request is answered in %s',
  async (mode) => {
    const hermes = await setUp(counted);
    await hermes.proxy.close();
    hermes.write(
      'hermes/config.yaml',
      hermes.read('hermes/config.yaml').replace('provider: custom', `provider: custom, api_key: k, api_mode: ${mode}`),
    );
    hermes.write('uhaa/config.yaml', 'policy: {models: {allow: [another]}}');
    await hermes.install('--standalone');
    expect(await hermes.say()).toContain('(model_not_allowed, session');
  },
);
