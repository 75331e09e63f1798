import { formatDuration } from '../../base/units.ts';
import { checkSpend, dollars } from '../budget.ts';
import { type Rule, untilResumed } from './rule.ts';

const NEXT_PERIOD = {
  daily: 'It starts afresh at midnight UTC, or an operator can raise clients[].daily.',
  monthly: 'It starts afresh with the next UTC month, or an operator can raise clients[].monthly.',
};
const WHEN_THEY_END = 'Try again when they end.';

export const activeTime = {
  code: 'wall_clock',
  phase: 'session',
  isOn: ({ budget }) => budget.timeMs !== undefined,
  check({ activeMs }, { budget: { timeMs: capMs } }) {
    if (capMs === undefined || activeMs < capMs) return undefined;
    return {
      reason: `the session has used its ${formatDuration(capMs)} of active time`,
      evidence: { capMs, activeMs },
    };
  },
  effect: 'stop',
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'tried',
  describe: ({ budget }) => [budget.timeMs !== undefined && `time ${formatDuration(budget.timeMs)}`],
  label: 'out of time',
  fixedWording: 'This session has used its active time. To go on, use "uhaa resume".',
  wayOut: untilResumed,
} as const satisfies Rule;

export const sessionBudget = {
  code: 'token_runaway',
  phase: 'session',
  check({ lineage }, { budget }) {
    // The topmost, since that is the one to resume.
    const owner = lineage.findLast(({ spent }) => checkSpend(budget, spent));
    if (!owner) return undefined;
    const isOwn = owner === lineage[0];
    const spent = checkSpend(budget, owner.spent, isOwn ? undefined : "the parent session's", owner.isEstimate);
    return !spent || isOwn ? spent : { ...spent, evidence: { ...spent.evidence, ancestor: owner.id } };
  },
  effect: 'stop',
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'tried',
  describe: ({ budget }) => [
    budget.usd !== undefined && `budget ${dollars(budget.usd)}`,
    budget.tokens !== undefined && `budget ${budget.tokens} tokens`,
  ],
  label: 'over budget',
  fixedWording: 'The budget is spent. To go on, use "uhaa resume" or raise the budget.',
  wayOut: untilResumed,
} as const satisfies Rule;

export const clientBudget = {
  ...sessionBudget,
  phase: 'client',
  check({ name, period, cap, spent, isEstimate }) {
    const found = checkSpend(cap, spent, `client ${name}'s ${period}`, isEstimate);
    return found && { ...found, evidence: { ...found.evidence, wayOut: NEXT_PERIOD[period] } };
  },
  effect: 'refuse',
  // They may spend an upstream's key.
  coversEmbeddings: true,
  describe: () => [],
  wayOut: ({ evidence }) => String(evidence.wayOut),
} as const satisfies Rule;

export const reservation = {
  ...sessionBudget,
  phase: 'reservation',
  check({ isReserved }) {
    if (isReserved) return undefined;
    return {
      reason: 'requests in flight have reserved what is left of the budget',
      evidence: { wayOut: WHEN_THEY_END },
    };
  },
  effect: 'refuse',
  coversEmbeddings: true,
  replay: 'never',
  describe: () => [],
  wayOut: () => WHEN_THEY_END,
} as const satisfies Rule;
