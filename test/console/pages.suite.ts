import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { decision, newHome, request, session, storeAt, write } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { startTestProxy } from '../support/proxy.ts';
import { startUnitares } from '../support/unitares.ts';
import { PHONE, useBrowser } from './browser.ts';

vi.setConfig({ testTimeout: 120_000 });
const { openConsole } = useBrowser();
const looping = () => ({ calls: [call('bash', { command: 'ls' })] });

async function sampleConsole(options = {}, briefSessions = 0) {
  const { proxy, model } = await startGoverned({}, undefined, { home: await sampleHome(briefSessions) });
  const tab = await openConsole(proxy, options);
  return { ...tab, proxy, model, ids: () => tab.page.locator('.who .id').allTextContents() };
}

test('an empty console says how to connect an agent, and shows the first one without a reload', async () => {
  const { proxy } = await startGoverned({});
  const { page } = await openConsole(proxy);
  await page.getByText(`${proxy.url}/v1`).waitFor();
  await new Agent(proxy.url, { session: 'first' }).say('hi');
  await page.getByRole('link', { name: /^first/ }).waitFor();
  await expect.poll(() => page.locator('.chart .total').allTextContents()).toEqual(['1', '15', '$0']);
});

test('the overview shows the mode, the verdict, what passed ungoverned, and what was refused', async () => {
  const unitares = await startUnitares();
  const { proxy } = await startGoverned({
    unitares: { url: unitares.url, deadline: '20s' },
    policy: { models: { allow: ['tiny'] } },
  });
  await new Agent(proxy.url).say('hi');
  await new Agent(proxy.url, { model: 'forbidden' }).say('hi');
  const { page } = await openConsole(proxy);
  const figures = () => page.locator('.facts .figure').allTextContents();
  await expect.poll(figures).toEqual(['Enforcing', 'Proceed', 'Reachable', '0']);
  await page.getByText(unitares.identities[0].uuid).waitFor();
  await page
    .getByRole('region', { name: 'Latest refusals' })
    .getByText(/^Model not allowed/)
    .waitFor();

  await unitares.stop();
  await new Agent(proxy.url).say('hi');
  await expect.poll(figures).toEqual(['Enforcing', 'Unavailable', 'Reachable', '1']);
});

test('coverage shows what each agent used, and what to do about each gap', async () => {
  const calls = [call('bash', { command: 'ls' }), call('frobnicate', { payload: 'make' })];
  const { proxy } = await startGoverned({}, () => ({ calls }));
  await new Agent(proxy.url, { headers: { 'user-agent': 'robot/1' } }).say('hi', 1);
  await proxy.post('/api/v1/chat', { model: 'm', input: 'hi' }, { 'user-agent': 'robot/1' });
  const { page } = await openConsole(proxy, PHONE);
  await page.getByRole('link', { name: 'Coverage' }).click();
  await page.getByRole('heading', { name: 'robot' }).waitFor();
  await expect
    .poll(() => page.locator('.coverage td:not(.number)').allTextContents())
    .toEqual([
      ...[
        'Route POST /api/v1/chat',
        expect.stringMatching(/^not read, 1 ungovernedTo have a route read/),
        'Route chat',
        'judged',
      ],
      ...[
        'Tool frobnicate',
        'not judged; its arguments: payloadfrobnicate: {kind: KIND, argument: ARGUMENT}',
        'Tool bash',
        'judged as shell',
      ],
    ]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.viewport.width);
});

test('the fleet puts trouble first, nests sub-agents, and has budgets, pages and search', async () => {
  const { page, go, ids } = await sampleConsole({}, 60);
  await go('/fleet');
  await page.getByRole('link', { name: 'Next' }).waitFor();
  expect((await ids()).slice(0, 2)).toEqual(['k3f9a2c71b0e', 'observed0000']);
  await page.getByRole('link', { name: 'Next' }).click();
  await expect.poll(ids).toContain('odd000000000');

  await page.getByRole('searchbox').fill('CODEX');
  await expect.poll(ids).toEqual(['k7parent0000', 'child0000000', 'grandchild00']);
  const lefts = await page.locator('.who strong').evaluateAll((all) => all.map((e) => e.getBoundingClientRect().x));
  expect(lefts[0] < lefts[1] && lefts[1] < lefts[2]).toBe(true);
  expect(await page.getByRole('progressbar').evaluate((bar) => bar.value)).toBeCloseTo(1.502 / 25);
  await page.getByRole('searchbox').fill('100%');
  await page.getByText('No session matches').waitFor();
});

test('a loop is drawn as one, above its certificate and its rounds', async () => {
  const { proxy } = await startGoverned({}, (n) => (n < 4 ? { calls: [call('read', { n })] } : looping()));
  await new Agent(proxy.url, { session: 'stuck' }).say('go');
  const { page } = await openConsole(proxy);
  await page.getByRole('link', { name: /^stuck/ }).click();
  await page.getByRole('img', { name: '8 tool steps, with a loop of 5 rounds' }).waitFor();
  expect(await page.locator('.looped .round').allTextContents()).toEqual(['↻ 5', '↻ 4', '↻ 3', '↻ 2', '↻ 1']);

  const saving = page.waitForEvent('download');
  await page.getByRole('region', { name: 'Stop report' }).getByRole('button', { name: 'Download' }).click();
  expect(JSON.parse(readFileSync(await (await saving).path(), 'utf8')).cause.code).toBe('loop');
});

test("a long session's summary leads to a block on an earlier page", async () => {
  const home = newHome();
  const [id, start] = ['k3f9a2c71b0e', Date.now() - 3_600_000];
  const requests = Array.from({ length: 450 }, (_, n) =>
    request(id, { at: start + n * 1000, calls: [{ name: 'bash', digest: `RkVH${n % 449}`, kind: 'shell' }] }),
  );
  const blocked = { rule: 'guard_block', effect: 'refused', evidence: { guard: 'fs-home', tool: 'bash' } } as const;
  const decisions = [decision(id, { ...blocked, at: start + 30_500 })];
  await write(await storeAt({ home }), { sessions: [session(id)], requests, decisions });
  const { proxy } = await startGoverned({}, undefined, { home });
  const { page, go } = await openConsole(proxy);
  await go(`/sessions/${id}`);
  const summary = page.getByRole('region', { name: 'Summary' });
  await summary.getByText('bash 450 times').waitFor();
  await page.getByText('show 200 of its 450 requests').waitFor();
  expect(await page.locator('.timeline').textContent()).not.toMatch(/RkVH|fs-home/);

  await summary.getByRole('link', { name: /Refused.*fs-home/ }).click();
  const { y } = await page.locator('.decision:focus').boundingBox();
  expect(y > 0 && y < 800).toBe(true);
});

test('kill, resume, grant and revoke reach a running agent', async () => {
  const { proxy } = await startGoverned({});
  const agent = new Agent(proxy.url, { session: 'worker' });
  await agent.say('hi');
  const { page } = await openConsole(proxy);
  await page.getByRole('link', { name: /^worker/ }).click();
  const dialog = page.getByRole('dialog');
  const order = async (name, reason = undefined) => {
    await page.getByRole('button', { name }).click();
    if (reason) await dialog.getByLabel('Reason').fill(reason);
    await dialog.getByRole('button', { name }).click();
  };

  await order('Kill', 'enough');
  await page.getByRole('region', { name: 'Stop report' }).getByText('enough').waitFor();
  await expect.poll(() => agent.say('again')).toContain('manual_kill');
  await order('Resume');
  await expect.poll(() => agent.say('again')).toBe('Done.');

  await order('Grant', 'polling a build');
  await dialog.getByRole('alert').getByText('No rule or guard was named').waitFor();
  await dialog.getByLabel('Loop').check();
  await dialog.getByRole('button', { name: 'Grant' }).click();
  await order('Revoke');
  await page.getByText(/^Granted until/).waitFor({ state: 'detached' });
  expect((await proxy.decisions()).map(({ effect }) => effect)).toEqual(['stopped', 'resumed', 'granted', 'revoked']);
});

test('a session can be found and killed by keyboard alone', async () => {
  const { page, ids } = await sampleConsole();
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const tabTo = (text) =>
    expect
      .poll(
        () =>
          press('Tab').then(() =>
            page.evaluate(() => document.activeElement.matches('a, button') && document.activeElement.textContent),
          ),
        { timeout: 30_000 },
      )
      .toMatch(text);

  await tabTo(/^Fleet$/);
  await press('Enter');
  await page.getByText('nightly').waitFor();
  await expect.poll(() => press('/').then(() => page.evaluate(() => document.activeElement.type))).toBe('search');
  await page.keyboard.type('codex');
  await expect.poll(ids).toHaveLength(3);
  await tabTo(/k7parent0000/);
  await press('ArrowDown', 'Enter');
  await expect.poll(() => page.title()).toContain('child0000000');
  await tabTo(/^Kill$/);
  await press('Enter');
  await page.getByRole('dialog').waitFor();
  await page.keyboard.type('by keyboard');
  await press('Enter');
  await page.getByRole('region', { name: 'Stop report' }).waitFor();
});

test('every page fits a phone, in light and in dark', async () => {
  const { page, go } = await sampleConsole(PHONE);
  const pages = { '/': '.chart canvas', '/fleet': '.toolbar + .card', '/sessions/k3f9a2c71b0e': '.timeline' };
  for (const [route, content] of Object.entries(pages)) {
    await go(route);
    await page.locator(content).first().waitFor();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.viewport.width);
  }
  const brightness = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await brightness()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await brightness()).toBeLessThan(50);
});

test('a notice shows while the proxy is gone, and the page carries on when it is back', async () => {
  const { page, proxy, model, ids } = await sampleConsole();
  await expect.poll(ids).toHaveLength(6);
  await proxy.close();
  await page.getByRole('alert').getByText('The proxy is not answering').waitFor();
  expect(await ids()).toHaveLength(6);
  await startTestProxy({ upstream: model.url, port: Number(new URL(proxy.url).port) }, { home: proxy.home });
  await page.getByText('Observing').waitFor();
  expect(await page.getByRole('alert').count()).toBe(0);
});

test('an address that names no session says so', async () => {
  const { page, go } = await sampleConsole();
  await go('/sessions/missing');
  expect(await page.getByRole('alert').textContent()).toContain('no session "missing"');
});
