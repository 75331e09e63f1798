/** Deeper JSON is not read. Python servers give up at about this depth, and `JSON.stringify` soon after. */
export const MAX_DEPTH = 1000;

/** Scanning blocks the event loop, so the number of values is capped. A long agent request has a few thousand. */
export const MAX_VALUES = 1_000_000;

export interface JsonVisitor {
  /** Once set, the scan ends as if there were too many values. */
  readonly isFull?: boolean;
  /**
   * Called as each value ends, so children come before their parent, and the root (depth 0) last. The key's span, with
   * its quotes, is that of the nearest key: an array's items share the array's.
   */
  value(depth: number, start: number, end: number, keyStart: number, keyEnd: number): void;
}

/** Where a value begins, with the path to it. A scan can resume here in any text that is identical up to this point. */
export interface ScanPlace {
  readonly starts: Int32Array;
  readonly keyStarts: Int32Array;
  readonly keyEnds: Int32Array;
  /** Which value of the text it is, counting from 1. */
  readonly ordinal: number;
}

export type ScanResult = 'valid' | 'invalid' | 'too deep' | 'too many';

const INVALID = -1;
export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
export const OPEN_ARRAY = 0x5b;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_ARRAY = 0x5d;
export const CLOSE_OBJECT = 0x7d;
const TO_CLOSER = 2;
export const COMMA = 0x2c;
const COLON = 0x3a;
const MINUS = 0x2d;
const PLUS = 0x2b;
const DOT = 0x2e;
const ZERO = 0x30;
const LOWER_CASE = 0x20;
const LOWER_E = 0x65;
const LOWER_U = 0x75;

function byteSet(characters: string): Uint8Array {
  const set = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) set[byte] = 1;
  return set;
}

const SPACES = byteSet(' \t\r\n');
const DIGITS = byteSet('0123456789');
const HEX_DIGITS = byteSet('0123456789abcdefABCDEF');
const ESCAPES = byteSet('"\\/bfnrt');
const LITERALS = ['true', 'false', 'null'];

// The path to the current value, by depth. A scan is synchronous and no visitor starts another, so all scans share it.
const starts = new Int32Array(MAX_DEPTH + 1);
const keyStarts = new Int32Array(MAX_DEPTH + 1);
const keyEnds = new Int32Array(MAX_DEPTH + 1);
const ordinals = new Int32Array(MAX_DEPTH + 1);

/** The place of the value that a visitor is being called with. */
export function placeOfValue(depth: number): ScanPlace {
  return {
    starts: starts.slice(0, depth + 1),
    keyStarts: keyStarts.slice(0, depth + 1),
    keyEnds: keyEnds.slice(0, depth + 1),
    ordinal: ordinals[depth] as number,
  };
}

/** Accepts exactly what `JSON.parse` accepts, up to the two limits, but builds nothing and uses no recursion. */
export function scanJson(bytes: Buffer, from: number | ScanPlace, visitor: JsonVisitor): ScanResult {
  if (typeof from === 'number') return scanFrom(bytes, from, 0, 1, visitor);
  starts.set(from.starts);
  keyStarts.set(from.keyStarts);
  keyEnds.set(from.keyEnds);
  const depth = from.starts.length - 1;
  return scanFrom(bytes, starts[depth] as number, depth, from.ordinal, visitor);
}

function scanFrom(bytes: Buffer, from: number, fromDepth: number, ordinal: number, visitor: JsonVisitor): ScanResult {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let at = from;
  let depth = fromDepth;
  let inObject = false;
  for (let values = ordinal; ; values++) {
    if (values > MAX_VALUES || visitor.isFull) return 'too many';
    at = skip(bytes, at, SPACES);
    if (inObject) {
      keyStarts[depth] = at;
      at = byteAt(bytes, at) === QUOTE ? stringEnd(bytes, words, at) : INVALID;
      if (at === INVALID) return 'invalid';
      keyEnds[depth] = at;
      at = skip(bytes, at, SPACES);
      if (byteAt(bytes, at) !== COLON) return 'invalid';
      at = skip(bytes, at + 1, SPACES);
    }

    starts[depth] = at;
    ordinals[depth] = values;
    const first = byteAt(bytes, at);
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      if (depth === MAX_DEPTH) return 'too deep';
      at = skip(bytes, at + 1, SPACES);
      if (byteAt(bytes, at) !== first + TO_CLOSER) {
        keyStarts[depth + 1] = keyStarts[depth] as number;
        keyEnds[depth + 1] = keyEnds[depth] as number;
        depth++;
        inObject = first === OPEN_OBJECT;
        continue;
      }
      at++;
    } else {
      at = first === QUOTE ? stringEnd(bytes, words, at) : scalarEnd(bytes, at);
      if (at === INVALID) return 'invalid';
    }

    // A value has ended, and with it perhaps the containers around it.
    for (;;) {
      visitor.value(depth, starts[depth] as number, at, keyStarts[depth] as number, keyEnds[depth] as number);
      at = skip(bytes, at, SPACES);
      if (depth === 0) return at === bytes.length ? 'valid' : 'invalid';
      const opener = byteAt(bytes, starts[depth - 1] as number);
      const next = byteAt(bytes, at++);
      inObject = opener === OPEN_OBJECT;
      if (next === COMMA) break;
      if (next !== opener + TO_CLOSER) return 'invalid';
      depth--;
    }
  }
}

/** Returns zero past the end, which is never valid JSON. Reading out of bounds would deoptimise the caller. */
function byteAt(bytes: Buffer, at: number): number {
  return at < bytes.length ? (bytes[at] as number) : 0;
}

function skip(bytes: Buffer, from: number, set: Uint8Array): number {
  let at = from;
  while (set[byteAt(bytes, at)] === 1) at++;
  return at;
}

function stringEnd(bytes: Buffer, words: DataView, start: number): number {
  const lastWord = bytes.length - 4;
  let at = start + 1;
  for (;;) {
    // Nearly all of a request is the inside of strings, so look at four bytes at a time. The subtractions borrow, and
    // set a byte's top bit, where it is a control character, a quote or a backslash.
    while (at <= lastWord) {
      const word = words.getInt32(at, true);
      const borrows = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
      const found = borrows & ~word & 0x80808080;
      if (found !== 0) {
        at += (31 - Math.clz32(found & (~found + 1))) >> 3;
        break;
      }
      at += 4;
    }
    const byte = byteAt(bytes, at++);
    if (byte === QUOTE) return at;
    if (byte < 0x20) return INVALID;
    if (byte === BACKSLASH) {
      const escaped = byteAt(bytes, at++);
      if (ESCAPES[escaped] === 1) continue;
      if (escaped !== LOWER_U) return INVALID;
      for (const end = at + 4; at < end; at++) if (HEX_DIGITS[byteAt(bytes, at)] !== 1) return INVALID;
    }
  }
}

function scalarEnd(bytes: Buffer, start: number): number {
  const first = byteAt(bytes, start);
  if (first === MINUS) return numberEnd(bytes, start + 1);
  if (DIGITS[first] === 1) return numberEnd(bytes, start);
  for (const literal of LITERALS) {
    let matched = 0;
    while (matched < literal.length && byteAt(bytes, start + matched) === literal.charCodeAt(matched)) matched++;
    if (matched === literal.length) return start + matched;
  }
  return INVALID;
}

function numberEnd(bytes: Buffer, start: number): number {
  let at = byteAt(bytes, start) === ZERO ? start + 1 : digitsEnd(bytes, start);
  if (at !== INVALID && byteAt(bytes, at) === DOT) at = digitsEnd(bytes, at + 1);
  if (at === INVALID || (byteAt(bytes, at) | LOWER_CASE) !== LOWER_E) return at;
  const sign = byteAt(bytes, at + 1);
  return digitsEnd(bytes, sign === PLUS || sign === MINUS ? at + 2 : at + 1);
}

function digitsEnd(bytes: Buffer, start: number): number {
  const end = skip(bytes, start, DIGITS);
  return end === start ? INVALID : end;
}
