import type { Call, InnerCalls } from '../actions/types.ts';
import { runCode } from '../code/evaluate.ts';
import type { Term } from '../code/library.ts';
import { WorkMeter } from '../meter.ts';
import { Machine } from '../shell/machine.ts';
import { type Evaluator, Shell } from '../shell/shell.ts';

const STEPS = 50_000;
const CALLED = /(?<![\w.])\w{1,64}(?=\()/g;
const TOOL_MODULE = /\b(?:hermes_tools|tool)\.|\bfrom hermes_tools\b/;
const NOWHERE = { root: '.', home: '/home/~', uhaaHome: '', hermesHome: '' };
/** An evaluator that follows no commands, because the code's own effects are judged separately. */
const IDLE: Evaluator = { source() {}, node() {}, program: () => false };

/** The tool calls in Python code: calls on a module of tools, and calls of bare functions that have a tool's name. */
export function callsInPython(code: string, isTool: (name: string) => boolean): InnerCalls | undefined {
  if (!TOOL_MODULE.test(code) && ![...new Set(code.match(CALLED))].some(isTool)) return undefined;
  const calls: Call[] = [];
  const meter = new WorkMeter(STEPS);
  runCode(new Shell(new Machine(NOWHERE, meter, []), IDLE, '.'), 'python', code, {
    onCall(callee, args) {
      const [, module, name] = /^(hermes_tools\.|tool\.)?(\w+)$/.exec(callee) ?? [];
      if (name && (module || isTool(name))) calls.push({ name, arguments: JSON.stringify(byName(args)) });
    },
  });
  return { calls, sealed: false, doubt: meter.shortfall };
}

/** Converts arguments to an object. The first positional one gets the empty name, unless it is a dictionary of them. */
function byName(args: readonly Term[]): Record<string, unknown> {
  const bare = args.find((arg) => arg.key === undefined);
  const named = [...args, ...(bare?.items ?? [])].filter((arg) => arg.key !== undefined);
  const given = bare && !bare.items?.some((item) => item.key) ? [bare, ...named] : named;
  return Object.fromEntries(given.map(({ key = '', text, items }) => [key, items?.map((item) => item.text) ?? text]));
}
