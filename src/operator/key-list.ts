// What `uhaa keys list --json` and the API give. These shapes are public.

import { type Caps, NO_CAPS, type Settings } from '../config/settings.ts';
import { capsSpending, PERIODS, type Period, type Spend, shareUsed, startOfPeriod } from '../policy/budget.ts';
import { StoreError } from '../store/sql/sql.ts';
import { tokensOf } from '../store/sql/totals.ts';
import { type UsageTotals, usageTotals } from '../store/sql/usage.ts';
import type { Store } from '../store/store.ts';
import type { OrderContext } from './controls.ts';
import type { KeyTerms } from './keys.ts';

const USERS_LISTED = 20;

export interface Spending {
  readonly spent: Readonly<Record<Period, Spend & { readonly isEstimate: boolean }>>;
  /** A daily or monthly cap is used up. */
  readonly atCap: boolean;
}

export interface KeyView extends KeyTerms, Spending {
  /** `file`: it is one of the configuration's `clients`. */
  readonly source: 'issued' | 'file';
  readonly createdAt: number | null;
  /** The key has an emergency stop of its own. */
  readonly stopped: boolean;
  /** If it has caps for each person: the first twenty people, those at their cap first and then by this month's spend. */
  readonly users: readonly (Spending & { readonly name: string })[];
}

export function listKeys({ controls, store }: OrderContext, settings: Settings): Promise<KeyView[]> {
  if (store instanceof StoreError) throw store;
  const listed = settings.clients.map(({ policy, ...client }) => ({
    ...client,
    policy: policy.preset === settings.policy.preset ? null : policy.preset,
    createdAt: null,
  }));
  return Promise.all(
    [...controls.keys, ...listed].map(async ({ name, policy, daily, monthly, perUser = NO_CAPS, createdAt }) => {
      const spentIn = (period: Period): Promise<Spending['spent'][Period]> =>
        store.spentSince(name, startOfPeriod(period, Date.now()));
      const spending = against(
        { daily, monthly },
        { daily: await spentIn('daily'), monthly: await spentIn('monthly') },
      );
      const source = createdAt === null ? 'file' : 'issued';
      const stopped = controls.halts.some(({ client }) => client?.toLowerCase() === name.toLowerCase());
      const users = await usersOf(store, name, perUser);
      return { name, source, policy, daily, monthly, perUser, createdAt, ...spending, stopped, users };
    }),
  );
}

async function usersOf(store: Store, client: string, caps: Caps): Promise<KeyView['users']> {
  if (!PERIODS.some((period) => capsSpending(caps[period]))) return [];
  const usedIn = (period: Period): Promise<UsageTotals[]> =>
    usageTotals(store, { by: ['user'], client, since: startOfPeriod(period, Date.now()) });
  const today = new Map((await usedIn('daily')).map((row) => [row.user, row]));
  const users = (await usedIn('monthly')).map((month) => ({
    name: month.user ?? '',
    ...against(caps, { daily: spendIn(today.get(month.user)), monthly: spendIn(month) }),
  }));
  return users.sort((one, other) => Number(other.atCap) - Number(one.atCap)).slice(0, USERS_LISTED);
}

function spendIn(totals: UsageTotals | undefined): Spending['spent'][Period] {
  return { tokens: totals ? tokensOf(totals) : 0, usd: totals?.usd ?? 0, isEstimate: Boolean(totals?.estimated) };
}

function against(caps: Caps, spent: Spending['spent']): Spending {
  return { spent, atCap: PERIODS.some((period) => shareUsed(caps[period], spent[period]) >= 1) };
}
