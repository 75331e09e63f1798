import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { devNull } from 'node:os';
import { delimiter, isAbsolute, join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { UserError } from '../base/errors.ts';

interface GitOptions {
  readonly input?: Iterable<string | Buffer>;
  readonly env?: Readonly<Record<string, string>>;
  readonly timeoutMs?: number;
}

const SETTINGS = [
  // The agent can edit a repository's configuration, and these two would run its programs.
  `core.hooksPath=${devNull}`,
  'core.fsmonitor=false',
  'core.quotePath=false',
  // The agent waits for each snapshot, so speed matters more than size.
  'pack.compression=1',
  'fastimport.unpackLimit=0',
];
/** Git gets none of the user's environment or configuration files, and may not use the network. */
const ENVIRONMENT = { GIT_CONFIG_NOSYSTEM: '1', GIT_ATTR_NOSYSTEM: '1', GIT_ALLOW_PROTOCOL: '', LC_ALL: 'C' };
const TIMEOUT_MS = 20_000;
/** For commands that read or write all of a project. */
export const LONG_TIMEOUT_MS = 300_000;

/** Found once, so that a `git` which the agent later puts on the PATH is not run. */
const PROGRAM = (process.env.PATH ?? '')
  .split(delimiter)
  .map((folder) => join(folder, process.platform === 'win32' ? 'git.exe' : 'git'))
  .find((file) => isAbsolute(file) && existsSync(file));

/** Runs git on one git directory, and returns its output. Throws if it fails or takes too long. */
export async function git(gitDir: string, args: readonly string[], options: GitOptions = {}): Promise<Buffer> {
  if (!PROGRAM) throw new UserError('git is not on the PATH; install git');
  const child = spawn(PROGRAM, [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args], {
    cwd: '/',
    env: { ...ENVIRONMENT, GIT_DIR: gitDir, ...options.env },
    timeout: options.timeoutMs ?? TIMEOUT_MS,
    killSignal: 'SIGKILL',
    // A Ctrl-C that is meant for the agent must not end a snapshot.
    detached: true,
  });
  const [[code], output, complaint, inputError] = await Promise.all([
    once(child, 'close'),
    buffer(child.stdout),
    text(child.stderr),
    pipeline(options.input ?? [], child.stdin).catch((error: unknown) => error),
  ]);
  if (code === null) throw new UserError(`git ${args[0]} did not finish in time`);
  if (code !== 0) throw new GitFailure(`git ${args[0]} failed: ${complaint.trim().split('\n')[0]}`, { cause: code });
  if (inputError && options.input) throw inputError;
  return output;
}

/** Git ran to its end and exited with the code in `cause`. */
export class GitFailure extends UserError {}

export function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}
