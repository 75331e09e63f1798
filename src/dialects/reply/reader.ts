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
  /** Called with each frame, once it has been read. */
  readonly onFrame?: (frame: Frame) => void;
  /** Called before `onFrame` when the reply names a different model, or when a stream's repetition grows. */
  readonly onSighting?: (sighting: Sighting) => void;
}

/**
 * Reads one reply from its decoded bytes, however they are chunked. It withholds nothing itself, but is told what the
 * client was sent, so that it can write a valid ending. Nothing that a server sends makes it throw.
 */
export class ReplyReader {
  /** Whether part of the reply was too large to read. The reply's end may have been in that part. */
  skipped = false;
  /** Set by `end` if the last bytes were an incomplete event. */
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

  /** Whether something that may be a call was malformed or too large to read. */
  get unreadable(): boolean {
    return this.#tally.unreadable;
  }

  /** Whether the client expects a stream, and the reply has the framing that it expects. */
  get isStream(): boolean {
    return this.#asked.stream && this.#framer.framing === this.#asked.framing;
  }

  /** The start of a frame that has not ended yet. */
  get partial(): Framer['partial'] {
    return this.#framer.partial;
  }

  /** Whether the bytes so far stop inside an event, or are a document. */
  get midEvent(): boolean {
    return this.#framer.midFrame || (!!this.#framer.framing && !this.isStream);
  }

  /** Whether the stream's own last event has been sent to the client. */
  get hasSentEnd(): boolean {
    return this.#writer?.ended ?? false;
  }

  get usage(): Usage {
    return this.#tally.usage(this.#asked.inputEstimate);
  }

  push(chunk: Buffer): void {
    this.#framer.push(chunk);
  }

  /** Reads whatever is left, once no more bytes will come. */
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

  /** Whether the provider would accept this reply back in a history, if a refusal or this note ended it. */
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

  /** The facts about this reply that are needed to write a stand-in for its calls. */
  asReplaced(): Replaced {
    const { text, textLength, scanner } = this.#tally;
    const written = scanner?.kept ?? '';
    const prose = text.slice(0, Math.max(this.#textSent, textLength - written.length));
    return { prose, sent: Math.min(this.#textSent, prose.length), written, calls: this.facts().calls };
  }

  /** Bytes that keep the connection alive and mean nothing. Undefined if the reply is not of the kind asked for. */
  keepAlive(): string | undefined {
    if (this.#writer) return this.isStream ? this.#writer.keepAlive(this.soFar()) : undefined;
    return this.#ended && this.#framer.framing !== 'sse' ? ' ' : undefined;
  }

  #read(frame: Frame): void {
    const { bytes, events, garbled, oversized } = frame;
    this.skipped ||= oversized === true;
    // A blank line or a comment is never an incomplete event.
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
      // Repetition matters only in a stream. A document has already ended and been paid for.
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
