import { constants, copyFileSync, existsSync, lstatSync, readlinkSync, symlinkSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { UserError } from '../base/errors.ts';
import { LONG_TIMEOUT_MS, succeeds } from './git.ts';
import type { Journal, KeptRepository, Snapshot } from './journal.ts';
import {
  commonDirOf,
  filesIn,
  gitIn,
  isInHistory,
  OBJECT_FILE,
  type Refs,
  readRefs,
  refInWords,
} from './repositories.ts';
import { isWithin } from './tree.ts';
import { makeFolder, replaceWith, setOwnerAndMode } from './writer.ts';

// Undo only ever adds to a repository. It moves no branch and deletes nothing, so no commit can be lost by it.

export interface RepositoryPlan {
  readonly repository: KeptRepository;
  /** Descriptions for the user: `actions` will be done, and `notes` explain what will not. */
  readonly actions: string[];
  readonly notes: string[];
  /** The parts of the git directory whose missing files are copied back. "" means the whole directory. */
  readonly copies: string[];
  /** The refs to make, each with the values to try in turn. */
  readonly refs: [name: string, values: string[]][];
}

export async function planRepository(
  journal: Journal,
  repository: KeptRepository,
  snapshots: readonly [start: Snapshot, target: Snapshot, last: Snapshot],
  force: boolean | undefined,
): Promise<RepositoryPlan> {
  const plan: RepositoryPlan = { repository, actions: [], notes: [], copies: [], refs: [] };
  const [start = {}, wanted = {}, ended = {}] = snapshots.map(({ refs }) => refs[repository.gitDir]);
  if (!start.HEAD || !wanted.HEAD) return plan;
  let now = await readRefs(repository);
  const deletedSince = (what: string) => `${what} was deleted since the last snapshot; --force brings it back`;

  if (!now.HEAD) {
    if (!repository.copy) plan.notes.push('git cannot read the repository, and the journal has no copy of it');
    else if (ended.HEAD && !force) plan.notes.push(deletedSince('the repository'));
    if (plan.notes.length > 0) return plan;
    const shared = await readRefs({ ...repository, gitDir: repository.common });
    if (!shared.HEAD) return { ...plan, copies: [''], actions: ['the repository, as it was at the start'] };
    // Only a worktree is gone. Copying more could move branches, because an old loose ref overrides a newer packed one.
    plan.copies.push(relative(repository.common, repository.gitDir));
    plan.actions.push("git's record of the worktree");
    now = { ...shared, HEAD: wanted.HEAD };
  }

  for (const [name, value] of Object.entries(start).reverse()) {
    const [words, then, spare] = [refInWords(name, start), wanted[name], spareName(journal, name)];
    if (then === undefined || now[name] === then) continue;
    if (now[name] !== undefined) {
      const wayBack = name.startsWith('refs/heads/') ? `; on it, \`git reset ${shortened(then)}\` moves it back` : '';
      plan.notes.push(`${words} moved from ${shortened(then)} to ${shortened(now[name])}, and stays there${wayBack}`);
      if (!isCommit(value) || spare in now || (await isInHistory(repository, value, name))) continue;
      plan.actions.push(`the commits that ${words} had at the start, as ${spare}`);
      plan.refs.push([spare, [value]]);
    } else if (name in ended && !force) plan.notes.push(deletedSince(words));
    else if (!(spare in now)) {
      plan.actions.push(words);
      // Only the commits from the start were copied, so a later one may be gone.
      plan.refs.push([name, [then, value]]);
    }
  }
  if (missingFiles(journal, repository, 'objects').length > 0 && !(await hasHistory(repository, start))) {
    plan.copies.push('objects');
    plan.actions.push('commits that are no longer in the repository');
  }
  return plan;
}

export async function restoreRepository(journal: Journal, { repository, copies, refs }: RepositoryPlan): Promise<void> {
  const { common, copy = '' } = repository;
  refuseNewLinks(repository, join(journal.path, copy));
  const { uid, gid } = lstatSync(existsSync(common) ? common : repository.top);
  for (const path of copies.flatMap((part) => missingFiles(journal, repository, part))) {
    const [from, to] = [join(journal.path, copy, path), Buffer.from(join(common, path))];
    const stats = lstatSync(from);
    if (stats.isDirectory()) makeFolder(to);
    else if (stats.isSymbolicLink()) replaceWith(to, (draft) => symlinkSync(readlinkSync(from), draft));
    else replaceWith(to, (draft) => copyFileSync(from, draft, constants.COPYFILE_EXCL));
    setOwnerAndMode(to, { kind: 'file', mode: stats.mode, owner: [uid, gid] });
  }
  const now = await readRefs(repository);
  if (!now.HEAD) throw new UserError(`git cannot read ${common}; a copy from the start is ${join(journal.path, copy)}`);
  for (const [name, values] of refs.filter(([name]) => !(name in now))) {
    const [, stash] = name.split(' ');
    // The empty last argument makes git refuse to move a ref. A branch `a/b` may have taken the name of `a`.
    const attempts = stash
      ? [['--create-reflog', '-m', values[0] || 'restored', 'refs/stash', stash]]
      : [name, spareName(journal, name)].flatMap((ref) => values.map((value) => ['--no-deref', ref, value, '']));
    let isMade = false;
    for (const args of attempts) isMade ||= await succeeds(gitIn(repository, ['update-ref', ...args]));
    if (!isMade) throw new UserError(`git could not make ${name} in ${common}`);
  }
}

/**
 * Lists the copy's files that are missing or empty in the repository. `HEAD` comes last, because git treats a folder
 * with a `HEAD` as a complete repository.
 */
function missingFiles(journal: Journal, { common, copy }: KeptRepository, part: string): string[] {
  if (!copy) return [];
  const missing = [...filesIn(join(journal.path, copy))].filter(([path, stats]) => {
    if (!isWithin(path, part) && !isWithin(part, path)) return false;
    if (part === 'objects' && !stats.isDirectory() && !OBJECT_FILE.test(path)) return false;
    const present = lstatSync(join(common, path), { throwIfNoEntry: false });
    return !present || (present.isFile() && present.size === 0 && stats.size > 0);
  });
  const rank = (path: string): number => Number(basename(path) === 'HEAD');
  return missing.map(([path]) => path).sort((one, other) => rank(one) - rank(other));
}

/**
 * Throws if the agent has added a link or a `commondir` file to the repository, because git would follow it. Links
 * under `hooks` are harmless, since hooks are turned off.
 */
function refuseNewLinks({ gitDir, common }: KeptRepository, copy: string): void {
  const isNew = (path: string): boolean => !lstatSync(join(copy, path), { throwIfNoEntry: false })?.isSymbolicLink();
  const links = [...filesIn(common)].flatMap(([path, stats]) => (stats.isSymbolicLink() ? path : []));
  const link = links.find((path) => !isWithin(path, 'hooks') && isNew(path));
  const isMoved = existsSync(gitDir) && commonDirOf(gitDir) !== common;
  const fault = link !== undefined ? join(common, link) : isMoved && gitDir;
  if (fault)
    throw new UserError(
      `${fault} has been changed to point somewhere else; remove that link or its commondir file, and undo again`,
    );
}

function hasHistory(repository: KeptRepository, refs: Refs): Promise<boolean> {
  const commits = Object.entries(refs).map(([name, value]) => name.split(' ')[1] ?? value);
  const input = commits.filter(isCommit).map((commit) => `${commit}\n`);
  return succeeds(
    gitIn(repository, ['rev-list', '--objects', '--quiet', '--stdin'], { input, timeoutMs: LONG_TIMEOUT_MS }),
  );
}

/** Where a ref's old commit is kept when its own name is in use, so that `git gc` does not remove it. */
function spareName({ header }: Journal, name: string): string {
  return `refs/uhaa/${header.id}/${name.replace(/^refs\//, '')}`;
}

function isCommit(value: string): boolean {
  return /^[\da-f]{40,}$/.test(value);
}

function shortened(value: string): string {
  return isCommit(value) ? value.slice(0, 12) : refInWords(value, {});
}
