import type { Browser, BrowserContextOptions } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { signInLink } from '../../src/operator/api/sign-in.ts';
import { launchChromium } from './chromium.ts';

export const PHONE = { viewport: { width: 375, height: 740 }, isMobile: true, hasTouch: true };

/** One Chromium for the file. A test fails if its page throws. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  }, 120_000);
  afterAll(() => browser?.close());

  async function newTab(options: BrowserContextOptions = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
    const page = await context.newPage();
    const faults: string[] = [];
    const requested: string[] = [];
    const violations: string[] = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('request', (request) => requested.push(request.url()));
    page.on('console', (line) => /Content Security|Trusted/.test(line.text()) && violations.push(line.text()));
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    return { page, requested, violations };
  }

  async function openConsole(proxy: { url: string; home: string }, options: BrowserContextOptions = {}) {
    const tab = await newTab(options);
    const link = signInLink(proxy.url, { home: proxy.home });
    await tab.page.goto(link);
    await tab.page.getByRole('navigation', { name: 'Pages' }).waitFor();
    return { ...tab, link, go: (route: string) => tab.page.goto(`${proxy.url}/_uhaa/#${route}`) };
  }

  return { newTab, openConsole };
}
