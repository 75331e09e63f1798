import { expect, test, vi } from 'vitest';
import { sampleHome } from '../store/sample.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { answerNext, commandsOf, inTurn, NOTE, pending, RESET, running } from '../support/steering.ts';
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
  await inbox.getByText('Approved. The call was released.').waitFor();
  await inbox.getByRole('button', { name: 'Deny', disabled: false }).click();
  await inbox.getByText('Denied. The call was not delivered.').waitFor();
  await done;
  expect(commandsOf(agent.calls)).toEqual([odd, expect.stringMatching(NOTE)]);

  await inbox.waitFor({ state: 'detached' });
  const trouble = page.getByText('1 flagged call withheld, 1 approved');
  expect((await trouble.boundingBox()).y).toBeLessThan(PHONE.viewport.height);
  await page
    .getByRole('region', { name: 'Sessions' })
    .getByRole('link', { name: /^worker/ })
    .click();
  await page.locator('.timeline pre').getByText(RESET, { exact: true }).waitFor();
  await page.locator('.timeline').getByText('Denied', { exact: true }).waitFor();
  expect(violations).toEqual([]);
});

test('an answer moves no card, is shown with its error, and counts in the title of a hidden tab', async () => {
  const { proxy } = await startGoverned({ policy: 'supervised' }, (number) =>
    number < 3 ? running(`ls\n${RESET} v${number}`) : {},
  );
  const { page } = await openConsole(proxy);
  await page.evaluate(() => {
    Object.defineProperty(document, 'hidden', { value: true });
    document.dispatchEvent(new Event('visibilitychange'));
  });
  const done = [1, 2].map(() => new Agent(proxy.url).say('go'));
  await expect.poll(() => page.title()).toMatch(/^\(2\)/);
  const [first, second] = [0, 1].map((place) => page.locator('.question').nth(place));
  expect(await first.locator('mark').allTextContents()).toEqual([expect.stringMatching(/^git reset --hard v\d$/)]);
  expect(await first.locator('small').textContent()).not.toBe(await second.locator('small').textContent());

  await page.route('**/approve', (route) => route.abort(), { times: 1 });
  await first.getByRole('button', { name: 'Approve' }).click();
  await first.getByRole('alert').getByText('The proxy did not answer').waitFor();

  const before = await second.boundingBox();
  const deny = first.getByRole('button', { name: 'Deny' });
  await deny.click();
  await first.getByText('Denied.').waitFor();
  await page.getByRole('heading', { name: '1 call waiting' }).waitFor();
  await page.mouse.down().then(() => page.mouse.up());
  expect([await second.boundingBox(), (await pending(proxy)).length]).toEqual([before, 1]);

  await page.getByRole('link', { name: 'Fleet' }).click();
  await page.locator('.sessions').getByText('Waiting for approval').waitFor();
  await answerNext(proxy, 'denied');
  await Promise.all(done);
});

test('the grant that is offered is for the call that it shows, whatever the agent tries meanwhile', async () => {
  const other = `${RESET} main`;
  const { proxy } = await startGoverned({ policy: { keep_flagged: true } }, inTurn(RESET, 'rm -rf ~', other, RESET));
  const agent = new Agent(proxy.url, { session: 'worker' });
  await agent.say('go');
  const { page } = await openConsole(proxy);
  await page
    .getByRole('region', { name: 'Sessions' })
    .getByRole('link', { name: /^worker/ })
    .click();
  await page.getByRole('button', { name: 'Grant' }).click();
  await page.getByLabel('Reason').fill('iPhone build');
  await agent.say('again');
  await page.locator('.timeline').getByText('rm -rf ~').waitFor();
  expect(await page.getByRole('dialog').locator('pre').textContent()).toBe(RESET);
  await page.keyboard.press('Enter');
  await page.getByText('1 call allowed once').waitFor();
  await page.locator('.timeline').getByText('iPhone build', { exact: true }).waitFor();
  expect(await agent.say('again')).toContain('git-hard-reset');
  await agent.say('again');
  expect(commandsOf(agent.calls)).toEqual([RESET]);
  await page.locator('.timeline').getByText('Grant used').waitFor();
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
  await tab.route('**/sign-out', (route) => route.abort(), { times: 1 });
  await tab.getByRole('button', { name: 'Sign out' }).click();
  await tab.getByRole('alert').getByText('You are still signed in').waitFor();
  await tab.getByRole('button', { name: 'Sign out' }).click();
  await tab.getByRole('heading', { name: 'Sign in' }).waitFor();
  expect((await fetch(`${proxy.url}/_uhaa/api/status`, { headers })).status).toBe(401);
});
