import { isAbsolute, relative, sep } from 'node:path';
import { formatBytes } from '../base/units.ts';

// A path in a tree is relative to the run's folder, which is itself "". File names need not be UTF-8, so a path
// holds one character for each byte of the name.

export const LARGEST_FILE = 50 * 1024 ** 2;

/** The kinds of entry whose content a snapshot does not hold, each with its description. */
const LEFT_OUT = {
  generated: 'dependencies or build output',
  large: `over ${formatBytes(LARGEST_FILE)}`,
  special: 'a socket, pipe or device',
  unreadable: 'not readable',
  repository: 'a git repository',
  own: "uhaa's own folder",
};

export interface Entry {
  readonly kind: 'file' | 'link' | 'folder' | keyof typeof LEFT_OUT;
  /** The git id of a file's bytes or a link's target. For a large file, its size and modification time. */
  readonly id?: string;
  readonly size?: number;
  readonly mode?: number;
  readonly owner?: readonly [uid: number, gid: number];
}

export type Tree = ReadonlyMap<string, Entry>;
/** Null stands for a path that is gone. */
export type Change = readonly [path: string, entry: Entry | null];

export function whyLeftOut(entry: Entry | null | undefined): string | undefined {
  const reasons: Partial<Record<Entry['kind'], string>> = LEFT_OUT;
  return entry ? reasons[entry.kind] : undefined;
}

export function hasContent(entry: Entry | undefined): entry is Entry & { id: string; size: number } {
  return entry?.kind === 'file' || entry?.kind === 'link';
}

export function isSame(one: Entry | undefined, other: Entry | undefined): boolean {
  return one === other || (one?.kind === other?.kind && one?.id === other?.id && one?.mode === other?.mode);
}

export function changesBetween(before: Tree, after: Tree): Change[] {
  const changes: Change[] = [];
  for (const [path, entry] of after) if (!isSame(before.get(path), entry)) changes.push([path, entry]);
  for (const path of before.keys()) if (!after.has(path)) changes.push([path, null]);
  // In this order, a folder comes before what it holds.
  return changes.sort(([one], [other]) => (one < other ? -1 : 1));
}

export function applyChanges(tree: Map<string, Entry>, changes: readonly Change[]): Map<string, Entry> {
  for (const [path, entry] of changes) {
    if (entry) tree.set(path, entry);
    else tree.delete(path);
  }
  return tree;
}

/** The folders above a path, nearest first. */
export function parentsOf(path: string): string[] {
  if (path === '') return [];
  const parent = path.slice(0, Math.max(0, path.lastIndexOf('/')));
  return [parent, ...parentsOf(parent)];
}

export function isWithin(path: string, folder: string): boolean {
  return folder === '' || path === folder || path.startsWith(`${folder}/`);
}

/** The tree's path for an absolute one, or undefined if that is outside the folder. */
export function pathIn(folder: string, absolute: string): string | undefined {
  const path = relative(folder, absolute).replaceAll(sep, '/');
  return isWithin(path, '..') || isAbsolute(path) ? undefined : Buffer.from(path).toString('latin1');
}

/** What to give to `node:fs` for a path in a tree. */
export function locate(folder: string, path: string): Buffer {
  return Buffer.concat([Buffer.from(folder), Buffer.from(path && `/${path}`, 'latin1')]);
}

/** Formats a path for display. A folder gets a trailing slash. */
export function nameOf(path: string, entry?: Entry): string {
  const isFolder = ['folder', 'generated', 'repository', 'own'].includes(entry?.kind ?? '');
  return (Buffer.from(path, 'latin1').toString() || '.') + (isFolder ? '/' : '');
}
