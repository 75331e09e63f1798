import { asList, isObject } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { Asked, Decoder, Protocol, ReplySoFar, Writer } from '../protocol.ts';
import type { ReadOptions, ReplyFacts, ReplyReader } from '../types.ts';
import { ByteQueue } from './bytes.ts';
import { type Frame, Framer } from './framer.ts';
import { Markup } from './markup.ts';
import { Tally } from './tally.ts';

/** Broken JSON that a more lenient parser than ours might still find a call in. */
const HINT_OF_CALL = /call|tool|arguments|partial_json|\\u00[4-7]/i;
/** How many frames may wait for `<inv` to prove harmless before the rest of the reply is held with them. */
const MAX_WAITING_FRAMES = 256;

type Flow =
  /** Each chunk goes on as it came. */
  | 'chunks'
  /** Each frame goes on once it has been read. */
  | 'frames'
  | 'held'
  /** The held bytes have gone, unseen by the writer, and each chunk follows them. */
  | 'released'
  | 'refused';

/** Decides, frame by frame, what the client gets now. The dialect's decoder reads, and its writer ends the stream. */
export class Reader implements ReplyReader {
  skipped = false;
  endsInsideEvent = false;
  readonly #protocol: Protocol;
  readonly #asked: Asked;
  readonly #options: ReadOptions;
  readonly #tally: Tally;
  readonly #decoder: Decoder;
  readonly #writer: Writer;
  readonly #framer = new Framer((frame) => this.#onFrame(frame));
  readonly #held = new ByteQueue();
  /** The frames in `#held` while they only may begin markup. */
  #waiting: Frame[] = [];
  #outgoing: Buffer[] = [];
  #flow: Flow;
  #admittedModel: string | undefined;
  #rejectedModel: string | undefined;
  #callSent = false;
  #ended = false;

  constructor(protocol: Protocol, asked: Asked, options: ReadOptions) {
    this.#protocol = protocol;
    this.#asked = asked;
    this.#options = options;
    this.#tally = new Tally(options.markup ? new Markup() : undefined);
    this.#decoder = protocol.decoder(this.#tally);
    this.#writer = protocol.writer(asked);
    this.#flow = options.hold || options.stripUsage ? 'frames' : 'chunks';
  }

  /** A rejected name stands, whatever later events say. */
  get servedModel(): string | undefined {
    return this.#rejectedModel ?? this.#tally.model;
  }

  get heldBytes(): number {
    return this.#isFiltering() ? this.#held.length + this.#framer.partial.length : 0;
  }

  get unreadable(): boolean {
    return this.#tally.unreadable;
  }

  get midEvent(): boolean {
    if (this.#writer.ended) return false;
    // Some clients repair half a call and run it when its stream ends normally.
    if (this.#callSent || this.#flow === 'released') return true;
    if (this.#flow === 'chunks') return this.#framer.midFrame || (!!this.#framer.framing && !this.#isStream());
    return false;
  }

  push(chunk: Buffer): Buffer | undefined {
    this.#framer.push(chunk);
    if (this.#flow === 'chunks' || this.#flow === 'released') return chunk;
    const outgoing = this.#outgoing;
    this.#outgoing = [];
    return outgoing.length > 1 ? Buffer.concat(outgoing) : outgoing[0];
  }

  end(): void {
    this.#ended = true;
    this.#framer.end();
  }

  facts(): ReplyFacts {
    const { id, stored, text, state, markup } = this.#tally;
    const calls = [...this.#decoder.calls(), ...(markup?.calls() ?? [])];
    return {
      id: stored ? id : undefined,
      servedModel: this.servedModel,
      text,
      calls: calls.filter((call) => call.name !== '' || call.arguments !== ''),
      usage: this.#tally.usage(this.#asked.inputEstimate),
      state,
    };
  }

  release(): Buffer {
    if (this.#isFiltering()) {
      this.#held.add(this.#framer.partial.peek());
      this.#flow = 'released';
    }
    return this.#held.take();
  }

  refuse(refusal: Refusal): string {
    const isOver = this.#writer.ended || this.#flow === 'released' || this.#flow === 'refused';
    this.#flow = 'refused';
    this.#held.take();
    if (isOver) return '';
    if (this.#asked.stream) return this.#writer.ending(refusal, this.#soFar());
    return JSON.stringify(this.#writer.document(refusal, this.#soFar()));
  }

  keepAlive(): string | undefined {
    const hasPlace = this.#isStream() && !this.#writer.ended && !this.midEvent && this.#flow !== 'refused';
    return hasPlace ? this.#writer.keepAlive(this.#soFar()) : undefined;
  }

  #onFrame(frame: Frame): void {
    this.#read(frame);
    if (this.#flow === 'chunks') this.#noteSent(frame);
    if (!this.#isFiltering()) return;
    if (this.#options.stripUsage && this.#isStream() && isUsageOnly(frame)) return;

    if (this.#ended || (this.#options.hold && this.#mustHold())) this.#flow = 'held';
    if (this.#flow === 'held') {
      this.#held.add(frame.bytes);
    } else if (this.#options.hold && this.#tally.markup?.state === 'possible') {
      this.#held.add(frame.bytes);
      this.#waiting.push(frame);
    } else {
      if (this.#waiting.length > 0) {
        this.#outgoing.push(this.#held.take());
        for (const waiting of this.#waiting.splice(0)) this.#noteSent(waiting);
      }
      this.#outgoing.push(frame.bytes);
      this.#noteSent(frame);
    }
  }

  #read({ bytes, events, garbled, oversized }: Frame): void {
    this.skipped ||= oversized === true;
    // Blank lines and comments are whole wherever they stop.
    if (this.#ended && events.length === 0) this.endsInsideEvent = /^\s*[^\s:]/.test(bytes.toString('latin1', 0, 64));
    if (oversized) this.#tally.countOutput(bytes.length);
    if (oversized || (garbled?.includes('{') && (this.#options.markup || HINT_OF_CALL.test(garbled)))) {
      this.#tally.giveUp();
    }
    for (const event of events) {
      try {
        if (event.error) this.#tally.fail();
        this.#decoder.read(event);
      } catch {
        // Arguments can be nested too deeply to be written out again.
        this.#tally.giveUp();
      }
      if (this.#options.hold) this.#checkModel();
    }
  }

  #checkModel(): void {
    const { model } = this.#tally;
    if (model === undefined || model === this.#admittedModel || this.#rejectedModel !== undefined) return;
    if (this.#options.admitsModel?.(model) === false) this.#rejectedModel = model;
    else this.#admittedModel = model;
  }

  #mustHold(): boolean {
    if (this.#tally.callSeen || this.#rejectedModel !== undefined) return true;
    return !this.#isStream() || this.#waiting.length === MAX_WAITING_FRAMES;
  }

  #noteSent(frame: Frame): void {
    this.#callSent ||= this.#tally.callSeen;
    for (const event of frame.events) this.#writer.sent(event, frame.bytes.length);
  }

  #isFiltering(): boolean {
    return this.#flow === 'frames' || this.#flow === 'held';
  }

  /** The client expects a stream, and the reply is one of the kind that it expects. */
  #isStream(): boolean {
    return this.#asked.stream && this.#framer.framing === this.#protocol.framing;
  }

  #soFar(): ReplySoFar {
    const usage = this.#tally.usage(this.#asked.inputEstimate);
    return { id: this.#tally.id, model: this.#admittedModel ?? this.#asked.model, usage };
  }
}

function isUsageOnly({ events: [event, another] }: Frame): boolean {
  if (!event || another) return false;
  return isObject(event.usage) && asList(event.choices).length === 0 && !event.error;
}
