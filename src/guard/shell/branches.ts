import type { TestCommand } from 'unbash';
import { GLOB, isKnown, UNKNOWN } from '../marks.ts';
import { among } from '../options.ts';
import type { Channel } from './channels.ts';
import { expandText, expandWithin } from './expand.ts';
import type { Shell } from './shell.ts';

export type Branch = (shell: Shell) => void;

export const NOTHING: Branch = () => {};

const COMPARISONS: Readonly<Record<string, (left: string, right: string) => boolean>> = {
  '=': (left, right) => left === right,
  '==': (left, right) => left === right,
  '!=': (left, right) => left !== right,
  '-eq': (left, right) => +left === +right,
  '-ne': (left, right) => +left !== +right,
  '-lt': (left, right) => +left < +right,
  '-le': (left, right) => +left <= +right,
  '-gt': (left, right) => +left > +right,
  '-ge': (left, right) => +left >= +right,
};

/** The outcome of `test`, where its words alone decide that. */
export function holds(words: readonly string[]): boolean | undefined {
  const [first = '', second = '', third = ''] = words;
  if (words.length > 4 || !words.every((word) => isKnown(word) && !word.includes(GLOB))) return undefined;
  if (words.length <= 1) return first !== '';
  if (words.length === 3 && Object.hasOwn(COMPARISONS, second)) {
    return second.startsWith('-') && Number.isNaN(+first + +third) ? undefined : COMPARISONS[second]?.(first, third);
  }
  if (words.length === 2 && among(first, '-n -z')) return (second === '') === (first === '-z');
  const negated = first === '!' ? holds(words.slice(1)) : undefined;
  return negated === undefined ? undefined : !negated;
}

/** The outcome of `[[ … ]]`, where its words alone decide that. */
export function holdsInBrackets(shell: Shell, command: TestCommand): boolean | undefined {
  const { expression: test } = command;
  shell.alternativesMet = 0;
  let words = [UNKNOWN];
  if (test.type === 'TestUnary') words = [test.operator, expandText(shell, test.operand)];
  else if (test.type === 'TestBinary')
    words = [expandText(shell, test.left), test.operator, expandText(shell, test.right)];
  else expandWithin(shell, command);
  // The right side of a comparison may be a pattern.
  return shell.alternativesMet > 0 || /[*?[(]/.test(words[2] ?? '') ? undefined : holds(words);
}

/** Follows each branch from the same start, then keeps what any of them may have left behind. */
export function either(shell: Shell, branches: readonly Branch[]): void {
  if (branches.length === 1) {
    branches[0]?.(shell);
    return;
  }
  const { cwd, machine } = shell;
  const start = machine.files;
  const ends = branches.map((branch) => {
    const outcome = shell.fork();
    outcome.process = shell.process;
    outcome.uncertainty++;
    machine.files = start.copy();
    branch(outcome);
    return { outcome, files: machine.files };
  });
  machine.mergeFiles(
    start,
    ends.map(({ files }) => files),
  );
  const all = ends.map(({ outcome }) => outcome);
  const jumps = all.map(({ jump }) => jump);
  if (jumps.some((jump) => jump && jump !== 'continue')) shell.pace.brakes++;
  shell.jump = common(jumps);
  shell.status = common(all.filter(({ jump }) => !jump).map(({ status }) => status));

  const outcomes = all.filter(({ jump }) => jump !== 'exit');
  shell.variables.merge(outcomes.map(({ variables }) => variables));
  for (const outcome of outcomes) if (outcome.cwd !== cwd) shell.cwd = outcome.cwd;
  for (const name of shell.functions.changedIn(outcomes.map(({ functions }) => functions))) {
    const bodies = outcomes.map(({ functions }) => functions.get(name));
    shell.functions.set(
      name,
      bodies.findLast((body) => body && body !== shell.functions.get(name)) ?? shell.functions.get(name),
    );
  }
  for (const number of new Set(outcomes.flatMap(({ descriptors }) => [...descriptors.keys()]))) {
    const channels = outcomes.map((outcome) => outcome.channel(number));
    shell.descriptors.set(number, common(channels) ?? anyOf(shell, channels));
  }
}

function common<T>(values: readonly T[]): T | undefined {
  return values.every((value) => value === values[0]) ? values[0] : undefined;
}

function anyOf({ machine: { meter } }: Shell, channels: readonly Channel[]): Channel {
  return {
    read: (discloses) => channels.map((channel) => meter.payFor(channel.read(discloses))).join('\n'),
    write(text) {
      for (const channel of channels) channel.write(meter.payFor(text));
    },
  };
}
