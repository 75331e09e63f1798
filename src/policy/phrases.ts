// Splits a text into the overlapping runs of words by which the loop rule tells new text from familiar text.

/** Hashes of runs of words. They are not keyed, so they must never be stored as they are. */
export interface Phrases {
  /** Runs of three words, ignoring case and punctuation, with every number alike. */
  readonly words: readonly number[];
  /** Runs of eight words exactly as they are written. Only the spacing is ignored. */
  readonly details: readonly number[];
}

/** The rest of a longer text counts as one more word, so that a change anywhere in it is still new. */
const MOST_WORDS = 96;
const WORD_RUN = 3;
const DETAIL_RUN = 8;

const WORD = /[\p{L}\p{N}]+/gu;
/** In a call's JSON, a line break or a tab is written with a backslash. */
export const SPACING = /(?:\s|\\[nrt])+/g;
const FNV_PRIME = 0x01000193;

/** `source` keeps texts apart: an edit is new work even if it only quotes the file that was just read. */
export function phrasesIn(source: string, wording: string, literal = wording): Phrases {
  return {
    words: runsOf(wordsIn(wording.toLowerCase().replace(/\d+/g, '0'), WORD), WORD_RUN, hashOf(source)),
    details: runsOf(wordsIn(literal.replace(/\\[nrt]/g, ' '), /\S+/g), DETAIL_RUN, hashOf(source, 1)),
  };
}

export function joinPhrases(parts: readonly Phrases[]): Phrases {
  return { words: parts.flatMap(({ words }) => words), details: parts.flatMap(({ details }) => details) };
}

/** The hash of each word. */
function wordsIn(text: string, word: RegExp): number[] {
  const hashes: number[] = [];
  for (const match of text.matchAll(word)) {
    if (hashes.length === MOST_WORDS) return [...hashes, hashOf(text.slice(match.index))];
    hashes.push(hashOf(match[0]));
  }
  return hashes;
}

function runsOf(words: readonly number[], length: number, seed: number): number[] {
  const runs: number[] = [];
  for (let start = 0; start === 0 || start + length <= words.length; start++) {
    let hash = seed;
    for (let at = start; at < start + length; at++)
      hash = Math.imul(hash ^ (hash >>> 15) ^ (words[at] ?? 0), FNV_PRIME);
    runs.push(hash);
  }
  return runs;
}

/** FNV-1a, over all but the white space. */
export function hashOf(text: string, seed = 0x811c9dc5): number {
  let hash = seed;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 0x20) hash = Math.imul(hash ^ code, FNV_PRIME);
  }
  return hash;
}
