import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Failure } from '../../base/failure.ts';
import { errorFor } from '../../dialects/index.ts';
import type { LocalReply } from '../../dialects/types.ts';
import { flowInTurns } from '../body/in-turns.ts';
import { isPagesHost, pageAddress, sandbox } from './pages.ts';

const LINGER_MS = 5000;

/** The answer to one request, written straight to its socket. */
export class ClientReply {
  readonly raw: ServerResponse;
  /** The proxy's own headers, which are added to whatever is sent. */
  readonly headers: OutgoingHttpHeaders = {};
  readonly #route: string;
  readonly #onFailure: (failure: Failure) => void;
  #hasLength = false;

  /** The route decides the shape of an error. */
  constructor(raw: ServerResponse, route: string, onFailure: (failure: Failure) => void) {
    this.#onFailure = onFailure;
    this.raw = raw;
    this.#route = route;
  }

  /** The client has left, or the answer is complete. */
  get isOver(): boolean {
    return this.raw.destroyed || this.raw.writableEnded;
  }

  start(status: number, { 'content-length': length, ...headers }: OutgoingHttpHeaders): void {
    const vary = headers.vary && this.headers.vary ? `${headers.vary}, ${this.headers.vary}` : undefined;
    Object.assign(headers, this.headers, vary && { vary });
    const isMoved = this.#keepFromConsole(status, headers);
    this.#hasLength = length !== undefined;
    // Set this last, because Node corrupts a non-ASCII `Content-Disposition` that follows it.
    if (this.#hasLength) headers['content-length'] = length;
    this.raw.writeHead(isMoved ? 307 : status, headers);
    // A stream's first event may be minutes away, so send its headers at once. `flushHeaders` would encode their values
    // a second time. With a known length, the headers can share a packet with the body.
    if (!this.#hasLength) this.raw.write('', 'latin1');
  }

  /** Sandboxes the reply unless it is for the pages' host. Returns true if it redirects a browser there. */
  #keepFromConsole(status: number, headers: OutgoingHttpHeaders): boolean {
    // Fastify keeps the URL that the client sent in `originalUrl`.
    const { headers: asked, method, originalUrl = '/' }: IncomingMessage & { originalUrl?: string } = this.raw.req;
    if (isPagesHost(asked.host)) return false;
    sandbox(headers);
    const location = status === 200 && method === 'GET' ? pageAddress(originalUrl, asked, headers) : undefined;
    if (location) Object.assign(headers, { location, 'cache-control': 'no-store' });
    return location !== undefined;
  }

  send({ status, contentType, body }: LocalReply): void {
    if (this.isOver) return;
    this.start(status, { 'content-type': contentType, 'content-length': Buffer.byteLength(body) });
    this.end(body);
  }

  /** Ends the reply. The rest of an unfinished upload is read and dropped for a while, or the client would lose the answer. */
  end(last = ''): void {
    const { raw } = this;
    const request = raw.req;
    if (!request.complete) {
      flowInTurns(request.unpipe());
      setTimeout(() => request.complete || request.socket.destroy(), LINGER_MS).unref();
    }
    if (request.complete || raw.shouldKeepAlive || !this.#hasLength) {
      raw.end(last);
      return;
    }
    // Ending the response would close the connection, so wait for the upload. The length tells the client that the
    // answer is whole.
    raw.write(last);
    request.once('end', () => raw.end());
  }

  fail(failure: Failure): void {
    const { status, code, message, headers } = failure;
    this.#onFailure(failure);
    Object.assign(this.headers, headers);
    if (this.raw.headersSent) this.breakOff();
    else this.send(errorFor(this.#route, status, code, message));
  }

  /** Delivers what was written, then ends the transfer in a way that no client can take for a clean end. */
  breakOff(): void {
    const { socket } = this.raw;
    if (this.isOver) return;
    if (!socket) {
      this.raw.destroy();
      return;
    }
    const isDelimited = this.raw.chunkedEncoding || this.#hasLength;
    const hangUp = (): void => void (isDelimited ? socket.destroy() : socket.resetAndDestroy());
    socket.setTimeout(LINGER_MS, hangUp);
    socket.write('', hangUp);
  }
}
