// Reduces calls and results to the digests that the loop rule compares.

import { recordedName } from '../../base/text.ts';
import type { Likeness, ToolCall } from '../../policy/facts.ts';
import {
  essenceOfCall,
  essenceOfResult,
  isPoll,
  verdictOf,
  withoutNoise,
  withoutPositions,
} from '../../policy/step.ts';
import type { Digest } from '../sessions/digest.ts';

/** A call with its text reduced to digests. */
export interface CallMark {
  /** Empty where the wire has none. */
  readonly id: string;
  readonly name: string;
  readonly digest: string;
  /** Without the numbers that say where to look, if it has any. */
  readonly shape?: string | undefined;
  readonly polls: boolean;
}

export const CALLS_KEPT = 16;
/** Of one step. A request can claim a hundred thousand, and each costs several digests. */
export const CALLS_COMPARED = 256;
/** The looser digests are stored with every request, and only ever compared within one session's latest steps. */
const LOOSE_LENGTH = 8;

export function markCalls(calls: readonly ToolCall[], digest: Digest): CallMark[] {
  return calls.slice(0, CALLS_COMPARED).map((call) => markCall(call, calls.length, digest));
}

export function markCall(call: ToolCall, callsInStep: number, digest: Digest): CallMark {
  const essence = essenceOfCall(call, callsInStep);
  const shape = withoutPositions(essence);
  return {
    id: call.id && digest(call.id),
    name: recordedName(call.name),
    digest: digest(essence),
    shape: shape === essence ? undefined : digest(shape),
    polls: isPoll(call),
  };
}

/** A call with the essence of its result. The looser digests cost more, so they are made when `likeness` is called. */
export interface Outcome {
  readonly digest: string;
  likeness(): Likeness;
}

export function outcomeFor(call: CallMark, essence: string, callsInStep: number, digest: Digest): Outcome {
  const result = digest(essence);
  const likeness = (): Likeness => {
    const masked = withoutNoise(essence, callsInStep);
    const gist = masked === essence ? result : digest(masked);
    const verdict = verdictOf(essence);
    return {
      digest: call.digest + result,
      gist: call.digest + gist,
      // What reports that it is done had an effect, so its number names the next item of a batch.
      shape: ((verdict !== 'done' && call.shape) || call.digest) + gist,
      error: verdict === 'failed' ? gist : undefined,
      waited: call.polls,
    };
  };
  return { digest: call.digest + result, likeness };
}

export function likenessOf(call: ToolCall, result: string, digest: Digest): Likeness {
  return outcomeFor(markCall(call, 1, digest), essenceOfResult(result), 1, digest).likeness();
}

/** The calls of a step may come in any order. */
export function digestOfAll(digests: readonly (string | undefined)[], digest: Digest): string {
  return digest(digests.toSorted().join());
}

/** A whole step's. A digest that would say no more than the one before it is left out. */
export function likenessOfAll(parts: readonly Likeness[], digest: Digest): Likeness {
  const [exact = [], gists = [], shapes = []] = (['digest', 'gist', 'shape'] as const).map((key) =>
    parts.map((part) => part[key] ?? part.digest),
  );
  const errors = [...new Set(parts.map(({ error }) => error))];
  const loose = (digests: readonly (string | undefined)[]): string =>
    digestOfAll(digests, digest).slice(0, LOOSE_LENGTH);
  return {
    digest: digestOfAll(exact, digest),
    gist: gists.join() === exact.join() ? undefined : loose(gists),
    shape: shapes.join() === gists.join() ? undefined : loose(shapes),
    error: errors.includes(undefined) ? undefined : loose(errors),
    waited: parts.some(({ waited }) => waited),
  };
}
