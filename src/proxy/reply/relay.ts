import type { OutgoingHttpHeaders } from 'node:http';
import type { Transform } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { ReplyReader } from '../../dialects/types.ts';
import { decoderFor, encodingOf } from '../body/encoding.ts';
import { isEventStream } from '../upstream/headers.ts';
import type { ClientReply } from './client-reply.ts';

export interface RelayOptions {
  /** The client gets what the reader lets through, not the upstream's chunks as they come. */
  readonly edits: boolean;
  readonly expectsStream: boolean;
  /** How long a client may read nothing. */
  readonly stallMs: number;
  /** After each piece that the reader has read. */
  readonly onRead: () => void;
  /** The reader has had the last byte. */
  readonly onEnd: () => void;
  readonly onError: (error: unknown) => void;
}

/**
 * - `copy`: chunks go straight on, and the reader gets a copy.
 * - `edited`: the client gets what the reader lets through, decoded.
 * - `packed`: a compressed document waits whole, so that if it is allowed it goes on as it came.
 * - `blind`: an error, or an encoding that we cannot read. Chunks go straight on.
 */
export type Passage = 'copy' | 'edited' | 'packed' | 'blind';

/** Moves one reply from the upstream through a reader to the client, no faster than the client takes it. */
export class Relay {
  readonly passage: Passage;
  /** When the client last got part of the body. */
  lastWriteAt: number | undefined;
  readonly #source: Dispatcher.DispatchController;
  readonly #reader: ReplyReader;
  readonly #client: ClientReply;
  readonly #options: RelayOptions;
  readonly #decoder: Transform | undefined;
  readonly #head: { readonly status: number; readonly headers: OutgoingHttpHeaders };
  readonly #packed: Buffer[] = [];
  #isStalled = false;
  #received = 0;

  constructor(
    source: Dispatcher.DispatchController,
    head: { status: number; headers: OutgoingHttpHeaders },
    reader: ReplyReader,
    client: ClientReply,
    options: RelayOptions,
  ) {
    this.#source = source;
    this.#head = head;
    this.#reader = reader;
    this.#client = client;
    this.#options = options;

    const { status, headers } = head;
    const encoding = encodingOf(headers['content-encoding']);
    const isStream = isEventStream(headers) || (options.expectsStream && headers['content-length'] === undefined);
    this.#decoder = status < 300 && encoding ? decoderFor(encoding) : undefined;
    if (status >= 300 || (encoding && !this.#decoder)) this.passage = 'blind';
    else if (!options.edits) this.passage = 'copy';
    else this.passage = encoding && !isStream ? 'packed' : 'edited';

    this.#decoder
      ?.on('data', (bytes: Buffer) => this.#read(bytes))
      .on('drain', () => this.#resume())
      .on('end', () => this.#guarded(options.onEnd))
      // A copy that will not inflate is only unread: the client has the same bytes, and can judge them itself.
      .on('error', this.passage === 'copy' ? () => this.#giveUpCopy() : options.onError);
    if (this.passage === 'edited' && isEventStream(headers)) this.#beginEdited();
  }

  /** The client has been sent the whole of a reply of known length, though the reader may still be at its copy. */
  get hasSentAll(): boolean {
    return this.passage === 'copy' && this.#received === Number(this.#head.headers['content-length']);
  }

  /** A compressed reply counts as it came too, since it may inflate to nothing. */
  get heldBytes(): number {
    return Math.max(this.#reader.heldBytes, this.passage === 'packed' ? this.#received : 0);
  }

  /** Sends the head of a reply that goes on unedited. */
  begin(): void {
    if (this.passage === 'copy' || this.passage === 'blind') this.#client.start(this.#head.status, this.#head.headers);
  }

  push(chunk: Buffer): void {
    this.#received += chunk.length;
    if (this.passage === 'packed') this.#packed.push(chunk);
    else if (this.passage !== 'edited') this.write(chunk);
    if (this.passage === 'blind') return;
    if (!this.#decoder) this.#read(chunk);
    else if (!this.#decoder.destroyed && !this.#decoder.write(chunk)) this.#source.pause();
    if (this.passage === 'packed') this.#guarded(this.#options.onRead);
  }

  end(): void {
    if (this.#decoder && !this.#decoder.destroyed) this.#decoder.end();
    else this.#options.onEnd();
  }

  write(bytes: Buffer | string): void {
    const { raw } = this.#client;
    if (!raw.headersSent) this.#beginEdited();
    this.lastWriteAt = Date.now();
    if (raw.write(bytes) || this.hasSentAll) return;
    this.#source.pause();
    if (this.passage === 'edited') this.#decoder?.pause();
    if (this.#isStalled) return;
    this.#isStalled = true;
    raw.setTimeout(this.#options.stallMs).once('drain', () => {
      // A client that has caught up may wait as long as the model takes.
      raw.setTimeout(0);
      this.#isStalled = false;
      this.#resume();
    });
  }

  /** Ends the reply with whatever was held. */
  release(): void {
    const { raw } = this.#client;
    const held = this.passage === 'packed' ? Buffer.concat(this.#packed) : this.#reader.release();
    if (!raw.headersSent && this.passage === 'edited' && this.#decoder) this.#beginEdited();
    if (!raw.headersSent)
      this.#client.start(this.#head.status, { ...this.#head.headers, 'content-length': held.length });
    raw.end(held.length > 0 ? held : undefined);
    if (raw.writableLength > 0) raw.setTimeout(this.#options.stallMs);
  }

  destroy(): void {
    this.#decoder?.destroy();
  }

  #read(bytes: Buffer): void {
    this.#guarded(() => {
      const passed = this.#reader.push(bytes);
      if (passed?.length && this.passage === 'edited') this.write(passed);
      this.#options.onRead();
    });
  }

  /** What is thrown in a decoder's event would end the process. */
  #guarded(step: () => void): void {
    try {
      step();
    } catch (error) {
      this.#options.onError(error);
    }
  }

  #beginEdited(): void {
    const { 'content-length': _length, 'content-encoding': _encoding, ...headers } = this.#head.headers;
    this.#client.start(this.#head.status, headers);
  }

  #giveUpCopy(): void {
    if (this.#decoder?.writableEnded) this.#guarded(this.#options.onEnd);
    else this.#resume();
  }

  #resume(): void {
    if (this.#client.raw.writableNeedDrain && !this.hasSentAll) return;
    this.#decoder?.resume();
    if (!this.#decoder?.writableNeedDrain) this.#source.resume();
  }
}
