/** Time as this folder sees it, so that tests can move it by hand. */
export interface Clock {
  /** Whole milliseconds, never going back. */
  now(): number;
  /** Returns a function that cancels. The timer does not keep the process alive. */
  after(delayMs: number, run: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Math.floor(performance.now()),
  after(delayMs, run) {
    const timer = setTimeout(run, delayMs).unref();
    return () => clearTimeout(timer);
  },
};

/** Waits for the work, which must not reject, or for the time to pass. */
export async function within(clock: Clock, limitMs: number, work: Promise<unknown>): Promise<void> {
  let cancel = (): void => {};
  const expiry = new Promise<void>((resolve) => {
    cancel = clock.after(limitMs, resolve);
  });
  await Promise.race([work, expiry]);
  cancel();
}
