import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { scratchHome } from '../support/cli.ts';

/** Commits that users have run, one for each of the ledger's released formats. What they wrote must keep working. */
export const RELEASES = ['8d3a602acfc9', '47307b83deb1', '503f1bc36bd8', 'd85aa0277e5a'];

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Builds a commit out of git's history, in a scratch folder, and returns the folder. */
export function buildRelease(commit: string): string {
  if (spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: ROOT }).status !== 0) {
    throw new Error(
      `The released commit ${commit} is not in this folder's git history. Use a full clone, or run "git fetch --unshallow".`,
    );
  }
  const folder = scratchHome();
  const archive = join(folder, 'release.tar');
  execFileSync('git', ['archive', '--output', archive, commit], { cwd: ROOT });
  execFileSync('tar', ['-xf', archive], { cwd: folder });
  // Its build installs whatever it lacks, which through a link would replace our own packages.
  if (hasPackagesOf(folder)) symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: folder });
  return folder;
}

/** True if every package in the release's lock file is installed here, at that version. */
function hasPackagesOf(release: string): boolean {
  const read = (file: string) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined);
  const locked: Record<string, { version: string; optional?: true }> = read(
    join(release, 'package-lock.json'),
  ).packages;
  return Object.entries(locked).every(
    ([path, { version, optional }]) => !path || optional || read(join(ROOT, path, 'package.json'))?.version === version,
  );
}
