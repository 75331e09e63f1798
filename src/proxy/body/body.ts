import type { IncomingMessage, ServerResponse } from 'node:http';
import { Failure, tooLarge } from '../../base/failure.ts';
import { ownTurn } from '../../base/pace.ts';
import { abridged, type BodyText } from '../../dialects/request/abridge.ts';
import { decoderFor, encodingOf } from './encoding.ts';
import { freeChunks } from './free-chunks.ts';
import { flowInTurns } from './in-turns.ts';
import { busy, MemoryBudget } from './memory-budget.ts';

export interface ReceivedBody {
  /** What is forwarded. */
  readonly raw: Buffer;
  /** What is read. Undefined if the content encoding is unknown or the data broken. */
  readonly decoded: BodyText | undefined;
  readonly isEncoded?: true;
}

export const NO_BODY: ReceivedBody = { raw: Buffer.alloc(0), decoded: Buffer.alloc(0) };
export const LARGE_BYTES = 1024 * 1024;
const SLOW_CHECK_MS = 10_000;
const LEAST_BYTES_PER_CHECK = 10_000;
/** Each piece is an object in memory, however few bytes it holds. */
const MOST_PIECES = 250_000;
const PIECE_OVERHEAD = 256;
const INFLATED_AT_A_TIME = 256 * 1024;
const LONGEST_WAIT_TO_INFLATE_MS = 5000;

/** Reads request bodies whole, under a limit for each and a bound on all of them together. */
export class BodyReader {
  readonly memory: MemoryBudget;
  readonly #limit: number;
  /** One body is inflated at a time, since a decoder fills up to 16 MB of its own before it gives any. */
  #inflating: Promise<unknown> = Promise.resolve();

  constructor(limit: number) {
    this.#limit = limit;
    this.memory = new MemoryBudget(limit);
  }

  async read(request: IncomingMessage, response: ServerResponse): Promise<ReceivedBody> {
    if (Number(request.headers['content-length']) > this.#limit) throw tooLarge(this.#limit);
    const reserve = this.memory.reserveFor(response);
    const collector = (): Collector => {
      const chunks: Uint8Array[] = [];
      let size = 0;
      return {
        add: (chunk) => {
          size += chunk.length;
          if (size > this.#limit) throw tooLarge(this.#limit);
          if (response.closed) throw brokeOff();
          if (chunks.length === MOST_PIECES) throw inCrumbs();
          reserve(Math.max(chunk.length, PIECE_OVERHEAD));
          chunks.push(chunk);
        },
        whole: async (onCopied) => {
          if (chunks.length === 1 && chunks[0] instanceof Buffer) return chunks[0];
          if (size > LARGE_BYTES) await ownTurn();
          const copied = chunks.splice(0);
          const whole = Buffer.concat(copied, size);
          onCopied?.(copied);
          return whole;
        },
      };
    };

    const raw = await receive(request, collector());
    const encoding = encodingOf(request.headers['content-encoding']);
    if (!encoding) return { raw, decoded: raw.length > LARGE_BYTES ? await this.#textOf(raw) : raw };
    const deadline = Date.now() + LONGEST_WAIT_TO_INFLATE_MS;
    const decoded = this.#inflating.then(() => {
      if (Date.now() > deadline) throw busy();
      return this.#inflate(raw, encoding, collector());
    });
    this.#inflating = Promise.allSettled([decoded]).then(() => {});
    const inflated = await decoded;
    return { raw, decoded: inflated && (await this.#textOf(inflated)), isEncoded: true };
  }

  async #textOf(bytes: Buffer): Promise<BodyText> {
    const text = await abridged(bytes);
    if (bytes.length > LARGE_BYTES) await ownTurn();
    return text;
  }

  async #inflate(raw: Buffer, encoding: string, collector: Collector): Promise<Buffer | undefined> {
    try {
      if (encoding === 'zstd') {
        const inflated = await (await import('./zstd.ts')).inflateZstd(raw, this.#limit);
        if (inflated) collector.add(inflated);
        return inflated;
      }
      const chunks: AsyncIterable<Uint8Array> | undefined = decoderFor(encoding, INFLATED_AT_A_TIME)?.end(raw);
      if (!chunks) return undefined;
      for await (const chunk of chunks) collector.add(chunk);
      return collector.whole();
    } catch (error) {
      if (error instanceof Failure) throw error;
      return undefined;
    }
  }
}

interface Collector {
  /** Throws a Failure once there is too much. */
  add(chunk: Uint8Array): void;
  whole(onCopied?: (chunks: readonly Uint8Array[]) => void): Promise<Buffer>;
}

function receive(request: IncomingMessage, collector: Collector): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let sinceCheck = 0;
    const pace = setInterval(() => {
      if (sinceCheck < LEAST_BYTES_PER_CHECK) fail(tooSlow());
      sinceCheck = 0;
    }, SLOW_CHECK_MS);
    const onData = (chunk: Buffer): void => {
      sinceCheck += chunk.length;
      try {
        collector.add(chunk);
      } catch (failure) {
        fail(failure);
      }
    };
    const onEnd = (): void => {
      stop();
      resolve(collector.whole(freeChunks));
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

function brokeOff(): Failure {
  return new Failure(400, 'request_incomplete', 'The request broke off before its body was whole.');
}

function tooSlow(): Failure {
  return new Failure(408, 'request_too_slow', 'The request body arrived at under 1 KB a second. Check the connection.');
}

function inCrumbs(): Failure {
  return new Failure(400, 'request_fragmented', 'The request body came in too many tiny chunks. Send larger ones.');
}
