import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { describeError, errorCode, UserError } from '../base/errors.ts';
import type { Environment } from '../config/sources.ts';
import { isSuspended, ProcessTree } from './processes.ts';
import { notInstalled } from './recipes/reading.ts';

export interface Child {
  /** Its exit code, or 128 plus the signal that ended it, as a shell gives. */
  readonly exited: Promise<number>;
  readonly tree: ProcessTree;
}

const PASSED_ON: readonly NodeJS.Signals[] = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'];
/** A terminal sends these to the agent itself, and many agents take a second Ctrl-C as "quit". */
const FROM_KEYBOARD: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];
/** Cursor on; mouse, focus and paste reports, extended keys and the alternate screen off; plain text. */
const PLAIN_TERMINAL = '\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004;1047l\x1b[<u\x1b[0m';

/** Starts the agent on our own stdio. From here on, signals are the agent's: we end when it does. */
export async function startChild(
  command: string,
  args: readonly string[],
  env: Environment,
  id: string,
): Promise<Child> {
  const onTerminal = isatty(0) || isatty(1);
  for (const signal of [...PASSED_ON, ...FROM_KEYBOARD]) {
    process.on(signal, () => (onTerminal && FROM_KEYBOARD.includes(signal)) || child.kill(signal));
  }
  // With the operator's token, the agent could lift its own stops at a serving proxy.
  const child = spawn(command, args, { env: { ...env, UHAA_RUN: id, UHAA_TOKEN: undefined }, stdio: 'inherit' });
  const exited = new Promise<number>((resolve) => {
    child.once('exit', (code, signal) => resolve(signal ? 128 + constants.signals[signal] : (code ?? 0)));
  });
  await once(child, 'spawn').catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') throw notInstalled(command);
    throw new UserError(`"${command}" could not be started (${describeError(error)}); check that it is executable`);
  });
  const pid = child.pid as number;
  // An agent that reads Ctrl-Z itself may suspend only itself, and the shell is waiting for us.
  if (onTerminal) process.on('SIGCHLD', () => isSuspended(pid) && process.kill(process.pid, 'SIGTSTP'));
  return { exited, tree: new ProcessTree(pid, `UHAA_RUN=${id}`) };
}

/** An agent that was ended from outside may have left the terminal in its own modes. */
export function resetTerminal(): void {
  if (!(isatty(0) && isatty(1) && isatty(2))) return;
  // Node restores the user's own settings when it exits, but the summary comes before that.
  spawnSync('stty', ['sane'], { stdio: ['inherit', 'ignore', 'ignore'] });
  process.stderr.write(`${PLAIN_TERMINAL}\n`);
}
