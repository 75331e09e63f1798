import type { ParameterExpansionPart, ParameterOperation, SimpleExpansionPart, Word } from 'unbash';
import { derivedFrom, GLOB, isKnown, UNKNOWN } from '../marks.ts';
import { absolute, matchesPattern } from '../paths.ts';
import type { Shell } from './shell.ts';

type Operand = (word: Word) => string;

/** A parameter's values: none if it is unset, `undefined` if the call does not say. */
export function lookUp(shell: Shell, name: string): readonly string[] | undefined {
  if (name === '@' || name === '*') return shell.positional?.slice(1);
  if (/^\d/.test(name)) return shell.positional?.slice(Number(name), Number(name) + 1);
  const variable = shell.variables.get(name);
  if (variable) {
    const { values, alternatives = [] } = variable;
    shell.alternativesMet = Math.max(shell.alternativesMet, alternatives.length);
    const alternative = alternatives[shell.alternative - 1];
    return alternative === undefined ? values : [alternative];
  }
  const { home, uhaaHome, hermesHome } = shell.machine.place;
  switch (name) {
    case 'HOME':
    case 'USERPROFILE':
      return [home];
    case 'PWD':
      return [absolute(shell.cwd)];
    case 'IFS':
      return [' \t\n'];
    case 'SHELL':
    case 'BASH':
      return ['/bin/bash'];
    case 'UHAA_HOME':
      return [uhaaHome];
    case 'HERMES_HOME':
      return [hermesHome];
    default:
      return undefined;
  }
}

/** What a program finds in its environment, if the call put it there. */
export function exported(shell: Shell, name: string): string | undefined {
  return shell.variables.get(name)?.flags.includes('x') ? lookUp(shell, name)?.[0] : undefined;
}

/** The value of an unknown variable. It includes the name, so that different variables give different paths. */
export function unknownVariable(name: string): string {
  return /^\w+$/.test(name) ? UNKNOWN + name + UNKNOWN : UNKNOWN;
}

export function expandParameter(
  shell: Shell,
  part: SimpleExpansionPart | ParameterExpansionPart,
  operand: Operand,
): readonly string[] {
  const braced = part.type === 'ParameterExpansion' ? part : undefined;
  const written = braced?.parameter ?? part.text.slice(1);
  const name = braced?.prefix === '!' ? (lookUp(shell, written)?.[0] ?? UNKNOWN) : written;
  const index = braced?.index ? operand(braced.index) : /^[@*]$/.test(name) ? name : '0';
  const values = select(lookUp(shell, name), index);
  const operation = braced?.operation;
  if (braced?.prefix === '#') return [UNKNOWN];
  // `${NAME:+set}` tells whether a variable is set without showing it.
  if (!values && !operation?.operator.endsWith('+')) shell.machine.record({ kind: 'variable', name });

  if (operation?.type === 'Default') {
    const missing = !values || values.length === 0 || (operation.operator.startsWith(':') && values.join('') === '');
    if (operation.operator.endsWith('+')) return [values && missing ? '' : operand(operation.operand)];
    if (missing && !operation.operator.endsWith('?')) {
      const fallback = operand(operation.operand);
      if (operation.operator.endsWith('=')) shell.variables.set(name, [fallback]);
      if (values || fallback !== '') return [fallback];
    } else if (!missing) return values;
    else operand(operation.operand);
  } else if (values) {
    if (operation?.type === 'Slice' && /^[@*]$/.test(index)) {
      const offset = Number(operand(operation.offset)) - (name === index ? 1 : 0);
      return offset >= 0 && !operation.length ? values.slice(offset) : [derivedFrom(values.join(''))];
    }
    if (operation) return values.map((value) => transform(shell, value, operation, operand));
    return index === '@' ? values : [values.join(' ')];
  } else if (operation) return [transform(shell, UNKNOWN, operation, operand)];
  return [unknownVariable(name)];
}

function select(values: readonly string[] | undefined, index: string): readonly string[] | undefined {
  if (!values || index === '@' || index === '*') return values;
  // An unknown element may stand for any number of them.
  const counted = /^-?\d+$/.test(index) && (values.length > Number(index) || values.every(isKnown));
  const value = counted ? values.at(Number(index)) : derivedFrom(values.join(''));
  return value === undefined ? [] : [value];
}

function transform(shell: Shell, value: string, operation: ParameterOperation, operand: Operand): string {
  shell.machine.meter.spend(1 + value.length / 8);
  const plain = isKnown(value) && !value.includes(GLOB);
  switch (operation.type) {
    case 'Remove': {
      const pattern = operand(operation.operand);
      if (!plain || !isKnown(pattern)) break;
      shell.machine.meter.spend((value.length * (value.length + 16) * pattern.length) / 256);
      return remove(value, pattern, operation.operator);
    }
    case 'Replace': {
      const [pattern, replacement] = [operand(operation.pattern), operand(operation.replacement)];
      if (!plain || !isKnown(pattern) || pattern === '' || pattern.includes(GLOB)) break;
      if (operation.operator === '/') return value.replace(pattern, () => replacement);
      if (operation.operator !== '//') break;
      shell.machine.meter.spend((value.length * replacement.length) / 256);
      return value.split(pattern).join(replacement);
    }
    case 'Slice': {
      const offset = Number(operand(operation.offset));
      const length = operation.length ? Number(operand(operation.length)) : value.length;
      if (plain && !Number.isNaN(offset + length)) return value.slice(offset).slice(0, length);
      break;
    }
    case 'CaseModification': {
      const count = operation.operator.length === 2 ? value.length : 1;
      const head = value.slice(0, count);
      return (operation.operator.startsWith('^') ? head.toUpperCase() : head.toLowerCase()) + value.slice(count);
    }
  }
  return derivedFrom(value);
}

function remove(value: string, pattern: string, operator: '#' | '##' | '%' | '%%'): string {
  for (let step = 0; step <= value.length; step++) {
    const cut = operator === '#' || operator === '%%' ? step : value.length - step;
    const [head, tail] = [value.slice(0, cut), value.slice(cut)];
    if (matchesPattern(pattern, operator.startsWith('#') ? head : tail)) return operator.startsWith('#') ? tail : head;
  }
  return value;
}
