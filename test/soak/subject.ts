import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { dataLimitMb, reportingLimit } from '../support/memory.ts';
import type { Reading } from './probe.ts';

// Both are relative to test/soak/.built, where this file runs.
const MAIN = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const PROBE = new URL('probe.js', import.meta.url).href;

export const DENIED_TOOL = 'drop_db';
export const SILENCE_MS = 5000;
export const TOKEN = 'the-token-of-the-operator';
const ON_BLOCK = ['end', 'continue', 'ask'] as const;
const SOCKETS_CLOSE_WITHIN_MS = 30_000;

export interface Setup {
  upstream: string;
  unitares: string;
  /** Set as the data limit, which counts Buffers. `--max-old-space-size` does not. */
  memoryMb?: number;
}

/** The built proxy in a process of its own: enforcing, with the guard, a denied tool, a budget for one client and a ledger. */
export class Subject {
  readonly home = mkdtempSync(join(tmpdir(), 'uhaa-soak-'));
  /** Log lines of level `error` or worse, and whatever is not a log line, such as a stack trace. */
  readonly complaints: string[] = [];
  /** The exit code, or the signal. */
  readonly exited: Promise<number | string>;
  readonly listening: Promise<number>;
  isRunning = true;
  readonly #child: ChildProcess;
  /** Those that it had before any traffic: its pipes and its port. */
  #ownSockets: string[] = [];

  constructor({ upstream, unitares, memoryMb }: Setup) {
    const config = {
      mode: 'enforce',
      port: 0,
      upstream,
      limits: { timeout: `${SILENCE_MS}ms` },
      unitares: { url: unitares, identity: 'session', deadline: '250ms' },
      policy: { tools: { deny: [DENIED_TOOL] } },
      clients: [
        ...ON_BLOCK.map((name) => ({ name, key_env: name, policy: { on_block: name } })),
        { name: 'capped', key_env: 'capped', daily: { tokens: '1000000M' }, policy: { budget: { tokens: 3000 } } },
      ],
    };
    writeFileSync(join(this.home, 'config.yaml'), JSON.stringify(config));
    const keys = Object.fromEntries([...ON_BLOCK, 'capped' as const].map((name) => [name, keyOf(name)]));
    const cap = memoryMb ? `ulimit -d ${dataLimitMb(memoryMb) * 1024} && ` : '';
    this.#child = spawn(
      '/bin/sh',
      ['-c', `${cap}exec "$@"`, 'sh', process.execPath, '--expose-gc', '--import', PROBE, MAIN],
      {
        env: {
          HOME: this.home,
          UHAA_HOME: this.home,
          UHAA_TOKEN: TOKEN,
          NODE_OPTIONS: memoryMb ? reportingLimit(memoryMb) : '',
          ...keys,
        },
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      },
    );
    process.once('exit', () => {
      this.#child.kill('SIGKILL');
      rmSync(this.home, { recursive: true, force: true, maxRetries: 3 });
    });
    this.exited = once(this.#child, 'close').then(([code, signal]) => {
      this.isRunning = false;
      return code ?? signal;
    });
    this.listening = new Promise((resolve, reject) => {
      createInterface(this.#child.stderr as NodeJS.ReadableStream).on('line', (line) => {
        const port = /listening on http:\/\/127\.0\.0\.1:(\d+)/.exec(line)?.[1];
        if (port) {
          this.#ownSockets = this.#connections();
          resolve(Number(port));
        }
        // A starved machine can make the ledger late. Its rows are checked one by one in any case.
        if (line.includes('its records wait in memory') && line.includes('does not answer')) return;
        if (!/^\{"level":(?:"debug"|"info"|"warn"|[234]0)/.test(line)) this.complaints.push(line);
      });
      this.exited.then(() => reject(new Error(`the proxy did not start:\n${this.complaints.join('\n')}`)));
    });
  }

  /** Undefined once the proxy has died. */
  async measure(): Promise<(Reading & { residentMb: number; peakMb: number }) | undefined> {
    this.#child.send('read', () => {});
    const [reading] = await Promise.race([once(this.#child, 'message'), this.exited.then(() => [])]);
    if (!reading) return undefined;
    const status = readFileSync(`/proc/${this.#child.pid}/status`, 'utf8');
    const megabytes = (field: string) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
    return { ...reading, residentMb: megabytes('VmRSS'), peakMb: megabytes('VmHWM') };
  }

  /** The TCP connections that stay open with no traffic, once idle ones have had time to close. */
  async lastingConnections(): Promise<number> {
    const deadline = Date.now() + SOCKETS_CLOSE_WITHIN_MS;
    while (this.#connections().length > 0 && Date.now() < deadline) await sleep(100);
    return this.#connections().length;
  }

  /** Counts seconds, less those in which the proxy or this process was ready to run and other programs had the cores. */
  stopwatch(): () => number {
    const queuedMs = (pid: number | undefined) =>
      Number(attempt(() => readFileSync(`/proc/${pid}/schedstat`, 'utf8').split(' ')[1])) / 1e6;
    const read = () => [performance.now(), queuedMs(this.#child.pid), queuedMs(process.pid)] as const;
    const [began, ...queuedBefore] = read();
    return () => {
      const [now, proxy, own] = read();
      return (now - began - Math.max(proxy - queuedBefore[0], own - queuedBefore[1])) / 1000;
    };
  }

  stop(): Promise<number | string> {
    this.#child.kill('SIGTERM');
    return this.exited;
  }

  /** By descriptors, since the kernel's TCP table forgets a socket that was reset and never closed. */
  #connections(): string[] {
    const folder = `/proc/${this.#child.pid}/fd`;
    const targets = attempt(() => readdirSync(folder))?.map((each) => attempt(() => readlinkSync(join(folder, each))));
    const sockets = targets?.filter((target): target is string => target?.startsWith('socket:') === true) ?? [];
    return sockets.filter((socket) => !this.#ownSockets.includes(socket));
  }
}

export function keyOf(client: (typeof ON_BLOCK)[number] | 'capped'): string {
  return `the-key-of-the-${client}-client`;
}

/** What is in /proc can go at any moment. */
function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
