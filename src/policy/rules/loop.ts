import { checkLoop } from '../loop.ts';
import { RUN_ENDS, type Rule, resumeCommand } from './rule.ts';

/** A person's message lifts a loop stop, until the session has been stopped this often. */
export const LOOP_STOP_THAT_HOLDS = 3;

export const loop = {
  code: 'loop',
  phase: 'session',
  check: ({ steps }, policy) => (policy.loop ? checkLoop(policy.loop, steps) : undefined),
  effect: 'stop',
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'tried',
  describe: (policy) => [policy.loop && `loop ${policy.loop.repeats}/${policy.loop.window}`],
  label: 'loop',
  fixedWording: 'This session was stopped for repeating the same tool calls. To go on, use "uhaa resume".',
  wayOut(objection, session) {
    if (session.isRun) return RUN_ENDS;
    const resume = resumeCommand(objection, session);
    return session.loopStops < LOOP_STOP_THAT_HOLDS
      ? `The session is stopped until your next message, or ${resume}.`
      : `The session keeps looping, so it stays stopped until an operator runs ${resume}.`;
  },
} as const satisfies Rule;
