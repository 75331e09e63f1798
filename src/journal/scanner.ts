import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { errorCode, UserError } from '../base/errors.ts';
import { pacer } from '../base/pace.ts';
import { idOf, readContent } from './contents.ts';
import { generatedAmong, mayBeGenerated } from './generated.ts';
import { type Entry, LARGEST_FILE, locate, pathIn, type Tree } from './tree.ts';

/** A file can change twice within one tick of its clock, which is 2 seconds on the coarsest file systems. */
export const CLOCK_TICK_MS = 2100;

/** What is remembered about one path, so that the next scan reads only what has changed. */
interface Node {
  readonly path: string;
  readonly location: string | Buffer;
  entry?: Entry | undefined;
  /** While the path's stats still match these, `entry` and `children` are up to date. */
  stamp?: Pick<Stats, 'ino' | 'size' | 'mtimeMs' | 'ctimeMs'> | undefined;
  children?: Node[];
}

export interface ScanOptions {
  readonly mostEntries?: number;
  /** Receives new and changed contents as they are read. By default they are only hashed. */
  readonly keep?: (contents: Iterable<[id: string, bytes: Buffer]>, count: number, bytes: number) => Promise<void>;
}

/** Scans a folder, rereading only what changed since the previous scan. It never writes, and follows no link. */
export class Scanner {
  /** Each folder that may be generated is judged once, so that all of a run's snapshots agree about it. */
  readonly isGenerated = new Map<string, boolean>();
  readonly #folder: string;
  readonly #store: string;
  readonly #ownPath: string | undefined;
  readonly #root: Node;

  constructor(folder: string, home: string, store: string) {
    this.#folder = folder;
    this.#store = store;
    this.#ownPath = pathIn(folder, home);
    this.#root = { path: '', location: folder };
  }

  async scan({ mostEntries = Number.POSITIVE_INFINITY, keep = onlyHash }: ScanOptions = {}): Promise<Tree> {
    const settledBefore = Date.now() - CLOCK_TICK_MS;
    const tree = new Map<string, Entry>();
    const changed = new Map<Node, Stats>();
    const pace = pacer();
    const waiting = [[this.#root]];
    while (waiting.length > 0) {
      const undecided: Node[] = [];
      for (let nodes = waiting.pop(); nodes; nodes = waiting.pop()) {
        for (const node of nodes) {
          if (!this.#look(node, changed)) undecided.push(node);
          else if (node.entry) tree.set(node.path, node.entry);
          if (node.entry?.kind === 'folder' && node.children) waiting.push(node.children);
          if (tree.size > mostEntries) throw tooMany(mostEntries);
        }
        await pace();
      }
      if (undecided.length === 0) break;
      const paths = undecided.map(({ path }) => path);
      const generated = await generatedAmong(this.#folder, paths, this.#store);
      for (const path of paths) this.isGenerated.set(path, generated.has(path));
      waiting.push(undecided);
    }

    const unread = [...changed].filter(([{ entry }]) => entry?.kind === 'file' || entry?.kind === 'link');
    const bytes = unread.reduce((sum, [, { size }]) => sum + size, 0);
    const nodes = unread.map(([node]) => node);
    if (nodes.length > 0) await keep(readAll(nodes, tree), nodes.length, bytes);
    // Set the stamps last, so that a failed scan is repeated in full.
    for (const [node, { ino, size, mtimeMs, ctimeMs }] of changed) {
      if (ctimeMs < settledBefore && node.entry?.kind !== 'unreadable') node.stamp = { ino, size, mtimeMs, ctimeMs };
    }
    return tree;
  }

  /** Updates a node, except for its content. Returns false for a folder that may be generated and is not yet classified. */
  #look(node: Node, changed: Map<Node, Stats>): boolean {
    try {
      const stats = lstatSync(node.location);
      if (isUnchanged(node, stats)) return true;
      node.stamp = node.entry = undefined;
      if (stats.isDirectory() && mayBeGenerated(node.path) && !this.isGenerated.has(node.path)) return false;
      node.entry = this.#entryOf(node.path, stats);
      if (node.entry.kind === 'folder') node.children = this.#childrenOf(node);
      changed.set(node, stats);
    } catch (error) {
      node.stamp = undefined;
      node.entry = afterFailure(error);
    }
    return true;
  }

  #entryOf(path: string, stats: Stats): Entry {
    const owner = [stats.uid, stats.gid] as const;
    const mode = stats.mode & 0o7777;
    if (stats.isSymbolicLink()) return { kind: 'link', owner };
    if (stats.isFile() && stats.size <= LARGEST_FILE) return { kind: 'file', mode, owner };
    if (stats.isFile()) return { kind: 'large', id: `${stats.size}@${stats.mtimeMs}` };
    if (!stats.isDirectory()) return { kind: 'special' };
    if (path === this.#ownPath) return { kind: 'own' };
    if (path === '.git' || path.endsWith('/.git')) return { kind: 'repository' };
    return this.isGenerated.get(path) ? { kind: 'generated' } : { kind: 'folder', mode, owner };
  }

  #childrenOf(parent: Node): Node[] {
    const known = new Map(parent.children?.map((child) => [child.path, child]));
    return readdirSync(parent.location, 'latin1').map((name) => {
      const path = parent.path ? `${parent.path}/${name}` : name;
      // A string is faster than a Buffer, and is the same bytes for a plain name.
      const location = /^[ -~]*$/.test(path) ? `${this.#folder}/${path}` : locate(this.#folder, path);
      return known.get(path) ?? { path, location };
    });
  }
}

function isUnchanged({ stamp }: Node, { ino, size, mtimeMs, ctimeMs }: Stats): boolean {
  return stamp?.ctimeMs === ctimeMs && stamp.mtimeMs === mtimeMs && stamp.size === size && stamp.ino === ino;
}

function* readAll(nodes: readonly Node[], tree: Map<string, Entry>): Iterable<[string, Buffer]> {
  for (const node of nodes) {
    let bytes: Buffer | undefined;
    try {
      bytes = readContent(node.location, node.entry?.kind === 'link');
      node.entry &&= { ...node.entry, id: idOf(bytes), size: bytes.length };
    } catch (error) {
      node.entry = afterFailure(error);
    }
    if (node.entry) tree.set(node.path, node.entry);
    else tree.delete(node.path);
    if (bytes && node.entry?.id) yield [node.entry.id, bytes];
  }
}

/** Only a path that is surely gone counts as missing, since undo removes what a snapshot lacks. */
function afterFailure(error: unknown): Entry | undefined {
  return errorCode(error) === 'ENOENT' ? undefined : { kind: 'unreadable' };
}

async function onlyHash(contents: Iterable<unknown>): Promise<void> {
  const pace = pacer();
  for (const _ of contents) await pace();
}

function tooMany(most: number): UserError {
  return new UserError(`the folder holds over ${most.toLocaleString('en-US')} files; start the run in a smaller one`);
}
