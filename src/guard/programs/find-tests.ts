import { isKnown } from '../marks.ts';
import { among } from '../options.ts';
import { baseName, matchesPattern } from '../paths.ts';
import type { Shell } from '../shell/shell.ts';

/** `undefined` is for an outcome that depends on the disk. */
type Outcome = boolean | undefined;

interface Entry {
  readonly path: string;
  readonly type: 'd' | 'f';
  readonly depth: number;
}

const MAX_WORDS = 64;
const ALWAYS_TRUE = '-true -print -print0 -ls -delete -prune -depth -xdev -mount -maxdepth -mindepth -printf';
const TAKES_NO_VALUE = '-true -false -print -print0 -ls -delete -prune -depth -xdev -mount -empty -quit -executable';

/**
 * The paths in the repository below `root` that certainly reach the word at index `action` of a `find` expression. An
 * index past the last word means the whole expression. `.git/HEAD` stands for all the files inside `.git`.
 */
export function gitFilesReaching(shell: Shell, root: string, words: readonly string[], action: number): string[] {
  if (words.length > MAX_WORDS) return [];
  shell.machine.meter.spend(2 * words.length);
  const limit = (name: string): number => (words.includes(name) ? Number(words[words.indexOf(name) + 1]) : Number.NaN);
  const visit = (entry: Entry): Map<number, Outcome> =>
    entry.depth < limit('-mindepth') || entry.depth > limit('-maxdepth') ? new Map() : evaluate(words, entry);
  const git = `${root.replace(/\/$/, '')}/.git`;
  const reached = visit({ path: git, type: 'd', depth: 1 });
  const pruned = [...reached].some(([at, outcome]) => words[at] === '-prune' && outcome !== false);
  const inside = !pruned && visit({ path: `${git}/HEAD`, type: 'f', depth: 2 }).get(action);
  return [...(reached.get(action) ? [git] : []), ...(inside ? [`${git}/HEAD`] : [])];
}

/** For each word of the expression, and for its end, whether evaluation reaches it for this entry. */
function evaluate(words: readonly string[], entry: Entry): Map<number, Outcome> {
  const reached = new Map<number, Outcome>();
  let at = 0;
  const alternatives = (live: Outcome): Outcome => {
    let result: Outcome = false;
    do {
      let all: Outcome = true;
      while (at < words.length && !among(words[at], '-o -or )')) all = and(all, term(and(and(live, not(result)), all)));
      result = not(and(not(result), not(all)));
    } while (among(words[at++], '-o -or'));
    return result;
  };
  const term = (live: Outcome): Outcome => {
    reached.set(at, live);
    const word = words[at++] ?? '';
    if (among(word, '-a -and')) return true;
    if (among(word, '! -not')) return not(term(live));
    if (word === '(') return alternatives(live);
    if (!/^-(?:exec|ok)/.test(word)) return test(word, among(word, TAKES_NO_VALUE) ? '' : (words[at++] ?? ''), entry);
    while (at < words.length && !among(words[at++], '; +'));
    return undefined;
  };
  const result = alternatives(true);
  return reached.set(words.length, result);
}

function test(name: string, value: string, { path, type }: Entry): Outcome {
  if (among(name, ALWAYS_TRUE)) return true;
  if (among(name, '-false -empty')) return false;
  if (name === '-type') return value.includes(type);
  if (!/^-i?(?:name|path|wholename)$/.test(name) || !isKnown(value) || value.length > 256) return undefined;
  const text = among(name, '-name -iname') ? baseName(path) : path;
  return name.startsWith('-i') ? matchesPattern(value.toLowerCase(), text.toLowerCase()) : matchesPattern(value, text);
}

function and(left: Outcome, right: Outcome): Outcome {
  return left === false || right === false ? false : left && right;
}

function not(outcome: Outcome): Outcome {
  return outcome === undefined ? undefined : !outcome;
}
