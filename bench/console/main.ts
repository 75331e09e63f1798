// How long the console takes to show each page, in Chromium, over a large ledger.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import type { Page } from 'playwright-core';
import { signInLink } from '../../src/operator/api/sign-in.ts';
import { openStore } from '../../src/store/open.ts';
import { fleetIds, fleetSummary } from '../../src/store/sql/read-fleet.ts';
import { launchChromium } from '../../test/console/chromium.ts';
import { fillLedger } from '../proxy/ledger.ts';

const REQUESTS = 1_000_000;
const ROUNDS = 7;
const SLOWEST_CALL = `Math.max(...performance.getEntriesByType('resource').map((call) => call.responseEnd - call.requestStart))`;

/** The median and the range. */
function describe(times: readonly number[]): string {
  const sorted = times.map(Math.round).sort((a, b) => a - b);
  return `${sorted[sorted.length >> 1]} ms (${sorted[0]} to ${sorted.at(-1)})`;
}

async function listeningUrl(log: Readable): Promise<string> {
  for await (const line of createInterface(log)) {
    const url = /listening on (\S+)/.exec(line)?.[1];
    if (url) return url;
  }
  throw new Error('the proxy did not start');
}

/** From the start of a fresh page load until the frame in which the selector first matches. */
async function timeToShow(page: Page, url: string, selector: string): Promise<number> {
  await page.goto('about:blank');
  await page.goto(url, { waitUntil: 'commit' });
  const shownAt = `new Promise((resolve) => {
    const look = () => document.querySelector('${selector}') ? resolve(performance.now()) : requestAnimationFrame(look);
    look();
  })`;
  return page.evaluate<number>(shownAt);
}

async function measure(url: string, home: string): Promise<void> {
  const store = await openStore({ home });
  const { sessions, requests } = await fleetSummary(store);
  const [oldest] = await fleetIds(store, { limit: 1, offset: sessions - 1 });
  await store.close();
  const views = [
    ['Overview, 30 days', '/?range=30d', '.sessions'],
    ['Fleet', '/fleet', '.sessions'],
    ['Fleet, last page', `/fleet?offset=${sessions - 50}`, '.sessions'],
    ['Search that reads every session', '/fleet?search=nowhere', '.empty'],
    ['Session', `/sessions/${oldest}`, '.timeline'],
  ] as const;

  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(signInLink(url, { home }));
    await page.locator('.sessions').waitFor();
    console.log(`${sessions} sessions, ${requests} requests; Node ${process.version}, Chromium ${browser.version()}`);
    // The views take turns, so that a busy spell on the machine falls on them all.
    const results = views.map(([name, route, selector]) => ({
      name,
      route,
      selector,
      shown: [] as number[],
      api: [] as number[],
    }));
    for (let round = 0; round < ROUNDS; round++) {
      for (const { route, selector, shown, api } of results) {
        shown.push(await timeToShow(page, `${url}/_uhaa/#${route}`, selector));
        api.push(await page.evaluate<number>(SLOWEST_CALL));
      }
    }
    for (const { name, shown, api } of results) {
      console.log(`${name.padEnd(34)}shown in ${describe(shown)}; slowest API call ${describe(api)}`);
    }
    console.log(`${cpus().length} × ${cpus()[0]?.model}, load ${loadavg()[0]?.toFixed(1)}`);
  } finally {
    await browser.close();
  }
}

const home = mkdtempSync(join(tmpdir(), 'uhaa-bench-'));
try {
  await fillLedger(home, REQUESTS);
  // The overview checks that the upstream takes connections.
  const upstream = createServer((socket) => socket.destroy())
    .listen(0, '127.0.0.1')
    .unref();
  await once(upstream, 'listening');
  const args = [
    'dist/cli/main.js',
    '--port',
    '0',
    '--upstream',
    `127.0.0.1:${(upstream.address() as AddressInfo).port}`,
  ];
  const proxy = spawn(process.execPath, args, { env: { UHAA_HOME: home }, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(proxy, 'exit');
  try {
    await measure(await listeningUrl(proxy.stderr), home);
  } finally {
    proxy.kill();
    await exited;
  }
} finally {
  rmSync(home, { recursive: true, force: true });
}
