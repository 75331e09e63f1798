import type { IncomingMessage, ServerResponse } from 'node:http';
import { Failure, tooLarge } from '../../base/failure.ts';
import { ownTurn } from '../../base/pace.ts';
import { encodingOf, inflate } from './encoding.ts';
import { freeChunks } from './free-chunks.ts';
import { flowInTurns } from './in-turns.ts';
import { busy, MemoryBudget, type Reserve } from './memory-budget.ts';

export interface ReceivedBody {
  /** The bytes as they arrived, which are forwarded. */
  readonly raw: Buffer;
  /** The decompressed bytes, which are parsed. Undefined if the content encoding is unknown or the data is broken. */
  readonly decoded: Buffer | undefined;
  readonly isEncoded?: true;
}

export const NO_BODY: ReceivedBody = { raw: Buffer.alloc(0), decoded: Buffer.alloc(0) };
/** Work on more bytes than this waits for a turn of the event loop, so that other traffic can go in between. */
export const LARGE_BYTES = 1024 * 1024;
const SLOW_CHECK_MS = 10_000;
const LEAST_BYTES_PER_CHECK = 10_000;
/** Each piece is an object in memory, however few bytes it holds. */
const MOST_PIECES = 250_000;
const PIECE_OVERHEAD = 256;
const LONGEST_WAIT_TO_INFLATE_MS = 5000;

/** Reads request bodies whole, under a limit for each and a bound on all of them together. */
export class BodyReader {
  readonly memory: MemoryBudget;
  readonly #limit: number;
  /** Bodies are decompressed one at a time, because the result counts against the memory budget only once it is complete. */
  #inflating: Promise<unknown> = Promise.resolve();

  constructor(limit: number) {
    this.#limit = limit;
    this.memory = new MemoryBudget(limit);
  }

  async read(request: IncomingMessage, response: ServerResponse): Promise<ReceivedBody> {
    if (Number(request.headers['content-length']) > this.#limit) throw tooLarge(this.#limit);
    const reserve = this.memory.reserveFor(response);
    const raw = await receive(request, this.#limit, reserve);
    if (raw.length > LARGE_BYTES) await ownTurn();
    const encoding = encodingOf(request.headers['content-encoding']);
    if (!encoding) return { raw, decoded: raw };

    const deadline = Date.now() + LONGEST_WAIT_TO_INFLATE_MS;
    const inflating = this.#inflating.then(async () => {
      await ownTurn();
      if (Date.now() > deadline) throw busy();
      if (response.closed) throw brokeOff();
      const inflated = await inflate(raw, encoding, this.#limit);
      reserve(inflated?.length ?? 0);
      return inflated;
    });
    this.#inflating = Promise.allSettled([inflating]).then(() => {});
    return { raw, decoded: await inflating, isEncoded: true };
  }
}

function receive(request: IncomingMessage, limit: number, reserve: Reserve): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let sizeAtCheck = 0;
    const pace = setInterval(() => {
      if (size - sizeAtCheck < LEAST_BYTES_PER_CHECK) fail(tooSlow());
      sizeAtCheck = size;
    }, SLOW_CHECK_MS);
    const onData = (chunk: Buffer): void => {
      size += chunk.length;
      try {
        if (size > limit) throw tooLarge(limit);
        if (chunks.length === MOST_PIECES) throw tooFragmented();
        reserve(Math.max(chunk.length, PIECE_OVERHEAD));
        chunks.push(chunk);
      } catch (failure) {
        fail(failure);
      }
    };
    const onEnd = (): void => {
      stop();
      resolve(size > LARGE_BYTES ? ownTurn().then(() => joined(chunks)) : joined(chunks));
    };
    const onClose = (): void => fail(brokeOff());
    const fail = (failure: unknown): void => {
      stop();
      reject(failure);
    };
    const stop = (): void => {
      clearInterval(pace);
      request.off('data', onData).off('end', onEnd).off('close', onClose);
    };
    flowInTurns(request.on('data', onData).on('end', onEnd).on('close', onClose));
  });
}

function joined(chunks: readonly Buffer[]): Buffer {
  if (chunks.length === 1 && chunks[0]) return chunks[0];
  const whole = Buffer.concat(chunks);
  freeChunks(chunks);
  return whole;
}

function brokeOff(): Failure {
  return new Failure(
    400,
    'request_incomplete',
    'The connection closed before the request body was complete. Send it again.',
  );
}

function tooSlow(): Failure {
  return new Failure(408, 'request_too_slow', 'The request body arrived at under 1 KB a second. Check the connection.');
}

function tooFragmented(): Failure {
  return new Failure(400, 'request_fragmented', 'The request body came in too many tiny chunks. Send larger ones.');
}
