import type { Call, InnerCalls } from '../actions/types.ts';
import { Budget } from '../budget.ts';
import { runCode } from '../code/evaluate.ts';
import type { Term } from '../code/library.ts';
import { Machine } from '../shell/machine.ts';
import { type Evaluator, Shell } from '../shell/shell.ts';

const STEPS = 50_000;
const CALLED = /(?<![\w.])\w{1,64}(?=\()/g;
const TOOL_MODULE = /\b(?:hermes_tools|tool)\.|\bfrom hermes_tools\b/;
const NOWHERE = { root: '.', home: '/home/~', uhaaHome: '', hermesHome: '' };
/** What the code does by itself is judged later, so no command is followed here. */
const IDLE: Evaluator = { source() {}, node() {}, program: () => false };

/** The calls that Python makes on a module of tools, and on functions that it does not define and that are tools. */
export function callsInPython(code: string, isTool: (name: string) => boolean): InnerCalls | undefined {
  if (!TOOL_MODULE.test(code) && ![...new Set(code.match(CALLED))].some(isTool)) return undefined;
  const calls: Call[] = [];
  const budget = new Budget(STEPS);
  runCode(new Shell(new Machine(NOWHERE, budget, []), IDLE, '.'), 'python', code, {
    onCall(callee, args) {
      const [, module, name] = /^(hermes_tools\.|tool\.)?(\w+)$/.exec(callee) ?? [];
      if (name && (module || isTool(name))) calls.push({ name, arguments: JSON.stringify(byName(args)) });
    },
  });
  return { calls, sealed: false, doubt: budget.shortfall };
}

/** The first argument that has no keyword goes under the empty name, unless it is a dictionary of them. */
function byName(args: readonly Term[]): Record<string, unknown> {
  const bare = args.find((arg) => arg.key === undefined);
  const named = [...args, ...(bare?.items ?? [])].filter((arg) => arg.key !== undefined);
  const given = bare && !bare.items?.some((item) => item.key) ? [bare, ...named] : named;
  return Object.fromEntries(given.map(({ key = '', text, items }) => [key, items?.map((item) => item.text) ?? text]));
}
