import type { Assignment, Command, SyntaxNode, Word, WordPart } from 'unbash';
import { Origin, UNKNOWN } from '../marks.ts';
import { among } from '../options.ts';
import { baseName } from '../paths.ts';
import { either, NOTHING } from './branches.ts';
import { TERMINAL } from './channels.ts';
import { expandText, expandWord } from './expand.ts';
import { redirect } from './redirect.ts';
import type { Shell } from './shell.ts';
import type { Variable } from './variables.ts';

const WORTH_DISGUISING = 'rm dd mv chmod chown shred mkfs curl wget nc sh bash eval sudo git find';

/** Follows a simple command, and again for each other value that an earlier branch may have given its variables. */
export function runCommand(shell: Shell, command: Command): void {
  shell.alternativesMet = 0;
  const alternatives = runOnce(shell, command);
  if (shell.alternative > 0) return;
  for (let alternative = 1; alternative <= alternatives; alternative++) {
    const other = shell.fork(undefined, TERMINAL);
    other.alternative = alternative;
    other.jump = undefined;
    either(other, [NOTHING, (branch) => runOnce(branch, command)]);
    Object.assign(shell, { status: undefined, jump: undefined });
  }
}

function runOnce(shell: Shell, command: Command): number {
  const argv = expandArguments(shell, command);
  const alternatives = shell.alternativesMet;
  const [name, ...args] = argv;
  const undo = redirect(shell, command.redirects);
  const outer = new Map<string, Variable | undefined>();
  try {
    for (const assignment of command.prefix) {
      if (assignment.type !== 'Assignment') continue;
      if (name !== undefined) outer.set(assignment.name, shell.variables.own(assignment.name));
      assign(shell, assignment, name !== undefined);
    }
    shell.status = undefined;
    if (name === undefined) {
      if (command.prefix.every((each) => each.type === 'Assignment' && !/[(`]/.test(each.text))) shell.status = true;
      // `$(<file)` is the shell's own `cat`.
      if (command.prefix.length === 1 && command.redirects[0]?.operator === '<') shell.print(shell.input());
      return alternatives;
    }
    if (command.name && isDisguised(shell, command.name) && among(baseName(name), WORTH_DISGUISING)) {
      shell.machine.record({ kind: 'execute', origins: Origin.scrambled });
    }
    const alias = shell.aliases.get(name);
    if (alias !== undefined && command.name?.text === name) runAlias(shell, name, alias, args);
    const body = shell.functions.get(name);
    if (body) callFunction(shell, name, body, args);
    else shell.run(argv);
    return Math.max(alternatives, shell.alternativesMet);
  } finally {
    shell.variables.restore(outer);
    if (!/^(?:command |builtin )?exec(?: --)?$/.test(argv.slice(0, 4).join(' '))) undo();
  }
}

function expandArguments(shell: Shell, { name, args }: Command): string[] {
  const { effects } = shell.machine;
  const start = effects.length;
  const argv = (name ? [name, ...args] : []).flatMap((arg) => {
    if (arg.type === 'Word') return expandWord(shell, arg);
    if (arg.value.type === 'Word' && !arg.append) return [`${arg.name}=${expandText(shell, arg.value)}`];
    assign(shell, arg, false);
    return [];
  });
  // `export $(cat .env)` loads the file, as `source` does, and shows nothing.
  if (argv[0] === 'export' && args.every((arg) => arg.type === 'Word')) {
    effects.push(...effects.splice(start).filter((effect) => effect.kind !== 'read' || !/\.env\b/.test(effect.path)));
  }
  return argv;
}

function assign(shell: Shell, { name, value, append, index }: Assignment, exported: boolean): void {
  const flags = exported || shell.options.has('allexport') ? 'x' : '';
  const old = shell.variables.get(name)?.values;
  shell.machine.meter.spend((old?.length ?? 0) / 16);
  if (name === 'PATH') shell.hashed = new Map();
  if (value.type === 'ArrayValue') {
    const elements = value.elements.flatMap((element) => expandWord(shell, element));
    shell.variables.set(name, append ? [...(old ?? []), ...elements] : elements, flags);
    return;
  }
  const position = Number(index ? expandText(shell, index) : 0);
  const values = [...(old ?? [])];
  const at = Number.isInteger(position) && position >= 0 ? Math.min(position, values.length) : values.length;
  values[at] = (append ? (old ? (old[at] ?? '') : UNKNOWN) : '') + expandText(shell, value);
  shell.variables.set(name, values, flags);
}

/** Whether the program's name is built by editing a variable or by indirection, which ordinary commands never do. */
function isDisguised(shell: Shell, word: Word): boolean {
  const parts =
    word.parts?.flatMap((part): readonly WordPart[] => (part.type === 'DoubleQuoted' ? part.parts : [part])) ?? [];
  const isIndirect = (name: string): boolean => /[nl]/.test(shell.variables.own(name)?.flags ?? '');
  return parts.some((part) => {
    if (part.type === 'SimpleExpansion') return isIndirect(part.text.slice(1));
    if (part.type !== 'ParameterExpansion') return false;
    return (
      part.prefix === '!' ||
      isIndirect(part.parameter) ||
      (part.operation !== undefined && part.operation.type !== 'Default')
    );
  });
}

function runAlias(shell: Shell, name: string, source: string, args: readonly string[]): void {
  const subshell = shell.fork();
  subshell.aliases = new Map();
  subshell.positional = [name, ...args];
  subshell.source(`${source} "$@"`);
}

function callFunction(shell: Shell, name: string, body: SyntaxNode, args: readonly string[]): void {
  const { positional, hidden, loops } = shell;
  const locals = new Map<string, Variable | undefined>();
  shell.positional = [positional?.[0] ?? UNKNOWN, ...args];
  shell.hidden = locals;
  shell.loops = 0;
  shell.enter(name, () => shell.evaluator.node(shell, body));
  shell.variables.restore(locals);
  Object.assign(shell, { positional, hidden, loops, status: undefined });
  if (shell.jump === 'return') shell.jump = undefined;
}
