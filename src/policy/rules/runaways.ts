// Runaways that do not show up as repeated steps. Each rule refuses one request and does not stop the session.
import { loop } from './loop.ts';
import type { RefusedSession, Rule } from './rule.ts';

// Both limits grow with `loop.repeats`, which is 5 by default.
const DEPTH_PER_REPEAT = 2;
const CHARACTERS_PER_REPEAT = 2000;
/** No setting or grant allows more ancestors, since each request walks them all to find their kills and budgets. */
export const DEEPEST = 32;

function grantCommand({ id }: RefusedSession): string {
  return `\`uhaa grant ${id} --symptoms loop --duration 10m --reason WHY\``;
}

export const nesting = {
  ...loop,
  phase: 'session',
  isOn: () => true,
  check({ depth }, policy) {
    const isFinal = depth > DEEPEST;
    const limit = isFinal ? DEEPEST : DEPTH_PER_REPEAT * (policy.loop?.repeats ?? Infinity);
    if (depth <= limit) return undefined;
    return {
      reason: `sub-agents are nested ${depth} deep, and the limit is ${limit}`,
      evidence: { kind: 'nesting', depth, limit },
      isFinal,
    };
  },
  effect: 'refuse',
  describe: () => [],
  fixedWording:
    'Sub-agents are nested too deeply. Do the work without another sub-agent, or allow it with "uhaa grant".',
  wayOut: ({ isFinal }, session) =>
    `Do the work without another sub-agent.${isFinal ? '' : ` An operator can allow this one with ${grantCommand(session)}.`}`,
} as const satisfies Rule;

export const endlessReply = {
  ...nesting,
  phase: 'repetition',
  isOn: loop.isOn,
  check({ characters }, policy) {
    const limit = CHARACTERS_PER_REPEAT * (policy.loop?.repeats ?? Infinity);
    if (characters < limit) return undefined;
    return {
      reason: `the model's reply repeated itself for ${limit} characters or more, with nothing new`,
      evidence: { kind: 'endless_reply', limit },
    };
  },
  fixedWording: 'The reply kept repeating itself, and was cut off. Ask again, or allow it with "uhaa grant".',
  wayOut: (_objection, session) =>
    `The reply was cut off, and the session goes on. If it was meant to repeat, an operator can allow that with ${grantCommand(session)}.`,
} as const satisfies Rule;
