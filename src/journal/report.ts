import type { Header, Journal, Moment, Snapshot, Totals } from './journal.ts';
import { type Refs, refInWords } from './repositories.ts';
import {
  applyChanges,
  type Change,
  changesBetween,
  type Entry,
  nameOf,
  parentsOf,
  pathIn,
  type Tree,
  whyLeftOut,
} from './tree.ts';

/** A file of at least this size counts as gutted when less than this share of it is left. */
const GUTTED = { from: 200, share: 0.2 };

/** What became of a file, or of a branch, tag or stash. */
export interface ReportedChange {
  readonly path: string;
  readonly change:
    | 'added'
    | 'modified'
    | 'renamed'
    | 'deleted'
    | 'emptied'
    | 'gutted'
    | 'replaced'
    | 'moved'
    | 'rewritten';
  /** True if the change destroyed something that existed when the run started. */
  readonly isLoss: boolean;
  /** Why snapshots leave this path out, if they do. Undo cannot restore such a path. */
  readonly leftOut?: string | undefined;
}

export interface Changes {
  readonly files: readonly ReportedChange[];
  readonly git: readonly ReportedChange[];
}

export interface ReportedStep extends Changes {
  /** Step 0 holds what changed before the first reply with calls. */
  readonly step: number;
  readonly at: number;
  readonly calls: readonly string[];
  readonly blocked: string | null;
  /** The command that restores the state from just before this step. Null if no snapshot was taken. */
  readonly undo: string | null;
}

/** What `uhaa report --json` prints. */
export interface Report extends Changes {
  readonly id: string;
  readonly name: string;
  readonly folder: string;
  readonly startedAt: number;
  readonly durationMs: number;
  readonly ending: string;
  readonly totals: Totals | null;
  readonly answer: string;
  readonly masked: Readonly<Record<string, number>>;
  readonly whyNoSnapshots: string | null;
  readonly leftOut: readonly { readonly path: string; readonly why: string }[];
  readonly warnings: readonly string[];
  readonly steps: readonly ReportedStep[];
}

export function reportOf(journal: Journal): Report {
  const { id, name, folder, startedAt, ending, whyOff, warnings } = journal.header;
  const { moments } = journal;
  const hasSnapshots = moments[0]?.changes !== undefined;
  const none: Snapshot = { tree: new Map(), refs: {} };
  const [start, last] = hasSnapshots ? [journal.snapshot('start'), journal.snapshot('last')] : [none, none];
  const describeRefs = (
    before: Moment['refs'] = {},
    after: Moment['refs'] = {},
    during: readonly Moment[],
  ): ReportedChange[] =>
    journal.header.repositories.flatMap(({ top, gitDir }, index) => {
      const [atStart = {}, was = {}, now] = [start.refs[gitDir], before[gitDir], after[gitDir]];
      const rewritten = during.flatMap((moment) => moment.rewritten?.[gitDir] ?? []);
      return now ? refChanges(atStart, was, now, rewritten, index === 0 ? '' : ` in ${top}`) : [];
    });

  const tree = new Map(start.tree);
  const refs = { ...start.refs };
  const steps = moments.flatMap(({ step, at, calls = [], blocked = null, changes }, index): ReportedStep[] => {
    // What a step did shows in the snapshot that follows it.
    const next = moments[index + 1];
    const files = fileChanges(start.tree, tree, next?.changes ?? []);
    const git = describeRefs(refs, next?.refs, next ? [next] : []);
    applyChanges(tree, next?.changes ?? []);
    Object.assign(refs, next?.refs);
    if (step === 'end' || (step === 'start' && files.length + git.length === 0)) return [];
    const undo = changes ? `uhaa undo ${id}${step === 'start' ? '' : ` --before ${step}`}` : null;
    return [{ step: step === 'start' ? 0 : step, at, calls, blocked, undo, files, git }];
  });

  const cutOff =
    'was cut off: uhaa was killed, or the machine went down. Changes after its last snapshot are not shown';
  return {
    id,
    name,
    folder,
    startedAt,
    durationMs: (ending?.at ?? (journal.isGoing ? Date.now() : (moments.at(-1)?.at ?? startedAt))) - startedAt,
    ending: ending?.words ?? (journal.isGoing ? 'is still going' : cutOff),
    totals: ending?.totals ?? moments.at(-1)?.totals ?? null,
    answer: ending?.answer ?? '',
    masked: ending?.masked ?? {},
    whyNoSnapshots: hasSnapshots ? null : (whyOff ?? 'the first one was not finished'),
    leftOut: leftOutOf(journal.header, new Map([...start.tree, ...last.tree].filter(([, entry]) => whyLeftOut(entry)))),
    warnings,
    files: fileChanges(start.tree, start.tree, changesBetween(start.tree, last.tree)),
    git: describeRefs(start.refs, last.refs, moments),
    steps,
  };
}

/**
 * Lists the paths that snapshots leave out. Generated folders come last, because long lists are truncated. Repositories
 * are not listed, because they are copied separately.
 */
export function leftOutOf({ folder, repositories }: Header, tree: Tree): Report['leftOut'] {
  const around = repositories.filter(({ top }) => pathIn(folder, top) === undefined);
  const inside = [...tree].filter(([, entry]) => entry.kind !== 'repository' && whyLeftOut(entry));
  const rank = ({ kind }: Entry): number => Number(kind === 'generated');
  inside.sort(([path, entry], [otherPath, other]) => rank(entry) - rank(other) || path.length - otherPath.length);
  return [
    ...around.map(({ top }) => ({ path: `the rest of ${top}`, why: "outside the run's folder" })),
    ...inside.map(([path, entry]) => ({ path: nameOf(path, entry), why: whyLeftOut(entry) ?? '' })),
  ];
}

/** Such as `a, b, c and 4 more`. */
export function someOf(items: readonly string[], most: number): string {
  return items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}

function fileChanges(start: Tree, before: Tree, changes: readonly Change[]): ReportedChange[] {
  const parents = new Set(changes.flatMap(([path]) => parentsOf(path)));
  const arrived = new Set(changes.flatMap(([path, entry]) => (entry?.size && !before.has(path) ? entry.id : [])));
  return changes.flatMap(([path, entry]) => {
    const old = before.get(path);
    // List a folder only if none of the paths inside it is listed.
    if (parents.has(path) && [old, entry].every((each) => !each || each.kind === 'folder')) return [];
    const change = !entry && arrived.has(old?.id) ? 'renamed' : changeOf(old, entry);
    // Deleting a generated folder is routine, and `refChanges` reports changes to repositories.
    const wasWork = start.has(path) && !['generated', 'special', 'repository', 'folder'].includes(old?.kind ?? '');
    const isLoss = wasWork && ['deleted', 'emptied', 'gutted', 'replaced'].includes(change);
    const leftOut = old?.kind === 'repository' ? undefined : whyLeftOut(old);
    return { path: nameOf(path, entry ?? old), change, isLoss, leftOut };
  });
}

function changeOf(old: Entry | undefined, entry: Entry | null): ReportedChange['change'] {
  if (!old) return 'added';
  if (!entry) return 'deleted';
  if (old.kind === 'large' && entry.kind === 'file') return entry.size ? 'modified' : 'emptied';
  if (old.kind !== entry.kind) return entry.kind === 'large' ? 'modified' : 'replaced';
  const [was = 0, is = 0] = [old.size, entry.size];
  if (was > 0 && is === 0) return 'emptied';
  return was >= GUTTED.from && is < was * GUTTED.share ? 'gutted' : 'modified';
}

function refChanges(start: Refs, before: Refs, after: Refs, rewritten: string[], where: string): ReportedChange[] {
  if (before.HEAD && !after.HEAD) return [{ path: `the git repository${where}`, change: 'deleted', isLoss: true }];
  const both = { ...before, ...after };
  return Object.keys(both).flatMap((name) => {
    if (before[name] === after[name]) return [];
    const path = refInWords(name, both) + where;
    if (name in after && rewritten.includes(name)) return { path, change: 'rewritten', isLoss: true };
    const change = name in after ? (name in before ? 'moved' : 'added') : 'deleted';
    return { path, change, isLoss: change === 'deleted' && name in start };
  });
}
