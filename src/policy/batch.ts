// Distinguishes a numbered batch, which is progress, from a search in which only the numbers change.

import { everyOf } from '../base/patterns.ts';
import type { Digest, NumberedCall } from './marks.ts';
import { SPACING } from './phrases.ts';
import { type verdictOf, withoutPositions } from './step.ts';

const NUMBER = /\d+/g;
/** As in `page_7.png`, `/items/7`, `?id=7` and `"id":7`. */
const NUMBER_IN_NAME = /(?<=[a-z][_/-]?|id=|id":"?)\d+|(?<!\d)\d+(?=\.[a-z])/gi;
/** As in `412 rows`. */
const COUNT = /\b[1-9]\d* [a-z]/i;
/** A result this short, such as `true` or `(no output)`, counts as silent. */
const LONGEST_SILENCE = 40;
/** A longer result that speaks of an error may well be the item's own text, such as source code or a log. */
const LONGEST_ERROR = 1000;
const MOST_ITEMS = 32;

/** A longer call is a script, not a batch item. A model that is stuck often retries a script with different numbers. */
const LONGEST_NUMBERED_CALL = 400;
/** Up to the next separator that is not in quotes. */
const REST_OF_COMMAND = /(?:'[^']*'|\\".*?\\"|[^|;&])*/.source;
/** The parts of a call whose numbers do not name a batch item. Most only read something, and their numbers are positions. */
const ASIDES = everyOf(
  // A comment, or a time limit.
  / # .*|\btimeout\W{1,3}\d+/,
  // A whole call, by its tool's name.
  /^(?:\w*_)?(?:read|view|list|search|grep|find)[\s\S]*/,
  new RegExp(
    String.raw`(?<![\w./-])(?:e?grep|rg|awk|sed(?! -i)|head|tail|cut|find|print|git log)[ (]${REST_OF_COMMAND}`,
  ),
  new RegExp(String.raw`\bcurl (?!.*(?:-X|--request|--data|--json|-[dFT] ))${REST_OF_COMMAND}`),
);

/** Recognises a short call that acts on a numbered item, such as `./migrate 7`, and returns its digests. */
export function numberedCallIn(call: string, digest: Digest): NumberedCall | undefined {
  if (call.length > LONGEST_NUMBERED_CALL || call.includes('\\n')) return undefined;
  const text = call.replace(ASIDES, '').replace(SPACING, ' ');
  return /\d/.test(text) ? { whole: digest(text), placeless: digest(withoutPositions(text)) } : undefined;
}

/**
 * Returns the batch items that a step dealt with. A new item counts as progress, as a new word does. The call itself is
 * an item if its result reports success, or if it is a numbered call that did not fail. A number is an item if the
 * result repeats it, or if it is part of a name and the result is silent or a JSON record.
 */
export function itemsIn(
  verdict: ReturnType<typeof verdictOf>,
  call: { readonly text: string; readonly gist: string; readonly numbered: NumberedCall | undefined },
  result: string,
): string[] {
  if (verdict === 'done') return [call.gist];
  if (verdict === 'failed' && result.length <= LONGEST_ERROR) return [];
  const isSilent = result.length <= LONGEST_SILENCE;
  // A new offset may be past the end, unless the result counts what was there.
  const own = isSilent && COUNT.test(result) ? call.numbered?.whole : call.numbered?.placeless;
  const named = ((isSilent || result.startsWith('{')) && call.text.match(NUMBER_IN_NAME)) || [];
  const items = new Set([...(own ? [own] : []), ...named, ...numbersInBoth(call.text, result)]);
  return [...items].slice(0, MOST_ITEMS);
}

function numbersInBoth(call: string, result: string): string[] {
  const inCall = call.match(NUMBER);
  if (!inCall) return [];
  const inResult = new Set(result.match(NUMBER));
  return inCall.filter((number) => inResult.has(number));
}
