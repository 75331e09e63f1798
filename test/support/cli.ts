import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { runInProcess } from './in-process.ts';

/** The built program. */
export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

// Read once, because a command that runs in this process replaces the environment meanwhile.
const { PATH, MODE } = process.env;

/** Command lines that serve, start an agent or handle signals, and so need a process of their own. */
const NEEDS_A_PROCESS = /^(?:$|-|run\b|demo\b|hook hermes (?:run|govern)\b)/;

export interface CliOptions {
  /** Another build of the program. */
  readonly main?: string;
  /** `UHAA_HOME`. By default a new scratch folder. */
  readonly home?: string;
  /** Added to an environment that holds little more than `PATH` and a scratch `HOME`. */
  readonly env?: Record<string, string | undefined>;
  readonly cwd?: string;
  /** Written to stdin, which is then closed. */
  readonly input?: string | Buffer;
}

export interface CliResult {
  /** Null when a signal ended it. */
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface RunningCli {
  readonly child: ChildProcessWithoutNullStreams;
  /** What it has printed so far. */
  readonly output: { stdout: string; stderr: string };
  readonly exited: Promise<CliResult>;
  /** The first match in stdout or stderr. Rejects if the program ends without printing one. */
  waitFor(pattern: RegExp): Promise<RegExpExecArray>;
  stop(signal?: NodeJS.Signals): Promise<CliResult>;
}

/** Outside a test, as in `beforeAll`, vitest has no such hook, and the worker's exit has to do. */
function afterwards(cleanUp: () => void): void {
  try {
    onTestFinished(cleanUp);
  } catch {
    process.once('exit', cleanUp);
  }
}

/** An empty folder, removed when the test ends. */
export function scratchHome(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'uhaa-test-')));
  afterwards(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

function surroundings({ home, env, cwd }: CliOptions) {
  const userHome = scratchHome();
  return {
    cwd: cwd ?? userHome,
    env: { PATH, HOME: userHome, UHAA_HOME: home ?? join(userHome, '.uhaa'), ...env },
  };
}

/** Starts the built program. It is killed when the test ends, if it still runs. */
export function spawnUhaa(args: readonly string[], options: CliOptions = {}): RunningCli {
  const { main = MAIN, input } = options;
  const child = spawn(process.execPath, [main, ...args], surroundings(options));
  afterwards(() => void child.kill('SIGKILL'));
  // The program may exit without reading its input.
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);

  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => {
      output[name] += text;
    });
  }
  const exited = new Promise<CliResult>((resolve, reject) => {
    child.on('error', reject).on('close', (code) => resolve({ code, ...output }));
  });

  return {
    child,
    output,
    exited,
    waitFor: (pattern) =>
      new Promise((resolve, reject) => {
        const look = () => {
          const match = pattern.exec(output.stdout) ?? pattern.exec(output.stderr);
          if (match) resolve(match);
        };
        child.stdout.on('data', look);
        child.stderr.on('data', look);
        look();
        exited.then(({ code, stderr }) => reject(new Error(`Exited ${code} before ${pattern}:\n${stderr}`)), reject);
      }),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
}

/** Runs a command in this process, which is many times faster than starting the program. */
export function callUhaa(args: readonly string[], options: CliOptions = {}): Promise<CliResult> {
  return runInProcess(args, { ...surroundings(options), input: options.input ?? '' });
}

/** Runs a command to its end. `npm test` calls it in this process where it can; the other suites start the program. */
export function uhaa(args: readonly string[], options: CliOptions = {}): Promise<CliResult> {
  const canCall = MODE === 'test' && !options.main && !NEEDS_A_PROCESS.test(args.join(' '));
  return canCall ? callUhaa(args, options) : spawnUhaa(args, { input: '', ...options }).exited;
}
