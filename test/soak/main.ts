import { parseArgs } from 'node:util';
import { soakInFaults } from './faults.ts';
import { soakUnderCap } from './limits.ts';

const USAGE = 'usage: npm run soak -- [--count 100000] [--seed 1] [--minutes 30] [--only faults|limits]';

function readOptions() {
  const text = (fallback: string) => ({ type: 'string', default: fallback }) as const;
  try {
    const { values } = parseArgs({
      options: { count: text('100000'), seed: text('1'), minutes: text('30'), only: { type: 'string' } },
    });
    const whole = (name: 'count' | 'seed' | 'minutes', least: number, most: number) => {
      const value = Number(values[name]);
      if (Number.isInteger(value) && value >= least && value <= most) return value;
      throw new Error(`--${name} must be a whole number from ${least} to ${most}`);
    };
    const { only } = values;
    if (only !== undefined && only !== 'faults' && only !== 'limits') throw new Error(`there is no part "${only}"`);
    if (process.platform !== 'linux') throw new Error('the soak test reads /proc, so it needs Linux');
    return {
      count: whole('count', 1000, 1e6),
      seed: whole('seed', 0, 2 ** 32),
      minutes: whole('minutes', 1, 600),
      only,
    };
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    return process.exit(2);
  }
}

const { count, seed, minutes, only } = readOptions();
// Exiting, for whatever reason, ends the proxy and removes its home.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
setTimeout(() => {
  console.log(`FAIL  not finished after ${minutes} minutes`);
  process.exit(1);
}, minutes * 60_000);

let allHeld = true;
if (only !== 'limits') {
  console.log(`Faults: ${count} requests, seed ${seed}`);
  allHeld = await soakInFaults(seed, count);
}
if (only !== 'faults') allHeld = (await soakUnderCap()) && allHeld;
process.exit(allHeld ? 0 : 1);
