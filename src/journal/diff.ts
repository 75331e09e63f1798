import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { UserError } from '../base/errors.ts';
import { storedIds } from './contents.ts';
import { git, LONG_TIMEOUT_MS } from './git.ts';
import type { Journal } from './journal.ts';
import { changesBetween, type Entry, hasContent, nameOf, type Tree, whyLeftOut } from './tree.ts';

/** A unified diff of a whole run or of one step, and the changed paths that it cannot show. */
export async function diffOf(journal: Journal, step?: number): Promise<{ patch: Buffer; notShown: string[] }> {
  const before = journal.snapshot(step ?? 'start').tree;
  const after = journal.snapshot(step === undefined ? 'last' : momentAfter(journal, step)).tree;
  const stored = await storedIds(journal.store);
  const isShown = (entry: Entry | undefined) => (hasContent(entry) ? stored.has(entry.id) : !whyLeftOut(entry));
  const shown: string[] = [];
  const notShown: string[] = [];
  for (const [path, entry] of changesBetween(before, after)) {
    if (isShown(before.get(path)) && isShown(after.get(path))) shown.push(path);
    else notShown.push(nameOf(path, entry ?? before.get(path)));
  }
  const trees = [await writeTree(journal, before, shown), await writeTree(journal, after, shown)];
  return { patch: await git(journal.store, ['diff-tree', '-p', ...trees], { timeoutMs: LONG_TIMEOUT_MS }), notShown };
}

function momentAfter({ moments, header }: Journal, step: number): number | 'last' {
  const next = moments[moments.findIndex((moment) => moment.step === step) + 1];
  if (!next?.changes) throw new UserError(`run ${header.id} has no snapshot from after step ${step}`);
  return typeof next.step === 'number' ? next.step : 'last';
}

async function writeTree({ path: folder, store }: Journal, tree: Tree, paths: readonly string[]): Promise<string> {
  const input = paths.flatMap((path) => {
    const entry = tree.get(path);
    if (!hasContent(entry)) return [];
    const mode = entry.kind === 'link' ? 120000 : (entry.mode ?? 0) & 0o100 ? 100755 : 100644;
    return Buffer.from(`${mode} ${entry.id}\t${path}\0`, 'latin1');
  });
  const scratch = mkdtempSync(join(folder, 'index-'));
  try {
    const env = { GIT_INDEX_FILE: join(scratch, 'index') };
    await git(store, ['update-index', '-z', '--index-info'], { input, env });
    return `${await git(store, ['write-tree'], { env })}`.trim();
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
