import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import spawn from 'cross-spawn';
import { describeError, errorCode, UserError } from '../base/errors.ts';
import type { Environment } from '../config/sources.ts';
import { isSuspended, ProcessTree } from './processes.ts';
import { notInstalled } from './recipes/reading.ts';

export interface Child {
  /** The agent's exit code, or 128 plus the number of the signal that ended it, as in a shell. */
  readonly exited: Promise<number>;
  readonly tree: ProcessTree;
}

export interface ChildOptions {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Environment;
  /** The run's id. */
  readonly id: string;
  /** The command line that confines the agent. Empty if it is not confined. */
  readonly sandbox: readonly string[];
}

/** These signals end the run. If the agent has not exited in the time below, its whole process tree is killed. */
const ENDING: readonly NodeJS.Signals[] = ['SIGTERM', 'SIGHUP'];
const TIME_TO_LEAVE_MS = 10_000;
/** A terminal sends these to the agent itself, and many agents take a second Ctrl-C as "quit". */
const FROM_KEYBOARD: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];
const PASSED_ON: readonly NodeJS.Signals[] = [...ENDING, ...FROM_KEYBOARD, 'SIGUSR1', 'SIGUSR2'];
const CHECK_SUSPENDED_MS = 250;
/** Cursor on; mouse, focus and paste reports, extended keys and the alternate screen off; plain text. */
const PLAIN_TERMINAL = '\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004;1047l\x1b[<u\x1b[0m';

/** Starts the agent with our stdio. From then on, signals are passed to the agent, and this process ends when it does. */
export async function startChild({ command, args, env, id, sandbox }: ChildOptions): Promise<Child> {
  const isConfined = sandbox.length > 0;
  // Inside the sandbox, a missing program would only be an exit code.
  if (isConfined && spawnSync('sh', ['-c', 'command -v -- "$0"', command], { env }).status !== 0) {
    throw notInstalled(command);
  }
  const onTerminal = isatty(0) || isatty(1);
  for (const signal of PASSED_ON) {
    process.on(signal, () => {
      if (!onTerminal || !FROM_KEYBOARD.includes(signal)) tree.signalAgent(signal);
      if (ENDING.includes(signal)) setTimeout(() => tree.end(), TIME_TO_LEAVE_MS).unref();
    });
  }
  const [program = command, ...words] = [...sandbox, command, ...args];
  // With the operator's token, the agent could lift its own stops at a serving proxy.
  const child = spawn(program, words, { env: { ...env, UHAA_RUN: id, UHAA_TOKEN: undefined }, stdio: 'inherit' });
  const tree = new ProcessTree(child, `UHAA_RUN=${id}`, isConfined);
  const exited = new Promise<number>((resolve) => {
    child.once('exit', (code, signal) => resolve(signal ? 128 + constants.signals[signal] : (code ?? 0)));
    // On Windows, a missing program shows only after the shell that was to start it has ended.
    child.once('error', () => resolve(127));
  });
  await once(child, 'spawn').catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') throw notInstalled(command);
    throw new UserError(`"${command}" could not be started (${describeError(error)}); check that it is executable`);
  });

  // An agent that handles Ctrl-Z itself may suspend only its own process. Suspend ours too, so that the shell resumes.
  const followSuspension = (): boolean => isSuspended(tree.agent) && process.kill(process.pid, 'SIGTSTP');
  if (onTerminal) process.on('SIGCHLD', followSuspension);
  // A confined agent is not our direct child, so we get no SIGCHLD for it and have to poll.
  if (onTerminal && isConfined) setInterval(followSuspension, CHECK_SUSPENDED_MS).unref();
  return { exited, tree };
}

/** An agent that was ended from outside may have left the terminal in its own modes. */
export function resetTerminal(): void {
  if (!(isatty(0) && isatty(1) && isatty(2))) return;
  // Node restores the user's own settings when it exits, but the summary comes before that.
  spawnSync('stty', ['sane'], { stdio: ['inherit', 'ignore', 'ignore'] });
  process.stderr.write(`${PLAIN_TERMINAL}\n`);
}
