import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { UserError } from '../base/errors.ts';
import { storedIds } from './contents.ts';
import { type Journal, listJournals } from './journal.ts';
import { Scanner } from './scanner.ts';
import {
  type Change,
  changesBetween,
  type Entry,
  isSame,
  isWithin,
  nameOf,
  parentsOf,
  pathIn,
  type Tree,
  whyLeftOut,
} from './tree.ts';
import { planRepository, type RepositoryPlan } from './undo-repository.ts';
import { isDraft } from './writer.ts';

export const CHANGED_SINCE = 'changed since the last snapshot';
const MOVE_IT_AWAY = 'move it away, and --force restores the old one';

export interface UndoOptions {
  /** Restore the state from just before this step. By default, restore the start of the run. */
  readonly before?: number | undefined;
  /** Paths in the tree. By default, everything. */
  readonly paths?: readonly string[];
  readonly force?: boolean | undefined;
}

export interface UndoPlan {
  readonly journal: Journal;
  /** The folder as it is now. */
  readonly now: Tree;
  readonly changes: readonly Change[];
  /** Paths that differ from the snapshot and will stay as they are, each with the reason. */
  readonly left: ReadonlyMap<string, string>;
  readonly repositories: readonly RepositoryPlan[];
}

/** Works out what an undo would do. It changes nothing in the project. */
export async function planUndo(journal: Journal, { before, paths = [''], force }: UndoOptions = {}): Promise<UndoPlan> {
  const start = journal.snapshot('start');
  const target = before === undefined ? start : journal.snapshot(before);
  const last = journal.snapshot('last');
  const above = dirname(journal.header.folder);
  if (!existsSync(above)) {
    throw new UserError(`${above} is gone, and undo makes nothing outside the run's folder; create it and undo again`);
  }
  const now = await scanAgain(journal);
  const unknown = paths.find((path) => ![target.tree, last.tree, now].some((tree) => tree.has(path)));
  if (unknown !== undefined) throw new UserError(`"${nameOf(unknown)}" is in neither the folder nor its snapshots`);

  const stored = await storedIds(journal.store);
  const isOurs = expectedStateTest(journal, last.tree);
  const isChosen = (path: string): boolean => paths.some((chosen) => isWithin(path, chosen));
  const isNeeded = (path: string): boolean =>
    now.get(path)?.kind !== 'folder' && paths.some((chosen) => isWithin(chosen, path) && target.tree.has(chosen));
  const changes = new Map<string, Entry | null>();
  const left = new Map<string, string>();
  for (const [path, wanted] of changesBetween(now, target.tree)) {
    if (!isChosen(path) && !isNeeded(path)) continue;
    // What is inside a folder that was left out, then or now, is unknown.
    if (parentsOf(path).some((parent) => whyLeftOut(target.tree.get(parent)) ?? whyLeftOut(now.get(parent)))) continue;
    const present = now.get(path);
    // `planRepository` brings a repository back.
    if (wanted?.kind === 'repository') continue;
    const leftOut = whyLeftOut(present) ?? whyLeftOut(wanted);
    if (leftOut && wanted && !whyLeftOut(wanted)) left.set(path, `it is now ${leftOut}; ${MOVE_IT_AWAY}`);
    else if (leftOut) left.set(path, `not in the snapshots: ${leftOut}`);
    else if (wanted?.id && !stored.has(wanted.id)) left.set(path, 'that version was not kept');
    else if (force || isOurs(path, present)) changes.set(path, wanted);
    else left.set(path, CHANGED_SINCE);
  }
  leaveLogsWithTheirDatabase(changes, left, now);
  dropImpossible(changes, left, now);

  const repositories: RepositoryPlan[] = [];
  for (const repository of journal.header.repositories) {
    const { folder } = journal.header;
    if (!isChosen(pathIn(folder, repository.top) ?? '') && !isChosen(pathIn(folder, repository.common) ?? '')) continue;
    repositories.push(await planRepository(journal, repository, [start, target, last], force));
  }
  return { journal, now, changes: [...changes], left, repositories };
}

/** Scans the folder as it is, and leaves out the same generated folders as the run did. */
function scanAgain({ header, home, store, moments }: Journal): Promise<Tree> {
  const scanner = new Scanner(header.folder, home, store);
  for (const [path, entry] of moments.flatMap(({ changes = [] }) => changes)) {
    if (entry?.kind === 'folder' || entry?.kind === 'generated') scanner.isGenerated.set(path, entry.kind !== 'folder');
  }
  return scanner.scan();
}

/** Returns a test of whether a path is as the run, or an earlier undo, left it. Any other state may be a person's work. */
function expectedStateTest(journal: Journal, last: Tree): (path: string, present: Entry | undefined) => boolean {
  const undos = listJournals(journal.home).filter(({ header }) => header.undoes === journal.header.id);
  const written = [...undos, ...(journal.header.undoes ? [journal] : [])].map(({ moments, header }) => ({
    changes: new Map(moments[1]?.changes),
    isFinished: header.ending !== undefined,
  }));
  return (path, present) =>
    isSame(present, last.get(path)) ||
    isDraft(path) ||
    written.some(({ changes, isFinished }) => {
      // An undo that was killed may have removed a path without replacing it, or not yet set a folder's mode.
      const isHalfDone =
        !isFinished && (!present || (present.kind === 'folder' && changes.get(path)?.kind === 'folder'));
      return changes.has(path) && (isHalfDone || isSame(present, changes.get(path) ?? undefined));
    });
}

/** SQLite keeps its latest commits in a log beside the database. Restoring the log without the database would lose them. */
function leaveLogsWithTheirDatabase(changes: Map<string, Entry | null>, left: Map<string, string>, now: Tree): void {
  for (const path of changes.keys()) {
    const database = /^(.+)-(?:wal|shm|journal)$/.exec(path)?.[1];
    if (database === undefined || !(left.has(database) || whyLeftOut(now.get(database)))) continue;
    left.set(path, `it belongs to ${nameOf(database)}, which stays as it is`);
    changes.delete(path);
  }
}

/** Drops changes that cannot be made: removing a folder that is not empty, or writing into a missing folder. */
function dropImpossible(changes: Map<string, Entry | null>, left: Map<string, string>, now: Tree): void {
  const staying = [...now.keys()].filter((path) => changes.get(path) !== null);
  const occupied = new Set(staying.flatMap(parentsOf));
  for (const [path, wanted] of changes) {
    const [parent] = parentsOf(path);
    const parentAfter = parent !== undefined && (changes.has(parent) ? changes.get(parent) : now.get(parent));
    if (occupied.has(path) && wanted?.kind !== 'folder')
      left.set(path, 'the folder holds files that undo leaves in place');
    else if (wanted && parentAfter !== false && parentAfter?.kind !== 'folder')
      left.set(path, 'its parent folder is missing');
    if (left.has(path)) changes.delete(path);
  }
}
