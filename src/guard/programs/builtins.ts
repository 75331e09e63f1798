import { derivedFrom, isKnown, Origin, UNKNOWN, unknown } from '../marks.ts';
import { Options, splitAt } from '../options.ts';
import { Pipe } from '../shell/channels.ts';
import { splitFields } from '../shell/expand.ts';
import { lookUp } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { listed, type Model, type Models, withOptions } from './model.ts';

/** Aliases work in a script only once it asks for them. No variable can have this name. */
const ALIASES_ON = 'shopt expand_aliases';

const declare: Model = (shell, args, command) => {
  const options = new Options(args, '', 'leading');
  if (options.has('-f -F')) return;
  if (options.operands.length === 0 && command !== 'local') shell.print(unknown(Origin.secret));
  const { variables, hidden } = shell;
  for (const operand of options.operands) {
    const [name, value] = splitAt(operand, '=');
    const local = hidden && command !== 'export' && command !== 'readonly' && !options.has('-g');
    if (local && !hidden.has(name)) hidden.set(name, variables.byName.get(name));
    const values = value === undefined ? (local ? [UNKNOWN] : variables.get(name)?.values) : [value];
    if (!values) continue;
    if (options.has('-n')) variables.byName.set(name, { values, reference: command !== 'export' });
    else variables.set(name, values, command === 'export' || options.has('-x'));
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
  'break exit return wait sleep': (shell) => {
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
      else shell.variables.set(name, []);
    }
  }),
  set: (shell, args) => {
    const { operands, beforeDashes, given } = new Options(args, '-o', 'leading');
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
  eval: (shell, args) => shell.source((args[0] === '--' ? args.slice(1) : args).join(' ')),
  'source .': withOptions('', (shell, { operands: [file] }) => file && shell.source(shell.load(file)), 'leading'),
  trap: withOptions('', (shell, { operands: [action, signal] }) => {
    if (action && signal) shell.fork().source(action);
  }),
  shopt: (shell, args) => {
    if (args.includes('expand_aliases')) shell.variables.set(ALIASES_ON, args.includes('-s') ? ['on'] : []);
  },
  alias: (shell, args) => {
    for (const [name, source] of args.map((arg) => splitAt(arg, '='))) {
      if (source !== undefined && shell.variables.get(ALIASES_ON)?.values[0]) shell.aliases.set(name, source);
    }
  },
  unalias: (shell, args) => {
    for (const name of args) shell.aliases.delete(name);
  },
  hash: withOptions('-p', (shell, options) => {
    const program = options.value('-p');
    if (options.has('-r')) shell.aliases.clear();
    for (const name of options.operands) {
      if (program) shell.aliases.set(name, program);
      else shell.aliases.delete(name);
    }
  }),
};
