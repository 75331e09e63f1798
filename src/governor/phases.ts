import { Failure } from '../base/failure.ts';
import type { Refusal } from '../policy/decision.ts';
import type { Decider } from './decider.ts';
import type { SessionContext } from './sessions/context.ts';

/** Gathers one phase's facts and applies its rules. Most have nothing to wait for, and return no promise. */
export type PhaseRunner<Input> = (
  context: SessionContext,
  input: Input,
) => Refusal | undefined | Promise<Refusal | undefined>;

/** Runs them in turn, up to the first refusal. One that throws is a check that was not made, unless it throws a Failure. */
export async function runPhases<Input>(
  phases: readonly PhaseRunner<Input>[],
  context: SessionContext,
  input: Input,
  decider: Decider,
): Promise<Refusal | undefined> {
  for (const phase of phases) {
    let refusal: Refusal | undefined;
    try {
      const found = phase(context, input);
      // A kill may have come during the wait.
      refusal = found instanceof Promise ? ((await found) ?? context.refusal) : found;
    } catch (error) {
      if (error instanceof Failure) throw error;
      refusal = decider.threw(context, error);
    }
    if (refusal) return refusal;
  }
  return context.refusal;
}
