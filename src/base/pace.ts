import { setImmediate as nextTurn } from 'node:timers/promises';

const LONGEST_TURN_MS = 20;

/** For a loop of unknown cost. Awaited on each round, it lets other traffic through every few milliseconds. */
export function pacer(): () => Promise<void> | undefined {
  let since = performance.now();
  const pause = async (): Promise<void> => {
    await nextTurn();
    since = performance.now();
  };
  return () => (performance.now() - since > LONGEST_TURN_MS ? pause() : undefined);
}
