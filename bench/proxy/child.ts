import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync } from 'node:fs';

const running = new Set<ChildProcess>();
process.on('exit', killChildren);

export function killChildren(): void {
  for (const child of running) child.kill('SIGKILL');
}

export interface Command {
  readonly argv: readonly [string, ...string[]];
  /** The whole environment, so that none of the user's own settings apply. */
  readonly env?: Record<string, string>;
}

/** A process that is measured from outside, through Linux's /proc. */
export class Child {
  readonly #process: ChildProcess;
  readonly #exited: Promise<unknown>;
  readonly #logFile: string;

  constructor({ argv: [program, ...args], env = {} }: Command, logFile: string) {
    const log = openSync(logFile, 'a');
    this.#logFile = logFile;
    this.#process = spawn(program, args, { env, stdio: ['ignore', log, log] });
    closeSync(log);
    running.add(this.#process);
    this.#exited = once(this.#process, 'exit').finally(() => running.delete(this.#process));
  }

  get isRunning(): boolean {
    return running.has(this.#process);
  }

  get logTail(): string {
    return readFileSync(this.#logFile, 'utf8').slice(-2000);
  }

  /** User and system time of all its threads, the garbage collector's and the ledger's among them. */
  cpuMs(): number {
    const threads = `/proc/${this.#process.pid}/task`;
    const nanoseconds = readdirSync(threads).map((id) =>
      Number.parseInt(readFileSync(`${threads}/${id}/schedstat`, 'utf8'), 10),
    );
    return nanoseconds.reduce((sum, each) => sum + each) / 1e6;
  }

  residentMb(): number {
    const status = readFileSync(`/proc/${this.#process.pid}/status`, 'utf8');
    return Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1]) / 1024;
  }

  async stop(): Promise<void> {
    this.#process.kill('SIGTERM');
    await this.#exited;
  }
}
