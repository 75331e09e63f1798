import { constants } from 'node:os';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import { activeTime, sessionBudget } from '../policy/rules/budgets.ts';
import type { RunState, Stop } from '../store/types.ts';
import type { Confinement } from './sandbox/sandbox.ts';
import type { RunTally } from './tally.ts';

const AFTER_A_BLOCK = {
  end: 'is refused',
  continue: 'is replaced by a note to the model',
  ask: 'waits for your approval',
};

/** The lines shown when a run starts. Each says whether a protection is on, or how to turn it on. */
export function protectionsOf({ mode, policy }: Settings, snapshots: string, confinement: Confinement): string[] {
  const caps = [sessionBudget, activeTime].flatMap((rule) => rule.describe(policy)).filter((cap) => cap !== false);
  let guard = `on; a destructive call ${AFTER_A_BLOCK[policy.onBlock]}${policy.mask ? ', and credentials are masked' : ''}`;
  if (policy.guards.length === 0)
    guard = 'off, so destructive calls are not withheld; use --policy unattended for all guards';
  let budget = caps.map((cap) => cap.replace(/^\w+ /, '')).join(', ');
  budget ||= 'none; set policy.budget in the configuration, or use --policy unattended';
  if (mode === 'observe') guard = budget = 'only recorded; leave out --mode observe to enforce it';
  return [`guard: ${guard}`, `budget: ${budget}`, `snapshots: ${snapshots}`, `confinement: ${confinement.words}`];
}

interface Ended {
  readonly tally: RunTally;
  readonly stop: Stop | null;
  readonly agentExitCode: number;
}

/** `words` completes the sentence "The run …". */
export function outcomeOf({ tally, stop, agentExitCode }: Ended): { state: RunState; words: string } {
  if (stop) return { state: 'interrupted', words: `was stopped (${stop.code}): ${printable(stop.reason, 500)}` };
  if (tally.refusal) {
    return { state: 'interrupted', words: `ended after the proxy refused the agent's last request (${tally.refusal})` };
  }
  const [signal] = Object.entries(constants.signals).find(([, number]) => number + 128 === agentExitCode) ?? [];
  if (signal) return { state: 'interrupted', words: `was interrupted: the agent was ended by ${signal}` };
  if (agentExitCode !== 0) return { state: 'failed', words: `failed: the agent exited with code ${agentExitCode}` };
  const doubt = tally.hasGoverned ? '' : ', but none of its requests came through the proxy';
  return { state: 'finished', words: `finished${doubt}` };
}
