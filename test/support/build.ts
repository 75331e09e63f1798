import { execFileSync } from 'node:child_process';
import type { Plugin } from 'vitest/config';

/** A path in dist/, or the name of a worker thread, which "imports" in package.json maps to a file there. */
const USES_DIST = /\bdist\/|'#[\w-]+-worker'/;

/** Brings dist/ up to date when a test first loads a module that uses it. Other tests run without a build. */
export function buildWhenNeeded(): Plugin {
  let isNeeded = false;
  const build = () => void execFileSync(process.execPath, ['scripts/build.mjs', '--if-stale'], { stdio: 'inherit' });
  return {
    name: 'build-when-needed',
    transform(code) {
      if (isNeeded || !USES_DIST.test(code)) return;
      build();
      isNeeded = true;
    },
    watchChange() {
      if (isNeeded) build();
    },
  };
}
