// Reduces a call or a result to its essence, by removing everything that is no sign of progress.

import { asObject, isObject } from '../base/json.ts';
import { anyOf, everyOf } from '../base/patterns.ts';
import type { ToolCall } from './facts.ts';
import { withoutContext } from './message.ts';

/** How much text is normalised for all the calls of a step, and again for its results. Longer text is compared as it is. */
export const READ_PER_STEP = 128 * 1024;

const POLL_TOOLS = new Set(['bashoutput', 'taskoutput', 'task_output', 'wait', 'wait_agent', 'sleep']);
const PROCESS_TOOLS = new Set(['process', 'process_manage']);

/** Whether the call uses one of the agents' own tools for checking on a running process. */
export function isPoll(call: ToolCall): boolean {
  const name = call.name.toLowerCase();
  if (name === 'write_stdin') return !/"chars"\s*:\s*"[^"]/.test(call.arguments);
  if (PROCESS_TOOLS.has(name)) return /"action"\s*:\s*"(?:poll|wait|log)"/.test(call.arguments);
  return POLL_TOOLS.has(name);
}

const PAUSE = /(?<![a-z])(?:sleep|wait|watch|poll)(?![a-z=])|\\nsleep|setTimeout/i;

/** Whether a call says that it waits for something, as `sleep 30` and `gh run watch` do. */
export function asksToWait(essence: string): boolean {
  return PAUSE.test(essence);
}

const LABELS = new Set(['description', 'explanation', 'justification', 'reason', 'thought', 'thoughts']);
/** A description is only a label if one of these arguments is present. In `add_todo {description}`, it is the work itself. */
const SUBJECT = /^(?:commands?|cmd|code|script|query|pattern)$/i;
const ONLY_LOOKS = /read|view|list|glob|search/i;

/** Equal for two calls that differ only in id, label, key order and spacing. */
export function essenceOfCall(call: ToolCall, callsInStep = 1): string {
  return `${call.name}\n${canonical(call.arguments, callsInStep, (args) => withoutLabels(call.name, args))}`;
}

function withoutLabels(tool: string, args: unknown): string {
  const entries = Object.entries(asObject(args));
  const hasSubject = ONLY_LOOKS.test(tool) || entries.some(([key]) => SUBJECT.test(key));
  const hasLabel = hasSubject && entries.length > 1 && entries.some(([key]) => LABELS.has(key));
  const own = hasLabel ? Object.fromEntries(entries.filter(([key]) => !LABELS.has(key))) : args;
  return JSON.stringify(own, (_, value: unknown) => withSortedKeys(value));
}

const WRITES = /^[^\n]{0,40}?(?:edit|write|patch|replace|insert|update)/i;
const LONGEST_SEARCH = 4096;
const POSITIONS = everyOf(
  // "offset": 400, ?page=7, "view_range": [1, 50]
  /(?<![a-z])(?:offset|page|start|end|line|limit|skip|cursor|depth|range|timeout)(?:_?(?!id)[a-z]{2,8})?[\\"':=[ ]{1,5}\d+(?:, ?\d+)?(?![\w.])/,
  // text[400:800], .{0,200}, sed -n 1,50p
  /\[\d*:\d*\]|\{\d+,\d+\}|\b\d{1,9},\d+p\b/,
  // head -n 50, grep -A 20
  /\b(?:head|tail) -[nc]? ?\+?\d+| -[ABC] ?\d+/,
);

/**
 * Equal for two calls that look at the same thing in different places: `page: 7` and `page: 8`. Any other number may
 * name the next item of a batch, so it stays.
 */
export function withoutPositions(essence: string): string {
  return essence.length > LONGEST_SEARCH || WRITES.test(essence) ? essence : essence.replace(POSITIONS, '#');
}

const STAMPED_LINES = /^(?:Chunk ID:|Wall time:?|Process Group PGID:) .*$|^\[Tool loop warning: .*$/gm;
const STAMPED_KEYS = new Set(['chunk_id', 'wall_time_seconds', 'duration_seconds', 'duration_ms']);

/** Equal for two results that differ only in key order and in what the runtime stamped on them. */
export function essenceOfResult(result: string, callsInStep = 1): string {
  const own = withoutContext(result).replace(STAMPED_LINES, '').trim();
  return canonical(own, callsInStep, withoutStamps);
}

function withoutStamps(result: unknown): string {
  return JSON.stringify(result, (key, value: unknown) => (STAMPED_KEYS.has(key) ? undefined : withSortedKeys(value)));
}

const TIMES = everyOf(
  // 2026-01-02T03_04_05_678 and 03:04:05.678, but not `00:07:10 of 01:30:00`, which is progress.
  /\d{4}-\d\d-\d\d[T _]\d\d[:_-]\d\d(?:[:_-]\d\d(?:[.,_]\d+)?)?|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?(?![.,]?\d| of | ?\/)/,
  // 1.3s, 45 ms, in 2s
  /\b\d{1,9}(?:\.\d+ ?(?:[mµn]?s|sec(?:ond)?s?)| ?[mµn]s)\b(?! of | ?\/)|\b(?:in|took|after) \d+ ?s(?:ec(?:ond)?s?)?\b/,
);
// 7m, 2h13m, 3 minutes
const AGES = /\b(?:\d{1,4}[dhms]){1,4}\b|\b\d{1,4} (?:second|minute|hour)s?\b/g;

/** Equal for two texts that differ only in clock times and in how long something took. */
export function withoutTimes(essence: string): string {
  return essence.length > READ_PER_STEP ? essence : essence.replace(TIMES, '#');
}

export function withoutAges(essence: string): string {
  return essence.replace(AGES, '#');
}

const OUTCOME_WITHIN = 400;
const FAILED = anyOf(
  // But not `0 failed`, `src/error.ts` or `"error": null`.
  /(?<![/.-]|\b(?:no|0|without) )(?:\bfail(?:ed|ing|ures?)?|error|exception|\binvalid)\b(?![./-]\w|\\?["']?[:= ] ?(?:null|none|false|0\b|""|''|\[\]|\{\}))/,
  /(?<!\b0 )\b(?:fatal|denied|forbidden|refused|unauthorized|cannot|could not|unable to|not found|no such|timed out|traceback)\b/,
  // 1 alone is also how grep says that nothing matched.
  /\b(?:exit(?:ed with)?|return)[ _]?code\W{1,3}(?:[2-9]|1\d)/,
);
/** A call that prints `warning: could not set the locale` has not failed. */
const WARNINGS = /^warn(?:ing)?:.*\n?/gim;
const DONE = anyOf(
  /\b(?:ok|done|success(?:ful(?:ly)?)?|saved|wrote|written|created|updated|edited|applied|added|inserted|deleted|sent|processed|imported)\b(?!"?: ?false)/,
  // Migrated 100 rows
  /^[a-z]{3,12}ed [1-9]/,
);

/** Whether a result reports failure or success. The earliest match decides: `Edit applied. 2 errors remain` is done. */
export function verdictOf(result: string): 'failed' | 'done' | undefined {
  const start = result.slice(0, OUTCOME_WITHIN).replace(WARNINGS, '');
  const [failed, done] = [start.search(FAILED), start.search(DONE)];
  if (failed >= 0 && (done < 0 || failed <= done)) return 'failed';
  return done >= 0 ? 'done' : undefined;
}

/** Looser than `verdictOf`, for a test suite, which lists what passed first and sums up at the end. */
export function mentionsFailure(result: string): boolean {
  const edges = `${result.slice(0, OUTCOME_WITHIN)}\n${result.slice(-OUTCOME_WITHIN)}`;
  return FAILED.test(edges) || /\bnot ok\b|code\W{1,3}1\b/.test(edges);
}

// JSON.parse rounds these, which would make two different ids one.
const LONG_NUMBERS = /\d{16,}/g;

function canonical(text: string, callsInStep: number, write: (value: unknown) => string): string {
  if (text.length * callsInStep > READ_PER_STEP || !/^\s*[{[]/.test(text)) return text;
  try {
    return write(JSON.parse(text)) + (text.match(LONG_NUMBERS)?.sort().join() ?? '');
  } catch {
    return text;
  }
}

function withSortedKeys(value: unknown): unknown {
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)));
}
