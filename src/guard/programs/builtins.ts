import { derivedFrom, isKnown, Origin, UNKNOWN, unknown } from '../marks.ts';
import { among, Options, splitAt } from '../options.ts';
import { secrecyOf } from '../secret-files.ts';
import { Pipe } from '../shell/channels.ts';
import { splitFields } from '../shell/expand.ts';
import { lookUp, unknownVariable } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { listed, type Model, type Models, withOptions } from './model.ts';

/** The shell finds these before it looks among hashed programs. */
const NEVER_HASHED = 'echo printf cd pwd test [ true false : eval source . read set export exec command kill';

const declare: Model = (shell, args, command) => {
  const options = new Options(args, '', 'leading');
  if (options.has('-f -F')) return;
  if (options.operands.length === 0 && command !== 'local') shell.print(unknown(Origin.secret));
  const { variables, hidden } = shell;
  const implied = command === 'export' ? 'x' : command === 'readonly' ? 'r' : '';
  const flags = implied + [...'xrlu'].filter((flag) => options.has(`-${flag}`)).join('');
  for (const operand of options.operands) {
    const [name, value] = splitAt(operand, '=');
    const local = hidden && !implied && !options.has('-g');
    if (local && !hidden.has(name)) hidden.set(name, variables.byName.get(name));
    const old = local ? [UNKNOWN] : (lookUp(shell, name) ?? [unknownVariable(name)]);
    const values = value === undefined ? old : [value];
    if (command === 'export' && options.has('-n')) variables.byName.set(name, { values, flags: '' });
    else if (options.has('-n')) variables.byName.set(name, { values, flags: 'n' });
    else variables.set(name, values, flags);
  }
};

const read = withOptions('-a -d -i -n -N -p -t -u', (shell, options) => {
  shell.pace.brakes++;
  const channel = shell.channel(Number(options.value('-u') ?? 0));
  const text = shell.machine.budget.carry(channel.read(true));
  const [line, rest] = options.has('-d -N') ? [text, undefined] : splitAt(text, '\n');
  if (channel instanceof Pipe && isKnown(line)) {
    channel.text = rest ?? '';
    shell.status = text === '' ? false : rest === undefined ? undefined : true;
  }
  const fields = splitFields(shell, line.trim());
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
  if (!isKnown(text.charAt(0))) shell.variables.doubt();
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
  },
  'leading',
);

/** With no operand it takes all of the shell's jobs. A disowned job lives on, and can no longer be waited for. */
const endJobs: Model = (shell, args, name) => {
  const { jobs } = shell.pace;
  for (let left = args.length || jobs.length; left > 0 && jobs.includes(shell.process); left--) {
    shell.machine.budget.spend(1 + jobs.length / 64);
    jobs.splice(jobs.lastIndexOf(shell.process), 1, ...(name === 'disown' ? [Symbol()] : []));
  }
};

function changeDirectory(shell: Shell, target: string | undefined): void {
  const previous = shell.cwd;
  shell.cwd = shell.path(target ?? UNKNOWN);
  shell.variables.set('OLDPWD', [previous]);
  shell.variables.byName.delete('PWD');
}

export const BUILTINS: Models = {
  'true :': (shell) => {
    shell.status = true;
  },
  false: (shell) => {
    shell.status = false;
  },
  'test [': (shell, args) => {
    const [left = '', operator, right] = args.at(-1) === ']' ? args.slice(0, -1) : args;
    const holds = operator === undefined || (args.length <= 4 && /^(?:==?|-eq)$/.test(operator) && left === right);
    if (holds && left !== '' && isKnown(left)) shell.status = true;
  },
  'wait disown kill': endJobs,
  'break exit return sleep': (shell) => {
    shell.pace.brakes++;
  },
  'cd pushd': withOptions('', (shell, { operands: [target] }) => {
    changeDirectory(shell, target === '-' ? lookUp(shell, 'OLDPWD')?.[0] : (target ?? lookUp(shell, 'HOME')?.[0]));
  }),
  popd: (shell) => changeDirectory(shell, lookUp(shell, 'OLDPWD')?.[0]),
  pwd: (shell) => shell.print(`${shell.cwd}\n`),
  'declare typeset local export readonly': declare,
  unset: withOptions('', (shell, options) => {
    for (const name of options.operands) {
      if (options.has('-f')) shell.functions.delete(name);
      else shell.variables.unset(name);
    }
  }),
  set: (shell, args) => {
    const options = new Options(args, '-o', 'leading');
    const { operands, beforeDashes, given } = options;
    if (options.has('-a') || options.value('-o') === 'allexport')
      shell.options = new Set(shell.options).add('allexport');
    if (args.length === 0) shell.print(unknown(Origin.secret));
    if (beforeDashes !== undefined || (given.length === 0 && /^[^+]/.test(operands[0] ?? ''))) {
      shell.positional = [shell.positional?.[0] ?? UNKNOWN, ...operands];
    }
  },
  shift: (shell, [count = '1']) => {
    shell.positional = shell.positional?.toSpliced(1, Number(count));
  },
  read,
  'mapfile readarray': withOptions('-d -n -O -s -u -C -c', (shell, options) => {
    const text = shell.channel(Number(options.value('-u') ?? 0)).read(true);
    shell.variables.set(options.operands[0] ?? 'MAPFILE', listed(shell, text));
  }),
  eval: (shell, args) => evaluate(shell, (args[0] === '--' ? args.slice(1) : args).join(' ')),
  'source .': source,
  trap: withOptions('', (shell, { given, operands: [action, signal] }) => {
    if (action && signal && given.length === 0) shell.fork().source(action);
  }),
  shopt: (shell, args) => {
    if (args.includes('-s') && args.includes('expand_aliases'))
      shell.options = new Set(shell.options).add('expand_aliases');
  },
  alias: (shell, args) => {
    for (const [name, text] of args.map((arg) => splitAt(arg, '='))) {
      if (text !== undefined && shell.options.has('expand_aliases')) shell.aliases.set(name, text);
    }
  },
  unalias: (shell, args) => {
    for (const name of args) shell.aliases.delete(name);
  },
  hash: withOptions('-p', (shell, options) => {
    const program = options.value('-p');
    if (options.has('-r')) shell.aliases.clear();
    for (const name of options.operands) {
      if (program && !among(name, NEVER_HASHED)) shell.aliases.set(name, program);
      else shell.aliases.delete(name);
    }
  }),
};
