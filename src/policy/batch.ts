import type { verdictOf } from './step.ts';

const NUMBER = /\d+/g;
/** As in `page_7.png`, `/items/7` and `"id":7`. */
const NUMBER_IN_NAME = /(?<=[a-z][_/-]?|id":"?)\d+|(?<!\d)\d+(?=\.[a-z])/gi;
/** As short as `true` or `(no output)`. */
const LONGEST_SILENCE = 40;
/** A longer result that speaks of an error may well be the item's own text, such as source code or a log. */
const LONGEST_ERROR = 1000;
const MOST_ITEMS = 32;

/**
 * What shows that a step dealt with an item of a batch. A new item is as good as a new word. It is the call itself if
 * the result says that it is done. Otherwise it is a number that the result repeats, or that is part of a name.
 */
export function itemsIn(
  verdict: ReturnType<typeof verdictOf>,
  callGist: string,
  call: string,
  result: string,
): string[] {
  if (verdict === 'done') return [callGist];
  if (verdict === 'failed' && result.length <= LONGEST_ERROR) return [];
  const inCall = call.match(NUMBER);
  if (!inCall) return [];
  const inResult = new Set(result.match(NUMBER));
  const repeated = inCall.filter((number) => inResult.has(number));
  const named = (result.length <= LONGEST_SILENCE && call.match(NUMBER_IN_NAME)) || [];
  return [...new Set([...named, ...repeated])].slice(0, MOST_ITEMS);
}
