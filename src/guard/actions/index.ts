import { asText } from '../../base/json.ts';
import { isKnown, UNKNOWN } from '../marks.ts';
import { TOO_LARGE } from '../meter.ts';
import { callsInJavaScript } from '../script/javascript.ts';
import { callsInPython } from '../script/python.ts';
import { Arguments } from './arguments.ts';
import { operationsOf } from './operations.ts';
import { isShell, recognise } from './recognise.ts';
import type { Action, Call, InnerCalls, Operation, Toolbox } from './types.ts';
import { has, KEY, ownName, WORD, wordsOf } from './words.ts';

const MAX_ACTIONS = 1024;
const MAX_DEPTH = 4;

export const FAILED = 'The call could not be analysed.';
const COMPUTED_TOOL = 'The script chooses which tool to call at run time.';
const COMPUTED_ARGUMENT = 'The script builds a command or a path at run time.';

/** Returns the call as an action, followed by each call that it makes as a script, batch or wrapper. Never throws. */
export function actionsOf(call: Call, toolbox: Toolbox): Action[] {
  const id = call.id ?? '';
  let room = MAX_ACTIONS;

  const unfold = ({ name, arguments: raw }: Call, depth: number): Action[] => {
    const args = new Arguments(raw, depth > 0);
    const { inner, ...own } = read(name, args, toolbox);
    const named = inner?.calls.filter((each) => isKnown(each.name)) ?? [];
    const followed = named.slice(0, depth < MAX_DEPTH ? room : 0);
    room -= followed.length;
    const doubt =
      (args.isCut || followed.length < named.length ? TOO_LARGE : inner?.doubt) ??
      (named.length < (inner?.calls.length ?? 0) ? COMPUTED_TOOL : undefined) ??
      (depth > 0 && isComputed(own, args) ? COMPUTED_ARGUMENT : undefined);
    const onlyCarries = inner?.sealed && followed.length > 0 && !doubt;
    const action = { id, name, arguments: textOf(raw), ...own, doubt, ...(onlyCarries && CARRIER) };
    return [action, ...followed.flatMap((each) => unfold(each, depth + 1))];
  };

  try {
    return unfold(call, 0);
  } catch {
    return [{ id, name: call.name, arguments: textOf(call.arguments), kind: undefined, operations: [], doubt: FAILED }];
  }
}

const CARRIER = { kind: 'calls', operations: [] } as const;

type Reading = Pick<Action, 'kind' | 'operations' | 'folder'>;

function read(name: string, args: Arguments, toolbox: Toolbox): Reading & { inner?: InnerCalls | undefined } {
  const use = recognise(name, args, toolbox);
  if (!use) return { kind: undefined, operations: [], inner: wrappedCalls(name, args) };
  const { kind } = use;
  const operations = operationsOf(name, use, args);
  const notPaths = args.fields.filter(({ value }) => !use.values.includes(value));
  const folder = args.text(KEY.folder, kind === 'patch' ? notPaths.filter(({ key }) => key !== 'path') : notPaths);
  if (kind !== 'python' && kind !== 'javascript') return { kind, operations, folder };

  const code = operations.flatMap(textsOf).join('\n');
  const isTool = (tool: string): boolean =>
    isShell(wordsOf(tool)) || Object.hasOwn(toolbox.toolMap, tool.toLowerCase()) || !!toolbox.offered?.(tool);
  return { kind, operations, folder, inner: (kind === 'python' ? callsInPython : callsInJavaScript)(code, isTool) };
}

/**
 * The inner calls of a wrapper, such as `tool_call {name, arguments}` or `batch {tool_calls: [{tool, parameters}]}`.
 */
function wrappedCalls(name: string, args: Arguments): InnerCalls | undefined {
  if (!has(wordsOf(ownName(name)), WORD.wrapper)) return undefined;
  const listed = args.items([args.bare, ...args.fields.map(({ value }) => value)].filter(Array.isArray).flat());
  const calls = [args.fields, ...listed.map((item) => args.fieldsOf(item))].flatMap((fields) => {
    const tool = args.text(KEY.tool, fields);
    const given = fields.find(({ key }) => KEY.toolArguments.test(key));
    return tool && given ? [{ name: tool.replace(/^functions\./, ''), arguments: given.value }] : [];
  });
  return { calls, sealed: true };
}

/** Whether the arguments depend on run-time values. A key of `UNKNOWN` means that an unknown object was spread in. */
function isComputed({ kind, operations }: Reading, args: Arguments): boolean {
  if (kind === undefined) return args.bare === UNKNOWN;
  return args.fields.some(({ name }) => !isKnown(name)) || !operations.flatMap(textsOf).every(isKnown);
}

function textsOf(operation: Operation): readonly string[] {
  if (operation.kind === 'argv') return operation.words;
  return 'to' in operation ? [operation.text, operation.to] : [operation.text];
}

/** Returns an empty string for an object nested too deeply to serialise, so that the call is still judged. */
function textOf(raw: unknown): string {
  try {
    return asText(raw) ?? '';
  } catch {
    return '';
  }
}
