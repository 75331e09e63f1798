// Reduces a call and its result to what the loop rule compares.

import { itemsIn, numberedCallIn } from './batch.ts';
import type { Outcome, ToolCall } from './facts.ts';
import { type CallMark, type CallSketch, type Digest, digestOfAll, effectiveDigest, markCall } from './marks.ts';
import { hashOf, joinPhrases, phrasesIn, SPACING } from './phrases.ts';
import {
  asksToWait,
  essenceOfCall,
  essenceOfResult,
  mentionsFailure,
  READ_PER_STEP,
  verdictOf,
  withoutAges,
  withoutPositions,
  withoutTimes,
} from './step.ts';

/** A tool or a person that takes longer than this is waiting for something. */
export const WAITING_AFTER_MS = 10_000;
/** A call that asks to sleep counts as a wait after this shorter time. */
const SLEEPING_AFTER_MS = 2000;
/** The looser digests are stored with every request, and only ever compared within one session's latest steps. */
const LOOSE_LENGTH = 8;

/** A call and its result, both reduced to their essence. `call` is unset if the request does not carry it. */
interface CallAndResult {
  readonly mark: CallMark;
  readonly call: string | undefined;
  readonly result: string;
}

export function sketchOf(call: string, digest: Digest): CallSketch {
  const wording = call.length > READ_PER_STEP ? call : phrasesIn('call', call).words.join();
  return {
    wording: digest(wording),
    literal: digest(withoutPositions(call)),
    asksToWait: asksToWait(call),
    order: numberedCallIn(call, digest),
  };
}

/** The calls of a step share one limit on how much text is read. A text over its share is compared only by its digest. */
export function outcomeFor({ mark, call, result }: CallAndResult, callsInStep: number, digest: Digest): Outcome {
  const ifShort = (text = ''): string => (text.length * callsInStep <= READ_PER_STEP ? text : inLetters(digest(text)));
  const [asked, answered] = [ifShort(call), withoutTimes(ifShort(result))];
  const verdict = verdictOf(result);
  const sketch = call === undefined ? mark.sketch : undefined;
  const waits = sketch?.asksToWait ?? asksToWait(asked);
  const identity = effectiveDigest(mark);
  // A script that only calls tools is known by those calls, however it is worded.
  const callGist = call === undefined || identity !== mark.digest ? identity : digest(asked.replace(SPACING, ''));
  const resultGist = digest(answered);
  const numbered = sketch?.order ?? numberedCallIn(asked, digest);
  const items = itemsIn(verdict, { text: asked, gist: callGist, numbered }, answered);

  const phrases = [
    call === undefined
      ? phrasesIn('call', inLetters(sketch?.wording ?? identity), sketch?.literal ?? identity)
      : phrasesIn('call', asked, withoutPositions(asked)),
    phrasesIn('result', answered, waits ? answered : withoutAges(answered)),
    { words: items.map((item) => hashOf(item)), details: [] },
  ];
  return {
    digest: identity + digest(result),
    gist: callGist + resultGist,
    call: callGist,
    error: verdict === 'failed' ? resultGist : undefined,
    waited: mark.polls,
    phrases: joinPhrases(phrases),
    waitsAfterMs: waitsAfterMs(waits, mentionsFailure(result)),
  };
}

/** A slow call that fails, such as a test suite, was not waiting for anything unless it says so. */
function waitsAfterMs(asksToWait: boolean, fails: boolean): number {
  if (fails) return asksToWait ? WAITING_AFTER_MS : Infinity;
  return asksToWait ? SLEEPING_AFTER_MS : WAITING_AFTER_MS;
}

export function outcomeOf(call: ToolCall, result: string, digest: Digest): Outcome {
  const exchange = { mark: markCall(call, 1, digest), call: essenceOfCall(call), result: essenceOfResult(result) };
  return outcomeFor(exchange, 1, digest);
}

/** Joins the outcomes of a step's calls, which may come in any order. */
export function outcomeOfAll(parts: readonly Outcome[], digest: Digest): Outcome {
  const errors = [...new Set(parts.map(({ error }) => error))];
  const loose = (digests: readonly (string | undefined)[]): string =>
    digestOfAll(digests, digest).slice(0, LOOSE_LENGTH);
  return {
    digest: digestOfAll(
      parts.map((part) => part.digest),
      digest,
    ),
    gist: loose(parts.map(({ gist }) => gist)),
    call: loose(parts.map(({ call }) => call)),
    error: errors.includes(undefined) ? undefined : loose(errors),
    waited: parts.some(({ waited }) => waited),
    phrases: joinPhrases(parts.map(({ phrases }) => phrases)),
    waitsAfterMs: Math.min(...parts.map(({ waitsAfterMs }) => waitsAfterMs)),
  };
}

/** Removes a digest's digits, so that the loop rule does not read them as numbers. */
function inLetters(digest: string): string {
  return digest.replace(/\d/g, 'x');
}
