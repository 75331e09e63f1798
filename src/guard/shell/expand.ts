import { type ExtendedGlobPart, forEachChild, type HereDoc, type SyntaxNode, type Word, type WordPart } from 'unbash';
import { derivedFrom, GLOB, LIFTED, UNKNOWN } from '../marks.ts';
import { absolute, asGlob } from '../paths.ts';
import { type Channel, Pipe } from './channels.ts';
import { restoreText } from './lift.ts';
import { expandParameter, lookUp } from './parameters.ts';
import { parseWithin } from './parse.ts';
import type { Shell } from './shell.ts';

const TILDE = /^(\w+=)?~([\w.-]*|\+)(?=\/|$)/;

/** The arguments that a word becomes. */
export function expandWord(shell: Shell, word: Word): string[] {
  const braces = word.parts?.find((part) => part.type === 'BraceExpansion' || part.type === 'ExtendedGlob');
  if (!braces) return fieldsOf(shell, word, true);
  const { meter, lifted } = shell.machine;
  const before = word.text.slice(0, braces.pos - word.pos);
  const after = word.text.slice(braces.end - word.pos);
  const choices = braces.type === 'ExtendedGlob' ? patternChoices(braces) : braceChoices(braces.text.slice(1, -1));
  meter.spend((choices.length * word.text.length) / 8);
  const { script } = parseWithin(meter, `: ${choices.map((choice) => before + choice + after).join(' ')}`, lifted);
  const command = script.commands[0]?.command;
  const words = command?.type === 'Command' ? command.args : [];
  return meter.nested(() => words.flatMap((each) => (each.type === 'Word' ? expandWord(shell, each) : [])));
}

/** Expands a word without splitting it, as in an assignment, a here-string or an operand of `${…}`. */
export function expandText(shell: Shell, word: Word): string {
  return fieldsOf(shell, word, false).join(' ');
}

export function expandHereDocument(shell: Shell, { body, delimiter, operator }: HereDoc): string {
  const text = body.parts
    ? body.parts.map((part) => valuesOf(shell, part).join(' ')).join('')
    : literal(shell, delimiter?.quoted ? body.text : body.text.replace(/\\([\\$`])/g, '$1'));
  return operator === '<<-' ? text.replace(/^\t+/gm, '') : text;
}

/** Follows the substitutions in syntax whose own value does not matter, such as arithmetic or a test. */
export function expandWithin(shell: Shell, node: SyntaxNode): void {
  shell.machine.meter.spend(1);
  forEachChild(node, (child) => {
    // Arithmetic may assign to any variable that it names.
    if (child.type === 'ArithmeticWord') shell.variables.forgetNamesIn(child.value);
    if (child.type === 'Script') shell.capture((subshell) => shell.evaluator.node(subshell, child));
    // A long sum makes a deep tree without real nesting, so it does not count against the depth limit.
    else if (child.type === 'ArithmeticBinary') expandWithin(shell, child);
    else shell.machine.meter.nested(() => expandWithin(shell, child));
  });
}

/** Models a coprocess by following its body again whenever something is written to it. */
export function coprocess(shell: Shell, body: SyntaxNode, output: Channel): Channel {
  const process = shell.fork();
  const write = (text: string): void => shell.evaluator.node(process.fork(new Pipe(text), output), body);
  write(UNKNOWN);
  return { read: (discloses) => output.read(discloses), write };
}

function fieldsOf(shell: Shell, word: Word, splits: boolean): string[] {
  const fields: string[] = [];
  let current: string | undefined;
  const add = (values: readonly string[]): void => {
    for (const [index, value] of values.entries()) {
      if (index > 0) end();
      current = (current ?? '') + shell.machine.meter.payFor(value);
    }
  };
  const end = (): void => {
    if (current !== undefined) fields.push(current);
    current = undefined;
  };

  if (!word.parts) add([unquoted(shell, word.value)]);
  for (const part of word.parts ?? []) {
    if (part.type === 'Literal') add([unquoted(shell, part.value)]);
    else if (part.type === 'DoubleQuoted' || part.type === 'LocaleString') {
      if (part.parts.length === 0) add(['']);
      for (const child of part.parts) add(valuesOf(shell, child));
    } else if (splits && part.type.endsWith('Expansion')) {
      for (const [index, field] of splitFields(shell, valuesOf(shell, part).join(' ')).entries()) {
        if (index > 0) end();
        if (field !== '') add([asGlob(field)]);
      }
    } else add(valuesOf(shell, part));
  }
  end();
  const tilde = TILDE.exec(word.text);
  if (tilde) fields[0] = (tilde[1] ?? '') + tildeValue(shell, tilde[2] ?? '') + fields[0]?.slice(tilde[0].length);
  return shell.options.has('noglob') ? fields.map((field) => field.replaceAll(GLOB, '')) : fields;
}

export function splitFields(shell: Shell, text: string): string[] {
  const separators = (lookUp(shell, 'IFS')?.[0] ?? ' \t\n').slice(0, 16);
  shell.machine.meter.spend(text.length / 4);
  return separators === '' ? [text] : text.split(new RegExp(`[${separators.replace(/[\\\]^-]/g, '\\$&')}]+`));
}

function valuesOf(shell: Shell, part: WordPart): readonly string[] {
  const { meter } = shell.machine;
  meter.spend(1);
  switch (part.type) {
    case 'Literal':
    case 'SingleQuoted':
    case 'AnsiCQuoted':
      return [literal(shell, part.value)];
    case 'Glob':
      return [GLOB + part.value];
    case 'SimpleExpansion':
    case 'ParameterExpansion':
      meter.spend(part.text.length / 16);
      return meter.nested(() => expandParameter(shell, part, (operand) => expandText(shell, operand)));
    case 'CommandExpansion':
      meter.spend(12 + part.text.length / 8);
      // Most program models omit their output, so an empty result is treated as unknown.
      return [(substitute(shell, part.script) || UNKNOWN).trimEnd()];
    case 'ProcessSubstitution': {
      meter.spend(12 + part.text.length / 8);
      const writable = part.operator === '>' && part.script;
      const channel = writable
        ? coprocess(shell, writable, shell.channel(1))
        : new Pipe(substitute(shell, part.script));
      // The numbers are used again, as bash's are, so that a long script does not pile them up.
      const descriptor = 1_000_000 + (shell.machine.serial() % 32);
      shell.descriptors.set(descriptor, channel);
      return [`/dev/fd/${descriptor}`];
    }
    case 'BraceExpansion':
      expandWithin(shell, part);
      return [part.text];
    default:
      meter.spend(part.text.length / 2);
      expandWithin(shell, part);
      return [derivedFrom(part.text)];
  }
}

function substitute(shell: Shell, script: SyntaxNode | undefined): string {
  return script ? shell.capture((subshell) => shell.evaluator.node(subshell, script)) : UNKNOWN;
}

function literal(shell: Shell, text: string): string {
  return shell.machine.meter.payFor(restoreText(text, shell.machine.lifted));
}

function unquoted(shell: Shell, text: string): string {
  if (text.includes(LIFTED))
    shell.machine.meter.shortfall ??= 'Part of a long call could not be identified as either code or quoted text.';
  return text;
}

function tildeValue(shell: Shell, user: string): string {
  if (user === '') return lookUp(shell, 'HOME')?.[0] ?? shell.machine.place.home;
  if (user === '+') return absolute(shell.cwd);
  return user === '-' ? (lookUp(shell, 'OLDPWD')?.[0] ?? UNKNOWN) : `/home/${user}`;
}

function patternChoices({ operator, pattern }: ExtendedGlobPart): string[] {
  return operator === '!' ? ['*'] : pattern.split('|');
}

/** The choices in a brace expansion. A range of letters becomes a wildcard, and a range of numbers its two ends. */
function braceChoices(inside: string): string[] {
  const choices = [''];
  let depth = 0;
  for (const [token] of inside.matchAll(/\\.|'[^']*'|"[^"]*"|./gs)) {
    if (token === '{') depth++;
    if (token === '}') depth--;
    if (token === ',' && depth === 0) choices.push('');
    else choices[choices.length - 1] += token;
  }
  if (choices.length > 1) return choices;
  return /^\D\.\.\D$/.test(inside) ? [`[${inside.replace('..', '-')}]`] : inside.split('..', 2);
}
