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

/** Settles as the work does, or with undefined once the time has passed. The work goes on all the same. */
export function within<Result>(
  ms: number,
  work: Promise<Result> | undefined,
  timers = REAL_TIMERS,
): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    // After a stall of the event loop, timers run before an answer that has long arrived. Let that in first.
    const cancel = timers.after(Math.max(0, ms), () => setImmediate(resolve, undefined));
    Promise.resolve(work).then(resolve, reject).then(cancel);
  });
}
