// Loaded into the proxy's process, to tell what cannot be seen from outside.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';

export interface Reading {
  /** The heap and the Buffers that survive a full collection. */
  liveMb: number;
  /** The longest that the event loop was kept busy since the last reading. In CPU time, which other programs do not inflate. */
  longestTurnMs: number;
}

if (isMainThread) {
  const cpuMs = () => Number.parseInt(readFileSync('/proc/thread-self/schedstat', 'utf8'), 10) / 1e6;
  let longestTurnMs = 0;
  let last = cpuMs();
  const tick = () => {
    const now = cpuMs();
    longestTurnMs = Math.max(longestTurnMs, now - last);
    last = now;
  };
  setInterval(tick, 10).unref();

  process.on('message', async () => {
    tick();
    const longest = longestTurnMs;
    // Buffers are freed a moment after the collection that finds them dead.
    for (let round = 0; round < 2; round++) await sleep(20, globalThis.gc?.());
    const { heapUsed, external } = process.memoryUsage();
    longestTurnMs = 0;
    process.send?.({ liveMb: (heapUsed + external) / 2 ** 20, longestTurnMs: longest } satisfies Reading);
  });
  process.channel?.unref();
}
