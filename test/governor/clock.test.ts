import { expect, it, onTestFinished, vi } from 'vitest';
import { Store } from '../../src/store/store.ts';
import { TrustedClock } from '../../src/store/trusted-clock.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { startGovernor } from '../support/governor.ts';
import { startTestProxy } from '../support/proxy.ts';

const HOUR = 3_600_000;

/** Moves the wall clock alone, as a sleep or a wrong setting does. */
function shiftClock(ms: number) {
  const now = Date.now;
  Date.now = () => now() + ms;
  const restore = () => {
    Date.now = now;
  };
  onTestFinished(restore);
  return restore;
}

it('a night asleep with a reply in flight is not active time', async () => {
  const { proxy } = await startGoverned({ policy: 'coding-default' }, (number) => {
    if (number === 1) shiftClock(8 * HOUR);
    return {};
  });
  const agent = new Agent(proxy.url, { session: 'laptop' });
  expect([await agent.say('go'), await agent.say('again')]).toEqual(['Done.', 'Done.']);
});

it('the time budget runs on while the clock is behind', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const agent = (await startGovernor({ policy: { budget: { time: '1m' } } })).agent({ session: 'worker' });
  await agent.say('go');
  shiftClock(-HOUR);
  vi.advanceTimersByTime(40_000);
  expect(await agent.say('task 1')).toBe('Done.');
  vi.advanceTimersByTime(40_000);
  expect(await agent.say('task 2')).toContain('wall_clock');
});

it('a start with the clock 400 days ahead prunes nothing', async () => {
  const { proxy, model } = await startGoverned({});
  await new Agent(proxy.url).say('go');
  await proxy.close();
  shiftClock(400 * 24 * HOUR);
  const prune = vi.spyOn(Store.prototype, 'prune');
  const later = await startTestProxy({ upstream: model.url }, { home: proxy.home });
  await new Agent(later.url).say('go');
  await expect.poll(() => prune.mock.settledResults.at(-1)).toEqual({ type: 'fulfilled', value: false });
  await expect.poll(later.requests).toHaveLength(2);
});

it('a clock that jumps ahead is believed after an hour', () => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'], now: 0 });
  onTestFinished(() => void vi.useRealTimers());
  const clock = new TrustedClock();
  vi.setSystemTime(1000 * HOUR);
  expect(clock.now()).toBe(0);
  vi.advanceTimersByTime(2 * HOUR);
  expect(clock.now()).toBe(1002 * HOUR);
});
