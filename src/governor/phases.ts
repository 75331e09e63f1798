import { Failure } from '../base/failure.ts';
import type { Refusal } from '../policy/decision.ts';
import type { Decider } from './decider.ts';
import type { SessionContext } from './sessions/context.ts';

/** Gathers one phase's facts and applies its rules. Most have nothing to wait for, and return no promise. */
export type PhaseRunner<Input> = (
  context: SessionContext,
  input: Input,
) => Refusal | undefined | Promise<Refusal | undefined>;

/** Runs the phases until one refuses. An error counts as a check that could not be made, but a Failure is rethrown. */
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
