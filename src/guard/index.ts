import { followAction } from './actions/follow.ts';
import { actionsOf, FAILED } from './actions/index.ts';
import type { Action, Call, Toolbox } from './actions/types.ts';
import type { Place } from './effects.ts';
import { withoutMarks } from './marks.ts';
import { stepsFor, WorkMeter } from './meter.ts';
import { resolvePath } from './paths.ts';
import { runProgram } from './programs/index.ts';
import { RULES } from './rules/index.ts';
import { Machine } from './shell/machine.ts';
import { type Evaluator, Shell } from './shell/shell.ts';
import { walk, walkSource } from './shell/walk.ts';
import type { GuardName, GuardPlace, GuardSettings, GuardVerdict } from './types.ts';
import { newlyWritten, sizeOf, type WrittenFiles, withFiles } from './written.ts';

type Guards = Pick<GuardSettings, 'guards'>;

const EVALUATOR: Evaluator = { source: walkSource, node: walk, program: runProgram };
const GUARD_ORDER = Object.keys(RULES) as (GuardName | 'self-protection')[];

/** All that the guard finds in one action. */
export interface Examination {
  /** Every guard that the action violates. Self-protection comes first. */
  readonly offended: readonly (GuardName | 'self-protection')[];
  /** Why part of the action was not analysed. */
  readonly doubt: string | undefined;
  /** The files that the action writes, so that a later call which runs one can be judged by its text. */
  readonly written: WrittenFiles;
  /** The files from earlier calls that the action runs or names. */
  readonly recalled: WrittenFiles;
}

/** Examines an action from its text alone. It executes nothing, reads no files and never throws. */
export function examine(
  action: Action,
  settings: Guards,
  place: GuardPlace = {},
  earlier: WrittenFiles = [],
): Examination {
  return examineWithin(new WorkMeter(stepsFor(lengthOf(action) + sizeOf(earlier))), action, settings, place, earlier);
}

export function verdictOn({ offended: [guard], doubt }: Pick<Examination, 'offended' | 'doubt'>): GuardVerdict {
  if (guard) return { verdict: 'block', guard, reason: RULES[guard].reason, saferWay: RULES[guard].saferWay };
  return doubt ? { verdict: 'unanalysed', reason: doubt } : { verdict: 'pass' };
}

/** Judges a call and its inner calls. The verdict is the first block, or else the first that was not analysed. */
export function judgeCall(call: Call, settings: GuardSettings & Toolbox, place: GuardPlace = {}): GuardVerdict {
  let verdict: GuardVerdict = { verdict: 'pass' };
  let written: WrittenFiles = [];
  for (const action of actionsOf(call, settings)) {
    const examination = examine(action, settings, place, written);
    written = withFiles(written, examination.written);
    const next = verdictOn(examination);
    if (next.verdict === 'block') return next;
    if (verdict.verdict === 'pass') verdict = next;
  }
  return verdict;
}

/** Like `examine`, but with the caller's meter, which shows afterwards whether the steps were enough. */
export function examineWithin(
  meter: WorkMeter,
  action: Action,
  settings: Guards,
  place: GuardPlace = {},
  earlier: WrittenFiles = [],
): Examination {
  const machine = new Machine(fillIn(place), meter, earlier);
  const { effects } = machine;
  const follow = (): void => {
    const shell = new Shell(machine, EVALUATOR, machine.place.root);
    meter.attempt(() => followAction(shell, action));
    for (let trap = machine.traps.pop(); trap; trap = machine.traps.pop()) meter.attempt(trap);
  };
  try {
    follow();
    // A named pipe's reader may come before its writer, so a second pass lets it see what was written.
    if (machine.fifos.size > 0 && !meter.shortfall) follow();
  } catch {
    // The effects found until then are still judged.
    meter.shortfall ??= FAILED;
  }
  const offended = GUARD_ORDER.filter(
    (guard) =>
      (guard === 'self-protection' || settings.guards.includes(guard)) &&
      effects.some((effect) => RULES[guard].blocks(effect, machine.place, effects)),
  );
  const files = meter.orElse([], () => machine.files.startingWith(''));
  const doubt = meter.shortfall ?? action.doubt;
  return { offended, doubt, written: newlyWritten(files, earlier), recalled: [...machine.recalled] };
}

export function lengthOf(action: Action): number {
  return action.arguments.length;
}

/** Judges one shell command, as `judgeCall` does a shell tool's. */
export function judgeCommand(command: string, settings: GuardSettings, place: GuardPlace = {}): GuardVerdict {
  return judgeCall({ name: 'bash', arguments: { command } }, { ...settings, toolMap: {} }, place);
}

function fillIn({ cwd, home, uhaaHome, hermesHome, configFile }: GuardPlace): Place {
  const root = resolvePath('.', withoutMarks(cwd || '.'));
  // Any name under /home counts as a home directory, so an unknown one needs no special case.
  const homePath = resolvePath(root, home || '/home/~');
  return {
    root,
    home: homePath,
    uhaaHome: resolvePath(root, uhaaHome || `${homePath}/.uhaa`),
    configFile: configFile && resolvePath(root, configFile),
    hermesHome: resolvePath(root, hermesHome || `${homePath}/.hermes`),
  };
}
