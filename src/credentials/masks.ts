import { findCredentials } from './find.ts';
import type { Found } from './formats.ts';
import { holdsPlaceholder, placeholderFor } from './placeholder.ts';

/** Placeholders by the values that they stand for. */
export type Placeholders = ReadonlyMap<string, string>;

/** How one request's credentials are kept from the model. When observing, it has no edits and no values. */
export interface Masking {
  readonly masks: Masks;
  readonly edits: readonly { readonly start: number; readonly end: number; readonly text: string | Buffer }[];
  /** By placeholder, what may be put back in the reply. */
  readonly values: ReadonlyMap<string, string>;
}

/**
 * A credential is masked in pieces, between any quotes, backslashes and escapes that it holds. Those stay as they are, so
 * a piece reads the same at any depth of JSON, and can be put back anywhere without being escaped.
 */
const PIECE = /\\+(?:u[\da-fA-F]{4}|[nrt])?|((?:(?![\p{Cc}\p{Cs}])[^"'\\])+)/gu;
/** Each is a pass over the text. */
const MOST_SOUGHT = 1000;
const SHORTEST_SOUGHT = 6;

/** The credentials of one request, and their placeholders. */
export class Masks {
  /** Those that stand in the request. */
  readonly used = new Map<string, string>();
  /** How many of each kind the session had not sent before. */
  readonly newKinds: Record<string, number> = {};
  readonly #earlier: Placeholders;
  readonly #digest: (value: string) => string;
  #sought: string[] | undefined;
  /** Passwords that are also plain words. Each is masked from where it was found, so the instructions before it stay whole. */
  #words = new Set<string>();

  /** `earlier` are the session's. They are masked too where they come again with no sign, as in a summary. */
  constructor(digest: (value: string) => string, earlier: Placeholders = new Map()) {
    this.#digest = digest;
    this.#earlier = earlier;
  }

  /** There is no value to look for. */
  get isEmpty(): boolean {
    return this.used.size + this.#earlier.size === 0;
  }

  /** Gives each credential that was found in the text a placeholder. */
  learn(text: string, found: readonly Found[]): void {
    for (const credential of found) {
      const { kind, continues } = credential;
      const pieces = piecesOf(text, credential).map(([start, end]) => text.slice(start, end));
      const isNew = pieces.some((piece) => !this.used.has(piece) && !this.#earlier.has(piece));
      if (isNew && !continues) this.newKinds[kind] = (this.newKinds[kind] ?? 0) + 1;
      for (const piece of pieces.filter((each) => !this.used.has(each))) {
        // A copy, since a slice of a string keeps the whole of it alive.
        this.used.set(structuredClone(piece), this.#earlier.get(piece) ?? placeholderFor(kind, this.#digest(piece)));
      }
    }
    this.#sought = undefined;
  }

  /** Masks what was found in the text, which `learn` has been given, and any other known value that it holds. */
  apply(text: string, found: readonly Found[] = []): string {
    const spans = found.flatMap((credential) => piecesOf(text, credential));
    for (const value of spans.map(([start, end]) => text.slice(start, end))) {
      if (value.length >= SHORTEST_SOUGHT && !isDistinctive(value) && this.#words.size < MOST_SOUGHT)
        this.#words.add(value);
    }
    this.#sought ??= [...new Set([...this.used.keys(), ...this.#earlier.keys()])]
      .filter(isDistinctive)
      .slice(0, MOST_SOUGHT);
    for (const value of [...this.#sought, ...this.#words]) {
      for (let at = text.indexOf(value); at >= 0; at = text.indexOf(value, at + value.length)) {
        if (!this.#words.has(value) || isWholeWord(text, at, at + value.length)) spans.push([at, at + value.length]);
      }
    }
    let [masked, copied] = ['', 0];
    for (const [start, end] of spans.sort((one, other) => one[0] - other[0] || other[1] - one[1])) {
      if (start < copied) continue;
      const value = text.slice(start, end);
      const placeholder = this.used.get(value) ?? this.#earlier.get(value) ?? '';
      if (!this.used.has(value)) this.used.set(structuredClone(value), placeholder);
      masked += text.slice(copied, start) + placeholder;
      copied = end;
    }
    return masked + text.slice(copied);
  }

  /** Masks the values that are known so far, and leaves `used` as it is. */
  withoutKnown(text: string): string {
    return this.#copy().apply(text);
  }

  /** For text that is taken from the request and sent to another model. */
  withoutAny(text: string): string {
    const masks = this.#copy();
    const found = findCredentials(text);
    masks.learn(text, found);
    return masks.apply(text, found);
  }

  #copy(): Masks {
    const copy = new Masks(this.#digest, new Map([...this.#earlier, ...this.used]));
    copy.#words = new Set(this.#words);
    return copy;
  }
}

function piecesOf(text: string, { start, end }: Found): [start: number, end: number][] {
  const value = text.slice(start, end);
  // Another of our proxies has masked it already, and will put it back.
  if (holdsPlaceholder(value)) return [];
  return [...value.matchAll(PIECE)].flatMap(({ index, 1: piece }) =>
    piece ? [[start + index, start + index + piece.length] as [number, number]] : [],
  );
}

/** An option such as `-p`, or an escaped line break, may come right before it. */
function isWholeWord(text: string, start: number, end: number): boolean {
  return !/(?<![-\\])[a-z\d]$/i.test(text.slice(Math.max(0, start - 2), start)) && !/[a-z\d]/i.test(text.charAt(end));
}

/** False for a value such as `winter`, which a text may hold by chance. */
function isDistinctive(value: string): boolean {
  return value.length >= 12 || (value.length >= SHORTEST_SOUGHT && /[a-z]/i.test(value) && /[^a-z\s_.-]/i.test(value));
}
