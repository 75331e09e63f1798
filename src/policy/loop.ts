import type { Likeness } from './facts.ts';
import type { Objection } from './objection.ts';
import type { LoopLimit } from './policy.ts';

/** What a model did, and what came of it. Usually that is one round of tool calls with their results. */
export interface Step extends Likeness {
  readonly tools: readonly string[];
  /** `talk`: a reply with no call, and a message that has come before. The others are replies that came to nothing. */
  readonly form?: 'talk' | 'refused' | 'empty' | undefined;
}

/** Recent steps that brought nothing new. */
interface Stall {
  readonly kind: 'repeat' | 'revisit' | 'counting' | 'error' | 'talk' | 'refused' | 'empty';
  readonly reason: string;
  readonly steps: readonly Step[];
}

/** Looks at steps, oldest first, that end in the newest and have no wait among them. */
type Check = (steps: readonly Step[], limit: LoopLimit) => Stall | undefined;

const gistOf = (step: Step): string => step.gist ?? step.digest;
const shapeOf = (step: Step): string => step.shape ?? gistOf(step);

/** The most steps that a cycle can have and still come round often enough within the window. */
export function longestCycle(limit: LoopLimit): number {
  return Math.max(1, Math.floor(limit.window / limit.repeats));
}

/** As many as any check looks at. */
export function stepsRemembered({ repeats, window }: LoopLimit): number {
  return 2 * window + 5 * repeats;
}

/** The more alike the steps are, the sooner they are a loop. So each check here is more patient than the one before. */
const CHECKS: readonly Check[] = [
  function refused(steps, { repeats }) {
    const same = steps.filter(({ form, digest }) => form === 'refused' && digest === steps.at(-1)?.digest);
    if (same.length < repeats) return undefined;
    return { kind: 'refused', reason: `the model asked for the same withheld call ${same.length} times`, steps: same };
  },

  function repeat(steps, limit) {
    const work = latestWork(steps);
    for (let length = 1; length <= longestCycle(limit) && length * limit.repeats <= work.length; length++) {
      const recent = work.slice(-length * limit.repeats);
      if (!hasPeriod(recent, length)) continue;
      const what = length === 1 ? 'the same tool call got the same result' : `the same ${length} tool steps came round`;
      return { kind: 'repeat', reason: `${what} ${limit.repeats} times running`, steps: recent };
    }
    return undefined;
  },

  function circling(steps, limit) {
    const span = Math.ceil(1.6 * limit.repeats);
    const recent = latestWork(steps).slice(-span);
    const gists = recent.map(gistOf);
    const different = new Set(gists).size;
    if (recent.length < span || different > 2 || !gists.slice(0, -1).includes(gists.at(-1) ?? '')) return undefined;
    // From `queued` to `building`, and never back, is progress.
    if (gists.filter((gist, index) => index > 0 && gist !== gists[index - 1]).length === 1) return undefined;
    // An exact cycle has its full number of rounds.
    for (let length = 1; length <= span / 2; length++) {
      if (hasPeriod(recent, length)) return undefined;
    }
    const reason =
      different === 1
        ? `the same tool call got the same result ${span} times running, but for times and ids`
        : `the last ${span} tool steps went back and forth between the same two`;
    return { kind: 'revisit', reason, steps: recent };
  },

  function oneError(steps, { repeats }) {
    const error = steps.at(-1)?.error;
    const recent = steps.filter((step) => !step.form || step.error).slice(-3 * repeats);
    const isMended = ({ call }: Step, index: number): boolean =>
      call !== undefined && recent.slice(index).some((later) => later.call === call && !later.error);
    const failed = recent.filter((step, index) => step.error === error && !isMended(step, index));
    if (error === undefined || failed.length < 2 * repeats) return undefined;
    const reason = `${failed.length} of the last ${recent.length} steps got the same error`;
    return { kind: 'error', reason, steps: failed };
  },

  function revisit(steps, limit) {
    const stale = mostlyStale(latestWork(steps), 4 * limit.repeats, gistOf, limit);
    return stale && { ...stale, kind: 'revisit', reason: `${stale.share} tool steps repeated earlier ones` };
  },

  function counting(steps, limit) {
    const stale = mostlyStale(latestWork(steps), 4 * limit.repeats, shapeOf, limit);
    const what = 'tool steps only changed a number in an earlier call, and got the same result';
    return stale && { ...stale, kind: 'counting', reason: `${stale.share} ${what}` };
  },

  function empty(steps, { repeats }) {
    const same = steps.filter(({ form, digest }) => form === 'empty' && digest === steps.at(-1)?.digest);
    if (same.length < 4 * repeats) return undefined;
    return { kind: 'empty', reason: `the same request got an empty answer ${same.length} times`, steps: same };
  },

  // A person may well ask the same thing a few times.
  function talk(steps, limit) {
    const stale = mostlyStale(steps, 5 * limit.repeats, shapeOf, limit);
    if (!stale?.steps.some(({ form }) => form === 'talk')) return undefined;
    const what = 'exchanges repeated earlier ones, and no message said anything new';
    return { ...stale, kind: 'talk', reason: `${stale.share} ${what}` };
  },
];

/** Finds a lack of progress at the end of the steps, which are oldest first. After a wait, anything may have changed. */
export function checkLoop(limit: LoopLimit, steps: readonly Step[]): Objection | undefined {
  const sinceWait = steps.slice(steps.findLastIndex(({ waited }) => waited) + 1);
  if (sinceWait.length < limit.repeats || isAllNew(sinceWait)) return undefined;
  for (const check of CHECKS) {
    const stall = check(sinceWait, limit);
    if (stall) return { reason: stall.reason, evidence: evidenceOf(stall) };
  }
  return undefined;
}

/** The usual case, and quicker to tell than any check: the newest step is like no other, and did not fail. */
function isAllNew(steps: readonly Step[]): boolean {
  const newest = steps.at(-1);
  if (!newest || newest.error || newest.form) return false;
  const isAlike = (step: Step): boolean =>
    step.digest === newest.digest || gistOf(step) === gistOf(newest) || shapeOf(step) === shapeOf(newest);
  return steps.findIndex(isAlike) === steps.length - 1;
}

function evidenceOf({ kind, steps }: Stall): Objection['evidence'] {
  const period = kind === 'repeat' ? steps.findIndex((_, length) => length > 0 && hasPeriod(steps, length)) : 0;
  const shown = period ? steps.slice(0, period) : [...new Map(steps.map((step) => [step.digest, step])).values()];
  const tools = shown.flatMap((step) => step.tools);
  return {
    kind,
    repeats: steps.length / (period || 1),
    tools: period ? tools : [...new Set(tools)],
    steps: shown.map((step) => step.digest),
  };
}

/** The tool steps since the model last stopped to talk. */
function latestWork(steps: readonly Step[]): readonly Step[] {
  return steps.slice(steps.findLastIndex(({ form }) => form !== undefined) + 1);
}

function hasPeriod(steps: readonly Step[], length: number): boolean {
  return steps.every((step, index) => step.digest === steps[index % length]?.digest);
}

/** Those of the last `span` steps that were seen within two windows, if they are four in five and include the newest. */
function mostlyStale(
  steps: readonly Step[],
  span: number,
  markOf: (step: Step) => string,
  { window }: LoopLimit,
): { readonly share: string; readonly steps: readonly Step[] } | undefined {
  const marks = steps.map(markOf);
  const isStale = (index: number): boolean =>
    marks.slice(Math.max(0, index - 2 * window), index).includes(marks[index] ?? '');
  if (!isStale(steps.length - 1)) return undefined;
  const stale = steps.filter((_, index) => index >= steps.length - span && isStale(index));
  if (5 * stale.length < 4 * span) return undefined;
  const fresh = steps.flatMap((step, index) => (isStale(index) ? [] : [{ ...step, index }]));
  if (isBatch(fresh, steps)) return undefined;
  return { share: `${stale.length} of the last ${Math.min(span, steps.length)}`, steps: stale };
}

/** A new call that works, at even intervals, is the next item. The steps between are what each item needs. */
function isBatch(fresh: readonly (Step & { readonly index: number })[], steps: readonly Step[]): boolean {
  const [before, last] = fresh.slice(-2);
  if (!before || !last) return false;
  const isNewWork = ({ call, error, index }: typeof last): boolean =>
    !error && steps.findIndex((step) => step.call === call) === index;
  return isNewWork(before) && isNewWork(last) && steps.length - last.index <= last.index - before.index;
}
