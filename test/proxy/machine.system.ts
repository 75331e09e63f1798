import { execFileSync, spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from 'undici';
import { expect, it, onTestFinished } from 'vitest';
import { keyedDigest } from '../../src/governor/sessions/digest.ts';
import { answering } from '../support/agent.ts';
import { MAIN, scratchHome } from '../support/cli.ts';
import { dataLimitMb, reportingLimit } from '../support/memory.ts';
import { startModelServer } from '../support/model-server.ts';
import { answerOf, HELLO } from '../team/support.ts';

function has(program: string) {
  return process.platform === 'linux' && execFileSync('sh', ['-c', `command -v ${program} || true`]).length > 0;
}

/** The proxy, started by another program that is given its command line. */
async function serveUnder(wrap: (command: string) => string[]) {
  const model = await startModelServer(answering(() => ({})));
  const [program = '', ...args] = wrap(
    `exec '${process.execPath}' '${MAIN}' --port 0 --mode enforce --upstream ${model.url}`,
  );
  const child = spawn(program, args, { env: { PATH: process.env.PATH, UHAA_HOME: scratchHome() } });
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (text) => {
      output += text;
    });
  await expect.poll(() => output).toContain('listening on');
  return { child, url: /http:[\w/.:]+/.exec(output)?.[0] ?? '', output: () => output };
}

it.runIf(has('script'))('Ctrl-S in its terminal stops only the log', async () => {
  const { child, url, output } = await serveUnder((command) => ['script', '-qc', command, '/dev/null']);
  child.stdin.write('\x13');
  for (let count = 0; count < 100; count++) expect(await answerOf(url)).toBe(200);
  const lines = () => output().split('completed').length - 1;
  expect(lines()).toBeLessThan(100);
  child.stdin.write('\x11');
  await expect.poll(lines).toBe(100);
});

it.runIf(has('script')).each(['HUP', 'TERM'])(
  'it exits cleanly on SIG%s when its terminal is closed',
  async (signal) => {
    const status = join(scratchHome(), 'status');
    // A session of its own keeps the terminal's hang-up from it, as for a disowned job.
    const shell = (command: string) =>
      `${command.replace('exec', 'setsid')} & trap "kill -${signal} $!" HUP; wait; wait $!; echo $? > '${status}'`;
    const { child } = await serveUnder((command) => ['script', '-qc', shell(command), '/dev/null']);
    child.kill('SIGKILL');
    await expect.poll(() => readFileSync(status, 'utf8')).toBe('0\n');
  },
);

it.runIf(has('prlimit'))(
  'three requests of 40 MB under a 512 MB cap are answered or turned away',
  async () => {
    const { url } = await serveUnder((command) => [
      'prlimit',
      `--data=${dataLimitMb(512) * 2 ** 20}`,
      'env',
      `NODE_OPTIONS=${reportingLimit(512)}`,
      'sh',
      '-c',
      command,
    ]);
    const huge = { ...HELLO, messages: [{ role: 'user', content: `漢${'x'.repeat(40e6)}` }] };
    for (const status of await Promise.all([1, 2, 3].map(() => answerOf(url, {}, huge))))
      expect([200, 503]).toContain(status);
    expect(await answerOf(url)).toBe(200);
  },
  60_000,
);

it.runIf(has('prlimit'))('with no file descriptor left, it names its own limit, and serves once it has', async () => {
  const { child, url } = await serveUnder((command) => ['sh', '-c', command]);
  const client = new Client(url);
  onTestFinished(() => client.destroy());
  const ask = async (path: string, body?: object) => {
    const answer = await client.request({ path, method: body ? 'POST' : 'GET', body: JSON.stringify(body) });
    return [answer.statusCode, await answer.body.text()];
  };
  const allow = (count: number) => execFileSync('prlimit', [`--pid=${child.pid}`, `--nofile=${count}:`]);
  await expect.poll(() => ask('/_uhaa/health')).toEqual([200, expect.stringContaining('"state":"ok"')]);
  allow(3);
  expect(await ask('/v1/chat/completions', HELLO)).toEqual([503, expect.stringContaining('`ulimit -n`')]);
  allow(256);
  expect(await ask('/v1/chat/completions', HELLO)).toEqual([200, expect.any(String)]);
});

it('a long text has the same digest in pieces, wherever a pair of surrogates falls', () => {
  for (const text of ['', 'a'].map((start) => start + '🙂'.repeat(2 ** 20))) {
    expect(keyedDigest('key', text)).toBe(hash('sha256', `key${text}`, 'base64url').slice(0, 16));
  }
});
