import { expect, it, onTestFinished, vi } from 'vitest';
import { TrustedClock } from '../../src/store/trusted-clock.ts';
import { Agent, startGoverned } from '../support/agent.ts';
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
  const { proxy } = await startGoverned({ policy: { budget: { time: '1s' } } });
  const agent = new Agent(proxy.url, { session: 'worker' });
  await agent.say('go');
  shiftClock(-HOUR);
  let turn = 0;
  await expect.poll(() => agent.say(`task ${turn++}`), { interval: 400 }).toContain('wall_clock');
});

it('a start with the clock 400 days ahead prunes nothing', async () => {
  const { proxy, model } = await startGoverned({});
  await new Agent(proxy.url).say('go');
  await proxy.close();
  shiftClock(400 * 24 * HOUR);
  const later = await startTestProxy({ upstream: model.url }, { home: proxy.home });
  await new Agent(later.url).say('go');
  await new Promise((resolve) => setTimeout(resolve, 500));
  expect(await later.requests()).toHaveLength(2);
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
