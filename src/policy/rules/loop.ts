import { checkLoop } from '../loop.ts';
import { RUN_ENDS, type Rule, resumeCommand } from './rule.ts';

/** A person's message lifts a loop stop, until the session has been stopped this many times. */
export const LOOP_STOP_THAT_HOLDS = 3;

export const loop = {
  code: 'loop',
  phase: 'session',
  isOn: (policy) => Boolean(policy.loop),
  check: ({ chains }, { loop }) => (loop ? chains.map((steps) => checkLoop(loop, steps)).find(Boolean) : undefined),
  effect: 'stop',
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'tried',
  describe: (policy) => [policy.loop && `loops (${policy.loop.repeats} repeats in ${policy.loop.window} steps)`],
  label: 'loop',
  fixedWording: 'This session was stopped for repeating itself. To go on, use "uhaa resume".',
  wayOut(objection, session) {
    if (session.isRun) return RUN_ENDS;
    const resume = resumeCommand(objection, session);
    const message = objection.evidence.kind === 'talk' ? 'you say something new' : 'your next message';
    return session.loopStops < LOOP_STOP_THAT_HOLDS
      ? `The session is stopped until ${message}, or ${resume}.`
      : `The session keeps looping, so it stays stopped until an operator runs ${resume}.`;
  },
} as const satisfies Rule;
