import { crc32 } from 'node:zlib';
import { ownTurn, pacer } from '../../base/pace.ts';
import { BACKSLASH, QUOTE } from '../json/scan.ts';
import { isMedia } from './outline.ts';

/** About two million tokens, so no text that a model could take is shortened. */
const READ_IN_FULL = 8 * 1024 * 1024;
export const MOST_READ = 16 * 1024 * 1024;
/** Begins each checksum. In letters, so that base64 still looks like base64. */
export const CUT_MARK = 'uhaaCut';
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

/** Where a cut ends in the abridged bytes, and how many bytes have been saved by then. */
type Shift = readonly [at: number, saved: number];

/** The same JSON, with a checksum in place of the middle of some strings. Two that differ still read as different. */
export class Abridgement {
  readonly bytes: Buffer;
  /** What was left out, apart from media. */
  readonly textLeftOut: number;
  /** It was still too long, and stops after `MOST_READ` bytes. */
  readonly isCutShort: boolean;
  readonly #whole: Buffer;
  readonly #shifts: readonly Shift[];

  private constructor(whole: Buffer, bytes: Buffer, shifts: readonly Shift[], mediaSaved: number) {
    this.bytes = bytes;
    this.textLeftOut = whole.length - bytes.length - mediaSaved;
    this.isCutShort = whole.length - (shifts.at(-1)?.[1] ?? 0) > bytes.length;
    this.#whole = whole;
    this.#shifts = shifts;
  }

  /** The cuts are in order. */
  static async of(whole: Buffer, cuts: readonly Cut[]): Promise<Abridgement> {
    const pace = pacer();
    const room = Buffer.allocUnsafe(MOST_READ);
    const shifts: Shift[] = [];
    let [copied, filled, mediaSaved] = [0, 0, 0];
    for (const { start, end, isMedia } of cuts) {
      await pace();
      const checksum = `${CUT_MARK}${end - start}x${crc32(whole.subarray(start, end))}`;
      if (filled + start - copied + checksum.length > room.length) break;
      filled += whole.copy(room, filled, copied, start);
      filled += room.write(checksum, filled, 'latin1');
      copied = end;
      if (isMedia) mediaSaved += end - start - checksum.length;
      shifts.push([filled, copied - filled]);
    }
    filled += whole.copy(room, filled, copied);
    return new Abridgement(whole, Buffer.from(room.subarray(0, filled)), shifts, mediaSaved);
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
  await ownTurn();
  cuts.sort((a, b) => a.start - b.start);
  return Abridgement.of(whole, cuts);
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
  for (let at = 0; at < bytes.length; at = walk(at, Math.min(at + SLICE_BYTES, bytes.length))) await ownTurn();
  return cuts;
}

/** Neither end of it splits an escape so as to leave a broken one. */
function middleOf(bytes: Buffer, from: number, to: number): Pick<Cut, 'start' | 'end'> {
  const head = WHOLE_ESCAPES.exec(bytes.toString('latin1', from, from + EDGE_BYTES))?.[0] ?? '';
  let end = to - EDGE_BYTES;
  while (end < to && bytes[end - 1] === BACKSLASH) end++;
  return { start: from + head.length, end };
}
