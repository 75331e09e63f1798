export interface Timers {
  /** Returns a function that cancels. */
  after(delayMs: number, run: () => void): () => void;
}

const REAL_TIMERS: Timers = {
  after(delayMs, run) {
    const timer = setTimeout(run, delayMs);
    return () => clearTimeout(timer);
  },
};

/** Settles as `work` does, or resolves to undefined after `ms`. The work is not cancelled. */
export function within<Result>(
  ms: number,
  work: Promise<Result> | undefined,
  timers = REAL_TIMERS,
): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    // After the event loop has stalled, timers run before I/O that is already waiting. `setImmediate` lets it go first.
    const cancel = timers.after(Math.max(0, ms), () => setImmediate(resolve, undefined));
    Promise.resolve(work).then(resolve, reject).then(cancel);
  });
}
