// Every value that the guard follows is a plain string. What cannot be known from the call's text stands in it as one
// Unicode noncharacter, whose low bits say where the missing text came from. So provenance survives concatenation,
// quoting and being parsed again, with no bookkeeping.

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

/** Keeps a call from bringing marks of its own. */
export function withoutMarks(text: string): string {
  return text.replace(/[\ufdd0-\ufdef\ufffe\uffff]+/g, '\ufffd');
}
