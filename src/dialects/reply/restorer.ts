import { PLACEHOLDER, PREFIX, unfinishedAtEnd } from '../../credentials/placeholder.ts';
import { CLOSE_OBJECT, OPEN_OBJECT } from '../json/scan.ts';
import { textsIn } from '../json/texts.ts';
import { applyEdits } from '../request/edits.ts';
import type { Framing } from '../types.ts';
import { type Frame, Framer } from './framer.ts';

/** The inside of one string in a frame, as it is written there, with one character for each byte. */
interface Piece {
  readonly start: number;
  readonly end: number;
  text: string;
}

interface Waiting {
  readonly bytes: Buffer;
  readonly pieces: Piece[];
}

/** Under these keys, a stream sends one text in many pieces. */
const STREAMED =
  /^(?:content|text|delta|arguments|partial_json|response|refusal|string_?value|reasoning(?:_content)?|thinking|input)$/i;
/**
 * A text that may end in half a placeholder delays later frames. After this many frames, it is assumed to have ended.
 */
const MOST_WAITING = 100;
/** These events of Messages and Responses also end such a text. */
const END_OF_BLOCK = /"type": ?"(?:content_block_stop|response\.output_item\.done)"/;
const NOTHING = Buffer.alloc(0);

/**
 * Puts credentials back into a reply, before anything else reads it. It adds and removes no event. A placeholder that
 * spans several is replaced in the first of them, and taken out of the others. Every other byte stays as it was.
 */
export class Restorer {
  readonly #values: ReadonlyMap<string, string>;
  readonly #framer: Framer;
  readonly #waiting: Waiting[] = [];
  /** For each text that ends in what may become a placeholder, the pieces that hold that ending, and the frames since. */
  readonly #unfinished = new Map<string, { readonly pieces: Piece[]; framesSince: number }>();

  /** `values` maps each placeholder to its credential. */
  constructor(values: ReadonlyMap<string, string>, framing: Framing | undefined) {
    this.#values = values;
    this.#framer = new Framer((frame) => this.#read(frame), framing);
  }

  get heldBytes(): number {
    return this.#waiting.reduce((sum, { bytes }) => sum + bytes.length, this.#framer.partial.length);
  }

  /** Returns the bytes that are ready. */
  push(chunk: Buffer): Buffer {
    this.#framer.push(chunk);
    const held = new Set([...this.#unfinished.values()].flatMap(({ pieces }) => pieces));
    const ready = this.#waiting.findIndex(({ pieces }) => pieces.some((piece) => held.has(piece)));
    return this.#release(ready < 0 ? this.#waiting.length : ready);
  }

  end(): Buffer {
    this.#framer.end();
    return this.#release(this.#waiting.length);
  }

  #read({ bytes }: Frame): void {
    const from = Math.max(0, bytes.indexOf(OPEN_OBJECT));
    const json = bytes.subarray(from, bytes.lastIndexOf(CLOSE_OBJECT) + 1);
    // A frame that is not one JSON object is taken as one text.
    const texts = textsIn(json, 'reply') ?? [{ start: -from - 1, end: bytes.length - from + 1, key: '', owner: '' }];
    const frame: Waiting = { bytes, pieces: [] };
    for (const { start, end, key, owner } of texts) {
      const span = { start: from + start + 1, end: from + end - 1 };
      const piece = { ...span, text: bytes.toString('latin1', span.start, span.end) };
      const stream = `${key} ${owner}`;
      const pieces = [...(this.#unfinished.get(stream)?.pieces ?? []), piece];
      if (piece.text === '' || (pieces.length === 1 && !piece.text.includes(PREFIX[0] as string))) continue;
      frame.pieces.push(piece);
      const unfinished = this.#restore(pieces);
      if (unfinished.length > 0 && STREAMED.test(key))
        this.#unfinished.set(stream, { pieces: unfinished, framesSince: 0 });
      else this.#unfinished.delete(stream);
    }
    this.#waiting.push(frame);
    if (this.#unfinished.size > 0 && END_OF_BLOCK.test(bytes.toString('latin1'))) this.#unfinished.clear();
    for (const [stream, text] of this.#unfinished)
      if (text.framesSince++ > MOST_WAITING) this.#unfinished.delete(stream);
  }

  /** Rewrites the pieces of one text. Returns those in which a placeholder may have begun. */
  #restore(pieces: readonly Piece[]): Piece[] {
    const joined = pieces.map(({ text }) => text).join('');
    const matches = [...joined.matchAll(PLACEHOLDER)].filter(([placeholder]) => this.#values.has(placeholder));
    const unfinishedFrom = joined.length - unfinishedAtEnd(joined);
    const unfinished: Piece[] = [];
    let [from, copied] = [0, 0];
    for (const piece of pieces) {
      const to = from + piece.text.length;
      piece.text = '';
      for (const { index, 0: placeholder } of matches.filter((match) => match.index >= from && match.index < to)) {
        piece.text += joined.slice(copied, index) + Buffer.from(this.#values.get(placeholder) ?? '').toString('latin1');
        copied = index + placeholder.length;
      }
      piece.text += joined.slice(copied, to);
      copied = Math.max(copied, to);
      if (to > unfinishedFrom) unfinished.push(piece);
      from = to;
    }
    return unfinished;
  }

  #release(count: number): Buffer {
    const frames = this.#waiting.splice(0, count).map(({ bytes, pieces }) => {
      const edits = pieces.map(({ start, end, text }) => ({ start, end, text: Buffer.from(text, 'latin1') }));
      return edits.length > 0 ? applyEdits(bytes, edits) : bytes;
    });
    return frames.length > 1 ? Buffer.concat(frames) : (frames[0] ?? NOTHING);
  }
}
