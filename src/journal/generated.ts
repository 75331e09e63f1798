import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { GitFailure, git } from './git.ts';
import { repositoryAround } from './repositories.ts';
import { nameOf, pathIn } from './tree.ts';

/** Only tools make folders with these names. */
const BY_TOOLS = `node_modules bower_components .pnpm-store .venv venv __pycache__ .tox .nox .mypy_cache .pytest_cache
  .ruff_cache .gradle .next .nuxt .svelte-kit .turbo .parcel-cache .dart_tool .stack-work .zig-cache`.split(/\s+/);
/** These names are also used for source folders, so they count as generated only if a `.gitignore` lists them. */
const IF_IGNORED = 'build _build .build dist target obj vendor deps Pods DerivedData coverage .cache'.split(' ');

export function mayBeGenerated(path: string): boolean {
  const name = posix.basename(path);
  return BY_TOOLS.includes(name) || IF_IGNORED.includes(name);
}

/** Returns the folders that hold dependencies or build output. A folder with a tracked file in it never counts. */
export async function generatedAmong(folder: string, paths: readonly string[], store: string): Promise<Set<string>> {
  mkdirSync(join(store, 'info'), { recursive: true });
  writeFileSync(join(store, 'info', 'exclude'), BY_TOOLS.join('\n'));
  const places = paths.map((path) => {
    const absolute = join(folder, nameOf(path));
    const { top = folder, gitDir = store } = repositoryAround(dirname(absolute)) ?? {};
    return { path, top, gitDir, asked: `./${pathIn(top, absolute)}` };
  });
  const generated = new Set<string>();
  for (const [top, gitDir] of new Map(places.map(({ top, gitDir }) => [top, gitDir]))) {
    const here = places.filter((place) => place.top === top);
    const input = here.map(({ asked }) => Buffer.from(`${asked}\0`, 'latin1'));
    // The project's index and `.gitignore` files are read, under our own configuration.
    const env = { GIT_WORK_TREE: top, GIT_INDEX_FILE: join(gitDir, 'index') };
    const ignored = await git(store, ['-C', top, 'check-ignore', '--stdin', '-z'], { input, env }).then(
      (output) => new Set(output.toString('latin1').split('\0')),
      // Git exits with 1 if it ignores none of the paths. After any other failure, decide by the folder's name.
      (error: unknown) => (error instanceof GitFailure && error.cause === 1 ? new Set() : undefined),
    );
    for (const { path, asked } of here) {
      if (ignored?.has(asked) ?? BY_TOOLS.includes(posix.basename(path))) generated.add(path);
    }
  }
  return generated;
}
