import type { StepRecord } from '../../store/types.ts';
import type { SessionReport } from '../reports.ts';
import type { DecisionView } from '../views.ts';

// Turns a session's rows into what the timeline draws.

const LONGEST_CYCLE = 10;
/** A loop is marked after fewer rounds than a policy stops at, so that a person can see it coming. */
const ROUNDS_THAT_SHOW = 3;

type Request = SessionReport['requests'][number];

export interface Step extends StepRecord {
  readonly at: number;
  /**
   * The step's row in the graph. Steps that the loop rule treats as the same share a lane. Lanes are numbered as they
   * first appear.
   */
  readonly lane: number;
  /** The number of the loop's round that this step is in, or 0 outside a loop. */
  round: number;
}

export interface RequestEntry {
  readonly request: Request;
  /** How many requests this entry stands for. Consecutive refusals of the same kind share one entry. */
  count: number;
  /** The step made of this request's calls and their results. */
  step: Step | undefined;
}

type Entry = RequestEntry | { readonly decision: DecisionView };

export interface Story {
  readonly steps: readonly Step[];
  /** Oldest first. */
  readonly entries: readonly Entry[];
}

export function storyOf({ requests, decisions }: Pick<SessionReport, 'requests' | 'decisions'>): Story {
  const lanes = new Map<string, number>();
  const steps: Step[] = [];
  const entries: Entry[] = [];
  const verdicts: DecisionView[] = [];
  const callers: RequestEntry[] = [];
  let latest: RequestEntry | undefined;

  for (const event of [...requests, ...decisions].sort((a, b) => a.at - b.at)) {
    if ('effect' in event) {
      entries.push({ decision: event });
      if (event.rule === 'loop') verdicts.push(event);
      continue;
    }
    for (const step of event.steps) {
      const gist = step.gist ?? step.digest;
      const likeness = step.error ?? (step.familiar === 'wholly' && !lanes.has(gist) ? 'familiar' : gist);
      if (!lanes.has(likeness)) lanes.set(likeness, lanes.size);
      steps.push({ ...step, at: event.at, lane: lanes.get(likeness) ?? 0, round: 0 });
    }
    // A request carries the outcome of the previous reply, which is usually the results of its calls.
    const brought = event.steps.length > 0 ? steps.slice(-event.steps.length) : [];
    const step = brought.find(({ form }) => form === 'refused' || form === 'empty') ?? brought.at(-1);
    const caller = step && (step.form ? latest : (callers.pop() ?? latest));
    if (caller) caller.step = step;

    const last = entries.at(-1);
    if (last && 'request' in last && isSameRefusal(last.request, event)) last.count++;
    else {
      const entry = { request: event, count: 1, step: undefined };
      entries.push(entry);
      latest = entry;
      if (event.calls.length > 0 && event.outcome === 'completed') callers.push(entry);
    }
  }
  for (const run of new Set(steps.map((step) => step.run))) markLoops(steps.filter((step) => step.run === run));
  for (const verdict of verdicts) markFound(steps, verdict);
  return { steps, entries };
}

/**
 * Marks a loop with no regular cycle, from the steps that its decision names. Each return to a lane counts as a round.
 */
function markFound(steps: readonly Step[], { at, evidence }: DecisionView): void {
  const named = [evidence.steps].flat();
  const found = steps.filter((step) => step.at <= at && named.includes(step.digest));
  const own = found.filter(({ run }) => run === found.at(-1)?.run);
  if (own.every(({ round }) => round > 0)) return;
  for (const [index, step] of own.entries()) {
    step.round = own.slice(0, index + 1).filter(({ lane }) => lane === step.lane).length;
  }
}

/** Two requests that were refused for the same reason before they reached the model are shown as one row. */
function isSameRefusal(first: Request, next: Request): boolean {
  return first.refusal !== null && first.refusal === next.refusal && first.usage.input + next.usage.input === 0;
}

function markLoops(steps: readonly Step[]): void {
  for (let length = 1; length <= LONGEST_CYCLE; length++) {
    let start = 0;
    for (let end = length; end <= steps.length; end++) {
      const step = steps[end];
      if (step && !step.waited && step.lane === steps[end - length]?.lane) continue;
      const stretch = steps.slice(start, end);
      if (stretch.length >= length * ROUNDS_THAT_SHOW && stretch.some(({ round }) => round === 0)) {
        for (const [index, each] of stretch.entries()) each.round = Math.floor(index / length) + 1;
      }
      start = end - length + 1;
    }
  }
}
