import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';
import { errorCode, UserError } from '../base/errors.ts';
import { PRIVATE_FILE, PRIVATE_FOLDER, replaceFile } from '../base/files.ts';
import { isObject, parseJson } from '../base/json.ts';
import type { SessionRecord } from '../store/types.ts';
import { filesIn, type Refs, type Repository } from './repositories.ts';
import { applyChanges, type Change, pathIn, type Tree } from './tree.ts';

// A journal is one folder in UHAA_HOME/journal. docs/undo.md describes its files.

const FORMAT = 1;
const KEPT = { days: 30, journals: 1000, bytes: 10 * 1024 ** 3 };

export type Totals = SessionRecord['totals'];

export interface KeptRepository extends Repository {
  /** The path of the copy of `common`, relative to the journal. Unset if the copy failed. */
  readonly copy?: string | undefined;
}

export interface Ending {
  readonly at: number;
  /** Completes the sentence "The run …". */
  readonly words: string;
  readonly totals?: Totals;
  readonly answer?: string;
  /** How many credentials of each kind were kept from the model. */
  readonly masked?: Readonly<Record<string, number>>;
}

/** The content of `run.json`. Each undo writes a journal too, so that it can itself be undone. */
export interface Header {
  readonly format: number;
  readonly id: string;
  readonly name: string;
  readonly folder: string;
  readonly session?: string;
  /** For an undo, the id of the journal that it restored from. */
  readonly undoes?: string;
  readonly pid: number;
  readonly startedAt: number;
  /** Why there are no snapshots, if there are none. */
  readonly whyOff?: string;
  readonly repositories: readonly KeptRepository[];
  /** What could not be kept, in sentences. */
  readonly warnings: readonly string[];
  readonly ending?: Ending;
  /** The journal's size on disk, once it has ended. */
  readonly bytes?: number;
}

/** One line of `moments.jsonl`: the start, the moment before a step's calls ran, or the end. */
export interface Moment {
  readonly step: 'start' | number | 'end';
  readonly at: number;
  readonly calls?: readonly string[];
  /** Why the calls were blocked, if they were. */
  readonly blocked?: string | undefined;
  readonly totals?: Totals;
  /** The changes since the previous snapshot. Unset if this moment has no snapshot. */
  readonly changes?: readonly Change[];
  /** The refs of each repository whose refs have changed, by git directory. */
  readonly refs?: Readonly<Record<string, Refs>>;
  /** By git directory, the branches that have just lost commits which they had at the start. */
  readonly rewritten?: Readonly<Record<string, readonly string[]>>;
}

export interface Snapshot {
  readonly tree: Tree;
  readonly refs: Readonly<Record<string, Refs>>;
}

export class Journal {
  readonly home: string;
  readonly path: string;
  /** The git repository that holds the files' contents. */
  readonly store: string;
  header: Header;
  #moments: Moment[] | undefined;

  constructor(home: string, header: Header) {
    this.home = realpathSync(home);
    this.path = join(this.home, 'journal', header.id);
    this.store = join(this.path, 'contents.git');
    this.header = header;
  }

  /** The id is `stem`, with a number after it if that is taken. */
  static create(home: string, stem: string, about: Pick<Header, 'name' | 'folder' | 'session' | 'undoes'>): Journal {
    mkdirSync(join(home, 'journal'), { recursive: true, mode: PRIVATE_FOLDER });
    for (let count = 1; ; count++) {
      const id = count === 1 ? stem : `${stem}-${count}`;
      // `mkdirSync` returns undefined if the folder exists, so two processes cannot claim the same id.
      if (!mkdirSync(join(home, 'journal', id), { recursive: true, mode: PRIVATE_FOLDER })) continue;
      const started = { pid: process.pid, startedAt: Date.now(), repositories: [], warnings: [] };
      const journal = new Journal(home, { format: FORMAT, id, ...about, ...started });
      journal.update({});
      return journal;
    }
  }

  update(fields: Partial<Header>): void {
    this.header = { ...this.header, ...fields };
    replaceFile(join(this.path, 'run.json'), `${JSON.stringify(this.header, null, 2)}\n`);
  }

  /** Returns the number of bytes written. */
  append(moment: Moment): number {
    // The line break comes first, so that a line which a full disk cut short does not spoil the next one.
    const line = `\n${JSON.stringify(moment)}`;
    const flush = typeof moment.step === 'string';
    appendFileSync(join(this.path, 'moments.jsonl'), line, { mode: PRIVATE_FILE, flush });
    return line.length;
  }

  end(ending: Omit<Ending, 'at'>): void {
    this.update({ ending: { at: Date.now(), ...ending }, bytes: this.measure() });
  }

  /** The file is read once, so that all callers see the same state of a run that is still in progress. */
  get moments(): readonly Moment[] {
    if (this.header.format > FORMAT)
      throw new UserError(`a newer version of uhaa wrote ${this.path}; upgrade to read it`);
    const file = join(this.path, 'moments.jsonl');
    const lines = (): string[] => (existsSync(file) ? readFileSync(file, 'utf8').split('\n') : []);
    this.#moments ??= lines().flatMap((line) => (parseJson(line) as Moment | undefined) ?? []);
    return this.#moments;
  }

  get isGoing(): boolean {
    const { ending, pid, startedAt } = this.header;
    if (ending || startedAt < Date.now() - uptime() * 1000) return false;
    try {
      return process.kill(pid, 0);
    } catch {
      return false;
    }
  }

  /** The folder as it was at the start, just before a step, or at the last snapshot. */
  snapshot(step: 'start' | number | 'last'): Snapshot {
    const { id, whyOff } = this.header;
    if (whyOff || !this.moments[0]?.changes) {
      throw new UserError(`run ${id} has no snapshots: ${whyOff ?? 'it ended before the first one was finished'}`);
    }
    const index = this.moments.findIndex((moment) => moment.step === step);
    if (step !== 'last' && !this.moments[index]?.changes) {
      const why = index < 0 ? `no step ${step}` : `no snapshot from before step ${step}`;
      throw new UserError(`run ${id} has ${why}; \`uhaa report ${id}\` lists its steps`);
    }
    const snapshot = { tree: new Map(), refs: {} };
    for (const { changes = [], refs } of step === 'last' ? this.moments : this.moments.slice(0, index + 1)) {
      applyChanges(snapshot.tree, changes);
      Object.assign(snapshot.refs, refs);
    }
    return snapshot;
  }

  /** Returns the journal's size on disk. A hard-linked file's size is divided among the journals that share it. */
  measure(): number {
    const files = [...filesIn(this.path)].filter(([, stats]) => stats.isFile());
    return Math.round(files.reduce((sum, [, { size, nlink }]) => sum + size / nlink, 0));
  }

  remove(): void {
    // The header goes last, so that what a crash leaves behind is still found and pruned.
    for (const name of ['moments.jsonl', 'contents.git', 'repositories', '']) {
      rmSync(join(this.path, name), { recursive: true, force: true });
    }
  }
}

/** Newest first. */
export function listJournals(home: string): Journal[] {
  const root = join(home, 'journal');
  const journals = (existsSync(root) ? readdirSync(root) : []).flatMap((id) => {
    let header: unknown;
    try {
      header = parseJson(readFileSync(join(root, id, 'run.json'), 'utf8'));
    } catch (error) {
      if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'ENOTDIR') throw error;
    }
    return isObject(header) ? new Journal(home, { ...(header as unknown as Header), id }) : [];
  });
  return journals.sort((one, other) => other.header.startedAt - one.header.startedAt);
}

/** Returns a session's latest journal. A session has several if it was continued with `uhaa run --session`. */
export function journalOfSession(home: string, session: string): Journal | undefined {
  return listJournals(home).find(({ header }) => header.session === session);
}

/** Finds a journal by id, name or id prefix. With no reference, finds the latest run in the current folder. */
export function findJournal(home: string, reference: string | undefined, cwd: string): Journal {
  const all = listJournals(home);
  const runs = all.filter(({ header }) => !header.undoes);
  const here = runs.filter(({ header }) => pathIn(header.folder, cwd) !== undefined);
  // Prefer a run in this folder to a more recent run in a parent folder.
  here.sort((one, other) => other.header.folder.length - one.header.folder.length);
  if (reference === undefined) {
    if (here[0]) return here[0];
    const latest = runs[0] && `; name one, such as the latest: ${runs[0].header.id}, in ${runs[0].header.folder}`;
    throw new UserError(`no run has a journal for this folder${latest ?? '; `uhaa run -- AGENT` keeps one'}`);
  }
  const [begun, another] = runs.filter(({ header }) => reference !== '' && header.id.startsWith(reference));
  const found =
    all.find(({ header }) => header.id === reference) ??
    [...here, ...runs].find(({ header }) => header.name === reference) ??
    (another ? undefined : begun);
  if (found) return found;
  if (another) throw new UserError(`the ids of several runs start with "${reference}"; give more of the id`);
  throw new UserError(`no run with the id or name "${reference}" has a journal; one is kept for ${KEPT.days} days`);
}

/** Removes the oldest journals beyond the limits, but none that is being written. */
export function pruneJournals(home: string, { days, journals, bytes } = KEPT): void {
  let total = 0;
  for (const [index, journal] of listJournals(home).entries()) {
    if (journal.isGoing) continue;
    total += journal.header.bytes ?? journal.measure();
    const isOld = (journal.header.ending?.at ?? journal.header.startedAt) < Date.now() - days * 86_400_000;
    if (isOld || index >= journals || total > bytes) journal.remove();
  }
}
