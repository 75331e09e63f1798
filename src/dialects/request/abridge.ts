import { setImmediate as nextTurn } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { BACKSLASH, QUOTE } from '../json/scan.ts';
import { isMedia } from './outline.ts';

/** About two million tokens, so no text that a model could take is shortened. */
const READ_IN_FULL = 8 * 1024 * 1024;
export const MOST_READ = 16 * 1024 * 1024;
const SLICE_BYTES = 1024 * 1024;
const SHORTEST_CUT = 512;
const EDGE_BYTES = 128;
const WHOLE_ESCAPES = /^(?:[^\\]|\\u.{4}|\\[^u])*/s;

/** What is left out of one string. */
interface Cut {
  readonly start: number;
  readonly end: number;
  readonly isMedia: boolean;
}

/** A body's decoded bytes, or a shorter text to read in their place. */
export type BodyText = Buffer | Abridgement;

/** The same JSON, with a checksum in place of the middle of some strings. Two that differ still read as different. */
export class Abridgement {
  readonly bytes: Buffer;
  /** What was left out, apart from media. */
  readonly textLeftOut: number;
  /** It was still too long, and stops after `MOST_READ` bytes. */
  readonly isCutShort: boolean;
  readonly #whole: Buffer;
  /** For each cut: where it ends in `bytes`, and how many bytes have been saved by then. */
  readonly #shifts: (readonly [at: number, saved: number])[] = [];

  constructor(whole: Buffer, cuts: readonly Cut[]) {
    const pieces: Buffer[] = [];
    let [copied, saved, mediaSaved] = [0, 0, 0];
    for (const { start, end, isMedia } of cuts) {
      if (start - saved > MOST_READ) break;
      const checksum = Buffer.from(`${end - start}x${crc32(whole.subarray(start, end))}`);
      pieces.push(whole.subarray(copied, start), checksum);
      copied = end;
      saved += end - start - checksum.length;
      if (isMedia) mediaSaved += end - start - checksum.length;
      this.#shifts.push([end - saved, saved]);
    }
    this.isCutShort = whole.length - saved > MOST_READ;
    this.bytes = Buffer.concat([...pieces, whole.subarray(copied)], Math.min(whole.length - saved, MOST_READ));
    this.textLeftOut = whole.length - this.bytes.length - mediaSaved;
    this.#whole = whole;
  }

  /** The bytes that a part of `bytes` stands for. It must not begin or end inside a string. */
  restore(part: Buffer): Buffer {
    const placeOf = (at: number): number =>
      at === this.bytes.length ? this.#whole.length : at + (this.#shifts.findLast(([end]) => end <= at)?.[1] ?? 0);
    const start = part.byteOffset - this.bytes.byteOffset;
    return this.#whole.subarray(placeOf(start), placeOf(start + part.length));
  }
}

/**
 * To scan, parse and hash tens of megabytes would hold up every other stream. So a huge body is walked a slice at a
 * time, and is read without the bulk of its media, and if need be of its longest texts.
 */
export async function abridged(whole: Buffer): Promise<BodyText> {
  if (whole.length <= READ_IN_FULL) return whole;
  const possible = await possibleCuts(whole);
  const savingOf = ({ start, end }: Cut): number => end - start;
  const cuts = possible.filter((cut) => cut.isMedia);
  let size = cuts.reduce((left, cut) => left - savingOf(cut), whole.length);
  for (const cut of possible.filter((each) => !each.isMedia).sort((a, b) => savingOf(b) - savingOf(a))) {
    if (size <= READ_IN_FULL) break;
    cuts.push(cut);
    size -= savingOf(cut);
  }
  await nextTurn();
  return new Abridgement(
    whole,
    cuts.sort((a, b) => a.start - b.start),
  );
}

async function possibleCuts(bytes: Buffer): Promise<Cut[]> {
  const cuts: Cut[] = [];
  // The last short string is the key of a long one, or of the list that it is in.
  let [opening, keyStart, keyEnd] = [-1, 0, 0];
  const walk = (from: number, to: number): number => {
    let at = from;
    for (; at < to; at++) {
      const byte = bytes[at];
      if (byte === BACKSLASH) at++;
      else if (byte === QUOTE && opening < 0) opening = at;
      else if (byte === QUOTE) {
        if (at - opening >= SHORTEST_CUT) {
          const key = bytes.toString('latin1', keyStart, keyEnd);
          cuts.push({ ...middleOf(bytes, opening + 1, at), isMedia: isMedia(key, bytes, opening) });
        } else {
          keyStart = opening + 1;
          keyEnd = at;
        }
        opening = -1;
      }
    }
    return at;
  };
  for (let at = 0; at < bytes.length; at = walk(at, Math.min(at + SLICE_BYTES, bytes.length))) await nextTurn();
  return cuts;
}

/** Neither end of it splits an escape so as to leave a broken one. */
function middleOf(bytes: Buffer, from: number, to: number): Pick<Cut, 'start' | 'end'> {
  const head = WHOLE_ESCAPES.exec(bytes.toString('latin1', from, from + EDGE_BYTES))?.[0] ?? '';
  let end = to - EDGE_BYTES;
  while (end < to && bytes[end - 1] === BACKSLASH) end++;
  return { start: from + head.length, end };
}
