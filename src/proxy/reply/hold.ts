import { ByteQueue } from '../../dialects/reply/bytes.ts';
import type { Frame } from '../../dialects/reply/framer.ts';
import type { ReplyReader } from '../../dialects/reply/reader.ts';
import type { DialectRequest } from '../../dialects/request/request.ts';
import type { LocalReply } from '../../dialects/types.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { Sighting } from '../../policy/facts.ts';

/** How many frames may wait for `<inv` to prove harmless before the rest of the reply is held with them. */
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
  /** What was kept has gone, and any decoded chunk follows it unread. */
  | 'released'
  | 'refused';

export interface HoldOptions {
  readonly state: 'tee' | 'opaque' | 'filtering' | 'buffering';
  /** Keep back everything from the first tool call on. */
  readonly holdsCalls: boolean;
  /** Drop the usage chunk that the proxy asked for and the client did not. */
  readonly stripsUsage: boolean;
  /** A frame that shows something which this rejects is held like a call. */
  readonly admits: (sighting: Sighting) => boolean;
}

/** The one owner of a reply's bytes between the upstream and the client. Each method returns those that may go on. */
export class Hold {
  readonly reader: ReplyReader;
  #state: HoldState;
  readonly #options: HoldOptions;
  readonly #held = new ByteQueue();
  /** The frames in `#held` while they only may begin a call. */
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

  /** A compressed document counts as it came and as it inflates, whichever is more. */
  get heldBytes(): number {
    if (this.#state === 'buffering') return Math.max(this.#held.length, this.#unframed);
    return this.#isFraming() ? this.#held.length + this.#unframed : 0;
  }

  /** Whether the client could take an event of ours after what it has had. */
  get canAppend(): boolean {
    if (this.reader.hasSentEnd) return true;
    // Some clients repair half a call and run it when its stream ends normally.
    if (this.#callSent) return false;
    return this.#state === 'tee' ? !this.reader.midEvent : this.#isFraming();
  }

  /** A chunk as the upstream sent it. */
  received(chunk: Buffer): Buffer | undefined {
    if (this.#state === 'buffering') this.#held.add(chunk);
    return this.isPassing ? chunk : undefined;
  }

  /** The same bytes, decoded. If our own code throws on them, they are kept, and `giveUp` lets them go. */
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

  /** No more will come. What is left is read, and held. */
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

  /** Everything that was kept, as it came. */
  release(): Buffer {
    if (this.#isFraming()) this.#keepUnframed(this.reader.partial.peek());
    if (!this.isPassing) this.#state = this.#state === 'buffering' ? 'opaque' : 'released';
    const ready = this.#takeOutgoing();
    return ready ? Buffer.concat([ready, this.#held.take()]) : this.#held.take();
  }

  /** Releases, and reads no further. */
  giveUp(): Buffer {
    if (this.#state === 'tee') this.#state = 'opaque';
    return this.release();
  }

  /** Drops what was kept, and ends the stream with the refusal or its error. Empty once the stream's own end has gone. */
  refuse(refusal: Refusal, error?: LocalReply): string {
    const ready = this.#takeOutgoing()?.toString() ?? '';
    const isOver = this.reader.hasSentEnd || this.#state === 'released' || this.#state === 'refused';
    this.#state = 'refused';
    this.#held.take();
    return isOver ? ready : ready + this.reader.ending(refusal, error);
  }

  /** Undefined where the reply has no place for one. */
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
