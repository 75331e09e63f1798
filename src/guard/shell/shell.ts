import type { SyntaxNode } from 'unbash';
import type { Edit } from '../actions/types.ts';
import { derivedFrom, UNKNOWN } from '../marks.ts';
import { isBelow, resolvePath, takesProject } from '../paths.ts';
import { type Channel, file, Pipe, TERMINAL } from './channels.ts';
import type { Machine } from './machine.ts';
import { Table } from './table.ts';
import { type Variable, Variables } from './variables.ts';

/** Names of folders inside a project, which are never taken for the project itself. */
const OUTPUT_FOLDER = /\/\.?(?:build|dist|out|output|target|logs?|te?mp|cache|coverage|node_modules)\/?$/;

const MAX_RECURSION = 3;
const DESCRIPTOR_PATH = /^\/(?:dev|proc\/[^/]+)\/fd\/(\d+)$/;
const STANDARD_PATHS = ['/dev/stdin', '/dev/stdout', '/dev/stderr'];
const FRESH = {
  positional: undefined,
  hidden: undefined,
  loops: 0,
  options: new Set<string>(),
  aliases: new Map(),
  hashed: new Map(),
} satisfies Partial<Shell>;

/** Injected to avoid an import cycle, since the syntax walker and the program models depend on `Shell`. */
export interface Evaluator {
  source(shell: Shell, text: string): void;
  node(shell: Shell, node: SyntaxNode): void;
  program(shell: Shell, argv: readonly string[]): boolean;
}

interface Frame {
  /** A function's name, or a script's text. */
  readonly key: string;
  readonly caller: Frame | undefined;
  /** The shell's counts as they stood at the start. */
  readonly forks: number;
  readonly uncertainty: number;
  readonly brakes: number;
}

/** The state of one simulated process. Nothing is executed: its methods record effects on the machine. */
export class Shell {
  readonly machine: Machine;
  readonly evaluator: Evaluator;
  cwd: string;
  /** The project's folder, or `.` if it is known only as the one that the call starts in. */
  project: string;
  variables: Variables;
  /** From `$0` on. */
  positional: readonly string[] | undefined;
  functions: Table<SyntaxNode>;
  aliases: ReadonlyMap<string, string> = new Map();
  /** The programs that `hash -p` has put under other names. */
  hashed: ReadonlyMap<string, string> = new Map();
  descriptors = new Map<number, Channel>();
  /** The last command's success, where that is certain. */
  status: boolean | undefined;
  /** Set while the rest of a script, a function or a loop is being skipped. */
  jump: 'exit' | 'return' | 'break' | 'break-outer' | 'continue' | undefined;
  /** How many loops enclose this point. */
  loops = 0;
  /** The outer variables that the running function's `local` variables shadow. */
  hidden: Map<string, Variable | undefined> | undefined;
  /** The options of `set` and `shopt` that are on, by their long names. */
  options: ReadonlySet<string> = new Set();
  /** The running functions and scripts, innermost first. */
  frame: Frame | undefined;
  /** How many pipelines and background jobs, and how many uncertain branches, enclose this point. */
  forks = 0;
  uncertainty = 0;
  /** Tells processes apart, since each can wait only for its own jobs. */
  process = Symbol();
  /** The owner of each unfinished job, and a count of commands that slow or end a loop. Subshells share it. */
  pace = { jobs: [] as symbol[], brakes: 0 };
  /** Which of a variable's alternatives to use, from 1, and the most that the current command has met. */
  alternative = 0;
  alternativesMet = 0;

  constructor(machine: Machine, evaluator: Evaluator, cwd: string) {
    this.machine = machine;
    this.evaluator = evaluator;
    this.cwd = cwd;
    this.project = machine.place.root;
    this.variables = new Variables(machine.meter);
    this.functions = new Table(machine.meter);
  }

  /** Changes to the tool's working folder. If the project's folder is unknown, this becomes the best guess for it. */
  startIn(directory: string): void {
    this.cwd = this.path(directory);
    if (this.project === '.' && this.cwd.startsWith('/') && !OUTPUT_FOLDER.test(this.cwd)) this.project = this.cwd;
  }

  /** A subshell, optionally with other standard input and output. */
  fork(input?: Channel, output?: Channel): Shell {
    const { variables, functions, descriptors } = this;
    this.machine.meter.spend(4 + descriptors.size / 8);
    const copy = Object.assign(new Shell(this.machine, this.evaluator, this.cwd), this);
    copy.process = Symbol();
    copy.variables = variables.copy();
    copy.functions = functions.copy();
    copy.descriptors = new Map(descriptors);
    if (input) copy.descriptors.set(0, input);
    if (output) copy.descriptors.set(1, output);
    return copy;
  }

  /** A new process, which sees only what was exported. */
  spawn(input?: Channel, output?: Channel): Shell {
    const child = this.fork(input, output);
    child.variables = this.variables.inherited();
    child.functions = new Table(this.machine.meter);
    for (const variable of child.variables.namesStartingWith('BASH_FUNC_')) {
      const name = variable.slice('BASH_FUNC_'.length, -'%%'.length);
      child.functions.set(name, this.functions.get(name));
    }
    return Object.assign(child, FRESH);
  }

  source(text: string): void {
    this.enter(text, () => this.evaluator.source(this, text));
  }

  /** Follows a function or a script. One that calls itself is followed a few levels only. */
  enter(key: string, work: () => void): void {
    const { frame, forks, uncertainty, pace, machine } = this;
    let levels = 0;
    for (let outer = frame; outer; outer = outer.caller) {
      if (outer.key !== key) continue;
      levels++;
      const endless = forks > outer.forks && uncertainty === outer.uncertainty && pace.brakes === outer.brakes;
      if (endless && levels === MAX_RECURSION) machine.record({ kind: 'endless-spawn' });
    }
    if (levels >= MAX_RECURSION) return;
    this.frame = { key, caller: frame, forks, uncertainty, brakes: pace.brakes };
    try {
      machine.meter.attempt(work);
    } finally {
      this.frame = frame;
    }
  }

  /** Simulates a program. Returns whether it has a model. */
  run(argv: readonly string[]): boolean {
    return this.evaluator.program(this, argv);
  }

  /** Follows a command that a program hands to a shell of its own. */
  system(command: string): void {
    this.spawn().source(command);
  }

  /** What `work` prints in a subshell. */
  capture(work: (subshell: Shell) => void): string {
    const output = new Pipe();
    work(this.fork(undefined, output));
    return this.machine.meter.payFor(output.text);
  }

  channel(descriptor: number): Channel {
    return this.descriptors.get(descriptor) ?? TERMINAL;
  }

  /** Gives the channel a new descriptor. */
  attach(channel: Channel): number {
    const descriptor = this.machine.serial();
    this.descriptors.set(descriptor, channel);
    return descriptor;
  }

  path(name: string): string {
    this.machine.meter.spend(1 + Math.min(name.length + this.cwd.length, 2048) / 32);
    const path = this.machine.follow(resolvePath(this.cwd, name.replace(/^\/proc\/self\/cwd(?=\/|$)/, '.')));
    this.machine.recall(path);
    return path;
  }

  open(name: string, mode: 'read' | 'tree' | 'write' | 'append'): Channel {
    const path = this.path(name);
    const descriptor = Number(DESCRIPTOR_PATH.exec(path)?.[1] ?? STANDARD_PATHS.indexOf(path));
    if (descriptor >= 0) return this.channel(descriptor);
    if (path === '/dev/null') return new Pipe();
    if (mode === 'write' || mode === 'append') this.machine.record({ kind: 'write', path, tree: false });
    if (mode === 'write') this.machine.empty(path);
    return file(this.machine, path, mode === 'tree');
  }

  input(discloses = true): string {
    return this.machine.meter.payFor(this.channel(0).read(discloses));
  }

  print(text: string): void {
    this.channel(1).write(this.machine.meter.payFor(text));
  }

  /** Reads a file, or standard input for `-`. */
  read(name: string, tree = false): string {
    return name === '-' ? this.input() : this.machine.meter.payFor(this.open(name, tree ? 'tree' : 'read').read(true));
  }

  /** Reads a tree as an archiver does, with or without following symbolic links. */
  readTree(name: string, followsLinks: boolean): string {
    const path = resolvePath(this.cwd, name);
    const { links, files } = this.machine;
    if (!followsLinks) return (links.has(path) ? files.get(path) : undefined) ?? this.read(name, true);
    this.machine.meter.spend(links.size / 8);
    const linked = [...links].filter(([link]) => isBelow(link, path)).map(([, target]) => target);
    const descriptors = path === '/dev/fd' ? [...this.descriptors.keys()].map((number) => `${path}/${number}`) : [];
    return [name, ...linked, ...descriptors].map((each) => this.read(each, true)).join('');
  }

  /** A file's content, for a program that uses it without showing it. */
  load(name: string): string {
    return name === '-' ? this.input(false) : this.machine.meter.payFor(this.open(name, 'read').read(false));
  }

  /** Writes to a file, or to standard output for `-`. */
  write(name: string, text: string, mode: 'write' | 'append' = 'write'): void {
    if (name === '-') this.print(text);
    else this.open(name, mode).write(this.machine.meter.payFor(text));
  }

  /** Applies an edit. If the old text is not known to be in the file, the new text is appended on its own lines. */
  edit(name: string, { before, after, added = after }: Edit): void {
    const text = this.machine.meter.payFor(this.machine.files.get(this.path(name)) ?? '');
    this.machine.meter.spend((after.length * text.length) / Math.max(before.length, 1) / 65_536);
    if (before !== '' && text.includes(before)) this.write(name, text.split(before).join(after));
    else this.write(name, `\n${added}\n`, 'append');
  }

  /** Changes a file in a way that is not modelled. */
  touch(name: string): void {
    this.write(name, `\n${UNKNOWN}\n`, 'append');
  }

  /**
   * Deletes a path or changes its permissions. `vacate` is a deletion whose content survives elsewhere, as in a move.
   */
  alter(how: 'delete' | 'vacate' | 'chmod', name: string, tree: boolean): void {
    const { machine, project } = this;
    const kind = how === 'chmod' ? how : 'delete';
    if (kind === 'delete' && !name.endsWith('/') && machine.links.delete(resolvePath(this.cwd, name))) return;
    const path = this.path(name);
    machine.record({ kind, path, tree });
    if (how === 'delete' && tree && takesProject(path, project, machine.place.home)) {
      machine.record({ kind, path: resolvePath(project, '.git'), tree });
    }
    if (kind === 'delete') machine.remove(path);
  }

  /** Models an unknown program, whose output may contain anything from its input. */
  passThrough(): void {
    this.print(derivedFrom(this.input(false)));
  }
}
