import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test, vi } from 'vitest';
import { startPair } from '../proxy/support.ts';
import { decision, request, session, write } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';
import { startGoverned } from '../support/agent.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { PHONE, useBrowser } from './browser.ts';

vi.setConfig({ testTimeout: 120_000 });
const { newTab, openConsole } = useBrowser();

async function sampleProxy() {
  const { proxy } = await startGoverned({}, undefined, { home: await sampleHome() });
  return { proxy, token: readFileSync(join(proxy.home, 'token'), 'utf8').trim() };
}

test('a link signs in once, and leaves nothing in the address, the history or the log', async () => {
  const { proxy, token } = await sampleProxy();
  const { page, link, requested } = await openConsole(proxy);
  const ticket = link.split('#ticket=')[1];
  await page.reload();
  await page.getByText('nightly').waitFor();
  const history = await page.evaluate(() => navigation.entries().map(({ url }) => url));
  expect(history).toEqual([`${proxy.url}/_uhaa/#/`]);
  const stored = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie]));
  expect(JSON.stringify([stored, requested, proxy.logs])).not.toMatch(new RegExp(`${token}|${ticket}`));

  const second = await newTab();
  await second.page.goto(link);
  expect(await second.page.getByRole('alert').textContent()).toContain('uhaa console');
  expect(await second.page.content()).not.toContain('nightly');
});

test('the token can be pasted in, and signing out ends that', async () => {
  const { proxy, token } = await sampleProxy();
  const { page } = await newTab();
  await page.goto(`${proxy.url}/_uhaa/#/sessions/k3f9a2c71b0e`);
  const field = page.getByLabel('operator token');
  await field.fill('wrong');
  await field.press('Enter');
  await page.getByRole('alert').waitFor();
  await field.fill(` ${token} `);
  await field.press('Enter');
  await page.getByRole('heading', { name: 'nightly' }).waitFor();
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.reload();
  await field.waitFor();
});

test('names that look like markup stay text, and long ones stay in their place', async () => {
  const { proxy } = await sampleProxy();
  const markup = '<img src=x><b>bold</b>';
  const name = `${markup}\u202E${'W'.repeat(300)}`;
  const steps = Array(3).fill({ digest: 'd', tools: [name], waited: false, run: '' });
  await proxy.services.ledger.query((store) =>
    write(store, {
      sessions: [session('hostile', { name, agent: name, client: name, model: name })],
      requests: [request('hostile', { model: name, calls: [{ name, digest: 'abcd' }], steps })],
      decisions: ['refused', 'stopped'].map((effect) =>
        decision('hostile', { effect, reason: name, evidence: { tools: [name] } }),
      ),
    }),
  );
  const { page, go, requested, violations } = await openConsole(proxy, PHONE);
  const pages = { '/': '.timeline', '/fleet': '.toolbar + .card', '/sessions/hostile': '.trace' };
  for (const [route, content] of Object.entries(pages)) {
    await go(route);
    await page.locator(content).waitFor();
    const text = await page.locator('main').textContent();
    expect([text.includes(markup), text.includes('\u202E')]).toEqual([true, false]);
    expect(await page.locator('img, b').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.viewport.width);
  }
  expect(violations).toEqual([]);
  expect(requested.filter((url) => !url.startsWith(`${proxy.url}/_uhaa/`))).toEqual([]);
});

test('the policy stops markup and requests that the page did not bring', async () => {
  const { proxy } = await sampleProxy();
  const elsewhere = await startModelServer((_, response) => response.end());
  const { page } = await openConsole(proxy);
  await expect(page.evaluate(() => document.body.insertAdjacentHTML('beforeend', '<b>'))).rejects.toThrow('Trusted');
  await expect(page.evaluate((url) => fetch(url, { mode: 'no-cors' }), elsewhere.url)).rejects.toThrow();
  expect(elsewhere.received).toEqual([]);
});

test('a page on another localhost port can neither read, act, nor frame the console', async () => {
  const { proxy, token } = await sampleProxy();
  const site = await startModelServer((_, response) =>
    response.setHeader('content-type', 'text/html').end(`<iframe src="${proxy.url}/_uhaa/"></iframe>`),
  );
  const { page } = await openConsole(proxy);
  await page.goto(site.url);
  const outcomes = await page.evaluate(
    async ([api, authorization]) => {
      const kill = { method: 'POST', body: '{"reason":"x"}' };
      const tries = [
        fetch(`${api}/sessions`, { credentials: 'include' }),
        fetch(`${api}/sessions`, { headers: { authorization } }),
        fetch(`${api}/sessions/k7parent0000/kill`, { ...kill, headers: { authorization } }),
        fetch(`${api}/sessions/k7parent0000/kill`, { ...kill, mode: 'no-cors', credentials: 'include' }),
      ];
      return (await Promise.allSettled(tries)).map(({ status }) => status);
    },
    [`${proxy.url}/_uhaa/api`, `Bearer ${token}`],
  );
  expect(outcomes).toEqual(Array(4).fill('rejected'));
  expect(await proxy.decisions()).toHaveLength(2);
  expect(page.frames()[1].url()).toMatch(/^chrome-error:/);
});

test("the model server's own page works on a host of its own, and cannot get at the sign-in", async () => {
  const script = 'document.title = "ran " + JSON.stringify(sessionStorage); localStorage.chats = "kept";';
  const { proxy } = await startPair({}, ({ url }, response) => {
    if (url.endsWith('.svg')) {
      response.setHeader('content-type', 'image/svg+xml');
      response.end(`<svg xmlns="http://www.w3.org/2000/svg"><title>still</title><script>${script}</script></svg>`);
    } else if (url.startsWith('/v1/')) response.setHeader('content-type', 'application/json').end('{}');
    else response.setHeader('content-type', 'text/html').end(`<script>${script}</script>`);
  });
  const { page } = await openConsole(proxy);
  await page.goto(`${proxy.url}/logo.svg`);
  expect([await page.title(), await page.evaluate(() => origin)]).toEqual(['still', 'null']);

  await page.goto(`${proxy.url}/?chat=1`);
  expect(page.url()).toBe(`${proxy.url.replace('127.0.0.1', 'pages.localhost')}/?chat=1`);
  expect(await page.title()).toBe('ran {}');
  const seen = await page.evaluate(async () => {
    const chat = await fetch('/v1/chat/completions', { method: 'POST', body: '{"model":"m","messages":[]}' });
    return [localStorage.chats, chat.status, (await fetch('/_uhaa/')).status];
  });
  expect(seen).toEqual(['kept', 200, 403]);
});

test('the file that `uhaa console` opens signs the browser in', async () => {
  const { proxy } = await sampleProxy();
  await uhaa(['console', '--url', proxy.url], { home: proxy.home, env: { PATH: scratchHome() } });
  const { page } = await newTab();
  await page.goto(pathToFileURL(join(proxy.home, 'sign-in.html')).href, { waitUntil: 'commit' });
  await page.getByText('nightly').waitFor();
});
