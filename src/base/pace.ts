import { setImmediate as nextTurn } from 'node:timers/promises';

const LONGEST_TURN_MS = 20;

let lastTurn: Promise<void> = Promise.resolve();

/**
 * Await this before heavy work. Each caller resumes in its own turn of the event loop, so their stalls do not add up.
 */
export function ownTurn(): Promise<void> {
  lastTurn = lastTurn.then(() => nextTurn());
  return lastTurn;
}

/** Returns a function to await in each iteration of a long loop. It yields to other requests every 20 ms. */
export function pacer(): () => Promise<void> | undefined {
  let since = performance.now();
  const pause = async (): Promise<void> => {
    await ownTurn();
    since = performance.now();
  };
  return () => (performance.now() - since > LONGEST_TURN_MS ? pause() : undefined);
}
