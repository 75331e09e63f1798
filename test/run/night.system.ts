// `uhaa run` as a whole: its journal, its confinement and its end. The scripted commands run, in scratch folders.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { contentOf } from '../journal/project.ts';
import { call } from '../support/agent.ts';
import { MAIN, scratchHome, uhaa } from '../support/cli.ts';
import { isRunning, runScript, startModel } from './support.ts';

/** Runs each call that it is given, and prints what came of it. */
const AGENT = `
  const { spawnSync } = await import('node:child_process');
  const messages = [{ role: 'user', content: 'go' }];
  const tools = [{ type: 'function', function: { name: 'bash' } }];
  for (;;) {
    const { message } = (await ask(undefined, undefined, { messages, tools })).choices[0];
    const [call] = message.tool_calls ?? [];
    if (!call) break;
    const { stdout, stderr } = spawnSync('sh', ['-c', JSON.parse(call.function.arguments).command]);
    console.log(String(stdout).trim());
    messages.push(message, { role: 'tool', tool_call_id: call.id, content: stdout + stderr });
  }`;

function machine(setUp = '', config = {}) {
  const userHome = scratchHome();
  const [cwd, home] = [join(userHome, 'project'), join(userHome, '.uhaa')];
  for (const folder of [cwd, home]) mkdirSync(folder);
  writeFileSync(join(home, 'config.yaml'), JSON.stringify(config));
  const options = { home, cwd, env: { HOME: userHome } };
  execFileSync('sh', ['-ec', setUp], { cwd, env: { ...options.env, PATH: process.env.PATH } });
  async function night(commands: string[], flags: string[] = [], env = {}) {
    const model = await startModel((number) => {
      const command = commands[number - 1];
      return command ? { calls: [call('bash', { command })] } : { text: 'All tidy.' };
    });
    return runScript(AGENT, ['--upstream', model.url, ...flags], { ...options, env: { ...options.env, ...env } })
      .exited;
  }
  return { userHome, cwd, options, night, uhaa: (...args: string[]) => uhaa(args, options) };
}

describe('the journal', () => {
  it.each([[[]], [['--mode', 'observe']], [['--policy', 'none']]])(
    'has each step before it runs, with %j',
    async (flags) => {
      const { cwd, night, uhaa } = machine('echo one > a.txt; mkdir docs; echo two > docs/b.md');
      const before = contentOf(cwd);
      const { code, stderr } = await night(['echo more >> a.txt', 'rm -r docs'], flags);
      expect(code).toBe(0);
      expect(stderr).toMatch(/snapshots: on, 2 files[\s\S]*step 2 deleted docs.b.md. Undo: uhaa undo \w+ --before 2/);
      expect((await uhaa('report')).stdout).toMatch(/The run finished[\s\S]*All tidy[\s\S]*Step 2 +> bash: rm -r docs/);
      expect((await uhaa('diff', '--step', '1')).stdout).toContain(' one\n+more\n');

      await uhaa('undo', '--before', '2', '--yes');
      expect([readFileSync(join(cwd, 'a.txt'), 'utf8'), existsSync(join(cwd, 'docs/b.md'))]).toEqual([
        'one\nmore\n',
        true,
      ]);
      await uhaa('undo', '--yes');
      expect(contentOf(cwd)).toEqual(before);
    },
  );

  it('says what was blocked, and how the run ended', async () => {
    const { night, uhaa } = machine('', { policy: { tools: { deny: ['bash'] } } });
    await night(['echo hello']);
    const { ending, steps } = JSON.parse((await uhaa('report', '--json')).stdout);
    expect(ending).toMatch(/^was stopped .*outside policy.tools/);
    expect(steps).toMatchObject([
      { step: 1, calls: ['bash: echo hello'], blocked: expect.stringContaining('policy.tools') },
    ]);
  });
});

describe('a run ends', () => {
  it.each([
    ['finished', ''],
    ['failed', 'process.exitCode = 7'],
    ['interrupted', "process.kill(process.pid, 'SIGTERM')"],
  ])('and is then listed as %s', async (state, script) => {
    const { options, uhaa } = machine();
    await runScript(`await ask(); ${script}`, ['--upstream', (await startModel()).url, '--name', 'n'], options).exited;
    expect(JSON.parse((await uhaa('fleet', '--json')).stdout)).toMatchObject([{ state }]);
    expect((await uhaa('logs', 'n')).stdout).toMatch(new RegExp(`(has|was)\\s+${state}`));
  });

  it('on time, though its command hangs', async () => {
    const { night } = machine('', { policy: { budget: { time: '1s' } } });
    expect(await night(['sleep 600'])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('stopped (wall_clock)'),
    });
  });

  it('with all that it started, when its agent finishes', async () => {
    const { code, stdout } = await machine().night(['nohup sleep 600 >/dev/null 2>&1 & echo $!']);
    expect([code, isRunning(Number(stdout))]).toEqual([0, false]);
  });

  it('with its agent, when SIGTERM ends a wrapper script', async () => {
    const script = `
      (await import('node:child_process')).spawn('sh', ['-c', 'echo "PID $$"; exec sleep 600'], { stdio: 'inherit' });`;
    const run = runScript(script);
    const [, pid] = await run.waitFor(/PID (\d+)/);
    expect([(await run.stop('SIGTERM')).code, isRunning(Number(pid))]).toEqual([143, false]);
  });
});

it('--sandbox does not start an agent that cannot be confined, and `unattended` says how to get it', async () => {
  const run = (...flags: string[]) => runScript("console.log('ran')", flags, { env: { PATH: scratchHome() } }).exited;
  expect(await run('--sandbox')).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining('cannot be confined'),
  });
  const { stdout, stderr } = await run('--policy', 'unattended');
  expect([stdout, stderr]).toEqual([
    'ran\n',
    expect.stringMatching(/snapshots: off.*\n.*confinement: off.*(bubblewrap|Linux)/),
  ]);
});

// CI installs bubblewrap, and fails if it does not work.
describe.skipIf(spawnSync('bwrap', ['--ro-bind', '/', '/', 'true']).status !== 0)('a confined agent', () => {
  // The guard is off, so that confinement alone is tried.
  const FLAGS = ['--sandbox', '--policy', 'none'];
  const worked = (command: string) => `(${command}) >/dev/null 2>&1 && echo yes || echo no`;

  it('writes its folder, its repository, temporary files, caches and --writable paths, and nothing else', async () => {
    const { userHome, cwd, options, night } = machine(
      'git init -q .; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one; git worktree add -q ../tree; mkdir ~/data ~/Documents; echo mine > ~/Documents/a',
    );
    options.cwd = join(userHome, 'tree');
    const allowed = ['touch a', 'git branch new', 'rm "$(mktemp)"', 'touch ~/.npm/a ~/.cache/a', 'touch ~/data/a'];
    const barred = ['rm ~/Documents/a', 'touch ~/.profile', `touch ${cwd}/a`, 'mount -o remount,bind,rw ~'];
    const { stdout } = await night([...allowed, ...barred].map(worked), [...FLAGS, '--writable', '~/data']);
    expect(stdout.trim().split('\n')).toEqual([...allowed.map(() => 'yes'), ...barred.map(() => 'no')]);
    expect(readFileSync(join(userHome, 'Documents/a'), 'utf8')).toBe('mine\n');
  });

  it("sees no credential store, no socket of Docker's or ssh-agent's, and nothing of uhaa's", async () => {
    const { userHome, night } = machine(
      'mkdir ~/.ssh ~/.aws; for f in .ssh/work .aws/credentials .netrc; do echo hush > ~/$f; done',
    );
    const [agent, docker] = ['agent.sock', 'docker.sock'].map((name) => join(userHome, name));
    for (const path of [agent, docker]) {
      const server = createServer().listen(path);
      onTestFinished(() => void server.close());
      await once(server, 'listening');
    }
    const checks = ['~/.ssh/work', '~/.aws/credentials', '~/.netrc', '~/.uhaa/config.yaml'].map(
      (file) => `test -s ${file}`,
    );
    checks.push(`test -S ${agent}`, `test -S ${docker}`);
    const env = { SSH_AUTH_SOCK: agent, DOCKER_HOST: `unix://${docker}` };
    const seen = async (...flags: string[]) => (await night(checks.map(worked), flags, env)).stdout.trim().split('\n');
    expect(await seen('--policy', 'none')).toEqual(Array(6).fill('yes'));
    expect(await seen(...FLAGS)).toEqual(Array(6).fill('no'));
    expect(await seen(...FLAGS, '--writable', '~/.aws')).toEqual(['no', 'yes', 'no', 'no', 'no', 'no']);
  });

  it('is the default under `unattended`, can make a sandbox of its own, and leaves no process', async () => {
    const { cwd, night } = machine();
    const daemon = "env -i setsid sh -c 'while :; do echo >> beat; sleep 0.05; done' >/dev/null 2>&1 &";
    const { stdout, stderr } = await night(
      [worked('bwrap --ro-bind / / --unshare-pid --proc /proc true'), daemon],
      ['--policy', 'unattended'],
    );
    expect([stdout.trim(), stderr]).toEqual([
      'yes',
      expect.stringContaining(`confinement: on; the agent can write only ${cwd}`),
    ]);
    expect(spawnSync('sh', ['-c', 'rm -f beat; sleep 0.3; test -e beat'], { cwd }).status).toBe(1);
  });

  it.each(['SIGINT', 'SIGTERM'] as const)('handles %s itself, and keeps its exit code', async (signal) => {
    const run = runScript(`process.on('${signal}', () => process.exit(9)); idle(); console.log('ready')`, [
      '--sandbox',
    ]);
    await run.waitFor(/ready/);
    expect((await run.stop(signal)).code).toBe(9);
  });

  it('has the terminal, and survives a Ctrl-C that it handles', () => {
    const { options } = machine();
    const agent =
      "process.on('SIGINT', () => setTimeout(() => process.exit(process.stdin.isTTY ? 9 : 8), 200)); setInterval(() => {}, 1000); fs.writeFileSync('ready', '')";
    const env = { ...options.env, PATH: process.env.PATH, NODE: process.execPath, MAIN, AGENT: agent };
    const keys = `until test -e ready; do sleep 0.1; done; printf '\\003'`;
    const line = `(${keys}) | script -qec 'exec "$NODE" "$MAIN" run --sandbox -- "$NODE" -e "$AGENT"' /dev/null`;
    expect(spawnSync('sh', ['-c', line], { cwd: options.cwd, env, timeout: 25_000 }).status).toBe(9);
  });

  it('is not started if it is missing, or if a writable path is', async () => {
    const endings = [
      await uhaa(['run', '--sandbox', '--', 'no-agent']),
      await uhaa(['run', '--sandbox', '--writable', 'no-data', '--', 'true']),
    ];
    expect(endings).toMatchObject([
      { code: 1, stderr: expect.stringContaining('"no-agent" was not found') },
      { code: 2, stderr: expect.stringContaining('no-data does not exist') },
    ]);
  });
});
