import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { sampleHome } from '../store/sample.ts';
import { startGoverned } from '../support/agent.ts';
import { answerOf, bearer, commandsAt, HELLO, person } from '../team/support.ts';
import { PHONE, useBrowser } from './browser.ts';

vi.setConfig({ testTimeout: 120_000 });
const { openConsole } = useBrowser();

const PRICES = {
  prices: { tiny: { input: 1e4, output: 1e4 }, 'a-model-with-a-long-name': { input: 2e4, output: 2e4 } },
};

async function teamConsole(screen: object) {
  const { proxy } = await startGoverned(PRICES, () => ({}), { home: await sampleHome() });
  const tab = await openConsole(proxy, screen);
  return {
    ...tab,
    proxy,
    click: (button: string) => tab.page.getByRole('button', { name: button, exact: true }).last().click(),
    fits: () => tab.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
  };
}

test("on a phone a key is added, a person's cap is reached and raised, and the key is revoked", async () => {
  const { proxy, page, go, click, fits, violations } = await teamConsole({
    ...PHONE,
    permissions: ['clipboard-read', 'clipboard-write'],
  });
  const forEachPerson = page.getByRole('group', { name: 'each person' }).getByLabel('Dollars a day');
  await go('/keys');
  await click('Add key');
  await page.getByLabel('Name').fill('webui');
  await page.getByLabel('Policy').selectOption('strict');
  await page.getByRole('group', { name: 'whole key' }).getByLabel('Dollars a month').fill('$200');
  await forEachPerson.fill('0.15');
  await click('Add');
  await click('Copy');
  await page.getByText(`${proxy.url}/v1`).waitFor();
  const key = bearer(await page.evaluate(() => navigator.clipboard.readText()));
  const ask = () => answerOf(proxy.url, { ...key, ...person('Ann') });
  expect([await answerOf(proxy.url), await ask(), await ask()]).toEqual([401, 200, 'token_runaway']);
  await page.locator('.person').getByText('Ann Cap reached').waitFor();
  expect(await fits()).toBe(true);

  await click('Edit');
  await forEachPerson.fill('5');
  await click('Save');
  await page.getByText('strict · each person $5 a day').waitFor();
  await page.getByText('$0.15 of $200').waitFor();
  expect(await ask()).toBe(200);

  await click('Revoke');
  await click('Revoke');
  await page.getByText('No key is left').waitFor();
  await page.locator('.secret').waitFor({ state: 'detached' });
  expect([await ask(), violations]).toEqual([401, []]);
});

test('usage is crossed, filtered and downloaded as shown, with whole names on a phone in Tokyo', async () => {
  const { proxy, page, go, click, fits } = await teamConsole({ ...PHONE, timezoneId: 'Asia/Tokyo' });
  for (const [name, model] of [
    ['=Ann', 'tiny'],
    ['=Ann', 'a-model-with-a-long-name'],
    ['Bob', 'tiny'],
  ])
    await answerOf(proxy.url, person(name), { ...HELLO, model });
  await go('/usage');
  await page.getByLabel('Period').selectOption('This month');
  await page.getByLabel('Group by').selectOption('Person');
  await page.getByLabel('Then by').selectOption('Model');
  await page.getByRole('link', { name: '=Ann' }).first().click();
  const cells = page.locator('.usage tbody td:not(.share)');
  await expect
    .poll(() => cells.allTextContents())
    .toEqual([...['=Ann', 'a-model-with-a-long-name', '1', '15', '$0.30'], ...['=Ann', 'tiny', '1', '15', '$0.15']]);
  await expect.poll(() => page.locator('.chart .total').allTextContents()).toEqual(['2', '30', '$0.45']);
  expect([await cells.nth(1).evaluate((cell) => cell.scrollWidth <= cell.clientWidth), await fits()]).toEqual([
    true,
    true,
  ]);
  expect(await page.getByLabel('Last day').inputValue()).toBe(new Date().toISOString().slice(0, 10));

  const [download] = await Promise.all([page.waitForEvent('download'), click('Download CSV')]);
  const lines = readFileSync(await download.path(), 'utf8')
    .trim()
    .split('\n');
  expect(lines.map((line) => line.split(',', 5).join())).toEqual([
    'user,model,requests,tokens,usd',
    "'=Ann,a-model-with-a-long-name,1,15,0.3",
    "'=Ann,tiny,1,15,0.15",
  ]);
  await page.getByLabel('Period').selectOption('Last month');
  await page.getByText('Nothing was used').waitFor();
});

test('a double click lifts one stop of two', async () => {
  const { proxy, page, click } = await teamConsole({});
  await commandsAt(proxy).addKey('ann');
  await click('Stop all');
  await click('Stop');
  await commandsAt(proxy).run('kill', '--client', 'ann');
  await page.getByText('Client ann is stopped').waitFor();
  await page.locator('.top').getByText('Stopped').waitFor();
  await page.getByRole('button', { name: 'Lift the stop' }).first().click();
  await page.getByText('All traffic was stopped').waitFor();
  await page.mouse.down().then(() => page.mouse.up());
  await page.locator('.top').getByText('Live').waitFor();
  expect(proxy.services.ledger.controls.halts).toMatchObject([{ client: 'ann' }]);
});
