import { realpathSync, rmSync, statfsSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { describeError, UserError } from '../base/errors.ts';
import { formatBytes } from '../base/units.ts';
import { createStore, storeContents } from './contents.ts';
import { type Journal, type KeptRepository, listJournals, type Moment, type Snapshot } from './journal.ts';
import {
  copyRepository,
  filesIn,
  isInHistory,
  type Refs,
  type Repository,
  readRefs,
  refsChangedAt,
  repositoryAround,
  repositoryAt,
} from './repositories.ts';
import { CLOCK_TICK_MS, Scanner } from './scanner.ts';
import { changesBetween, nameOf, pathIn, type Tree } from './tree.ts';

const GB = 1024 ** 3;
const LIMITS = { entries: 200_000, firstBytes: 2 * GB, runBytes: 4 * GB, historyBytes: 2 * GB };
/** Snapshots leave this much of the disk to the agent and the ledger. */
const SPARE_BYTES = 100 * 1024 ** 2;
/** After the first snapshot, one file may take only this share of the remaining space, so large files are skipped first. */
const SHARE_OF_ROOM = 1 / 32;
const TOO_LARGE = '; start the run in a smaller folder, or move large data out of this one';

export interface SnapshotListener {
  progress(words: string): void;
  warn(words: string): void;
}

/** Takes the snapshots of one run, one at a time, and writes each to its journal. */
export class Snapshots {
  /** The last snapshot that was written. */
  latest: Snapshot = { tree: new Map(), refs: {} };
  readonly #journal: Journal;
  readonly #listener: SnapshotListener;
  readonly #limits: typeof LIMITS;
  readonly #scanner: Scanner;
  readonly #stored = new Set<string>();
  readonly #rewritten = new Set<string>();
  #startRefs: Snapshot['refs'] = {};
  #usedBytes = 0;
  #refsReadAt = 0;

  constructor(journal: Journal, listener: SnapshotListener, limits: Partial<typeof LIMITS> = {}) {
    this.#journal = journal;
    this.#listener = listener;
    this.#limits = { ...LIMITS, ...limits };
    this.#scanner = new Scanner(journal.header.folder, journal.home, journal.store);
  }

  /** Takes the first snapshot and copies the repositories. Throws if the folder cannot be snapshotted. */
  async start(userHome: string): Promise<void> {
    const { folder } = this.#journal.header;
    if ([userHome, realPathOf(userHome)].some((home) => pathIn(folder, home) !== undefined)) {
      throw new UserError("this folder is your home folder, or holds it; start the run in a project's folder");
    }
    await createStore(this.#journal.store);
    const tree = await this.#scan(true);
    this.#journal.update({ repositories: await this.#keepRepositories(tree) });
    await this.#write({ step: 'start', at: Date.now() }, tree);
    this.#startRefs = this.latest.refs;
  }

  async take(moment: Moment): Promise<void> {
    await this.#write(moment, await this.#scan(false));
  }

  async #write(moment: Moment, tree: Tree): Promise<void> {
    const readAt = Date.now();
    const refs: Record<string, Refs> = {};
    const rewritten: Record<string, string[]> = {};
    const { repositories } = this.#journal.header;
    for (const repository of repositories) {
      if (refsChangedAt(repository) < this.#refsReadAt - CLOCK_TICK_MS) continue;
      let now = await readRefs(repository);
      // Worktrees share all refs except HEAD, so the shared refs are recorded only for the first.
      const first = repositories.find(({ common }) => common === repository.common);
      if (now.HEAD && repository !== first) now = { HEAD: now.HEAD };
      if (JSON.stringify(now) === JSON.stringify(this.latest.refs[repository.gitDir])) continue;
      refs[repository.gitDir] = now;
      rewritten[repository.gitDir] = await this.#rewrittenIn(repository, now);
    }
    const changes = changesBetween(this.latest.tree, tree);
    this.#usedBytes += this.#journal.append({ ...moment, changes, refs, rewritten });
    this.latest = { tree, refs: { ...this.latest.refs, ...refs } };
    this.#refsReadAt = readAt;
  }

  /** Returns the branches that have lost commits which they had at the start. Each is reported once per run. */
  async #rewrittenIn(repository: Repository, now: Refs): Promise<string[]> {
    const names: string[] = [];
    for (const [name, commit] of Object.entries(this.#startRefs[repository.gitDir] ?? {})) {
      const [was, is] = [this.latest.refs[repository.gitDir]?.[name], now[name]];
      if (!name.startsWith('refs/heads/') || !is || was === is) continue;
      const key = join(repository.gitDir, name);
      if (this.#rewritten.has(key) || (await isInHistory(repository, commit, is))) continue;
      this.#rewritten.add(key);
      names.push(name);
    }
    return names;
  }

  #scan(isFirst: boolean): Promise<Tree> {
    return this.#scanner.scan({
      mostEntries: this.#limits.entries,
      keep: async (contents, count, bytes) => {
        if (isFirst) this.#needRoom("the folder's files", bytes, this.#limits.firstBytes, TOO_LARGE);
        const added = new Map<string, number>();
        await storeContents(this.#journal.store, this.#toStore(contents, count, isFirst, added));
        for (const [id, size] of added) {
          this.#stored.add(id);
          this.#usedBytes += size;
        }
      },
    });
  }

  *#toStore(
    contents: Iterable<[string, Buffer]>,
    count: number,
    isFirst: boolean,
    added: Map<string, number>,
  ): Iterable<Buffer> {
    let room = Math.min(this.#limits.runBytes - this.#usedBytes, this.#freeBytes());
    let done = 0;
    for (const [id, bytes] of contents) {
      if (isFirst) this.#listener.progress(`${Math.floor((100 * done++) / count)}% of the files`);
      if (this.#stored.has(id) || added.has(id)) continue;
      if (!isFirst && bytes.length > room * SHARE_OF_ROOM) {
        this.#listener.warn('the journal or its disk was nearly full, so some later versions of files were not kept');
        continue;
      }
      room -= bytes.length;
      added.set(id, bytes.length);
      yield bytes;
    }
  }

  /** Copies the repository that contains the folder, and then the repositories inside the folder. */
  async #keepRepositories(tree: Tree): Promise<KeptRepository[]> {
    const { folder } = this.#journal.header;
    const tops = [...tree.keys()].filter((path) => path.endsWith('/.git')).map((path) => nameOf(dirname(path)));
    const found = [repositoryAround(folder)];
    for (const top of tops.sort()) {
      found.push(repositoryAt(join(folder, top)));
      if (!found.at(-1)) this.#listener.warn(`${top}/.git was not copied: it could not be read as a repository`);
    }
    const kept: KeptRepository[] = [];
    let room = this.#limits.historyBytes;
    for (const repository of found) {
      if (!repository || kept.some(({ gitDir }) => gitDir === repository.gitDir)) continue;
      // The git directory of a submodule or a worktree is inside its parent's, and has been copied with it.
      const outer = kept.find(({ common }) => pathIn(common, repository.common) !== undefined);
      let copy = outer?.copy && join(outer.copy, relative(outer.common, repository.common));
      if (!copy) {
        copy = `repositories/${kept.length}`;
        try {
          room -= await this.#copy(repository, join(this.#journal.path, copy), room);
        } catch (error) {
          rmSync(join(this.#journal.path, copy), { recursive: true, force: true });
          copy = undefined;
          this.#listener.warn(`${repository.common} was not copied: ${describeError(error)}`);
        }
      }
      kept.push({ ...repository, copy });
    }
    return kept;
  }

  async #copy({ common }: Repository, copy: string, room: number): Promise<number> {
    const bytes = [...filesIn(common)].reduce((sum, [, { size }]) => sum + size, 0);
    this.#needRoom('its commits', bytes, room);
    this.#listener.progress(`copying ${formatBytes(bytes)} of git history`);
    const [earlier] = listJournals(this.#journal.home).flatMap(({ path, header }) =>
      header.repositories.flatMap((kept) => (kept.common === common && kept.copy ? join(path, kept.copy) : [])),
    );
    await copyRepository(common, copy, earlier);
    return bytes;
  }

  #needRoom(what: string, bytes: number, limit: number, remedy = ''): void {
    const size = `${what} take ${formatBytes(bytes)}`;
    if (bytes > limit) throw new UserError(`${size}, and the limit is ${formatBytes(limit)}${remedy}`);
    if (bytes <= this.#freeBytes()) return;
    throw new UserError(`${size}, and the disk of ${this.#journal.home} is too full; free some space`);
  }

  #freeBytes(): number {
    const { bavail, bsize } = statfsSync(this.#journal.path);
    return Math.max(0, bavail * bsize - SPARE_BYTES);
  }
}

function realPathOf(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}
