import { setImmediate as nextTurn } from 'node:timers/promises';

const LONGEST_TURN_MS = 20;

let lastTurn: Promise<void> = Promise.resolve();

/** Awaited before heavy work. Those who wait get a turn of the event loop each, so forty at once stall no more than one. */
export function ownTurn(): Promise<void> {
  lastTurn = lastTurn.then(() => nextTurn());
  return lastTurn;
}

/** For a loop of unknown cost. Awaited on each round, it lets other traffic through every few milliseconds. */
export function pacer(): () => Promise<void> | undefined {
  let since = performance.now();
  const pause = async (): Promise<void> => {
    await ownTurn();
    since = performance.now();
  };
  return () => (performance.now() - since > LONGEST_TURN_MS ? pause() : undefined);
}
