import { pino } from 'pino';
import { expect, onTestFinished } from 'vitest';
import type { UnitaresSettings } from '../../src/config/settings.ts';
import type { Clock } from '../../src/unitares/clock.ts';
import { createGovernance } from '../../src/unitares/governance.ts';
import type { GovernanceEvent } from '../../src/unitares/types.ts';
import { type StandInOptions, startUnitares } from '../support/unitares.ts';

export const CHAT = { model: 'qwen3', messageCount: 3 };

/** Time stands still unless a test moves it, so no deadline passes because the machine is busy. */
export class ManualClock implements Clock {
  #now = 1_000_000;
  readonly #timers = new Set<{ at: number; run: () => void }>();

  now = () => this.#now;

  after(delayMs: number, run: () => void) {
    const timer = { at: this.#now + delayMs, run };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Milliseconds until each timer that is set, soonest first. */
  get timers() {
    return Array.from(this.#timers, (timer) => timer.at - this.#now).sort((a, b) => a - b);
  }

  async advance(ms: number) {
    await new Promise(setImmediate);
    this.#now += ms;
    for (const timer of [...this.#timers].sort((a, b) => a.at - b.at)) {
      if (timer.at <= this.#now && this.#timers.delete(timer)) timer.run();
    }
  }
}

/** Governance against a stand-in, both on one manual clock. */
export async function setUp(
  settings: Partial<UnitaresSettings> = {},
  options: StandInOptions & { path?: string; mode?: () => string } = {},
) {
  const clock = new ManualClock();
  const unitares = await startUnitares({ now: clock.now, ...options });
  const logs: string[] = [];
  const events: GovernanceEvent[] = [];
  const url = new URL(options.path ?? '/mcp/', unitares.url).href;
  const governance = createGovernance(
    { url, identity: 'process', deadlineMs: 2000, onError: 'open', ...settings },
    pino({}, { write: (line) => void logs.push(line) }),
    (event) => void events.push(event),
    clock,
    options.mode,
  );
  onTestFinished(async () => {
    // With no time to close in, nothing that a test left unsent is sent.
    let isClosed = false;
    void governance.close(0).then(() => {
      isClosed = true;
    });
    while (!isClosed) await clock.advance(0);
    await unitares.stop();
  });
  const attempts = () => events.filter((event) => event.type === 'checkin').length;
  return {
    clock,
    unitares,
    governance,
    logs,
    /** The changes of state announced so far. */
    changes: () => events.map((event) => event.type).filter((type) => type !== 'checkin'),
    attempts,
    /** Waits until that many check-ins have ended, well or badly. */
    async attempted(count: number) {
      await expect.poll(attempts, { interval: 2 }).toBe(count);
    },
  };
}
