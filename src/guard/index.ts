import { Budget, stepsFor } from './budget.ts';
import type { Place } from './effects.ts';
import { withoutMarks } from './marks.ts';
import { resolvePath } from './paths.ts';
import { runProgram } from './programs/index.ts';
import { RULES } from './rules/index.ts';
import { Machine } from './shell/machine.ts';
import { type Evaluator, Shell } from './shell/shell.ts';
import { walk, walkSource } from './shell/walk.ts';
import { followCall } from './tools.ts';
import type { GuardName, GuardPlace, GuardSettings, GuardVerdict } from './types.ts';

const EVALUATOR: Evaluator = { source: walkSource, node: walk, program: runProgram };
const GUARD_ORDER = Object.keys(RULES) as (GuardName | 'self-protection')[];

interface Call {
  readonly name: string;
  readonly arguments: unknown;
}

/** Judges one tool call from its text alone, in steps that grow with its length. It runs nothing, reads no disk and never throws. */
export function judgeCall(call: Call, settings: GuardSettings, place: GuardPlace = {}): GuardVerdict {
  return judgeWithin(new Budget(stepsFor(lengthOf(call))), call, settings, place);
}

/** As `judgeCall`, on a budget of the caller's, which tells afterwards whether it was enough. */
export function judgeWithin(budget: Budget, call: Call, settings: GuardSettings, place: GuardPlace = {}): GuardVerdict {
  const machine = new Machine(fillIn(place), budget);
  const { effects } = machine;
  const follow = (): void => {
    const shell = new Shell(machine, EVALUATOR, machine.place.root);
    budget.attempt(() => followCall(shell, call.name, call.arguments, settings.toolMap));
    for (let trap = machine.traps.pop(); trap; trap = machine.traps.pop()) budget.attempt(trap);
  };
  try {
    follow();
    // The reader of a named pipe may come before its writer, and sees what was written only the second time round.
    if (machine.fifos.size > 0 && !budget.shortfall) follow();
  } catch {
    // The effects found until then are still judged.
    budget.shortfall ??= 'The call could not be analysed.';
  }
  for (const guard of GUARD_ORDER) {
    if (guard !== 'self-protection' && !settings.guards.includes(guard)) continue;
    const { blocks, reason, saferWay } = RULES[guard];
    if (effects.some((effect) => blocks(effect, machine.place, effects)))
      return { verdict: 'block', guard, reason, saferWay };
  }
  return budget.shortfall ? { verdict: 'unanalysed', reason: budget.shortfall } : { verdict: 'pass' };
}

/** The characters in a call's arguments. */
export function lengthOf(call: Call): number {
  try {
    return (typeof call.arguments === 'string' ? call.arguments : JSON.stringify(call.arguments)).length;
  } catch {
    return 0;
  }
}

/** Judges one shell command, as `judgeCall` does a shell tool's. */
export function judgeCommand(command: string, settings: GuardSettings, place: GuardPlace = {}): GuardVerdict {
  return judgeCall({ name: 'bash', arguments: { command } }, { ...settings, toolMap: {} }, place);
}

function fillIn({ cwd, home, uhaaHome, hermesHome }: GuardPlace): Place {
  const root = resolvePath('.', withoutMarks(cwd || '.'));
  // Any name under /home counts as a home directory, so an unknown one needs no special case.
  const homePath = resolvePath(root, home || '/home/~');
  return {
    root,
    home: homePath,
    uhaaHome: resolvePath(root, uhaaHome || `${homePath}/.uhaa`),
    hermesHome: resolvePath(root, hermesHome || `${homePath}/.hermes`),
  };
}
