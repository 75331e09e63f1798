// Every value that the guard tracks is a plain string. Text that cannot be known from the call is replaced by a mark:
// one Unicode noncharacter, whose low bits say where the text came from. The origin therefore survives concatenation,
// quoting and re-parsing, with no extra bookkeeping.

export const Origin = { remote: 1, socket: 2, decoded: 4, scrambled: 8, secret: 16 } as const;

const FIRST_MARK = 0xfdd0;
const ANY_MARK = /[\ufdd0-\ufdef]/;
const ONLY_MARKS = /^[\ufdd0-\ufdef]+$/;

/** Stands before a wildcard that the shell will expand, as opposed to a quoted one. */
export const GLOB = '\uffff';

/** Brackets the number of a long text that was lifted out before parsing. */
export const LIFTED = '\ufffe';

export const UNKNOWN = unknown(0);
export const DOWNLOAD = unknown(Origin.remote);

export function unknown(origins: number): string {
  return String.fromCharCode(FIRST_MARK + origins);
}

export function originsOf(text: string): number {
  let origins = 0;
  for (let index = text.search(ANY_MARK); index >= 0 && index < text.length; index++) {
    const bits = text.charCodeAt(index) - FIRST_MARK;
    if (bits > 0 && bits < 32) origins |= bits;
  }
  return origins;
}

/** The result of an operation that is not modelled: unknown, but from the same sources. */
export function derivedFrom(text: string, added = 0): string {
  return unknown(originsOf(text) | added);
}

export function withoutOrigins(text: string): string {
  return text.replace(/[\ufdd1-\ufdef]/g, UNKNOWN);
}

export function isKnown(text: string): boolean {
  return !ANY_MARK.test(text);
}

export function isWhollyUnknown(text: string): boolean {
  return ONLY_MARKS.test(text);
}

/** Replaces any mark characters in the input, so that a call cannot forge them. */
export function withoutMarks(text: string): string {
  return text.replace(/[\ufdd0-\ufdef\ufffe\uffff]+/g, '\ufffd');
}
