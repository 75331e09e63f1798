import { ByteQueue } from '../../dialects/reply/bytes.ts';
import type { Frame } from '../../dialects/reply/framer.ts';
import type { ReplyReader } from '../../dialects/reply/reader.ts';
import type { DialectRequest } from '../../dialects/request/request.ts';
import type { LocalReply } from '../../dialects/types.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { Sighting } from '../../policy/facts.ts';

/** How many frames may wait on a possible start of a call, such as `<inv`, before the rest of the reply is held too. */
const MAX_WAITING_FRAMES = 256;

export type HoldState =
  /** Chunks go on as they came, and a copy is read. */
  | 'tee'
  /** Chunks go on as they came, unread: an error, an unknown encoding, or a copy that could not be read. */
  | 'opaque'
  /** Each frame goes on once it has been read. */
  | 'filtering'
  /** Frames are kept until the reply is judged. */
  | 'holding'
  /** A compressed document is kept whole, so that if it is allowed it goes on as it came. */
  | 'buffering'
  /** The held bytes have been sent, and later decoded chunks follow them unread. */
  | 'released'
  | 'refused';

export interface HoldOptions {
  readonly state: 'tee' | 'opaque' | 'filtering' | 'buffering';
  /** Keep back everything from the first tool call on. */
  readonly holdsCalls: boolean;
  /** Drop the usage chunk that the proxy asked for and the client did not. */
  readonly stripsUsage: boolean;
  /** If this returns false for what a frame shows, the frame is held like a call. */
  readonly admits: (sighting: Sighting) => boolean;
}

/** Owns a reply's bytes between the upstream and the client. Its methods return the bytes that may be sent on. */
export class Hold {
  readonly reader: ReplyReader;
  #state: HoldState;
  readonly #options: HoldOptions;
  readonly #held = new ByteQueue();
  /** The frames in `#held` that might begin a call, while that is still undecided. */
  readonly #waiting: Frame[] = [];
  #outgoing: Buffer[] = [];
  /** Of the decoded bytes, how many have not yet come back from the reader as frames. */
  #unframed = 0;
  #callSent = false;

  constructor(request: DialectRequest, options: HoldOptions) {
    this.#state = options.state;
    this.#options = options;
    this.reader = request.readReply({
      onFrame: (frame) => this.#onFrame(frame),
      onSighting: (sighting) => {
        if (!options.admits(sighting) && this.#state === 'filtering') this.#state = 'holding';
      },
    });
  }

  get state(): HoldState {
    return this.#state;
  }

  /** The client gets the upstream's own chunks, so there is nothing to withhold. */
  get isPassing(): boolean {
    return this.#state === 'tee' || this.#state === 'opaque';
  }

  get isRead(): boolean {
    return this.#state === 'tee' || this.#state === 'buffering' || this.#isFraming();
  }

  /** For a compressed document, this is the larger of its compressed and decompressed sizes. */
  get heldBytes(): number {
    if (this.#state === 'buffering') return Math.max(this.#held.length, this.#unframed);
    return this.#isFraming() ? this.#held.length + this.#unframed : 0;
  }

  /** Whether the proxy can safely add an event of its own after what the client has received. */
  get canAppend(): boolean {
    if (this.reader.hasSentEnd) return true;
    // Some clients repair half a call and run it when its stream ends normally.
    if (this.#callSent) return false;
    return this.#state === 'tee' ? !this.reader.midEvent : this.#isFraming();
  }

  /** Takes a chunk as the upstream sent it. */
  received(chunk: Buffer): Buffer | undefined {
    if (this.#state === 'buffering') this.#held.add(chunk);
    return this.isPassing ? chunk : undefined;
  }

  /** Takes the same chunk after decoding. If reading throws, the bytes are kept so that `giveUp` can release them. */
  read(bytes: Buffer): Buffer | undefined {
    if (!this.isRead) return this.#state === 'released' ? bytes : undefined;
    const carried = this.#isFraming() && this.#unframed > 0 ? this.reader.partial.peek() : undefined;
    this.#unframed += bytes.length;
    try {
      this.reader.push(bytes);
    } catch (error) {
      if (this.#isFraming()) this.#keepUnframed(carried ? Buffer.concat([carried, bytes]) : bytes);
      throw error;
    }
    return this.#takeOutgoing();
  }

  /** Marks the end of the reply. Any remaining bytes are read and held. */
  end(): void {
    if (this.#state === 'filtering') this.#state = 'holding';
    if (!this.isRead) return;
    const left = this.reader.partial.peek();
    try {
      this.reader.end();
    } finally {
      if (this.#isFraming()) this.#keepUnframed(left);
    }
  }

  /** Returns all the held bytes, unchanged. */
  release(): Buffer {
    if (this.#isFraming()) this.#keepUnframed(this.reader.partial.peek());
    if (!this.isPassing) this.#state = this.#state === 'buffering' ? 'opaque' : 'released';
    const ready = this.#takeOutgoing();
    return ready ? Buffer.concat([ready, this.#held.take()]) : this.#held.take();
  }

  /** Releases the held bytes, and stops reading. */
  giveUp(): Buffer {
    if (this.#state === 'tee') this.#state = 'opaque';
    return this.release();
  }

  /** Drops the held bytes, and returns an ending with the refusal or its error. Adds none if the stream's own end was sent. */
  refuse(refusal: Refusal, error?: LocalReply): string {
    const ready = this.#takeOutgoing()?.toString() ?? '';
    const isOver = this.reader.hasSentEnd || this.#state === 'released' || this.#state === 'refused';
    this.#state = 'refused';
    this.#held.take();
    return isOver ? ready : ready + this.reader.ending(refusal, error);
  }

  /** Returns a keep-alive event, or undefined if one cannot be inserted here. */
  keepAlive(): string | undefined {
    const { reader } = this;
    return !reader.hasSentEnd && this.canAppend ? reader.keepAlive() : undefined;
  }

  #onFrame(frame: Frame): void {
    const { reader } = this;
    const { holdsCalls, stripsUsage } = this.#options;
    if (this.#state === 'buffering') return;
    if (this.#state === 'tee') this.#noteSent(frame);
    else if (!stripsUsage || !reader.isUsageOnly(frame)) {
      const mustHold = reader.call === 'present' || !reader.isStream || this.#waiting.length === MAX_WAITING_FRAMES;
      if (holdsCalls && mustHold) this.#state = 'holding';
      if (this.#state === 'filtering' && !(holdsCalls && reader.call === 'possible')) this.#pass(frame);
      else this.#keep(frame);
    }
    this.#unframed -= frame.bytes.length;
  }

  #keep(frame: Frame): void {
    this.#held.add(frame.bytes);
    if (this.#state === 'filtering') this.#waiting.push(frame);
  }

  #pass(frame: Frame): void {
    if (this.#waiting.length > 0) {
      this.#outgoing.push(this.#held.take());
      for (const waiting of this.#waiting.splice(0)) this.#noteSent(waiting);
    }
    this.#noteSent(frame);
    this.#outgoing.push(frame.bytes);
  }

  #noteSent(frame: Frame): void {
    this.#callSent ||= this.reader.call === 'present';
    this.reader.noteSent(frame);
  }

  /** `latest` ends with the bytes that the reader has not given back. */
  #keepUnframed(latest: Buffer): void {
    this.#held.add(latest.subarray(latest.length - this.#unframed));
    this.#unframed = 0;
  }

  #takeOutgoing(): Buffer | undefined {
    const outgoing = this.#outgoing;
    if (outgoing.length === 0) return undefined;
    this.#outgoing = [];
    return outgoing.length > 1 ? Buffer.concat(outgoing) : outgoing[0];
  }

  #isFraming(): boolean {
    return this.#state === 'filtering' || this.#state === 'holding';
  }
}
