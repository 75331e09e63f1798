// Reduces calls and results to the digests that the loop rule compares.

import { recordedName } from '../base/text.ts';
import type { Likeness, ToolCall } from './facts.ts';
import {
  essenceOfCall,
  essenceOfResult,
  isPoll,
  verdictOf,
  withoutNoise,
  withoutPositions,
  withoutReferences,
} from './step.ts';

export type Digest = (text: string) => string;

/** A call with its text reduced to digests. */
export interface CallMark {
  /** Empty where the wire has none. */
  readonly id: string;
  readonly name: string;
  readonly digest: string;
  /** Without the numbers that say where to look, if it has any. */
  readonly shape?: string | undefined;
  readonly polls: boolean;
  /** The calls that it makes as a script or a batch. `digest` is set if it does nothing else. */
  readonly inner?: { readonly names: readonly string[]; readonly digest: string | undefined };
}

export const CALLS_KEPT = 16;
/** Of one step. A request can claim a hundred thousand, and each costs several digests. */
export const CALLS_COMPARED = 256;
/** The looser digests are stored with every request, and only ever compared within one session's latest steps. */
const LOOSE_LENGTH = 8;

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

export function namesIn(calls: readonly CallMark[]): string[] {
  return calls.flatMap(({ name, inner }) => inner?.names ?? name).slice(0, CALLS_KEPT);
}

export const deedOf = (call: CallMark): string => call.inner?.digest ?? call.digest;

/** What came of a call. `essence` is that of its result. */
export function likenessFor(call: CallMark, essence: string, callsInStep: number, digest: Digest): Likeness {
  const deed = deedOf(call);
  const result = digest(essence);
  const verdict = verdictOf(essence);
  const masked = withoutNoise(verdict === 'failed' ? withoutReferences(essence) : essence, callsInStep);
  const gist = masked === essence ? result : digest(masked);
  return {
    digest: deed + result,
    gist: deed + gist,
    // What reports that it is done had an effect, so its number names the next item of a batch.
    shape: ((verdict !== 'done' && call.shape) || deed) + gist,
    call: deed,
    error: verdict === 'failed' ? gist : undefined,
    waited: call.polls,
  };
}

export function likenessOf(call: ToolCall, result: string, digest: Digest): Likeness {
  return likenessFor(markCall(call, 1, digest), essenceOfResult(result), 1, digest);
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
    call: loose(parts.map(({ call }) => call)),
    error: errors.includes(undefined) ? undefined : loose(errors),
    waited: parts.some(({ waited }) => waited),
  };
}
