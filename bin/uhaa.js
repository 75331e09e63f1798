#!/usr/bin/env node
import { createRequire } from 'node:module';

// Importing one of Node's modules loads every lazy part of it, and requiring it does not.
const require = createRequire(import.meta.url);

// Only a clone has the build script. There, `npm start` and `npx` first install and build whatever is missing or stale.
// So does any other command if nothing has been built yet.
const build = require('node:url').fileURLToPath(new URL('../scripts/build.mjs', import.meta.url));
const { existsSync } = require('node:fs');
const isUnbuilt = !existsSync(new URL('../dist/cli/main.js', import.meta.url));
if ((isUnbuilt || ['start', 'npx'].includes(process.env.npm_lifecycle_event)) && existsSync(build)) {
  const { spawnSync } = require('node:child_process');
  const { status } = spawnSync(process.execPath, [build, '--if-stale'], { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

// A host may run this before every tool, so it skips the command-line parser and the settings.
const isHookRun = process.argv.slice(2).join(' ') === 'hook hermes run';
const hook = isHookRun && require('../dist/hermes/uhaa-hook.cjs');
if (!hook || !(await hook.runIfInstalled())) await import('../dist/cli/main.js');
