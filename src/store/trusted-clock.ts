import { DAY_MS, MINUTE_MS } from './sql/totals.ts';

const BELIEVED_AFTER_MS = 60 * MINUTE_MS;
const LONGEST_BELIEVED_ABSENCE_MS = 90 * DAY_MS;

/**
 * The clock that pruning uses. If the system clock jumps ahead, the new time is trusted only after an hour, so that a
 * wrong clock does not delete history.
 */
export class TrustedClock {
  /** The system clock minus the monotonic clock. */
  #offset = Date.now() - performance.now();
  #aheadSince: number | undefined;
  #hasStarted = false;

  /**
   * If the ledger was last used very long ago, the system clock may be wrong, so this clock starts from that last use.
   * Only the first call counts.
   */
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
