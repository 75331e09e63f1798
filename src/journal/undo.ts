import { lstatSync, rmdirSync, unlinkSync } from 'node:fs';
import { describeError, UserError } from '../base/errors.ts';
import { createStore, idOf, readContent, storeContents, withContents } from './contents.ts';
import { Journal } from './journal.ts';
import { type Entry, hasContent, locate, nameOf } from './tree.ts';
import type { UndoPlan } from './undo-plan.ts';
import { restoreRepository } from './undo-repository.ts';
import { inParentOf, makeFolder, setOwnerAndMode, writeEntry } from './writer.ts';

export interface UndoResult {
  /** The id of the undo's own journal. Undoing that takes this undo back. */
  readonly id: string;
  /** What could not be done, in words. The rest was done. */
  readonly failures: readonly string[];
}

/** Carries out a plan. If the process is killed part-way, the undo can be repeated to finish it, or can itself be undone. */
export async function applyUndo(plan: UndoPlan): Promise<UndoResult> {
  const { journal, now, changes, repositories } = plan;
  const { folder } = journal.header;
  const own = await saveWhatIsReplaced(plan);
  const failures = new Map<string, string>();
  const attempt = (path: string, change: (location: Buffer) => void): void => {
    try {
      if (!failures.has(path)) change(locate(folder, path));
    } catch (error) {
      failures.set(path, `${nameOf(path)}: ${describeError(error)}`);
    }
  };

  for (const [path, wanted] of changes.toReversed()) {
    const present = now.get(path);
    // A file or a link is replaced in one move, by a rename.
    if (!present || (wanted && (present.kind === 'folder') === (wanted.kind === 'folder'))) continue;
    attempt(path, (location) => {
      expectUnchanged(location, present);
      inParentOf(location, () => (present.kind === 'folder' ? rmdirSync(location) : unlinkSync(location)));
    });
  }
  const folders = changes.flatMap(([path, entry]) => (entry?.kind === 'folder' ? { path, entry } : []));
  for (const { path } of folders) if (now.get(path)?.kind !== 'folder') attempt(path, makeFolder);
  const files = changes.flatMap(([path, entry]) => (entry && hasContent(entry) ? { ...entry, path } : []));
  for await (const [file, bytes] of withContents(journal.store, files)) {
    attempt(file.path, (location) => {
      expectUnchanged(location, now.get(file.path));
      writeEntry(location, file, bytes);
    });
  }
  for (const { path, entry } of folders.toReversed()) {
    attempt(path, (location) => inParentOf(location, () => setOwnerAndMode(location, entry)));
  }

  for (const each of repositories.filter(({ actions }) => actions.length > 0)) {
    await restoreRepository(journal, each).catch((error) => failures.set(each.repository.common, describeError(error)));
  }
  if (failures.size === 0) own.end({ words: `went back in run ${journal.header.id}` });
  return { id: own.header.id, failures: [...failures.values()] };
}

/** Writes the undo's own journal before anything is changed. It records the folder before and after the undo. */
async function saveWhatIsReplaced({ journal, now, changes }: UndoPlan): Promise<Journal> {
  const { id, folder } = journal.header;
  function* contents(): Iterable<Buffer> {
    for (const [path] of changes) {
      const bytes = now.has(path) && expectUnchanged(locate(folder, path), now.get(path));
      if (bytes) yield bytes;
    }
  }
  let own: Journal | undefined;
  try {
    const run = id.replace(/-undo.*/, '');
    own = Journal.create(journal.home, `${run}-undo`, { name: 'undo', folder, undoes: id });
    await createStore(own.store);
    await storeContents(own.store, contents());
    own.append({ step: 'start', at: Date.now(), changes: [...now] });
    own.append({ step: 'end', at: Date.now(), changes });
    return own;
  } catch (error) {
    own?.remove();
    throw new UserError(
      `nothing was changed, since what undo would replace could not be saved: ${describeError(error)}`,
    );
  }
}

/** Throws if the file was changed after the plan was made. Returns its content, if it has any. */
function expectUnchanged(location: Buffer, planned: Entry | undefined): Buffer | undefined {
  const stats = lstatSync(location, { throwIfNoEntry: false });
  if (!stats || (stats.isDirectory() && planned?.kind === 'folder')) return undefined;
  const bytes = hasContent(planned) ? readContent(location, planned.kind === 'link') : undefined;
  if (bytes && idOf(bytes) === planned?.id) return bytes;
  throw new UserError(`${location} changed after the plan was made; undo again`);
}
