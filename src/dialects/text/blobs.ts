import { asObject, isObject, parseJson } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { callWithText, isToolName, type TextForm, writtenCall } from './form.ts';

const NAME_KEYS = ['name', 'tool', 'tool_name', 'action', 'function', 'command'];
const INPUT_KEYS = ['arguments', 'args', 'parameters', 'params', 'action_input', 'tool_input', 'tool_args', 'input'];
/** Keys whose value is a call or a list of calls, each with the tool that a plain string there implies. */
const CARRYING_KEYS = new Map([
  ...['command', 'commands', 'cmd', 'keystrokes', 'bash', 'shell'].map((key) => [key, 'bash'] as const),
  ...['code', 'python'].map((key) => [key, 'python'] as const),
  ...['action', 'actions', 'function', 'tool_call', 'tool_calls', 'use_tool'].map((key) => [key, ''] as const),
]);
const DEEPEST = 6;
/** A brace that is never closed is read to the end of the text, so only a few are tried. */
const MOST_UNCLOSED = 8;

/** An action as a JSON object, such as `{"name": …, "arguments": …}`, which may follow a label or sit in a fence. */
export const JSON_ACTION: TextForm = { marks: ['{', '```', 'Action:'], calls: callsInJson };

/** ReAct's `Action: tool` with `Action Input: text`, and its `Action 1: tool[text]`. */
export const REACT_ACTION: TextForm = {
  marks: ['Action'],
  calls: (text) =>
    text
      .split(/\bAction ?\d{0,4}:/)
      .slice(1)
      .flatMap((step) => reactCall(step.split(/\n(?:Observation|Thought|Final Answer)\b/, 1)[0]?.trim() ?? '')),
};

/** Continue's `TOOL_NAME: tool`, with each argument between `BEGIN_ARG: name` and `END_ARG`. */
export const LABELLED_CALL: TextForm = {
  marks: ['```tool', 'TOOL_NAME:'],
  calls: (text) =>
    text
      .split('TOOL_NAME:')
      .slice(1)
      .map((call) => {
        const [name = '', ...args] = call.split('BEGIN_ARG:');
        const fields = args.map((arg) => /^\s*(\S*)\s*(.*)/s.exec(arg.split('END_ARG', 1)[0] ?? '')?.slice(1) ?? []);
        return writtenCall(name.trim().split(/\s/, 1)[0] ?? '', JSON.stringify(Object.fromEntries(fields)));
      }),
};

function reactCall(step: string): ToolCall[] {
  const [, name, inBrackets, labelled] =
    /^`?([\w.-]{1,64})`?(?:\[(.*)\]|\s+Action ?\d{0,4} Input ?\d{0,4}:(.*))/s.exec(step) ?? [];
  if (!name) return [];
  const input = (inBrackets ?? labelled ?? '').trim();
  const [object] = /^(?:```\w*\s*)?\{/.test(input) ? objectsIn(input) : [];
  return [
    object ? writtenCall(name, JSON.stringify(object)) : callWithText(name, input.replace(/^(["`])(.*)\1$/s, '$2')),
  ];
}

/** The calls written as JSON in a text. Objects that are the arguments of a call in `foundAlready` are skipped. */
export function callsInJson(text: string, foundAlready: readonly ToolCall[] = []): ToolCall[] {
  const taken = new Set(foundAlready.map((call) => JSON.stringify(parseJson(call.arguments))));
  return objectsIn(text).flatMap((object) => (taken.has(JSON.stringify(object)) ? [] : callsOf(object, '', 0)));
}

function callsOf(value: unknown, tool: string, depth: number): ToolCall[] {
  if (typeof value === 'string') return tool && value ? [callWithText(tool, value)] : [];
  if (depth > DEEPEST) return [];
  if (Array.isArray(value)) return value.flatMap((item) => callsOf(item, tool, depth + 1));
  const object = asObject(value);
  const name = NAME_KEYS.map((key) => object[key]).find(isToolName);
  const input = INPUT_KEYS.map((key) => object[key]).find((given) => given !== undefined);
  if (typeof name === 'string' && input !== undefined) {
    const given = typeof input === 'string' ? (parseJson(input) ?? input) : input;
    return [typeof given === 'string' ? callWithText(name, given) : writtenCall(name, JSON.stringify(given))];
  }
  const carried = [...CARRYING_KEYS].flatMap(([key, meant]) =>
    key in object ? callsOf(object[key], meant, depth + 1) : [],
  );
  // The arguments may stand beside the name, as in `{"tool": "read_file", "path": "a"}`.
  const beside = object.tool ?? object.action;
  return carried.length === 0 && isToolName(beside) ? [writtenCall(beside, JSON.stringify(object))] : carried;
}

/** The outermost JSON objects in a text. Strings may hold raw line breaks, since clients accept those. */
export function objectsIn(text: string): unknown[] {
  const objects: unknown[] = [];
  const opening = /\{\s*"/g;
  for (let unclosed = 0, match = opening.exec(text); match && unclosed < MOST_UNCLOSED; match = opening.exec(text)) {
    const object = objectAt(text, match.index);
    if (object) opening.lastIndex = object.end;
    else unclosed++;
    const value = parseJson(object?.json ?? '');
    if (isObject(value)) objects.push(value);
  }
  return objects;
}

function objectAt(text: string, start: number): { json: string; end: number } | undefined {
  let json = '';
  let copied = start;
  let depth = 0;
  let isInString = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at] as string;
    if (char === '"') isInString = !isInString;
    else if (!isInString) depth += Number(char === '{') - Number(char === '}');
    else if (char === '\\') at++;
    else if (char < ' ') {
      json += text.slice(copied, at) + JSON.stringify(char).slice(1, -1);
      copied = at + 1;
    }
    if (depth === 0) return { json: json + text.slice(copied, at + 1), end: at + 1 };
  }
  return undefined;
}
