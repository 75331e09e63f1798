import type { Timers } from '../base/deadline.ts';

/** A clock that tests can replace. Its timers do not keep the process alive. */
export interface Clock extends Timers {
  /** Whole milliseconds, never going back. */
  now(): number;
}

export const systemClock: Clock = {
  now: () => Math.floor(performance.now()),
  after(delayMs, run) {
    const timer = setTimeout(run, delayMs).unref();
    return () => clearTimeout(timer);
  },
};
