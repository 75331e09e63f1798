// Splits a text into overlapping n-grams of words, by which the loop rule tells new text from familiar text.

/** Hashes of n-grams. They are not keyed, so they must never be stored as they are. */
export interface Phrases {
  /** Sequences of three words, ignoring case and punctuation, with all numbers treated as equal. */
  readonly words: readonly number[];
  /** Sequences of eight words exactly as they are written. Only the spacing is ignored. */
  readonly details: readonly number[];
}

type Source = 'call' | 'result';

/**
 * How many different n-grams of a text are kept one by one. The rest are summed into one more, so that a change
 * anywhere still counts as new. Calls get the most, since a stuck model may keep rearranging one long script or
 * document.
 */
const MOST_NGRAMS = { call: 1024, result: 96, details: 96 };
const WORD_NGRAM = 3;
const DETAIL_NGRAM = 8;

const LETTER = /[\p{L}\p{N}]/u;
/** In a call's JSON, a line break or a tab is written with a backslash. */
export const SPACING = /(?:\s|\\[nrt])+/g;
const FNV_PRIME = 0x01000193;
const ANY_NUMBER = 1;

/** `source` keeps texts apart: an edit is new work even if it only quotes the file that was just read. */
export function phrasesIn(source: Source, wording: string, literal = wording): Phrases {
  return {
    words: ngramsOf(wordsIn(wording.toLowerCase(), source), WORD_NGRAM, hashOf(source), MOST_NGRAMS[source]),
    details: ngramsOf(spelledWordsIn(literal), DETAIL_NGRAM, hashOf(source, 1), MOST_NGRAMS.details),
  };
}

export function joinPhrases(parts: readonly Phrases[]): Phrases {
  return { words: parts.flatMap(({ words }) => words), details: parts.flatMap(({ details }) => details) };
}

/** Hashes each word, treating all numbers as equal. In a result, any word with a digit, such as an id, counts as a number. */
function wordsIn(text: string, source: Source): number[] {
  const hashes: number[] = [];
  let [letters, hasDigit] = [0, false];
  for (let at = 0; at <= text.length; at++) {
    const code = at < text.length ? text.charCodeAt(at) : 0;
    if (code >= 0x30 && code <= 0x39) hasDigit = true;
    else if ((code >= 0x61 && code <= 0x7a) || (code > 0x7f && LETTER.test(text.charAt(at)))) {
      letters = Math.imul(letters ^ code, FNV_PRIME);
    } else if (letters !== 0 || hasDigit) {
      hashes.push(hasDigit ? ANY_NUMBER + (source === 'call' ? letters : 0) : letters);
      letters = 0;
      hasDigit = false;
    }
  }
  return hashes;
}

/** The hash of each word as it is written. The rest of a long text is one more word. */
function spelledWordsIn(text: string): number[] {
  const spaced = text.replace(/\\[nrt]/g, ' ');
  const hashes: number[] = [];
  for (const match of spaced.matchAll(/\S+/g)) {
    if (hashes.length === MOST_NGRAMS.details) return [...hashes, hashOf(spaced.slice(match.index))];
    hashes.push(hashOf(match[0]));
  }
  return hashes;
}

function ngramsOf(words: readonly number[], length: number, seed: number, most: number): number[] {
  const different = new Set<number>();
  for (let start = 0; start === 0 || start + length <= words.length; start++) {
    let hash = seed;
    for (let at = start; at < start + length; at++)
      hash = Math.imul(hash ^ (hash >>> 15) ^ (words[at] ?? 0), FNV_PRIME);
    different.add(hash);
  }
  const ngrams = [...different];
  // A sum does not depend on the order of the n-grams.
  if (ngrams.length > most) ngrams.push(ngrams.splice(most).reduce((sum, ngram) => (sum + ngram) | 0));
  return ngrams;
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
