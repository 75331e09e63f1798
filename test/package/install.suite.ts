// Each way of getting the program, from nothing to a proxied request. Needs git and an npm registry.
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';

const REPLY = '{"model":"tiny","choices":[{"index":0,"message":{"role":"assistant","content":"hello"}}]}';

const scratch = mkdtempSync(join(tmpdir(), 'uhaa-package-'));
const started: ChildProcess[] = [];
const origin = join(scratch, 'origin');
const upstream = createServer((request, response) => {
  request.resume().on('end', () => response.writeHead(200, { 'content-type': 'application/json' }).end(REPLY));
});

// npm keeps the user's registry settings, but not the user's cache or what the npm that runs this suite has set.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(UHAA_|UNITARES_|NODE_ENV|npm_(?!config_)|npm_config_(local_prefix|cache))/i.test(name),
);
const baseEnv = {
  ...Object.fromEntries(inherited),
  npm_config_cache: join(scratch, 'npm-cache'),
  npm_config_prefer_offline: 'true',
};

async function run(cwd: string, command: string, ...args: string[]) {
  return (await promisify(execFile)(command, args, { cwd, env: baseEnv })).stdout;
}

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

function emptyFolder() {
  return mkdtempSync(join(scratch, 'folder-'));
}

async function freshClone() {
  const clone = emptyFolder();
  await run(scratch, 'git', 'clone', '--quiet', origin, clone);
  return clone;
}

/** Starts the proxy with a command line, and returns its answer to one chat. */
async function chatThrough(cwd: string, [command, ...args]: string[], env = {}) {
  const probe = createServer();
  const port = await listen(probe);
  await once(probe.close(), 'close');
  const child = spawn(command, args, {
    cwd,
    detached: true,
    env: {
      ...baseEnv,
      ...env,
      UHAA_HOME: emptyFolder(),
      UNITARES_PROXY_PORT: String(port),
      UNITARES_PROXY_UPSTREAM: `http://127.0.0.1:${(upstream.address() as AddressInfo).port}`,
    },
  });
  started.push(child);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
    });
  }
  const hasEnded = () => child.exitCode !== null || child.signalCode !== null;
  const isUp = () => fetch(`http://127.0.0.1:${port}/_uhaa/health`).then(Boolean, () => false);
  try {
    await vi.waitUntil(async () => hasEnded() || (await isUp()), { timeout: 500_000, interval: 250 });
    expect(hasEnded(), output).toBe(false);
    const reply = await fetch(`http://127.0.0.1:${port}/v1/chat/completions`, {
      method: 'POST',
      body: JSON.stringify({ model: 'tiny', messages: [{ role: 'user', content: 'hi' }] }),
    });
    return { body: await reply.text(), governed: reply.headers.has('x-uhaa-session') };
  } finally {
    // Only npm is signalled, as a supervisor would do. Its pipes close once the proxy has gone too.
    child.kill('SIGTERM');
    await vi.waitUntil(() => !child.stdout.readable, { timeout: 30_000 });
  }
}

const PROXIED = { body: REPLY, governed: true };

beforeAll(async () => {
  await listen(upstream);
  // The working tree rather than the last commit, so that a change can be tried before it is committed.
  mkdirSync(origin);
  const files = await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, join(origin, file));
  await run(origin, 'git', 'init', '--quiet');
  await run(origin, 'git', 'add', '.');
  await run(origin, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'Snapshot');
});

afterAll(() => {
  for (const child of started) if (child.stdout?.readable) process.kill(-Number(child.pid), 'SIGKILL');
  upstream.close();
  rmSync(scratch, { recursive: true, force: true });
}, 120_000);

describe('from a fresh clone', { concurrent: true, timeout: 600_000 }, () => {
  test('npm start installs and builds, also in production, and builds again only after a change', async () => {
    const clone = await freshClone();
    const builtAt = () => statSync(join(clone, 'dist/cli/main.js')).mtimeMs;
    expect(await chatThrough(clone, ['npm', 'start'], { NODE_ENV: 'production' })).toEqual(PROXIED);
    expect(await run(clone, 'git', 'status', '--porcelain')).toBe('');

    const first = builtAt();
    await run(clone, 'npm', 'start', '--', '--version');
    expect(builtAt()).toBe(first);

    appendFileSync(join(clone, 'src/cli/main.ts'), "console.log('edited');\n");
    expect(await run(clone, 'npm', 'start', '--', '--version')).toContain('edited');
  });

  test('npm test installs and builds', async () => {
    expect(await run(await freshClone(), 'npm', 'test', '--', 'test/cli/main.test.ts')).toContain('passed');
  });

  test('npx uhaa-proxy serves with nothing installed, even where npx remembers an earlier clone', async () => {
    const clone = await freshClone();
    expect(await chatThrough(clone, ['npx', 'uhaa-proxy'])).toEqual(PROXIED);
    await run(clone, 'git', 'clean', '-xdfq');
    expect(await chatThrough(clone, ['npx', 'uhaa-proxy'])).toEqual(PROXIED);
  });

  test('npx uhaa-proxy serves after npm install', async () => {
    const clone = await freshClone();
    await run(clone, 'npm', 'install');
    expect(await chatThrough(clone, ['npx', 'uhaa-proxy'])).toEqual(PROXIED);
  });

  test('npm pack makes a tarball that npx serves from', async () => {
    const elsewhere = emptyFolder();
    const packed = await run(await freshClone(), 'npm', 'pack', '--silent', '--pack-destination', elsewhere);
    const command = ['npx', '--yes', '--package', `./${packed.trim()}`, 'uhaa-proxy'];
    expect(await chatThrough(elsewhere, command)).toEqual(PROXIED);
  });

  test('a global install from a git URL serves', async () => {
    const prefix = emptyFolder();
    await run(prefix, 'npm', 'install', '--global', '--prefix', prefix, `git+${pathToFileURL(origin)}`);
    expect(await chatThrough(prefix, [join(prefix, 'bin/uhaa')])).toEqual(PROXIED);
  });

  test('npx serves from a git URL', async () => {
    expect(await chatThrough(emptyFolder(), ['npx', '--yes', `git+${pathToFileURL(origin)}`])).toEqual(PROXIED);
  });
});
