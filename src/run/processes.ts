// The agent shares our process group so that it can use the terminal. Its processes are therefore found by parent id.
import { type ChildProcess, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

interface Process {
  readonly pid: number;
  readonly parent: number;
  /** `T` is suspended, and `Z` has ended. */
  readonly state: string;
}

const POLL_MS = 50;
const TERM_MS = 2000;
const KILL_MS = 1000;

export function isSuspended(pid: number | undefined): boolean {
  if (process.platform === 'linux') return /^State:\sT/m.test(readProc(pid ?? 0, 'status'));
  return processes().some((each) => each.pid === pid && each.state === 'T');
}

export class ProcessTree {
  readonly #root: ChildProcess;
  readonly #mark: string;
  #members: ReadonlySet<number>;
  #agent: number | undefined;

  /** `mark` is a `NAME=value` in the root's environment. On Linux it also finds descendants whose parent has gone. */
  constructor(root: ChildProcess, mark: string, isConfined: boolean) {
    this.#root = root;
    this.#members = new Set(root.pid === undefined ? [] : [root.pid]);
    this.#mark = mark;
    this.#agent = isConfined ? undefined : root.pid;
  }

  /** The agent's process id. A confined agent is process 2 in its PID namespace, and is undefined until it has started. */
  get agent(): number | undefined {
    const depth = /^NSpid:(.*)/m.exec(readProc('self', 'status'))?.[1]?.trim().split('\t').length;
    const isAgent = (pid: number): boolean =>
      new RegExp(`^NSpid:(\\t\\d+){${depth}}\\t2$`, 'm').test(readProc(pid, 'status'));
    this.#agent ??= this.refresh().find(isAgent);
    return this.#agent;
  }

  signalAgent(signal: NodeJS.Signals): void {
    const { agent } = this;
    if (this.#isRootRunning && agent !== undefined) send(agent, signal);
  }

  get #isRootRunning(): boolean {
    return this.#root.exitCode === null && this.#root.signalCode === null;
  }

  /** Adds new descendants and drops those that have ended. A process stays a member after it is orphaned. */
  refresh(): number[] {
    const living = processes().filter(({ state }) => state !== 'Z');
    const isMarked = (pid: number): boolean => readProc(pid, 'environ').split('\0').includes(this.#mark);
    const members = new Set(living.map(({ pid }) => pid).filter((pid) => this.#members.has(pid) || isMarked(pid)));
    for (const member of members) for (const { pid, parent } of living) if (parent === member) members.add(pid);
    this.#members = members;
    return [...members];
  }

  /** Ends all the processes. SIGTERM comes before SIGKILL, so that agents can save their work and restore the terminal. */
  async end(): Promise<void> {
    if (process.platform === 'win32') {
      // Windows finds the tree itself, but only while its root runs.
      if (this.#isRootRunning) spawnSync('taskkill', ['/pid', String(this.#root.pid), '/t', '/f']);
      return;
    }
    this.#signal('SIGTERM');
    const asked = Date.now();
    while (this.refresh().length > 0 && Date.now() - asked < TERM_MS + KILL_MS) {
      if (Date.now() - asked >= TERM_MS) this.#signal('SIGKILL');
      await sleep(POLL_MS);
    }
    this.#signal('SIGKILL');
  }

  #signal(signal: NodeJS.Signals): void {
    for (const pid of this.refresh()) send(pid, signal);
  }
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process has just ended, or belongs to another user.
  }
}

/** Each row starts with the id, the state and the parent's id. A slim container has no `ps`, and macOS has no /proc. */
function processRows(): string[] {
  if (process.platform === 'linux') {
    const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    return pids.map((pid) => readProc(pid, 'stat').replace(/\(.*\)/s, ''));
  }
  const { stdout } = spawnSync('ps', ['-A', '-o', 'pid=', '-o', 'state=', '-o', 'ppid='], { encoding: 'utf8' });
  return (stdout ?? '').split('\n');
}

function processes(): Process[] {
  return processRows().flatMap((row) => {
    const [pid, state, parent] = row.trim().split(/\s+/);
    return state ? [{ pid: Number(pid), parent: Number(parent), state: state.charAt(0) }] : [];
  });
}

function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return '';
  }
}
