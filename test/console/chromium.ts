import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];

export function launchChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const onPath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  const executablePath = process.env.UHAA_TEST_CHROMIUM || onPath;
  if (!executablePath) throw new Error('There is no Chromium on PATH. Install it, or name it in UHAA_TEST_CHROMIUM.');
  // Only localhost and the names under it resolve, so the browser reaches only the test's own servers.
  const args = [
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost',
    '--no-proxy-server',
  ];
  return chromium.launch({ executablePath, args });
}
