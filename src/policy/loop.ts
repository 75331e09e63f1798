import type { LoopLimit } from './policy.ts';
import type { Objection } from './rules/rule.ts';

/** One round of tool calls with their results. */
export interface Step {
  readonly digest: string;
  readonly tools: readonly string[];
  readonly waited: boolean;
}

/** The most steps that a cycle can have and still come round often enough within the window. */
export function longestCycle(limit: LoopLimit): number {
  return Math.max(1, Math.floor(limit.window / limit.repeats));
}

/**
 * Finds a cycle at the end of the steps, which are oldest first. Only unbroken repetition counts: a different
 * edit between two test runs is progress, and a cycle with a wait in it is polling.
 */
export function checkLoop(limit: LoopLimit, steps: readonly Step[]): Objection | undefined {
  for (let length = 1; length <= longestCycle(limit) && length * limit.repeats <= steps.length; length++) {
    const recent = steps.slice(-length * limit.repeats);
    if (!recent.every((step, index) => !step.waited && step.digest === recent[index % length]?.digest)) continue;
    const cycle = recent.slice(0, length);
    const what = length === 1 ? 'the same tool call got the same result' : `the same ${length} tool steps came round`;
    return {
      reason: `${what} ${limit.repeats} times running`,
      evidence: {
        repeats: limit.repeats,
        tools: cycle.flatMap((step) => step.tools),
        steps: cycle.map((step) => step.digest),
      },
    };
  }
  return undefined;
}
