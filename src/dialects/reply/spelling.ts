/** A word, reduced to what is needed to tell whether another is a misspelling of it. */
export interface Word {
  readonly hash: number;
  readonly length: number;
  /** One bit for each letter in the word. Zero if it has a digit, because a different number is not a misspelling. */
  readonly letters: number;
}

interface Expectation {
  readonly word: Word;
  /** Rises each time that the word comes as expected, and falls at each misspelling. */
  confidence: number;
}

const CONTEXTS_KEPT = 1024;
const MOST_CONFIDENCE = 16;
/** With this cost, at most one word in three counts as a misspelling, so two similar labels stay distinct. */
const COST_OF_MISSPELLING = 2;
const MOST_LETTERS_CHANGED = 2;

/** Replaces a misspelling with the word that has usually followed the same two words. */
export class Spelling {
  readonly #expected = new Map<number, Expectation>();
  #context = 0;

  correct(word: Word): Word {
    const meant = this.#meant(word);
    // The shift leaves only the last two words in the context.
    this.#context = (this.#context << 16) ^ (meant.hash >>> 16);
    return meant;
  }

  #meant(word: Word): Word {
    const expected = this.#expected.get(this.#context);
    if (expected?.word.hash === word.hash) {
      expected.confidence = Math.min(MOST_CONFIDENCE, expected.confidence + 1);
      return word;
    }
    if (expected && expected.confidence >= COST_OF_MISSPELLING && looksLike(word, expected.word)) {
      expected.confidence -= COST_OF_MISSPELLING;
      return expected.word;
    }
    if (this.#expected.size === CONTEXTS_KEPT) this.#expected.clear();
    this.#expected.set(this.#context, { word, confidence: 0 });
    return word;
  }
}

function looksLike(one: Word, other: Word): boolean {
  if (one.letters === 0 || other.letters === 0 || other.length <= MOST_LETTERS_CHANGED) return false;
  const changed = ((one.letters ^ other.letters) >>> 0).toString(2).replaceAll('0', '').length;
  return (
    changed === 0 ||
    (changed <= MOST_LETTERS_CHANGED + 1 && Math.abs(one.length - other.length) <= MOST_LETTERS_CHANGED)
  );
}
