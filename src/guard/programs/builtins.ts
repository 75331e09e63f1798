import { derivedFrom, isKnown, Origin, UNKNOWN, unknown } from '../marks.ts';
import { among, Options, splitAt } from '../options.ts';
import { absolute } from '../paths.ts';
import { secrecyOf } from '../secret-files.ts';
import { holds } from '../shell/branches.ts';
import { Pipe } from '../shell/channels.ts';
import { splitFields } from '../shell/expand.ts';
import { lookUp, unknownVariable } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { listed, type Model, type Models, withOptions } from './model.ts';

/** The shell finds these before it looks among hashed programs. */
const NEVER_HASHED = 'echo printf cd pwd test [ true false : eval source . read set export exec command kill type wait';

const declare: Model = (shell, args, command) => {
  const options = new Options(args, '', 'leading');
  if (options.has('-f -F')) {
    const exported = command === 'export' || options.has('-x') ? options.operands : [];
    for (const name of exported) shell.variables.set(`BASH_FUNC_${name}%%`, [UNKNOWN], 'x');
    return;
  }
  if (options.operands.length === 0 && command !== 'local') shell.print(unknown(Origin.secret));
  const { variables, hidden } = shell;
  const implied = command === 'export' ? 'x' : command === 'readonly' ? 'r' : '';
  const flags = implied + [...'xrlu'].filter((flag) => options.has(`-${flag}`)).join('');
  for (const operand of options.operands) {
    const [name, value] = splitAt(operand, '=');
    const local = hidden && !implied && !options.has('-g');
    if (local && !hidden.has(name)) hidden.set(name, variables.own(name));
    const old = local ? [UNKNOWN] : (lookUp(shell, name) ?? [unknownVariable(name)]);
    const values = value === undefined ? old : [value];
    if (args[0] === '+x' || (command === 'export' && options.has('-n'))) variables.put(name, { values, flags: '' });
    else if (options.has('-n')) variables.put(name, { values, flags: 'n' });
    else variables.set(name, values, flags);
  }
};

const read = withOptions('-a -d -i -n -N -p -t -u', (shell, options) => {
  shell.pace.brakes++;
  const channel = shell.channel(Number(options.value('-u') ?? 0));
  const text = shell.machine.meter.payFor(channel.read(true));
  const [line, rest] = splitAt(text, options.has('-N') ? '\0' : (options.value('-d') ?? '\n').charAt(0) || '\0');
  if (channel instanceof Pipe && isKnown(line)) {
    channel.text = rest ?? '';
    shell.status = text === '' ? false : rest === undefined ? undefined : true;
  }
  const fields = splitFields(shell, line.slice(0, Number(options.value('-n -N')) || undefined).trim());
  const array = options.value('-a');
  if (array) shell.variables.set(array, fields);
  const names = options.operands.length > 0 ? options.operands : ['REPLY'];
  for (const [index, name] of names.entries()) {
    const value = fields.slice(index, index === names.length - 1 ? undefined : index + 1).join(' ');
    shell.variables.set(name, [isKnown(line) ? value : derivedFrom(text)]);
  }
});

function evaluate(shell: Shell, text: string): void {
  shell.source(text);
  if (!isKnown(text.charAt(0))) shell.variables.markUncertain();
}

const source = withOptions(
  '',
  (shell, { operands: [file, ...args] }) => {
    if (file === undefined) return;
    const { positional } = shell;
    if (args.length > 0) shell.positional = [file, ...args];
    // Loading a file of settings shows nothing of it.
    const settings = secrecyOf(shell.path(file), false, shell.machine.place.home) === 'env';
    evaluate(shell, settings ? shell.load(file) : shell.read(file));
    if (args.length > 0) shell.positional = positional;
    if (shell.jump === 'return') shell.jump = undefined;
  },
  'leading',
);

/** Models `wait`, `disown`, `kill` and `fg`. With no operand, all jobs are affected. A disowned job keeps running. */
const endJobs: Model = (shell, args, name) => {
  const { jobs } = shell.pace;
  for (let left = args.length || jobs.length; left > 0 && jobs.includes(shell.process); left--) {
    shell.machine.meter.spend(1 + jobs.length / 64);
    jobs.splice(jobs.lastIndexOf(shell.process), 1, ...(name === 'disown' ? [Symbol()] : []));
  }
};

const SET_LETTERS: Readonly<Record<string, string>> = { a: 'allexport', f: 'noglob', n: 'noexec' };

/** Applies the leading `-x`, `+x` and `-o name` of `set` or of a shell, and returns the arguments after them. */
export function setOptions(shell: Shell, args: readonly string[]): string[] {
  const rest = [...args];
  for (let [arg = ''] = rest; /^[-+]\w{1,16}$/.test(arg); [arg = ''] = rest) {
    rest.shift();
    const names = [...arg.slice(1)].map((letter) => (/o/i.test(letter) ? rest.shift() : SET_LETTERS[letter]) ?? letter);
    switchOptions(shell, names, arg.startsWith('-'));
  }
  if (shell.options.has('noexec')) shell.jump = 'exit';
  return rest;
}

function switchOptions(shell: Shell, names: readonly string[], on: boolean): void {
  shell.machine.meter.spend(shell.options.size / 2);
  shell.options = new Set(on ? [...shell.options, ...names] : [...shell.options].filter((old) => !names.includes(old)));
}

/** A copy of the shell's aliases or hashed commands, in which `name` has this value or none. */
function amended(shell: Shell, table: Shell['aliases'], name: string, value?: string): Shell['aliases'] {
  shell.machine.meter.spend(table.size / 2);
  return new Map(value === undefined ? [...table].filter(([key]) => key !== name) : [...table, [name, value]]);
}

function changeDirectory(shell: Shell, target: string | undefined): void {
  const previous = absolute(shell.cwd);
  shell.cwd = shell.path(target ?? UNKNOWN);
  shell.variables.set('OLDPWD', [previous]);
  shell.variables.put('PWD', undefined);
}

export const BUILTINS: Models = {
  'true :': (shell) => {
    shell.status = true;
  },
  false: (shell) => {
    shell.status = false;
  },
  'test [': (shell, args, name) => {
    shell.status = holds(name === '[' ? args.slice(0, -1) : args);
  },
  'wait disown kill fg': endJobs,
  sleep: (shell) => {
    shell.pace.brakes++;
  },
  // Outside a function or a loop, `return`, `break` and `continue` only print an error.
  'exit return break continue': (shell, [count = '1'], name) => {
    if (name === 'exit' || (name === 'return' && shell.hidden)) shell.jump = name;
    else if (name === 'continue' && shell.loops > 0) shell.jump = name;
    else if (name === 'break' && shell.loops > 0) shell.jump = count !== '1' && shell.loops > 1 ? 'break-outer' : name;
    else shell.pace.brakes++;
  },
  'cd pushd': withOptions('', (shell, options) => {
    const [target] = options.operands;
    if (options.has('-n')) return;
    changeDirectory(shell, target === '-' ? lookUp(shell, 'OLDPWD')?.[0] : (target ?? lookUp(shell, 'HOME')?.[0]));
  }),
  popd: (shell) => changeDirectory(shell, lookUp(shell, 'OLDPWD')?.[0]),
  pwd: (shell) => shell.print(`${absolute(shell.cwd)}\n`),
  'declare typeset local export readonly': declare,
  unset: withOptions('', (shell, options) => {
    for (const name of options.operands) {
      if (options.has('-f') || !(options.has('-v') || shell.variables.get(name))) shell.functions.set(name, undefined);
      if (!options.has('-f')) shell.variables.unset(name);
    }
  }),
  set: (shell, args) => {
    if (args.length === 0) shell.print(unknown(Origin.secret));
    const rest = setOptions(shell, args);
    if (rest.length > 0) shell.positional = [shell.positional?.[0] ?? UNKNOWN, ...rest.slice(rest[0] === '--' ? 1 : 0)];
  },
  'let getopts': (shell, args) => shell.variables.forgetNamesIn(args.join(' ').slice(0, 1024)),
  shift: (shell, [count = '1']) => {
    shell.positional = shell.positional?.toSpliced(1, Number(count));
  },
  read,
  'mapfile readarray': withOptions('-d -n -O -s -u -C -c', (shell, options) => {
    const text = shell.channel(Number(options.value('-u') ?? 0)).read(true);
    shell.variables.set(options.operands[0] ?? 'MAPFILE', listed(shell, text).slice(Number(options.value('-s') ?? 0)));
  }),
  eval: (shell, args) => evaluate(shell, (args[0] === '--' ? args.slice(1) : args).join(' ')),
  'source .': source,
  trap: withOptions('', (shell, { given, operands: [action, signal] }) => {
    if (!action || !signal || given.length > 0) return;
    shell.machine.traps.push(() => Object.assign(shell.fork(), { jump: undefined }).source(action));
  }),
  shopt: withOptions('', (shell, options) => {
    if (options.has('-s -u')) switchOptions(shell, options.operands, options.has('-s'));
  }),
  'alias unalias': (shell, args, command) => {
    for (const [name, text] of args.map((arg) => splitAt(arg, '='))) {
      const changes = command === 'unalias' || (text !== undefined && shell.options.has('expand_aliases'));
      if (changes) shell.aliases = amended(shell, shell.aliases, name, text);
    }
  },
  hash: withOptions('-p', (shell, options) => {
    if (options.has('-r')) shell.hashed = new Map();
    for (const name of options.operands) {
      if (!among(name, NEVER_HASHED)) shell.hashed = amended(shell, shell.hashed, name, options.value('-p'));
    }
  }),
};
