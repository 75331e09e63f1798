// test/soak/probe.ts
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread } from "node:worker_threads";
if (isMainThread) {
  const cpuMs = () => Number.parseInt(readFileSync("/proc/thread-self/schedstat", "utf8"), 10) / 1e6;
  let longestTurnMs = 0;
  let last = cpuMs();
  const tick = () => {
    const now = cpuMs();
    longestTurnMs = Math.max(longestTurnMs, now - last);
    last = now;
  };
  setInterval(tick, 10).unref();
  process.on("message", async () => {
    tick();
    const longest = longestTurnMs;
    for (let round = 0; round < 2; round++) await sleep(20, globalThis.gc?.());
    const { heapUsed, external } = process.memoryUsage();
    longestTurnMs = 0;
    process.send?.({ liveMb: (heapUsed + external) / 2 ** 20, longestTurnMs: longest });
  });
  process.channel?.unref();
}
