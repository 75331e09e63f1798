import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runScript, startModel } from '../run/support.ts';
import { call } from '../support/agent.ts';
import { scratchHome } from '../support/cli.ts';
import { startTestProxy } from '../support/proxy.ts';
import { useBrowser } from './browser.ts';

const { openConsole } = useBrowser();

test("a run's page opens with its report, as text", { timeout: 120_000 }, async () => {
  const [home, cwd] = [scratchHome(), scratchHome()];
  mkdirSync(join(cwd, 'docs'));
  writeFileSync(join(cwd, 'docs/<img src=x>.md'), 'work');
  const model = await startModel((number) =>
    number === 1 ? { calls: [call('bash', { command: 'rm -r docs' })] } : { text: '<b>All tidy.</b>' },
  );
  const script = "await ask(); (await import('node:fs')).rmSync('docs', { recursive: true }); await ask()";
  await runScript(script, ['--name', 'night', '--upstream', model.url], { home, cwd }).exited;

  const { page } = await openConsole(await startTestProxy({ upstream: model.url }, { home }));
  await page.getByRole('link', { name: /^night/ }).click();
  const report = page.getByRole('region', { name: 'Report' });
  await report.getByText('1 step', { exact: true }).click();
  expect(await report.innerText()).toMatch(/finished.*step 1 deleted docs.<img src=x>.md.*<b>All tidy.*rm -r docs/s);
  expect(await report.locator('img, b').count()).toBe(0);
});
