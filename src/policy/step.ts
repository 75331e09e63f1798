import type { ToolCall } from './facts.ts';

/** A step that spends longer than this in its tool is waiting for something, however often it is repeated. */
export const WAITING_AFTER_MS = 10_000;

const POLL_TOOLS = new Set(['bashoutput', 'taskoutput', 'task_output', 'wait', 'wait_agent', 'sleep']);
const PROCESS_TOOLS = new Set(['process', 'process_manage']);

// Only what a runtime adds by itself. A time that the tool prints may be the very thing that the agent is watching.
const STAMPED_LINES = /^(?:Chunk ID|Wall time|Process Group PGID): .*$|^\[Tool loop warning: .*$/gm;
const STAMPED_KEYS = new Set(['chunk_id', 'wall_time_seconds', 'duration_seconds', 'duration_ms']);
const REMINDER = { start: '<system-reminder>', end: '</system-reminder>' };

/** Shared by the calls of a step, and again by its results. Longer text is compared as it is: sorting keys is slow. */
const SORTED_PER_STEP = 128 * 1024;

// JSON.parse rounds these, which would make two different ids one.
const LONG_NUMBERS = /\d{16,}/g;

/** The runtimes' own tools for looking in on a process that is still running. */
export function isPoll(call: ToolCall): boolean {
  const name = call.name.toLowerCase();
  if (name === 'write_stdin') return !/"chars"\s*:\s*"[^"]/.test(call.arguments);
  if (PROCESS_TOOLS.has(name)) return /"action"\s*:\s*"(?:poll|wait|log)"/.test(call.arguments);
  return POLL_TOOLS.has(name);
}

/** Equal for two calls that differ only in id, key order and spacing. */
export function essenceOfCall(call: ToolCall, callsInStep = 1): string {
  return `${call.name}\n${canonical(call.arguments, callsInStep)}`;
}

/** Equal for two results that differ only in key order and in what the runtime stamped on them. */
export function essenceOfResult(result: string, callsInStep = 1): string {
  return canonical(withoutReminders(result).replace(STAMPED_LINES, '').trim(), callsInStep, STAMPED_KEYS);
}

/** Only those at the end: what lies between two reminders is the tool's own output. */
function withoutReminders(result: string): string {
  let own = result.trimEnd();
  while (own.endsWith(REMINDER.end)) {
    const start = own.lastIndexOf(REMINDER.start);
    if (start < 0) break;
    own = own.slice(0, start).trimEnd();
  }
  return own;
}

function canonical(text: string, callsInStep: number, ignoredKeys?: ReadonlySet<string>): string {
  if (text.length * callsInStep > SORTED_PER_STEP || !/^\s*[{[]/.test(text)) return text;
  try {
    const sorted = JSON.stringify(JSON.parse(text), (key, value: unknown) =>
      ignoredKeys?.has(key) ? undefined : withSortedKeys(value),
    );
    return sorted + (text.match(LONG_NUMBERS)?.sort().join() ?? '');
  } catch {
    return text;
  }
}

function withSortedKeys(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)));
}
