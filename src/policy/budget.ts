import type { Objection } from './objection.ts';
import type { Budget, Policy } from './policy.ts';

export interface Spend {
  readonly tokens: number;
  readonly usd: number;
}

/** A client's caps apply per UTC day and per UTC month, across all of its sessions. */
export const PERIODS = ['daily', 'monthly'] as const;
export type Period = (typeof PERIODS)[number];
type PeriodCaps = Readonly<Record<Period, Budget>>;
type Capped = PeriodCaps & { readonly name: string; readonly policy: Policy; readonly perUser: PeriodCaps };

/** Whose spending is counted: a whole client's, or that of one person behind its key. */
export interface Spender {
  readonly client: string;
  /** The person's id. Requests that name no person share the empty id, so that omitting the id does not avoid the cap. */
  readonly user?: string | undefined;
}

export interface Allowance extends Spender {
  readonly period: Period;
  readonly cap: Budget;
}

export const NO_SPEND: Spend = { tokens: 0, usd: 0 };

/** A longer gap means that a person is away, so it does not count as the agent's active time. */
export const IDLE_GAP_MS = 5 * 60_000;

export function addSpend(one: Spend, other: Spend): Spend {
  return { tokens: one.tokens + other.tokens, usd: one.usd + other.usd };
}

export function capsSpending(cap: Budget): boolean {
  return cap.usd !== undefined || cap.tokens !== undefined;
}

function budgetsOf(client: Capped): Budget[] {
  return [client.policy.budget, client.daily, client.monthly, client.perUser.daily, client.perUser.monthly];
}

/** The allowances that a request counts against: the person's, if capped, and the client's day and month, capped or not. */
export function allowancesOf(client: Capped, user = ''): Allowance[] {
  if (client.name === '') return [];
  const personal = PERIODS.filter((period) => capsSpending(client.perUser[period]));
  return [
    ...personal.map((period) => ({ client: client.name, user, period, cap: client.perUser[period] })),
    ...PERIODS.map((period) => ({ client: client.name, period, cap: client[period] })),
  ];
}

export function isCapped(client: Capped): boolean {
  return budgetsOf(client).some(capsSpending);
}

export function capsDollars(client: Capped): boolean {
  return budgetsOf(client).some(({ usd }) => usd !== undefined);
}

export function startOfPeriod(period: Period, at: number): number {
  const date = new Date(at);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth(), period === 'daily' ? date.getUTCDate() : 1);
}

/** The fraction used of whichever cap is closest to being spent. It is 1 or more once that cap is spent. */
export function shareUsed(cap: Budget, spent: Spend): number {
  return Math.max(share(spent.usd, cap.usd), share(spent.tokens, cap.tokens));
}

/** `whose` completes "… budget", as in "the session's". */
export function checkSpend(
  cap: Budget,
  spent: Spend,
  whose = "the session's",
  isEstimate = false,
): Objection | undefined {
  if (cap.usd !== undefined && share(spent.usd, cap.usd) >= 1) {
    return {
      reason: `${whose} budget of ${dollars(cap.usd)} is spent (${dollars(spent.usd)}${isEstimate ? ', estimated' : ''})`,
      evidence: { capUsd: cap.usd, spentUsd: spent.usd },
    };
  }
  if (cap.tokens !== undefined && share(spent.tokens, cap.tokens) >= 1) {
    return {
      reason: `${whose} budget of ${count(cap.tokens)} tokens is spent (${count(spent.tokens)})`,
      evidence: { capTokens: cap.tokens, spentTokens: spent.tokens },
    };
  }
  return undefined;
}

/** How much of the time since a session was last seen counts as active. */
export function activePart(gapMs: number, replyInFlight: boolean): number {
  return gapMs > 0 && (replyInFlight || gapMs <= IDLE_GAP_MS) ? gapMs : 0;
}

/** Formats an amount with no needless digits: $2, $2.10, $0.0465. */
export function dollars(usd: number): string {
  return `$${usd.toFixed(usd < 1 ? 4 : 2).replace(/\.0+$|(?<=\.\d\d+?)0+$/, '')}`;
}

function count(tokens: number): string {
  return String(tokens).replace(/\B(?=(\d{3})+$)/g, ',');
}

function share(used: number, cap: number | undefined): number {
  if (cap === undefined) return 0;
  // The epsilon is for rounding: ten charges of $0.10 add up to just under $1. A cap of zero is spent by the first
  // charge.
  return used > 0 ? used / cap + 1e-9 : 0;
}
