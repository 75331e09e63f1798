import type { ServerResponse } from 'node:http';
import { totalmem } from 'node:os';
import { Failure } from '../../base/failure.ts';

const MOST_ROOM = 1024 ** 3;
const LEAST_ROOM = 16 * 1024 ** 2;
/** What the proxy needs for itself, with its threads and its garbage. */
const OWN_BYTES = 256 * 1024 ** 2;
/** A body is copied, then decoded and parsed, perhaps at two bytes a character. */
const MEMORY_PER_BYTE = 5;
/** Part of the memory is set aside for exchanges up to this size, so that a few huge ones cannot shut out all the others. */
const ORDINARY_BYTES = 1024 * 1024;

/** Reserves memory for more bytes, or throws a Failure. */
export type Reserve = (bytes: number) => void;

/** The memory that all request bodies and held replies may fill together. */
export class MemoryBudget {
  readonly #keptForOrdinary: number;
  #free: number;

  constructor(bodyLimit: number) {
    const memory = Math.min(process.constrainedMemory() || totalmem(), totalmem());
    const affordable = Math.max((memory - OWN_BYTES) / MEMORY_PER_BYTE, LEAST_ROOM);
    const room = Math.min(memory / 4, MOST_ROOM, affordable);
    this.#keptForOrdinary = room / 8;
    this.#free = Math.min(Math.max(room, 2 * bodyLimit + this.#keptForOrdinary), affordable);
  }

  /**
   * The memory is released when the response closes. If a reservation fails, it is released at once so that others can
   * finish.
   */
  reserveFor(response: ServerResponse): Reserve {
    let taken = 0;
    const giveBack = (): void => {
      this.#free += taken;
      taken = 0;
    };
    response.once('close', giveBack);
    return (bytes) => {
      if (response.closed) return;
      if (bytes > this.#free - (taken + bytes > ORDINARY_BYTES ? this.#keptForOrdinary : 0)) {
        giveBack();
        throw busy();
      }
      this.#free -= bytes;
      taken += bytes;
    };
  }
}

export function busy(): Failure {
  const message = 'The proxy is holding as many requests and replies as its memory allows. Try again shortly.';
  return new Failure(503, 'proxy_busy', message);
}
