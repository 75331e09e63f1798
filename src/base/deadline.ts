/** The work's result, or undefined if it fails or takes too long. */
export function within<Result>(ms: number, work: Promise<Result>): Promise<Result | undefined> {
  return new Promise((resolve) => {
    // After a stall of the event loop, timers run before an answer that has long arrived. Let that in first.
    const timer = setTimeout(() => setImmediate(resolve, undefined), ms);
    const finish = (result?: Result): void => {
      clearTimeout(timer);
      resolve(result);
    };
    work.then(finish, () => finish());
  });
}
