import { asList, isObject, type Json } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { ReplyFacts, Sighting, Usage } from '../../policy/facts.ts';
import type { Replaced } from '../stand-in/index.ts';
import type { TextForm } from '../text/form.ts';
import { TextScanner } from '../text/scanner.ts';
import type { Asked, Decoder, Dialect, LocalReply, Note, ReplySoFar, Writer } from '../types.ts';
import { DocumentCollector } from './document.ts';
import { type Frame, Framer } from './framer.ts';
import { Tally } from './tally.ts';
import { totalUsage } from './usage.ts';

/** Broken JSON that a more lenient parser than ours might still find a call in. */
const HINT_OF_CALL = /call|tool|arguments|partial_json|\\u00[4-7]/i;

export interface ReadOptions {
  /** Each frame, once it has been read. */
  readonly onFrame?: (frame: Frame) => void;
  /** Each time the reply names another model than it did last, or a stream repeats itself for longer. Before `onFrame`. */
  readonly onSighting?: (sighting: Sighting) => void;
}

/**
 * Reads one reply from its decoded bytes, however they are cut, and says what it finds. It keeps nothing back from
 * the client, but is told what was sent, so as to write an ending that fits. Nothing that a server sends makes it throw.
 */
export class ReplyReader {
  /** Part of the reply was too large to read, and its end may have been in that part. */
  skipped = false;
  /** After `end`: the last bytes were only the start of an event. */
  endsInsideEvent = false;
  readonly #asked: Asked;
  readonly #options: ReadOptions;
  readonly #tally: Tally;
  readonly #decoder: Decoder;
  readonly #dialect: Dialect;
  readonly #framer: Framer | DocumentCollector;
  /** Follows what a stream's client has been sent. An unstreamed reply needs none. */
  readonly #writer: Writer | undefined;
  #modelSent: string | undefined;
  #textSent = 0;
  #firstCall: Json | undefined;
  #ended = false;

  constructor(dialect: Dialect, asked: Asked, forms: readonly TextForm[], options: ReadOptions) {
    const onFrame = (frame: Frame): void => this.#read(frame);
    this.#framer = asked.stream ? new Framer(onFrame, asked.framing) : new DocumentCollector(onFrame);
    this.#dialect = dialect;
    this.#asked = asked;
    this.#options = options;
    this.#tally = new Tally(forms.length > 0 ? new TextScanner(forms) : undefined);
    this.#decoder = dialect.decoder(this.#tally);
    this.#writer = asked.stream ? dialect.writer(asked) : undefined;
  }

  /** `possible`: the text ends in what may become a call, such as `<inv`. */
  get call(): 'absent' | 'possible' | 'present' {
    return this.#tally.callSeen ? 'present' : (this.#tally.scanner?.state ?? 'absent');
  }

  /** Something that may be a call could not be read, or was too large to. */
  get unreadable(): boolean {
    return this.#tally.unreadable;
  }

  /** The client expects a stream, and the reply is one of the kind that it expects. */
  get isStream(): boolean {
    return this.#asked.stream && this.#framer.framing === this.#asked.framing;
  }

  /** The start of a frame that has not ended yet. */
  get partial(): Framer['partial'] {
    return this.#framer.partial;
  }

  /** The bytes so far stop inside an event, or are a document. */
  get midEvent(): boolean {
    return this.#framer.midFrame || (!!this.#framer.framing && !this.isStream);
  }

  /** The stream's own last event has gone to the client. */
  get hasSentEnd(): boolean {
    return this.#writer?.ended ?? false;
  }

  get usage(): Usage {
    return this.#tally.usage(this.#asked.inputEstimate);
  }

  push(chunk: Buffer): void {
    this.#framer.push(chunk);
  }

  /** No more will come: reads whatever is left. */
  end(): void {
    this.#ended = true;
    this.#framer.end();
  }

  facts(): ReplyFacts {
    const { id, model, text, hasMedia, state, scanner } = this.#tally;
    const bill = this.#tally.bill(this.#asked.inputEstimate);
    const calls = [...this.#decoder.calls(), ...(scanner?.calls() ?? [])];
    return {
      id: this.#asked.isStored ? id : undefined,
      servedModel: model,
      hasMedia,
      text,
      calls: calls.filter((call) => call.name !== '' || call.arguments !== ''),
      usage: totalUsage(bill),
      bill,
      state,
    };
  }

  isUsageOnly({ events: [event, another] }: Frame): boolean {
    if (!event || another || !this.isStream) return false;
    return isObject(event.usage) && asList(event.choices).length === 0 && !event.error;
  }

  noteSent(frame: Frame): void {
    this.#modelSent = this.#tally.model;
    this.#textSent = this.#tally.textLength;
    for (const event of frame.events) this.#writer?.sent(event, frame.bytes.length);
  }

  /** Whether the client can send back what it has had of the reply, if a refusal or this note ends it. */
  fits(note?: Note): boolean {
    return (this.#writer ?? this.#dialect.writer(this.#asked)).fits?.(this.soFar(), note) ?? true;
  }

  resultsSaying(text: string): Json[] {
    return this.#decoder.resultsSaying?.(text) ?? [];
  }

  /** Ends what the client has been sent: with the error if there is one, or else normally, with the refusal as text. */
  ending(refusal: Refusal, error?: LocalReply): string {
    if (error) return this.#writer?.failure(error.body, this.soFar()) ?? error.body;
    if (this.#writer) return this.#writer.ending(refusal, this.soFar());
    return JSON.stringify(this.#dialect.writer(this.#asked).document(refusal, this.soFar()));
  }

  /** What a stand-in for its calls must know of it. */
  asReplaced(): Replaced {
    const { text, textLength, scanner } = this.#tally;
    const written = scanner?.kept ?? '';
    const prose = text.slice(0, Math.max(this.#textSent, textLength - written.length));
    return { prose, sent: Math.min(this.#textSent, prose.length), written, calls: this.facts().calls };
  }

  /** What only keeps the client waiting. Undefined where the reply is not of the kind that was asked for. */
  keepAlive(): string | undefined {
    if (this.#writer) return this.isStream ? this.#writer.keepAlive(this.soFar()) : undefined;
    return this.#ended && this.#framer.framing !== 'sse' ? ' ' : undefined;
  }

  #read(frame: Frame): void {
    const { bytes, events, garbled, oversized } = frame;
    this.skipped ||= oversized === true;
    // Blank lines and comments are whole wherever they stop.
    if (this.#ended && events.length === 0) this.endsInsideEvent = /^\s*[^\s:]/.test(bytes.toString('latin1', 0, 64));
    if (oversized) this.#tally.countUnread(bytes.length);
    if (oversized || (garbled?.includes('{') && (this.#tally.scanner || HINT_OF_CALL.test(garbled)))) {
      this.#tally.giveUp();
    }
    for (const event of events) {
      const modelBefore = this.#tally.model;
      const repeatedBefore = this.#tally.repetition.longest;
      try {
        if (event.error) this.#tally.fail();
        this.#decoder.read(event);
      } catch (error) {
        // Arguments can be nested too deeply to be written out again.
        if (!(error instanceof RangeError)) throw error;
        this.#tally.giveUp();
      }
      const { model, repetition, callSeen } = this.#tally;
      if (callSeen) this.#firstCall ??= event;
      if (model !== undefined && model !== modelBefore) this.#options.onSighting?.({ servedModel: model });
      // A document has come to its end by itself, and is paid for.
      if (repetition.longest > repeatedBefore && this.isStream) {
        this.#options.onSighting?.({ repetition: repetition.longest });
      }
    }
    this.#options.onFrame?.(frame);
  }

  soFar(): ReplySoFar {
    const model = this.#modelSent ?? this.#asked.model;
    const { id, container } = this.#tally;
    return { id, model, usage: this.usage, firstCall: this.#firstCall, container };
  }
}
