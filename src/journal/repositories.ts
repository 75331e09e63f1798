import { constants, existsSync, lstatSync, readdirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { copyFile, link, mkdir, readlink, symlink } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { readContent } from './contents.ts';
import { git, succeeds } from './git.ts';

export interface Repository {
  /** The folder that holds its `.git`. */
  readonly top: string;
  readonly gitDir: string;
  /** Where its commits and branches are. That is `gitDir`, except in a linked worktree. */
  readonly common: string;
}

/**
 * Branches, tags and notes by their full names, each with its commit. `HEAD` has a commit or a branch's name, and is
 * missing if git cannot read the repository. Each stash is `stash COMMIT`, with its message, newest first.
 */
export type Refs = Readonly<Record<string, string>>;

/** A file that git names after its content, and never changes. */
export const OBJECT_FILE = /(?:^|\/)objects\/(?:[\da-f]{2}\/[\da-f]+|pack\/\w+-[\da-f]+\.\w+)$/;
/** Lock files and temporary files of a running git process. */
const TRANSIENT = /\.lock$|(?:^|\/)(?:\.?tmp[_-][^/]*|gc\.pid)$/;

/** Finds the repository by reading its files. Running git would apply the project's own configuration. */
export function repositoryAt(top: string): Repository | undefined {
  try {
    const dotGit = join(top, '.git');
    const gitDir = realpathSync(statSync(dotGit).isFile() ? pointedTo(dotGit) : dotGit);
    return existsSync(join(gitDir, 'HEAD')) ? { top, gitDir, common: commonDirOf(gitDir) } : undefined;
  } catch {
    return undefined;
  }
}

export function commonDirOf(gitDir: string): string {
  const pointer = join(gitDir, 'commondir');
  return realpathSync(existsSync(pointer) ? pointedTo(pointer) : gitDir);
}

function pointedTo(file: string): string {
  return resolve(dirname(file), `${readContent(file, false)}`.replace(/^gitdir: /, '').trimEnd());
}

export function repositoryAround(folder: string): Repository | undefined {
  return repositoryAt(folder) ?? (dirname(folder) === folder ? undefined : repositoryAround(dirname(folder)));
}

/** Yields the path and everything below it, each folder before its contents. Links are not followed. */
export function* filesIn(root: string, path = ''): Iterable<[path: string, stats: Stats]> {
  const stats = lstatSync(join(root, path), { throwIfNoEntry: false });
  if (!stats) return;
  yield [path, stats];
  if (!stats.isDirectory()) return;
  for (const name of readdirSync(join(root, path))) yield* filesIn(root, path ? `${path}/${name}` : name);
}

/**
 * Copies a git directory. Objects that an earlier copy has are hard-linked from there to save time and space, but never
 * from the project, where the agent could overwrite them.
 */
export async function copyRepository(common: string, copy: string, earlierCopy: string | undefined): Promise<void> {
  for (const [path, stats] of filesIn(common)) {
    const [from, to] = [join(common, path), join(copy, path)];
    if (stats.isDirectory()) await mkdir(to, { recursive: true, mode: stats.mode | 0o700 });
    if (stats.isSymbolicLink()) await symlink(await readlink(from), to);
    if (!stats.isFile() || TRANSIENT.test(path)) continue;
    const earlier = earlierCopy && OBJECT_FILE.test(path) && join(earlierCopy, path);
    const isShared = earlier && statSync(earlier, { throwIfNoEntry: false })?.size === stats.size;
    if (!isShared || !(await succeeds(link(earlier, to)))) await copyFile(from, to, constants.COPYFILE_FICLONE);
  }
}

/** Runs git in the project's own repository. Use it only for commands that read neither the working tree nor the index. */
export function gitIn({ gitDir }: Repository, args: readonly string[], options = {}): Promise<Buffer> {
  // Override the working tree, because a submodule's configuration may name one that has been deleted.
  return git(gitDir, args, { ...options, env: { GIT_WORK_TREE: gitDir } });
}

export async function readRefs(repository: Repository): Promise<Refs> {
  const pairs = async (...args: string[]): Promise<[string, string][]> => {
    const listed = `${await gitIn(repository, args)}`;
    return [...listed.matchAll(/^([\da-f]+) (.*)$/gm)].map(([, commit = '', words = '']) => [words, commit]);
  };
  try {
    const kinds = ['refs/heads', 'refs/tags', 'refs/notes', 'refs/uhaa', 'refs/stash'];
    const { 'refs/stash': hasStash, ...refs } = Object.fromEntries(
      await pairs('for-each-ref', '--format=%(objectname) %(refname)', ...kinds),
    );
    const log = ['log', '--walk-reflogs', '--no-show-signature', '--format=%H %gs', 'refs/stash', '--'];
    for (const [message, commit] of hasStash ? await pairs(...log) : []) refs[`stash ${commit}`] = message;
    const head = await gitIn(repository, ['symbolic-ref', 'HEAD']).catch(() =>
      gitIn(repository, ['rev-parse', 'HEAD']),
    );
    return { ...refs, HEAD: `${head}`.trim() };
  } catch {
    return {};
  }
}

/** Whether `commit` is in the history of `tip`. False if the commit does not exist. */
export function isInHistory(repository: Repository, commit: string, tip: string): Promise<boolean> {
  return succeeds(gitIn(repository, ['merge-base', '--is-ancestor', commit, tip]));
}

/** When anything that `readRefs` depends on last changed. It costs far less than starting git. */
export function refsChangedAt({ gitDir, common }: Repository): number {
  try {
    const folders = ['', 'objects', 'objects/pack'].map((path) => lstatSync(join(common, path)));
    const files = ['refs', 'logs/refs/stash', 'reftable'].flatMap((path) => [...filesIn(common, path)]);
    const all = [lstatSync(join(gitDir, 'HEAD')), ...folders, ...files.map(([, stats]) => stats)];
    return all.reduce((latest, { ctimeMs }) => Math.max(latest, ctimeMs), 0);
  } catch {
    return Date.now();
  }
}

/** Such as `branch main` or `stash "On main: try this"`. */
export function refInWords(name: string, refs: Refs): string {
  if (name.startsWith('stash ')) return `stash "${refs[name]}"`;
  return name.replace(/^refs\/heads\//, 'branch ').replace(/^refs\/tags\//, 'tag ');
}
