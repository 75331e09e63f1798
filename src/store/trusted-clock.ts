import { DAY_MS, MINUTE_MS } from './sql/totals.ts';

const BELIEVED_AFTER_MS = 60 * MINUTE_MS;
const LONGEST_BELIEVED_ABSENCE_MS = 90 * DAY_MS;

/** The time by which history is deleted. A clock that has jumped ahead is believed only once it has stayed so for an hour. */
export class TrustedClock {
  /** Wall time less steady time. */
  #offset = Date.now() - performance.now();
  #aheadSince: number | undefined;
  #hasStarted = false;

  /** The clock may have been wrong since before the start. Only the first call counts. */
  startAfter(lastUsedAt: number | null): void {
    const isSuspect = lastUsedAt !== null && Date.now() - lastUsedAt > LONGEST_BELIEVED_ABSENCE_MS;
    if (isSuspect && !this.#hasStarted) this.#offset = lastUsedAt - performance.now();
    this.#hasStarted = true;
  }

  now(): number {
    const steady = performance.now();
    const offset = Date.now() - steady;
    this.#aheadSince = offset - this.#offset > MINUTE_MS ? (this.#aheadSince ?? steady) : undefined;
    if (steady - (this.#aheadSince ?? steady) > BELIEVED_AFTER_MS) this.#offset = offset;
    return Math.round(steady + Math.min(offset, this.#aheadSince === undefined ? offset : this.#offset));
  }
}
