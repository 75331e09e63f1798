// Formats a tool call for an approver, and identifies it for a one-call grant.

import { isObject, parseJson } from '../base/json.ts';
import { shellWord } from '../base/text.ts';
import type { Action } from '../guard/actions/types.ts';
import type { WrittenFiles } from '../guard/written.ts';
import type { ToolCall } from './facts.ts';

/** A call, with the actions and scripts that the guard found in it. */
export interface ReadCall {
  readonly call: ToolCall;
  readonly actions: readonly Action[];
  /** The files that it runs or names, as earlier calls wrote them. */
  readonly scripts: WrittenFiles;
}

/** An approver must see the whole call, so no approval is requested for calls longer than this. */
export const MOST_SHOWN = 128 * 1024;
/** JSON can be nested too deeply to be written out again. */
const MOST_NESTED = 2000;
const JSON_STRING_OR_SPACE = /"[^"\\]*(?:\\.[^"\\]*)*"|\s+/g;
const JSON_ESCAPE = /\\(?:u00([2-7][\da-f])|.)/gi;
const CODE_KINDS: readonly string[] = ['shell', 'powershell', 'cmd', 'python', 'javascript', 'patch'];
/** A model rewords these arguments each time it sends a call, and they do not change what the call does. */
const REMARK = /^(?:description|explanation|justification|timeout(?:_?ms)?|yield_time_ms|max_output_tokens)$/i;

/** The command as it would be typed. Every other argument comes before it, on a line that starts with `#`. */
export function shownCall({ call, actions }: ReadCall, withName: boolean): string {
  const fields = fieldsOf(call);
  const command = fields?.find(([, value]) => isCommand(value, actions[0]));
  const heading = withName || (fields && !command) ? [`# ${call.name}`] : [];
  if (!fields) return [...heading, withoutNeedlessEscapes(call.arguments)].join('\n');
  const others = fields.filter((field) => field !== command).map(([name, value]) => shownField(name, value));
  return [...heading, ...others, ...(command ? [asTyped(command[1])] : [])].join('\n');
}

export function shownScript([path, text]: WrittenFiles[number]): string {
  return `# ${path}, as the agent wrote it:\n${text.replace(/\n$/, '')}`;
}

/** Equal for two calls only if they have the same tool, arguments and scripts. */
export function identityOf({ call, actions, scripts }: ReadCall): string {
  const fields = fieldsOf(call)
    ?.filter(([name]) => !REMARK.test(name))
    .sort(([one], [other]) => (one < other ? -1 : 1));
  // The operations are there because `tool_map` may name any argument as the command.
  return JSON.stringify([call.name, fields ?? call.arguments, actions.map(({ operations }) => operations), scripts]);
}

/** Undefined if parsing would hide part of the text, as it does when a key is given twice. */
function fieldsOf({ arguments: text }: ToolCall): [name: string, value: unknown][] | undefined {
  const value = text.length <= MOST_SHOWN && text.split(/[[{]/).length <= MOST_NESTED ? parseJson(text) : undefined;
  return isObject(value) && isParsedWhole(text, value) ? Object.entries(value) : undefined;
}

/** Whether `value`, which was parsed from this JSON, holds all that the text says. */
export function isParsedWhole(text: string, value: object): boolean {
  const respelled = text.replace(JSON_STRING_OR_SPACE, (part) =>
    part.startsWith('"') ? JSON.stringify(JSON.parse(part)) : '',
  );
  return respelled === JSON.stringify(value);
}

function isCommand(value: unknown, action: Action | undefined): boolean {
  if (typeof value === 'string' && action?.kind === 'calls') return true;
  return (action?.operations ?? []).some((operation) =>
    operation.kind === 'argv'
      ? JSON.stringify(operation.words) === JSON.stringify(value)
      : CODE_KINDS.includes(operation.kind) && operation.text === value,
  );
}

function asTyped(command: unknown): string {
  if (!Array.isArray(command)) return String(command);
  const words = command.map(String);
  if (words.length === 3 && /^(?:\/bin\/)?(?:ba|z)?sh -l?c$/.test(words.slice(0, 2).join(' ')))
    return `# ${words[0]} ${words[1]}\n${words[2]}`;
  return words.map(shellWord).join(' ');
}

function shownField(name: string, value: unknown): string {
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  return `# ${name}:${text.includes('\n') ? '\n' : ' '}${text}`;
}

/** In JSON, `\u0072m` would hide `rm` from a reader. */
function withoutNeedlessEscapes(text: string): string {
  if (parseJson(text) === undefined) return text;
  return text.replace(JSON_ESCAPE, (escaped, code: string | undefined) =>
    code === undefined ? escaped : JSON.stringify(String.fromCharCode(Number.parseInt(code, 16))).slice(1, -1),
  );
}
