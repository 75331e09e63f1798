import { execFileSync } from 'node:child_process';

/** Some tests run the built program, so it has to match the sources however vitest was started. */
export function setup(): void {
  execFileSync(process.execPath, ['scripts/build.mjs', '--if-stale'], { stdio: 'inherit' });
}
