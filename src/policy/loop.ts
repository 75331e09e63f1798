import type { Likeness } from './facts.ts';
import type { Objection } from './objection.ts';
import type { LoopLimit } from './policy.ts';

/** What a model did, and what came of it. Usually that is one round of tool calls with their results. */
export interface Step extends Likeness {
  readonly tools: readonly string[];
  /**
   * Unset for a round of tool calls. `talk` is a reply with no call, followed by a message that has come before. `note`
   * is a call that prints our note about a loop. `refused` and `empty` are replies that left the client with nothing.
   */
  readonly form?: 'talk' | 'note' | 'refused' | 'empty' | undefined;
  /** Unset if it used a new phrase. `words` means that only its numbers or punctuation were new. */
  readonly familiar?: 'words' | 'wholly' | undefined;
}

/** Recent steps that brought nothing new. */
interface Stall {
  readonly kind: 'repeat' | 'revisit' | 'error' | 'talk' | 'polling' | 'counting' | 'note' | 'refused' | 'empty';
  readonly reason: string;
  readonly steps: readonly Step[];
}

/** Looks at the steps since the last wait, oldest first. */
type Check = (steps: readonly Step[], limit: LoopLimit) => Stall | undefined;

/** The kinds of progress that a step can show, from the least to the most. */
const NEWS = { nothing: 0, numbersInFailure: 1, numbers: 2, words: 3 };

/** A loop is found once `least` of the last `span` steps brought `most` or less. Both are multiples of `repeats`. */
const PATIENCE = [
  { most: NEWS.nothing, least: 4, span: 5 },
  { most: NEWS.numbersInFailure, least: 6, span: 7 },
  // A numbered batch and a job's progress look like this too.
  { most: NEWS.numbers, least: 20, span: 22 },
];

const WHAT_STALE_STEPS_DID = {
  revisit: 'steps brought nothing new',
  counting: 'steps brought nothing new but numbers',
  talk: 'exchanges repeated earlier ones, and no message said anything new',
  polling: 'steps checked on the same thing without waiting',
};

const gistOf = (step: Step): string => step.gist ?? step.digest;
const errorOrGist = (step: Step): string => step.error ?? gistOf(step);

/** The most steps that a cycle can have and still repeat often enough within the window. */
export function longestCycle(limit: LoopLimit): number {
  return Math.max(1, Math.floor(limit.window / limit.repeats));
}

/** How many steps a chain must keep: the most that any check reads. */
export function stepsRemembered({ repeats, window }: LoopLimit): number {
  return Math.max(window, ...PATIENCE.map(({ span }) => span * repeats));
}

/** The more alike the steps are, the sooner they count as a loop. So each check needs more steps than the one before. */
const CHECKS: readonly Check[] = [
  function deadEnd(steps, { repeats }) {
    const { form, digest } = steps.at(-1) ?? {};
    const same = steps.filter((step) => step.form === form && step.digest === digest);
    if (form === 'refused' && same.length >= repeats) {
      return { kind: form, reason: `the model asked for the same withheld call ${same.length} times`, steps: same };
    }
    if (form !== 'empty' || same.length < 4 * repeats) return undefined;
    return { kind: form, reason: `the same request got an empty answer ${same.length} times`, steps: same };
  },

  function repeat(steps, limit) {
    const work = latestWork(steps);
    for (let length = 1; length <= longestCycle(limit) && length * limit.repeats <= work.length; length++) {
      const recent = work.slice(-length * limit.repeats);
      if (!hasPeriod(recent, length)) continue;
      const what =
        length === 1 ? 'the same tool call got the same result' : `the same ${length} tool steps were repeated`;
      return { kind: 'repeat', reason: `${what} ${limit.repeats} times in a row`, steps: recent };
    }
    return undefined;
  },

  // A few steps that keep recurring, in any order. The more different steps there are, the more evidence is needed.
  function circling(steps, limit) {
    const work = latestWork(steps);
    const visits = earlierVisits(work);
    const stretch = work.slice(
      work.findLastIndex((step, index) => !visits[index] && !(step.familiar && step.error)) + 1,
    );
    const different = new Set(stretch.map(errorOrGist));
    const span = Math.ceil(1.6 * limit.repeats);
    const least = 0.3 * Math.max(limit.repeats, 5) * (different.size + 2);
    if (work.length < span || stretch.length < least) return undefined;
    const recent = work.slice(-Math.max(span, stretch.length));
    if (!recent.every((step) => different.has(errorOrGist(step)))) return undefined;
    // An exact cycle is left to `repeat`, which allows it its full number of rounds.
    for (let length = 1; length <= longestCycle(limit); length++) {
      if (hasPeriod(recent, length)) return undefined;
    }
    const kind = different.size === 1 && recent[0]?.error ? 'error' : 'revisit';
    const what = kind === 'error' ? 'got the same error' : 'brought nothing new';
    return { kind, reason: `the last ${recent.length} tool steps ${what}`, steps: recent };
  },

  // The same error keeps coming back. The calls may all be new, so the vocabulary check would miss it.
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

  function vocabulary(steps, { repeats }) {
    const visits = earlierVisits(steps);
    const news = steps.map((step, index) => newsIn(step, visits[index] ?? 0));
    for (const { most, least, span } of PATIENCE) {
      const isStale = news.map((each) => each <= most);
      const stale = steps.filter((_, index) => index >= steps.length - span * repeats && isStale[index]);
      if (!isStale.at(-1) || stale.length < least * repeats || isBatch(steps, isStale)) continue;
      const hasTalk = stale.some(({ form }) => form === 'talk');
      const kind = hasTalk ? 'talk' : isPolling(stale) ? 'polling' : most === NEWS.nothing ? 'revisit' : 'counting';
      const share = `${stale.length} of the last ${Math.min(span * repeats, steps.length)}`;
      return { kind, reason: `${share} ${WHAT_STALE_STEPS_DID[kind]}`, steps: stale };
    }
    return undefined;
  },
];

/** Finds a lack of progress at the end of the steps, which are oldest first. After a wait, anything may have changed. */
export function checkLoop(limit: LoopLimit, steps: readonly Step[]): Objection | undefined {
  const sinceWait = steps.slice(steps.findLastIndex(({ waited }) => waited) + 1);
  const stall = sinceWait.length < limit.repeats ? undefined : stallIn(sinceWait, limit);
  return stall && { reason: stall.reason, evidence: evidenceOf(stall) };
}

function stallIn(steps: readonly Step[], limit: LoopLimit): Stall | undefined {
  const newest = steps.at(-1);
  if (newest?.form === 'note') return copiedNotes(steps, limit);
  if (!newest || isAllNew(newest, steps)) return undefined;
  // Our note is not the model's work, so it neither ends a loop nor is part of one.
  const own = steps.filter(({ form }) => form !== 'note');
  for (const check of CHECKS) {
    const stall = check(own, limit);
    if (stall) return stall;
  }
  return undefined;
}

/** The proxy sends only one note. A small model may take it for an example, and print it again and again. */
function copiedNotes(steps: readonly Step[], { repeats }: LoopLimit): Stall | undefined {
  const copies = steps.filter(({ form }) => form === 'note').slice(1);
  if (copies.length < repeats) return undefined;
  return { kind: 'note', reason: `the model copied the note about its loop ${copies.length} times`, steps: copies };
}

/** A fast path for the usual case, in which the newest step is plainly new. */
function isAllNew(newest: Step, steps: readonly Step[]): boolean {
  if (newest.error || newest.form || newest.familiar) return false;
  return steps.findIndex((step) => gistOf(step) === gistOf(newest)) === steps.length - 1;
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

/** Counts how often each step occurred before. Unlike the vocabulary, these counts are not pushed out by long results. */
function earlierVisits(steps: readonly Step[]): number[] {
  const counts = new Map<string, number>();
  return steps.map((step) => {
    const count = counts.get(gistOf(step)) ?? 0;
    counts.set(gistOf(step), count + 1);
    return count;
  });
}

function newsIn({ familiar, error }: Step, visits: number): number {
  // An agent may do a whole piece of work a second time, after a reset or a compaction.
  if (visits === 1) return error ? NEWS.numbersInFailure : NEWS.numbers;
  if (visits > 1 || familiar === 'wholly') return NEWS.nothing;
  if (familiar === undefined) return NEWS.words;
  return error ? NEWS.numbersInFailure : NEWS.numbers;
}

/** The same few calls keep getting results that differ a little. */
function isPolling(steps: readonly Step[]): boolean {
  const calls = new Set(steps.map(({ call }) => call)).size;
  return calls <= 2 && !steps.at(-1)?.error && new Set(steps.map(gistOf)).size > 2 * calls;
}

/** Whether the steps look like a batch: a new call succeeds at even intervals, with routine steps for each item between. */
function isBatch(steps: readonly Step[], isStale: readonly boolean[]): boolean {
  const last = isStale.lastIndexOf(false);
  const before = isStale.slice(0, last).lastIndexOf(false);
  const isNewWork = (index: number): boolean =>
    index >= 0 && !steps[index]?.error && steps.findIndex(({ call }) => call === steps[index]?.call) === index;
  return isNewWork(before) && isNewWork(last) && steps.length - last <= last - before;
}
