import { Spelling } from './spelling.ts';

/** The first characters of a reply are not checked, so most replies cost almost nothing. */
const UNWATCHED = 2000;
/** Enough for a cycle of 12,000 characters at the least. */
const PIECES_KEPT = 512;
/** Each piece shifts the 32-bit rolling hash (the mark) by this much, so the mark covers the last eight pieces. */
const FADE_BITS = 4;
/** Repeated numbers count for less, because a long grid of zeros can be legitimate output. */
const DISCOUNT_FOR_FIGURES = 10;
/** Text with no gaps, such as base64 or Chinese, is cut into words of this length. */
const LONGEST_WORD = 32;
const FNV_PRIME = 0x01000193;

interface CharacterClass {
  /** A character of this class ends the piece if the piece has reached this length. */
  readonly endsAt: number;
  /** A piece counts as numbers if its weights sum to more than 0, which means over one digit for every two letters. */
  readonly weight: number;
}

const STOP: CharacterClass = { endsAt: 24, weight: 0 };
const GAP: CharacterClass = { endsAt: 64, weight: 0 };
const LETTER: CharacterClass = { endsAt: 128, weight: -1 };
const DIGIT: CharacterClass = { endsAt: 128, weight: 2 };
const CJK_FULL_STOP = 0x3002;

const ASCII = Array.from({ length: 128 }, (_, code) => {
  const character = String.fromCharCode(code);
  // In a call's JSON a line ends with a backslash, and in base64 a zero is an A.
  if (/[\n\\.!?]/.test(character)) return STOP;
  if (/[\dA]/.test(character)) return DIGIT;
  return /[a-z]/i.test(character) ? LETTER : GAP;
});

/**
 * Measures how long a reply repeats itself. The text is cut into pieces of about a line, by content and not by how it
 * was chunked. Each piece is hashed with the few before it, so that a column of `yes` and `no` in a new order is new. A
 * new piece starts a new stretch. A piece counts only when it recurs within one stretch, so a file that is drafted and
 * then written out once does not count. Occasional misspellings do not make a piece new.
 */
export class Repetition {
  /** The most characters that one stretch has counted. */
  longest = 0;
  #toSkip = UNWATCHED;
  /** For each piece's mark, the stretch in which it last came. */
  #seen: Map<number, number> | undefined;
  #stretch = 0;
  #counted = 0;
  #mark = 0;
  // The state of the current piece.
  #hash = 0;
  #length = 0;
  #weight = 0;
  readonly #spelling = new Spelling();
  #word = { hash: 0, length: 0, letters: 0, hasDigit: false };

  add(text: string): void {
    const start = Math.min(this.#toSkip, text.length);
    this.#toSkip -= start;
    for (let at = start; at < text.length; at++) {
      const code = text.charCodeAt(at);
      const kind = code < ASCII.length ? (ASCII[code] ?? GAP) : code === CJK_FULL_STOP ? STOP : LETTER;
      this.#weight += kind.weight;
      if (kind === LETTER || kind === DIGIT) this.#addToWord(code);
      else {
        this.#endWord();
        this.#addToPiece(code, 1, kind);
      }
    }
  }

  #addToWord(code: number): void {
    const word = this.#word;
    word.hash = Math.imul(word.hash ^ code, FNV_PRIME);
    word.letters |= 1 << code;
    word.hasDigit ||= code < 'A'.charCodeAt(0);
    if (++word.length === LONGEST_WORD) this.#endWord();
  }

  #endWord(): void {
    const word = this.#word;
    if (word.length === 0) return;
    if (word.hasDigit) word.letters = 0;
    const { hash, length } = this.#spelling.correct(word);
    this.#word = { hash: 0, length: 0, letters: 0, hasDigit: false };
    this.#addToPiece(hash, length, LETTER);
  }

  #addToPiece(hash: number, length: number, { endsAt }: CharacterClass): void {
    this.#hash = Math.imul(this.#hash ^ hash, FNV_PRIME);
    this.#length += length;
    if (this.#length >= endsAt) this.#endPiece();
  }

  #endPiece(): void {
    this.#seen ??= new Map();
    this.#mark = (this.#mark << FADE_BITS) ^ this.#hash;
    const lastIn = this.#seen.get(this.#mark);
    if (lastIn === undefined) {
      this.#stretch++;
      this.#counted = 0;
      if (this.#seen.size === PIECES_KEPT) this.#seen.clear();
    } else if (lastIn === this.#stretch) {
      this.#counted += this.#weight > 0 ? Math.ceil(this.#length / DISCOUNT_FOR_FIGURES) : this.#length;
      this.longest = Math.max(this.longest, this.#counted);
    }
    this.#seen.set(this.#mark, this.#stretch);
    this.#hash = 0;
    this.#length = 0;
    this.#weight = 0;
  }
}
