import { isObject, parseJson } from '../../base/json.ts';
import { OPEN_OBJECT } from '../json/scan.ts';
import { ByteQueue } from './bytes.ts';
import { type Frame, Framer, hasTooManyValues, MAX_FRAME_BYTES } from './framer.ts';

/**
 * Collects an unstreamed reply and parses it once, at its end. A reply that is not one JSON object goes to a Framer,
 * because some servers stream whether they were asked to or not.
 */
export class DocumentCollector implements Pick<Framer, keyof Framer> {
  readonly #onFrame: (frame: Frame) => void;
  readonly #collected = new ByteQueue();
  #framer: Framer | undefined;

  constructor(onFrame: (frame: Frame) => void) {
    this.#onFrame = onFrame;
  }

  get framing(): Framer['framing'] {
    return this.#framer ? this.#framer.framing : 'document';
  }

  get partial(): Framer['partial'] {
    return this.#framer?.partial ?? this.#collected;
  }

  get midFrame(): boolean {
    return this.#framer?.midFrame ?? this.#collected.length > 0;
  }

  push(chunk: Buffer): void {
    const { length } = this.#collected;
    const isCollected = !this.#framer && (length > 0 || chunk[0] === OPEN_OBJECT);
    if (isCollected && length + chunk.length <= MAX_FRAME_BYTES) this.#collected.add(chunk);
    else this.#handOver().push(chunk);
  }

  end(): void {
    const bytes = this.#collected.peek();
    const document = bytes.length > 0 && !hasTooManyValues(bytes) && parseJson(bytes.toString());
    if (isObject(document)) this.#onFrame({ bytes: this.#collected.take(), events: [document] });
    else this.#handOver().end();
  }

  #handOver(): Framer {
    this.#framer ??= new Framer(this.#onFrame);
    if (this.#collected.length > 0) this.#framer.push(this.#collected.take());
    return this.#framer;
  }
}
