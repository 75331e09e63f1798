// Reduces calls to the digests that the loop rule compares.

import { recordedName } from '../base/text.ts';
import type { ToolCall } from './facts.ts';
import { essenceOfCall, isPoll } from './step.ts';

/** Returns a short keyed digest: equal for equal text, and useless to someone without the key. */
export type Digest = (text: string) => string;

/** A call with its text reduced to digests. */
export interface CallMark {
  /** Empty if the API gives calls no id. */
  readonly id: string;
  readonly name: string;
  readonly digest: string;
  /** Stands in for the call's text, for a reply whose calls the next request may not send back. */
  readonly sketch?: CallSketch;
  readonly polls: boolean;
  /** The calls that it makes as a script or a batch. `digest` is set if it does nothing else. */
  readonly inner?: { readonly names: readonly string[]; readonly digest: string | undefined };
}

/** What the loop rule needs to know of a call's text. */
export interface CallSketch {
  /** Equal for calls that differ only in numbers, case and punctuation. */
  readonly wording: string;
  /** Equal for calls that differ only in a position, such as an offset or a page. */
  readonly literal: string;
  readonly asksToWait: boolean;
  readonly order?: NumberedCall | undefined;
}

/** The digests of a call that may be an item of a batch, such as `./migrate 7`. */
export interface NumberedCall {
  readonly whole: string;
  /** Equal for calls that differ only in a position, such as an offset or a page. */
  readonly placeless: string;
}

export const CALLS_KEPT = 16;
/** How many calls of one step are compared. A request can hold a hundred thousand, and each costs several digests. */
export const CALLS_COMPARED = 256;

export function markCall(call: ToolCall, callsInStep: number, digest: Digest): CallMark {
  return {
    id: call.id && digest(call.id),
    name: recordedName(call.name),
    digest: digest(essenceOfCall(call, callsInStep)),
    polls: isPoll(call),
  };
}

export function namesIn(calls: readonly CallMark[]): string[] {
  return calls.flatMap(({ name, inner }) => inner?.names ?? name).slice(0, CALLS_KEPT);
}

/** A script that only calls tools is identified by those calls, and any other call by its own text. */
export const effectiveDigest = (call: CallMark): string => call.inner?.digest ?? call.digest;

/** The calls of a step may come in any order. */
export function digestOfAll(digests: readonly (string | undefined)[], digest: Digest): string {
  return digest(digests.toSorted().join());
}
