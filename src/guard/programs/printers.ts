import { posix } from 'node:path';
import { unescapeText } from '../escapes.ts';
import { derivedFrom, isKnown, Origin, UNKNOWN, unknown } from '../marks.ts';
import { Options } from '../options.ts';
import { absolute } from '../paths.ts';
import { lookUp } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { type Models, withOptions } from './model.ts';

const CONVERSION = /%([-+ #\d.*]{0,16})([a-zA-Z%])/g;
const SECRET_VARIABLE = /TOKEN|SECRET|PASSW|CREDENTIAL|_KEY/i;

/** As `echo -e` and `%b` read text: `\c` ends it, and an octal escape may start with a zero. */
function withEscapes(shell: Shell, text: string): { text: string; ended: boolean } {
  const end = text.indexOf('\\c');
  const kept = end < 0 ? text : text.slice(0, end);
  return { text: unescapeText(shell.machine.meter, kept.replace(/\\0(?=[0-7]{3})/g, '\\')), ended: end >= 0 };
}

function sized(value: string, flags: string): string {
  const [, left, width, precision] = /^(-?)(\d{0,2})(?:\.(\d+))?$/.exec(flags) ?? [];
  if (width === undefined || !isKnown(value)) return derivedFrom(value);
  return value.slice(0, precision ? Number(precision) : undefined)[left ? 'padEnd' : 'padStart'](Number(width));
}

function format(shell: Shell, template: string, args: readonly string[]): string {
  const pieces = unescapeText(shell.machine.meter, template);
  let output = '';
  let used = 0;
  let ended = false;
  do {
    let at = 0;
    for (const match of shell.machine.meter.payFor(pieces).matchAll(CONVERSION)) {
      const [whole, flags, letter] = match;
      let value = shell.machine.meter.payFor(letter === '%' ? '%' : (args[used++] ?? ''));
      if (letter === 'b') ({ text: value, ended } = withEscapes(shell, value));
      else if (letter === 'q') value = `'${value.replaceAll("'", "'\\''")}'`;
      else if (letter === 'c') value = value.charAt(0);
      else if (letter !== 's' && !/^[\d%]+$/.test(value)) value = derivedFrom(value);
      if (flags) value = sized(value, flags);
      output += pieces.slice(at, match.index) + value;
      if (ended) return output;
      at = match.index + whole.length;
    }
    output += pieces.slice(at);
  } while (used > 0 && used < args.length);
  return output;
}

/** Programs whose output follows from their arguments. */
export const PRINTERS: Models = {
  echo: (shell, args) => {
    const start = args.findIndex((arg) => !/^-[neE]+$/.test(arg));
    const flags = args.slice(0, start < 0 ? undefined : start).join('');
    const text = start < 0 ? '' : args.slice(start).join(' ');
    shell.print(
      (flags.lastIndexOf('e') > flags.lastIndexOf('E') ? withEscapes(shell, text).text : text) +
        (flags.includes('n') ? '' : '\n'),
    );
  },
  printf: (shell, args) => {
    const options = new Options(args, '-v', 'leading');
    const [template = '', ...values] = options.operands;
    const variable = options.value('-v');
    if (variable) shell.variables.set(variable, [format(shell, template, values)]);
    else shell.print(format(shell, template, values));
  },
  yes: (shell, args) => shell.print(`${args.join(' ')}\n`),
  printenv: withOptions('', (shell, { operands }) => {
    if (operands.length === 0) shell.print(unknown(Origin.secret));
    for (const name of operands) {
      const value = lookUp(shell, name)?.[0];
      if (value === undefined) shell.machine.record({ kind: 'variable', name });
      shell.print(value ?? unknown(SECRET_VARIABLE.test(name) ? Origin.secret : 0));
    }
  }),
  which: withOptions('', (shell, { operands: [name = UNKNOWN] }) => shell.print(`/usr/bin/${name}\n`)),
  mktemp: (shell) => {
    const path = `/tmp/tmp.${shell.machine.serial()}`;
    shell.touch(path);
    shell.print(`${path}\n`);
  },
  'realpath readlink': withOptions('', (shell, { operands: [path = ''] }) =>
    shell.print(`${absolute(shell.path(path))}\n`),
  ),
  dirname: (shell, [path = '']) => shell.print(isKnown(path) ? `${posix.dirname(path)}\n` : UNKNOWN),
  basename: (shell, [path = '', suffix]) => shell.print(`${posix.basename(path, suffix)}\n`),
};
