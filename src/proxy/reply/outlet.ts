import type { OutgoingHttpHeaders } from 'node:http';
import type { LocalReply } from '../../dialects/types.ts';
import type { Refusal } from '../../policy/decision.ts';
import { isEventStream } from '../upstream/headers.ts';
import type { ClientReply } from './client-reply.ts';
import type { Hold } from './hold.ts';

/** Agents give up after 240 s without an event, and load balancers often after 60 s. */
const KEEP_ALIVE_MS = 10_000;
/** How long a held document waits before keep-alives begin. Until then it can be sent unchanged, with its own headers. */
const DOCUMENT_QUIET_MS = 30_000;

interface Head {
  readonly status: number;
  readonly headers: OutgoingHttpHeaders;
}

/** Writes to the client what a hold lets through, with headers that match those bytes. */
export class Outlet {
  /** The client has yet to take what was written. */
  isStalled = false;
  readonly #client: ClientReply;
  readonly #hold: Hold;
  readonly #head: Head;
  readonly #stallMs: number;
  readonly #onDrain: () => void;
  #sent = 0;
  #lastWriteAt = 0;
  #keepAlive: NodeJS.Timeout | undefined;

  /** `stallMs` is how long the client may read nothing. */
  constructor(client: ClientReply, hold: Hold, head: Head, stallMs: number, onDrain: () => void) {
    this.#client = client;
    this.#hold = hold;
    this.#head = head;
    this.#stallMs = stallMs;
    this.#onDrain = onDrain;
  }

  /** The client has been sent the whole of a reply of known length. */
  get hasSentAll(): boolean {
    return this.#hold.isPassing && this.#sent === Number(this.#head.headers['content-length']);
  }

  get hasSentBody(): boolean {
    return this.#sent > 0;
  }

  /** Whether a refusal can still be appended to the body that the client has received. */
  get canAppend(): boolean {
    const { headers } = this.#head;
    const isPlainStream = isEventStream(headers) && !headers['content-length'] && !headers['content-encoding'];
    return this.#hold.canAppend && (isPlainStream || !this.#hold.isPassing);
  }

  /** Sends the head, unless the reply is a document that may yet be replaced. */
  begin(): void {
    if (this.#hold.isPassing || isEventStream(this.#head.headers)) this.#sendHead();
  }

  /** False if the client is behind. `onDrain` is called when it has caught up. */
  write(bytes: Buffer | string): boolean {
    const { raw } = this.#client;
    if (!raw.headersSent) this.#sendHead();
    this.#sent += bytes.length;
    this.#lastWriteAt = Date.now();
    if (raw.write(bytes) || this.hasSentAll || raw.destroyed) return true;
    if (this.isStalled) return false;
    this.isStalled = true;
    raw.setTimeout(this.#stallMs).once('drain', () => {
      // A client that has caught up may wait as long as the model takes.
      raw.setTimeout(0);
      this.isStalled = false;
      this.#onDrain();
    });
    return false;
  }

  /** Sends keep-alive events while bytes are held, until the reply ends. */
  keepAlive(): void {
    const { raw } = this.#client;
    if (this.#keepAlive || !raw.headersSent || raw.closed) return;
    this.#keepAlive = setInterval(() => {
      const isQuiet = Date.now() - this.#lastWriteAt >= KEEP_ALIVE_MS / 2 && !this.#client.isOver;
      const event = isQuiet && this.#hold.heldBytes > 0 ? this.#hold.keepAlive() : undefined;
      if (event) this.write(event);
    }, KEEP_ALIVE_MS);
    raw.once('close', () => clearInterval(this.#keepAlive));
  }

  /**
   * Keeps the client connected through a wait of minutes, even if it has no headers yet. JSON allows spaces before a
   * document.
   */
  keepWaiting(): void {
    const { raw } = this.#client;
    const begin = setTimeout(() => {
      const event = raw.headersSent || this.#client.isOver ? undefined : this.#hold.keepAlive();
      if (event) this.write(event);
      this.keepAlive();
    }, DOCUMENT_QUIET_MS);
    raw.once('close', () => clearTimeout(begin));
    this.keepAlive();
  }

  /** Ends the reply with whatever was held. */
  release(): void {
    const { raw } = this.#client;
    if (this.#client.isOver) return;
    const held = this.#hold.release();
    if (!raw.headersSent) this.#sendHead(held.length);
    raw.end(held.length > 0 ? held : undefined);
    if (raw.writableLength > 0) raw.setTimeout(this.#stallMs);
  }

  refuse(refusal: Refusal, error?: LocalReply): void {
    this.#client.raw.end(this.#hold.refuse(refusal, error));
  }

  #sendHead(length?: number): void {
    const { status, headers } = this.#head;
    const { 'content-length': _length, 'content-encoding': _encoding, ...decoded } = headers;
    const fitting = this.#hold.isPassing ? headers : decoded;
    this.#client.start(status, length === undefined ? fitting : { ...fitting, 'content-length': length });
  }
}
