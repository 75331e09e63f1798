import { shellWord } from '../../base/text.ts';
import { formatDuration } from '../../base/units.ts';
import { type Allowance, checkSpend, dollars, type Spend } from '../budget.ts';
import { type AdmissionFacts, type Rule, untilResumed } from './rule.ts';

const NEXT_PERIOD = { daily: 'at midnight UTC', monthly: 'at the start of the next UTC month' };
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
    // Report the topmost session that is over budget, since that is the one to resume.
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
  check(facts) {
    const { cap, spent, isEstimate, period } = facts;
    const found = checkSpend(cap, spent, whoseBudget(facts), isEstimate);
    if (!found) return undefined;
    const raise = howToRaise(facts, 'capUsd' in found.evidence ? 'usd' : 'tokens');
    const wayOut = `It resets ${NEXT_PERIOD[period]}, or an operator can raise ${raise}.`;
    return { ...found, evidence: { ...found.evidence, wayOut } };
  },
  effect: 'refuse',
  // Embeddings may spend an upstream's key too.
  coversEmbeddings: true,
  describe: () => [],
  fixedWording: 'The budget for this day or month is spent. An operator can raise it.',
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
  fixedWording: 'Requests in flight have reserved what is left of the budget. Wait for them to end.',
  wayOut: () => WHEN_THEY_END,
} as const satisfies Rule;

/** The person's name is left out, since a refusal also goes to the log and to UNITARES. */
function whoseBudget({ client, user, period }: Allowance): string {
  if (user === undefined) return `client ${client}'s ${period}`;
  return user === ''
    ? `requests that name no person share one person's budget, and that ${period}`
    : `this person's ${period}`;
}

function howToRaise({ client, user, period, isIssued }: AdmissionFacts['client'], unit: keyof Spend): string {
  const isPersonal = user !== undefined;
  return isIssued
    ? `it with \`uhaa keys edit ${shellWord(client)} --${isPersonal ? 'user-' : ''}${period}-${unit} AMOUNT\``
    : `${isPersonal ? 'per_user.' : ''}${period}.${unit} for this client in the configuration file`;
}
