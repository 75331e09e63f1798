import { expect, test, vi } from 'vitest';
import { sampleHome } from '../store/sample.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { commandsOf, inTurn, NOTE, RESET } from '../support/steering.ts';
import { PHONE, useBrowser } from './browser.ts';

vi.setConfig({ testTimeout: 120_000 });
const { openConsole } = useBrowser();

test('a waiting call is the first thing on a phone, as inert text, and is approved and denied there', async () => {
  const odd = `${RESET} '<img src=x>' \u202E${'W'.repeat(200)}`;
  const { proxy } = await startGoverned({ policy: 'supervised' }, inTurn(odd, RESET), { home: await sampleHome() });
  const { page, violations } = await openConsole(proxy, PHONE);
  const agent = new Agent(proxy.url, { session: 'worker' });
  const done = agent.say('go');

  const inbox = page.getByRole('region', { name: 'Waiting for approval' });
  expect(await inbox.locator('pre').textContent()).toContain("'<img src=x>' \\u202eWWW");
  const approve = inbox.getByRole('button', { name: 'Approve' });
  expect((await inbox.boundingBox()).y).toBeLessThan(80);
  expect((await approve.boundingBox()).y).toBeLessThan(PHONE.viewport.height - 40);
  expect(await page.evaluate(() => [document.documentElement.scrollWidth, document.images.length])).toEqual([
    PHONE.viewport.width,
    0,
  ]);
  await approve.click();
  await inbox.getByText(`"${RESET}"`).waitFor();
  await inbox.getByRole('button', { name: 'Deny' }).click();
  await done;
  expect(commandsOf(agent.calls)).toEqual([odd, expect.stringMatching(NOTE)]);

  await inbox.waitFor({ state: 'detached' });
  const trouble = page.getByText('1 call replaced, 1 approved');
  expect((await trouble.boundingBox()).y).toBeLessThan(PHONE.viewport.height);
  await page
    .getByRole('region', { name: 'Sessions' })
    .getByRole('link', { name: /^worker/ })
    .click();
  await page.locator('.timeline pre').getByText(`"${RESET}"`).waitFor();
  expect(violations).toEqual([]);
});

test('the grant that is offered for a withheld call is for its guard, once', async () => {
  const { proxy } = await startGoverned({}, inTurn(RESET, 'cat ~/.ssh/id_rsa', RESET));
  const agent = new Agent(proxy.url, { session: 'worker' });
  await agent.say('go');
  const { page } = await openConsole(proxy);
  await page
    .getByRole('region', { name: 'Sessions' })
    .getByRole('link', { name: /^worker/ })
    .click();
  await page.getByRole('button', { name: 'Grant' }).click();
  await page.getByLabel('Reason').fill('iPhone build');
  await page.getByRole('dialog').getByRole('button', { name: 'Grant' }).click();
  await page.getByText('1 guard off once').waitFor();
  await page.locator('.timeline').getByText('iPhone build', { exact: true }).waitFor();
  expect(await agent.say('again')).toContain('secrets-keys');
  await agent.say('again');
  expect(commandsOf(agent.calls)).toEqual([RESET]);
});

test('search finds the words on screen, Enter opens the first row, and going back keeps the place', async () => {
  const { proxy } = await startGoverned({}, undefined, { home: await sampleHome(60) });
  const { page, go } = await openConsole(proxy);
  await go('/fleet');
  await page.locator('.who a').nth(40).click();
  await page.getByRole('heading', { name: 'Timeline' }).waitFor();
  await page.goBack();
  await expect.poll(() => page.evaluate(() => scrollY)).toBeGreaterThan(800);
  await page.getByRole('searchbox').fill('would stop');
  await page.keyboard.press('Enter');
  await expect.poll(() => page.title()).toContain('observed0000');
});

test('Ctrl-click opens a tab that is signed in, and signing out ends the pass', async () => {
  const { proxy } = await startGoverned({});
  const { page } = await openConsole(proxy);
  const opening = page.context().waitForEvent('page');
  await page.getByRole('link', { name: 'Fleet' }).click({ modifiers: ['Control'] });
  const tab = await opening;
  await tab.getByRole('heading', { name: 'Fleet' }).waitFor();
  const headers = { authorization: `Bearer ${await tab.evaluate(() => sessionStorage.getItem('uhaa-pass'))}` };
  await tab.getByRole('button', { name: 'Sign out' }).click();
  await tab.getByRole('heading', { name: 'Sign in' }).waitFor();
  expect((await fetch(`${proxy.url}/_uhaa/api/status`, { headers })).status).toBe(401);
});
