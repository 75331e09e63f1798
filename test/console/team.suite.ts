import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { sampleHome } from '../store/sample.ts';
import { startGoverned } from '../support/agent.ts';
import { answerOf, bearer } from '../team/support.ts';
import { PHONE, useBrowser } from './browser.ts';

vi.setConfig({ testTimeout: 120_000 });
const { openConsole } = useBrowser();

test.each([
  ['a desktop', {}],
  ['a phone', PHONE],
])('on %s a key is added, seen in the usage, stopped with all the rest, and revoked', async (_, screen) => {
  const { proxy } = await startGoverned({ prices: { tiny: { input: 1e4, output: 1e4 } } }, () => ({}), {
    home: await sampleHome(),
  });
  const { page, go, violations } = await openConsole(proxy, screen);
  const click = (button: string) => page.getByRole('button', { name: button, exact: true }).last().click();
  const fits = () => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

  await go('/keys');
  await click('Add key');
  await page.getByLabel('Name').fill('ann');
  await page.getByLabel('Dollars a month').fill('$200');
  await click('Add');
  const key = bearer((await page.locator('.secret').textContent()) ?? '');
  expect([await answerOf(proxy.url), await answerOf(proxy.url, key)]).toEqual([401, 200]);
  await page.getByText('$0.15 of $200').waitFor();
  expect(await fits()).toBe(true);

  await go('/usage');
  await page.getByRole('row', { name: /^ann .*\$0\.15$/ }).waitFor();
  expect([await page.locator('.chart canvas').count(), await fits()]).toEqual([3, true]);
  const [download] = await Promise.all([page.waitForEvent('download'), click('Download CSV')]);
  expect(readFileSync(await download.path(), 'utf8')).toContain('\nann,1,15,0.15,');

  await click('Stop all');
  await click('Stop');
  await page.getByText('All traffic is stopped').waitFor();
  expect(await answerOf(proxy.url, key)).toBe('manual_kill');
  await click('Lift the stop');
  await expect.poll(() => answerOf(proxy.url, key)).toBe(200);

  await go('/keys');
  await click('Revoke');
  await click('Revoke');
  await page.getByText('No key is left').waitFor();
  expect([await answerOf(proxy.url, key), violations]).toEqual([401, []]);
});
