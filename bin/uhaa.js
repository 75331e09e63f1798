#!/usr/bin/env node
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

// Only a clone has the build script. There, `npm start` and `npx` first install and build whatever is missing or stale.
const build = fileURLToPath(new URL('../scripts/build.mjs', import.meta.url));
if (['start', 'npx'].includes(process.env.npm_lifecycle_event) && existsSync(build)) {
  const { status } = spawnSync(process.execPath, [build, '--if-stale'], { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

await import('../dist/cli/main.js');
