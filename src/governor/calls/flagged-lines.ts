// Finds the lines for which a call was flagged. The guard reports no positions, so it is asked about parts of the text.

import { pacer } from '../../base/pace.ts';
import type { Action, Operation } from '../../guard/actions/types.ts';
import { type Examination, examineWithin } from '../../guard/index.ts';
import { WorkMeter } from '../../guard/meter.ts';
import type { GuardPlace, GuardSettings } from '../../guard/types.ts';
import { guardThread } from './guard-thread.ts';

/** An action that the guard objects to. */
export interface Offence extends Pick<Examination, 'offended' | 'recalled'> {
  readonly action: Action;
}

/** Enough to find about ten lines among thousands. */
const MOST_TRIES = 250;
const MOST_CAUSES = 4;

/** Returns the trimmed lines that are flagged on their own, and those without which the action would not be flagged. */
export async function flaggedLines(
  offence: Offence,
  settings: GuardSettings,
  place: GuardPlace | undefined,
): Promise<Set<string>> {
  const { action, offended, recalled } = offence;
  const texts = [...action.operations.flatMap(textsOf), ...recalled.map(([, text]) => text)];
  const lines = [...new Set(texts.flatMap((text) => text.split('\n').map((line) => line.trim())))].filter(Boolean);
  const pace = pacer();
  const found = new Set<string>();
  for (const line of lines) {
    await pace();
    // In a Makefile, `@` or `-` may stand before a command.
    const alone: Action = { ...action, operations: [{ kind: 'shell', text: line.replace(/^[@+-]+/, '') }] };
    const own = examineWithin(new WorkMeter(), alone, settings, place).offended;
    if (own.some((guard) => offended.includes(guard))) found.add(line);
  }
  for (const guard of offended) {
    const offends = async (kept: ReadonlySet<string>): Promise<boolean> => {
      await pace();
      const rest = withOnly(kept, offence);
      return (await guardThread.judge(rest.action, settings, place, rest.recalled)).offended.includes(guard);
    };
    // Each round leaves out the last line of what was found before, to see whether the guard has another cause.
    const left = new Set(lines);
    for (let round = 0; round < MOST_CAUSES && (await offends(left)); round++) {
      const needed = await fewestThatOffend([...left], offends);
      // A lone bracket may be needed too, but tells a reader nothing.
      const telling = [...left].filter((line) => needed.has(line) && /\w/.test(line));
      for (const line of telling) found.add(line);
      if (!left.delete(telling.at(-1) ?? '')) break;
    }
  }
  return found;
}

/**
 * Finds a minimal set of lines that is still flagged, by removing halves, then quarters and so on. Empty if that takes
 * too long.
 */
async function fewestThatOffend(
  lines: readonly string[],
  offends: (kept: ReadonlySet<string>) => Promise<boolean>,
): Promise<ReadonlySet<string>> {
  const kept = new Set(lines);
  const parts = [lines];
  // The loop also visits the parts that it adds.
  for (const [tries, part] of parts.entries()) {
    if (tries >= MOST_TRIES) return new Set();
    for (const line of part) kept.delete(line);
    if (await offends(kept)) continue;
    for (const line of part) kept.add(line);
    const middle = Math.floor(part.length / 2);
    if (middle > 0) parts.push(part.slice(0, middle), part.slice(middle));
  }
  return kept;
}

function withOnly(kept: ReadonlySet<string>, { action, recalled }: Offence): Omit<Offence, 'offended'> {
  const reduced = (text: string): string =>
    text
      .split('\n')
      .filter((line) => kept.has(line.trim()))
      .join('\n');
  const operations = action.operations.map((operation) =>
    operation.kind === 'argv'
      ? { ...operation, words: operation.words.map(reduced) }
      : { ...operation, text: reduced(operation.text) },
  );
  return { action: { ...action, operations }, recalled: recalled.map(([path, text]) => [path, reduced(text)]) };
}

function textsOf(operation: Operation): readonly string[] {
  return operation.kind === 'argv' ? operation.words : [operation.text];
}
