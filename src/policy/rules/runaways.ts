// Loops that no step shows. Each refuses one request and leaves the session as it is.
import { loop } from './loop.ts';
import type { RefusedSession, Rule } from './rule.ts';

// Both limits grow with `loop.repeats`, which is 5 by default.
const DEPTH_PER_REPEAT = 2;
const CHARACTERS_PER_REPEAT = 2000;

function grantCommand({ id }: RefusedSession): string {
  return `\`uhaa grant ${id} --symptoms loop --duration 10m --reason WHY\``;
}

export const nesting = {
  ...loop,
  phase: 'session',
  check({ depth }, policy) {
    const limit = DEPTH_PER_REPEAT * (policy.loop?.repeats ?? Infinity);
    if (depth <= limit) return undefined;
    return {
      reason: `sub-agents are nested ${depth} deep, and the limit is ${limit}`,
      evidence: { kind: 'nesting', depth, limit },
    };
  },
  effect: 'refuse',
  describe: () => [],
  fixedWording: 'Sub-agents are nested too deeply. Do the work without another, or allow it with "uhaa grant".',
  wayOut: (_objection, session) =>
    `Do the work without another sub-agent. An operator can allow this one with ${grantCommand(session)}.`,
} as const satisfies Rule;

export const endlessReply = {
  ...nesting,
  phase: 'repetition',
  check({ characters }, policy) {
    const limit = CHARACTERS_PER_REPEAT * (policy.loop?.repeats ?? Infinity);
    if (characters < limit) return undefined;
    return {
      reason: `the model's reply repeated itself for ${limit} characters or more, with nothing new`,
      evidence: { kind: 'endless_reply', limit },
    };
  },
  fixedWording: 'The reply kept repeating itself, and was cut. Ask again, or allow it with "uhaa grant".',
  wayOut: (_objection, session) =>
    `It was cut, and the session goes on. If it was meant to repeat, an operator can allow that with ${grantCommand(session)}.`,
} as const satisfies Rule;
