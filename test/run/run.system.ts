import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { call } from '../support/agent.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { startTestProxy } from '../support/proxy.ts';
import { isRunning, runScript, startModel } from './support.ts';

const fleetOf = async (home: string) => JSON.parse((await uhaa(['fleet', '--json'], { home })).stdout);
const hardReset = () => ({ calls: [call('bash', { command: 'git reset --hard' })] });

function homeWith(config: object) {
  const home = scratchHome();
  writeFileSync(join(home, 'config.yaml'), JSON.stringify(config));
  return home;
}

describe('the agent', () => {
  it('keeps its stdin, stdout and exit code, and gets a summary on stderr and in a file', async () => {
    const model = await startModel();
    const result = join(scratchHome(), 'result.json');
    const script = 'await ask(); await ask(); process.stdin.pipe(process.stdout); process.exitCode = 7';
    const { code, stdout, stderr } = await runScript(script, ['--upstream', model.url, '--result', result], {
      input: 'typed\n',
    }).exited;
    expect({ code, stdout }).toEqual({ code: 7, stdout: 'typed\n' });
    expect(stderr).toMatch(
      /^uhaa: guard: on.*\n.*budget: none.*\n.*snapshots: off.*\n.*confinement: off.*\nuhaa: 2 requests, 30 tokens, \$0 in .*uhaa logs \w{12}\n$/,
    );
    expect(JSON.parse(readFileSync(result, 'utf8'))).toMatchObject({
      requests: 2,
      tokens: { input: 20, output: 10 },
      stop: null,
      exitCode: 7,
    });
  });

  it("does not inherit the operator's token", async () => {
    const env = { UHAA_TOKEN: 'chosen', THEIRS: 'kept' };
    const { stdout } = await runScript('console.log(process.env.UHAA_TOKEN, process.env.THEIRS)', [], { env }).exited;
    expect(stdout).toBe('undefined kept\n');
  });

  it.each([
    ['sends nothing', '', 1],
    ['sends nothing and fails', 'process.exitCode = 7', 7],
    ['uses only a route that cannot be read', "await ask(env.OLLAMA_HOST, '/api/v1/chat')", 1],
  ])('never exits 0 if it %s', async (_what, script, code) => {
    const ending = await runScript(script, ['--upstream', (await startModel()).url]).exited;
    expect(ending).toMatchObject({ code, stderr: expect.stringContaining('nothing was governed') });
  });

  it.each(['SIGINT', 'SIGTERM', 'SIGHUP'] as const)('gets %s, and the proxy outlives it', async (signal) => {
    const model = await startModel();
    const script = `process.on('${signal}', () => ask().then(() => process.exit(9))); idle(); console.log('ready')`;
    const run = runScript(script, ['--upstream', model.url]);
    await run.waitFor(/ready/);
    expect((await run.stop(signal)).code).toBe(9);
  });

  it("gives a shell's exit code when a signal ends it", async () => {
    expect((await runScript("process.kill(process.pid, 'SIGKILL')").exited).code).toBe(137);
  });

  it('is not started with a bad result path or a barred model, and is named if it is missing', async () => {
    const home = homeWith({ policy: { models: { allow: ['small'] } } });
    const endings = await Promise.all([
      runScript("console.log('ran')", ['--result', join(home, 'no', 'result.json')]).exited,
      runScript("console.log('ran')", ['--model', 'big'], { home }).exited,
      uhaa(['run', '--', join(home, 'no-agent')]),
    ]);
    expect(endings).toMatchObject([
      { code: 2, stdout: '', stderr: expect.stringContaining('--result') },
      { code: 2, stdout: '', stderr: expect.stringContaining('policy.models.allow') },
      { code: 1, stdout: '', stderr: expect.stringContaining('no-agent" was not found') },
    ]);
  });
});

describe('the session', () => {
  it('is new for each run, and its name means the latest', async () => {
    const [model, home] = [await startModel(), scratchHome()];
    const flags = ['--name', 'nightly', '--upstream', model.url];
    await runScript('await ask()', flags, { home }).exited;
    await runScript("await ask(); await ask(env.ANTHROPIC_BASE_URL, '/v1/messages')", flags, { home }).exited;
    expect((await uhaa(['kill', 'nightly', '--reason', 'late'], { home })).code).toBe(0);
    const sessions = (await fleetOf(home)).map(({ name, requests, stop }: never) => [name, requests, stop !== null]);
    expect(sessions.sort()).toEqual([
      ['nightly', 1, false],
      ['nightly', 2, true],
    ]);
  });

  it('ends the whole tree at a kill, though the agent has sent nothing and ignores SIGTERM', async () => {
    const home = scratchHome();
    const script = `
      const { spawn } = await import('node:child_process');
      const stubborn = "process.on('SIGTERM', () => {}); setTimeout(() => {}, 60000); console.log('PIDS', process.ppid, process.pid)";
      process.on('SIGTERM', () => {});
      spawn(process.execPath, ['-e', stubborn], { detached: true, env: {}, stdio: 'inherit' });`;
    const run = runScript(script, ['--name', 'idle', '--mode', 'observe'], { home });
    const pids = (await run.waitFor(/PIDS (\d+) (\d+)/)).slice(1).map(Number);
    onTestFinished(() => void pids.filter(isRunning).map((pid) => process.kill(pid, 'SIGKILL')));
    await expect.poll(async () => (await uhaa(['kill', 'idle', '--reason', 'enough'], { home })).code).toBe(0);
    expect(await run.exited).toMatchObject({ code: 3, stderr: expect.stringContaining('(manual_kill): enough') });
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('lets a looping agent show the refusal, is not lifted by its next message, and then ends it', async () => {
    const model = await startModel(() => ({ calls: [call('bash', { command: 'ls' })] }));
    const script = `
      idle();
      const messages = [{ role: 'user', content: 'go' }];
      for (let refusals = 0; refusals < 2; ) {
        const { message } = (await ask(undefined, undefined, { messages })).choices[0];
        const id = message.tool_calls?.[0].id;
        if (!id) console.log(++refusals, message.content);
        messages.push(message, id ? { role: 'tool', tool_call_id: id, content: 'same' } : { role: 'user', content: 'go on' });
      }`;
    const { code, stdout, stderr } = await runScript(script, ['--upstream', model.url]).exited;
    expect(stdout).toMatch(/^1 \[uhaa\] The same tool call .* The run ends here\. .*\n2 \[uhaa\]/);
    expect(stderr).toContain('uhaa: stopped (loop)');
    expect(code).toBe(3);
    expect(model.received).toHaveLength(5);
  });

  const offering = (...names: string[]) =>
    `await ask(undefined, undefined, ${JSON.stringify({ tools: names.map((name) => ({ type: 'function', function: { name } })) })});`;

  it.each([
    ['a refusal', offering('bash', 'read'), 3],
    ['a refusal, then a reply', offering('bash', 'read').repeat(2), 0],
    ["a refusal, then a helper's reply", offering('bash', 'read') + offering('read'), 3],
  ])('ends after %s with the right exit code', async (_what, script, code) => {
    const model = await startModel((number) => (number === 1 ? hardReset() : {}));
    expect((await runScript(script, ['--upstream', model.url]).exited).code).toBe(code);
  });

  it('enforces although the file from `uhaa init` and the environment say to observe', async () => {
    const home = scratchHome();
    await uhaa(['init', '--upstream', (await startModel(hardReset)).url], { home });
    const options = { home, env: { UNITARES_PROXY_MODE: 'observe' } };
    const script = 'console.log(JSON.stringify(await ask()))';
    const { stdout, stderr } = await runScript(script, ['--policy', 'unattended'], options).exited;
    expect(stdout).toContain('[uhaa]');
    expect(JSON.parse(stdout).choices[0].message.tool_calls).toBeUndefined();
    expect(stderr).not.toContain('observed only');
  });

  it('only records when its own command line says to observe', async () => {
    const home = homeWith({ mode: 'enforce', upstream: (await startModel(hardReset)).url });
    const { code, stderr } = await runScript('await ask()', ['--mode', 'observe'], { home }).exited;
    expect(stderr).toMatch(/would have refused[\s\S]*observed only/);
    expect(code).toBe(0);
  });

  it('tells the guard its working directory', async () => {
    const home = scratchHome();
    const model = await startModel(() => ({ calls: [call('write', { path: 'config.yaml', content: '' })] }));
    const codeIn = async (cwd: string) =>
      (await runScript('await ask()', ['--upstream', model.url], { home, cwd }).exited).code;
    expect([await codeIn(home), await codeIn(scratchHome())]).toEqual([3, 0]);
  });
});

describe('credentials', () => {
  it('go with each family to its own base URL, at the path that the agent would have used', async () => {
    const [openai, anthropic, ollama] = [await startModel(), await startModel(), await startModel()];
    openai.script = (_received, response) => response.end('{}');
    const env = {
      OPENAI_BASE_URL: `${openai.url}/gateway/`,
      ANTHROPIC_BASE_URL: anthropic.url,
      OLLAMA_HOST: `0.0.0.0:${ollama.port}`,
    };
    const script = `
      await ask(env.OPENAI_BASE_URL, '/chat/completions', {}, 'one');
      await ask(env.ANTHROPIC_BASE_URL, '/v1/messages', {}, 'two');
      await ask(env.OLLAMA_HOST, '/api/chat', {}, 'three');`;
    expect((await runScript(script, [], { env }).exited).stderr).toContain('3 requests');
    const seen = [openai, anthropic, ollama].map(({ received }) =>
      received.map(({ url, headers }) => `${url} ${headers.authorization}`),
    );
    expect(seen).toEqual([
      ['/gateway/chat/completions Bearer one'],
      ['/v1/messages Bearer two'],
      ['/api/chat Bearer three'],
    ]);
  });

  it('never reach a configured upstream, and the summary says so if it wanted some', async () => {
    const model = await startModel();
    model.script = (_received, response) => response.writeHead(401).end('{}');
    const script = "await ask(); await ask(env.ANTHROPIC_BASE_URL, '/v1/files')";
    const { stderr } = await runScript(script, [], { env: { UNITARES_PROXY_UPSTREAM: model.url } }).exited;
    expect(model.received.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
    expect(stderr).toContain('key_env');
  });

  it("of an upstream are lent only with the run's secret, and no client key or operator route is there", async () => {
    const model = await startModel();
    const home = homeWith({
      upstreams: [{ name: 'hosted', url: model.url, key_env: 'HOSTED_KEY' }],
      clients: [{ name: 'ci', key_env: 'UNSET_KEY' }],
    });
    const script = `
      const { origin, pathname } = new URL(env.OPENAI_BASE_URL);
      const secret = pathname.split('/')[1];
      const replies = [await ask(), await ask(origin + '/v1', undefined, {}, secret), await ask(origin + '/v1')];
      const own = [origin, origin + '/' + secret].map(async (base) => (await fetch(base + '/_uhaa/health')).status);
      console.log(JSON.stringify([replies.map(({ error }) => error?.code), await Promise.all(own)]));`;
    const { stdout } = await runScript(script, [], { home, env: { HOSTED_KEY: 'lent' } }).exited;
    expect(JSON.parse(stdout)).toEqual([
      [null, null, 'invalid_api_key'],
      [401, 404],
    ]);
    const seen = model.received.map(({ url, headers }) => `${url} ${headers.authorization}`);
    expect(seen).toEqual(Array(2).fill('/v1/chat/completions Bearer lent'));
  });

  it('are not in a dry run, which starts and stores nothing', async () => {
    const home = homeWith({ upstreams: [{ name: 'hosted', url: 'https://hosted.example/v1', key_env: 'HOSTED_KEY' }] });
    const env = { HOSTED_KEY: 'hush-1', OPENAI_API_KEY: 'hush-2' };
    const { code, stdout } = await runScript("console.log('hush-3')", ['--dry-run'], { home, env }).exited;
    expect(code).toBe(0);
    expect(stdout).toContain('OPENAI_BASE_URL=http://127.0.0.1:PORT1/SECRET/v1');
    expect(stdout).toContain('to https://hosted.example/v1: the proxy adds its key');
    expect(stdout).not.toContain('hush');
    expect(existsSync(join(home, 'ledger.db'))).toBe(false);
  });
});

it("cannot get round a serving proxy's rules, and ends on that proxy's refusal", async () => {
  const model = await startModel(hardReset);
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce' });
  const options = { home: proxy.home, env: { OPENAI_BASE_URL: `${proxy.url}/v1` } };
  const script = 'console.log(JSON.stringify(await ask()))';
  const { code, stdout, stderr } = await runScript(script, ['--policy', 'none'], options).exited;
  expect(stdout).not.toContain('tool_calls');
  expect(stderr).toContain('the last reply was a refusal (guard_block)');
  expect(code).toBe(3);
});
