import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COLON, LOWER_U, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../json/scan.ts';

/** About a tenth of a second of parsing: 800,000 numbers, or under 100,000 keys. */
const MOST_WORK = 1_000_000;
const WORK_PER_KEY = 7;
/** A line of a stream costs this much to gather. */
const WORK_PER_LINE = 4;
const WORK = new Float32Array(256).fill(1 / 32);
for (const byte of Buffer.from(',{["')) WORK[byte] = 1;
const LF = 0x0a;
const CR = 0x0d;

/** Token probabilities, as OpenAI, vLLM, Gemini and llama.cpp name them. No rule reads them. */
const BULK_KEY = /"(?:(?:prompt_)?logprobs|logprobsResult|completion_probabilities)"\s*:\s*$/;
const LONGEST_KEY = 40;
const LEFT_OUT = Buffer.from('null');

/** Frames of up to this size are never too much work. */
export const UNCOUNTED_BYTES = MOST_WORK / WORK_PER_KEY;

/**
 * Counts the work of parsing one large frame, as its bytes arrive: a million keys would hold up all other traffic for
 * two seconds. It counts inside strings too, since a call's arguments are parsed in their turn.
 */
export class Census {
  readonly #isStream: boolean;
  #counted = 0;
  #work = 0;
  #bulkWork = 0;
  /** The start and end of each bulk value, in turn. */
  readonly #bulkEdges: number[] = [];
  #bulkDepth = 0;
  #place: 'outside' | 'string' | 'escape' = 'outside';
  /** A quote has come since the last colon, so the next one may end a key. Those in a log's times do not. */
  #mayBeKey = false;

  /** A stream's client may read it a line at a time. */
  constructor(isStream: boolean) {
    this.#isStream = isStream;
  }

  /** Takes the frame so far, and goes on from where it stopped. */
  count(bytes: Buffer): void {
    for (let at = this.#counted; at < bytes.length && this.#work <= MOST_WORK; at++) {
      const byte = bytes[at] as number;
      const work = this.#workOf(escapedAt(bytes, at) ?? byte);
      if (this.#bulkDepth > 0) this.#bulkWork += work;
      else this.#work += work;

      if (this.#isStream && (byte === LF || byte === CR)) this.#endLine();
      else if (this.#place === 'escape') this.#place = 'string';
      else if (byte === QUOTE) this.#place = this.#place === 'string' ? 'outside' : 'string';
      else if (this.#place === 'outside') this.#followBulk(bytes, at);
      else if (byte === BACKSLASH) this.#place = 'escape';
    }
    this.#counted = bytes.length;
  }

  /** The whole frame, or failing that the frame without its bulk. Undefined if even that is too much work. */
  parsable(bytes: Buffer): Buffer | undefined {
    this.count(bytes);
    if (this.#work + this.#bulkWork <= MOST_WORK) return bytes;
    if (this.#work > MOST_WORK || this.#bulkDepth > 0) return undefined;
    const edges = [0, ...this.#bulkEdges];
    return Buffer.concat(edges.map((edge, index) => (index % 2 ? LEFT_OUT : bytes.subarray(edge, edges[index + 1]))));
  }

  #workOf(byte: number): number {
    if (byte <= CR) return this.#isStream ? WORK_PER_LINE : 1;
    if (byte === COLON && this.#mayBeKey) {
      this.#mayBeKey = false;
      return WORK_PER_KEY;
    }
    this.#mayBeKey ||= byte === QUOTE;
    return WORK[byte] as number;
  }

  /** What opens in one line of a stream and closes in another is no value: both may be comments, around a call. */
  #endLine(): void {
    this.#place = 'outside';
    if (this.#bulkDepth === 0) return;
    this.#bulkDepth = 0;
    this.#bulkEdges.pop();
    this.#work += this.#bulkWork;
    this.#bulkWork = 0;
  }

  #followBulk(bytes: Buffer, at: number): void {
    const byte = bytes[at];
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      if (this.#bulkDepth > 0) this.#bulkDepth++;
      else if (BULK_KEY.test(bytes.toString('latin1', Math.max(0, at - LONGEST_KEY), at))) {
        this.#bulkDepth = 1;
        this.#bulkEdges.push(at);
      }
    } else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && this.#bulkDepth > 0 && --this.#bulkDepth === 0) {
      this.#bulkEdges.push(at + 1);
    }
  }
}

/** The character that an escape such as `\u0022` stands for, if one ends here and it is one byte. */
function escapedAt(bytes: Buffer, at: number): number | undefined {
  if (at < 5 || bytes[at - 5] !== BACKSLASH || bytes[at - 4] !== LOWER_U) return undefined;
  const code = Number.parseInt(bytes.toString('latin1', at - 3, at + 1), 16);
  return code >= 0 && code < WORK.length ? code : undefined;
}
