import type { SessionReport } from '../reports.ts';
import type { DecisionView } from '../views.ts';

// Turns a session's rows into what the timeline draws.

const LONGEST_CYCLE = 10;
/** Fewer than a policy would stop at, so that a loop can be seen coming. */
const ROUNDS_THAT_SHOW = 3;

type Request = SessionReport['requests'][number];

export interface Step {
  readonly at: number;
  readonly digest: string;
  readonly tools: readonly string[];
  readonly waited: boolean;
  readonly run: string;
  /** Steps with the same calls and results share a lane. Lanes are numbered as they first appear. */
  readonly lane: number;
  /** Which time round a loop this is; 0 outside one. */
  round: number;
}

export interface RequestEntry {
  readonly request: Request;
  /** More than 1 for refusals in a row. */
  count: number;
  /** The step that its calls turned out to be. */
  step: Step | undefined;
}

export type Entry = RequestEntry | { readonly decision: DecisionView };

export interface Story {
  readonly steps: readonly Step[];
  /** Oldest first. */
  readonly entries: readonly Entry[];
}

export function storyOf({ requests, decisions }: Pick<SessionReport, 'requests' | 'decisions'>): Story {
  const lanes = new Map<string, number>();
  const steps: Step[] = [];
  const entries: Entry[] = [];
  const callers: RequestEntry[] = [];

  for (const event of [...requests, ...decisions].sort((a, b) => a.at - b.at)) {
    if ('effect' in event) {
      entries.push({ decision: event });
      continue;
    }
    for (const step of event.steps) {
      if (!lanes.has(step.digest)) lanes.set(step.digest, lanes.size);
      steps.push({ ...step, at: event.at, lane: lanes.get(step.digest) ?? 0, round: 0 });
    }
    // A request brings the results of the calls in the reply before it.
    const caller = event.steps.length > 0 ? callers.pop() : undefined;
    if (caller) caller.step = steps.at(-1);

    const last = entries.at(-1);
    if (last && 'request' in last && isSameRefusal(last.request, event)) last.count++;
    else {
      const entry = { request: event, count: 1, step: undefined };
      entries.push(entry);
      if (event.calls.length > 0 && event.outcome === 'completed') callers.push(entry);
    }
  }
  for (const run of new Set(steps.map((step) => step.run))) markLoops(steps.filter((step) => step.run === run));
  return { steps, entries };
}

/** Refusals that the model never saw have nothing else to tell them apart. */
function isSameRefusal(first: Request, next: Request): boolean {
  return first.refusal !== null && first.refusal === next.refusal && first.usage.input + next.usage.input === 0;
}

function markLoops(steps: readonly Step[]): void {
  for (let length = 1; length <= LONGEST_CYCLE; length++) {
    let start = 0;
    for (let end = length; end <= steps.length; end++) {
      const step = steps[end];
      if (step && !step.waited && step.digest === steps[end - length]?.digest) continue;
      const stretch = steps.slice(start, end);
      if (stretch.length >= length * ROUNDS_THAT_SHOW && stretch.some(({ round }) => round === 0)) {
        for (const [index, each] of stretch.entries()) each.round = Math.floor(index / length) + 1;
      }
      start = end - length + 1;
    }
  }
}
