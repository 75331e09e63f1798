import { followAction } from './actions/follow.ts';
import { actionsOf, FAILED } from './actions/index.ts';
import type { Action, Call, Toolbox } from './actions/types.ts';
import { Budget, stepsFor } from './budget.ts';
import type { Place } from './effects.ts';
import { withoutMarks } from './marks.ts';
import { resolvePath } from './paths.ts';
import { runProgram } from './programs/index.ts';
import { RULES } from './rules/index.ts';
import { Machine } from './shell/machine.ts';
import { type Evaluator, Shell } from './shell/shell.ts';
import { walk, walkSource } from './shell/walk.ts';
import type { GuardName, GuardPlace, GuardSettings, GuardVerdict } from './types.ts';

type Guards = Pick<GuardSettings, 'guards'>;

const EVALUATOR: Evaluator = { source: walkSource, node: walk, program: runProgram };
const GUARD_ORDER = Object.keys(RULES) as (GuardName | 'self-protection')[];

/** Judges one action from its text alone, in steps that grow with its length. It runs nothing, reads no disk and never throws. */
export function judgeAction(action: Action, settings: Guards, place: GuardPlace = {}): GuardVerdict {
  return judgeWithin(new Budget(stepsFor(lengthOf(action))), action, settings, place);
}

/** Judges a call and those that it makes. The first block counts, or else the first that could not be analysed. */
export function judgeCall(call: Call, settings: GuardSettings & Toolbox, place: GuardPlace = {}): GuardVerdict {
  let verdict: GuardVerdict = { verdict: 'pass' };
  for (const action of actionsOf(call, settings)) {
    const next = judgeAction(action, settings, place);
    if (next.verdict === 'block') return next;
    if (verdict.verdict === 'pass') verdict = next;
  }
  return verdict;
}

/** As `judgeAction`, on a budget of the caller's, which tells afterwards whether it was enough. */
export function judgeWithin(budget: Budget, action: Action, settings: Guards, place: GuardPlace = {}): GuardVerdict {
  const machine = new Machine(fillIn(place), budget);
  const { effects } = machine;
  const follow = (): void => {
    const shell = new Shell(machine, EVALUATOR, machine.place.root);
    budget.attempt(() => followAction(shell, action));
    for (let trap = machine.traps.pop(); trap; trap = machine.traps.pop()) budget.attempt(trap);
  };
  try {
    follow();
    // The reader of a named pipe may come before its writer, and sees what was written only the second time round.
    if (machine.fifos.size > 0 && !budget.shortfall) follow();
  } catch {
    // The effects found until then are still judged.
    budget.shortfall ??= FAILED;
  }
  for (const guard of GUARD_ORDER) {
    if (guard !== 'self-protection' && !settings.guards.includes(guard)) continue;
    const { blocks, reason, saferWay } = RULES[guard];
    if (effects.some((effect) => blocks(effect, machine.place, effects)))
      return { verdict: 'block', guard, reason, saferWay };
  }
  const reason = budget.shortfall ?? action.doubt;
  return reason ? { verdict: 'unanalysed', reason } : { verdict: 'pass' };
}

export function lengthOf(action: Action): number {
  return action.arguments.length;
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
