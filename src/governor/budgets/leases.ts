import { setImmediate as nextTurn } from 'node:timers/promises';
import { addSpend, NO_SPEND, type Spend, shareUsed } from '../../policy/budget.ts';
import type { Ledger } from '../../store/ledger.ts';
import type { Limit } from '../../store/types.ts';
import { type Account, greater } from '../sessions/session.ts';

export interface Cap extends Limit {
  readonly account: Account;
  /** The units that limit this request. A request that costs nothing is not limited by dollars. */
  readonly units?: readonly (keyof Spend)[];
  /** Set for an unnamed session, which no other process can know of until it has had a reply. */
  readonly isUnnamed?: boolean;
}

interface Lease {
  limit: Cap;
  /** What this process may have spent or in flight, counted from when it asked. */
  slice: Spend;
  charged: Spend;
  /** The amount wanted by the requests that are waiting for the next round. */
  wanted: Spend | undefined;
  /** The slice is all that was left of the budget, so other processes may be waiting for it. */
  isLast: boolean;
  /** The lease has been charged since it was last renewed. */
  isActive: boolean;
  /** A round is under way that will give this lease a slice. */
  isComing: boolean;
  /** The store has reported that the cap is reached. */
  isSpent: boolean;
}

/** Slices are resized this often, and an idle lease gives back what it does not need. */
const RENEW_MS = 1000;

/**
 * The slices of budgets that this process holds. A request that starts within its slices needs no query to the store,
 * so a cap can be exceeded by at most one request per process. Requests that need a slice at the same time share one
 * round trip.
 */
export class Leases {
  readonly #ledger: Ledger;
  readonly #leases = new Map<string, Lease>();
  readonly #due = new Set<Lease>();
  #latest: Promise<boolean> = Promise.resolve(true);
  #next: Promise<boolean> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  covers(limit: Cap): boolean {
    const { account, units = [], isUnnamed = false } = limit;
    const lease = this.#leases.get(nameOf(limit));
    if (!lease) return isUnnamed && account.spent.tokens + account.reserved.tokens === 0;
    const used = addSpend(lease.charged, account.reserved);
    return units.every((unit) => used[unit] < lease.slice[unit]);
  }

  isSpent(limit: Cap): boolean {
    return this.#leases.get(nameOf(limit))?.isSpent === true;
  }

  /** Asks the store for slices. Resolves to false if the store gave no answer. */
  request(limits: readonly Cap[], amount: Spend): Promise<boolean> {
    if (limits.every((limit) => this.#leases.get(nameOf(limit))?.isComing)) return this.#latest;
    for (const limit of limits) {
      const lease = this.#leases.get(nameOf(limit)) ?? {
        limit,
        slice: NO_SPEND,
        charged: NO_SPEND,
        wanted: undefined,
        isLast: false,
        isSpent: false,
        isActive: false,
        isComing: false,
      };
      if (lease.isComing) continue;
      lease.limit = limit;
      lease.wanted = addSpend(lease.wanted ?? NO_SPEND, amount);
      this.#leases.set(nameOf(limit), lease);
      this.#due.add(lease);
    }
    return this.#schedule();
  }

  charge(limit: Pick<Limit, 'scope' | 'key'>, spent: Spend): void {
    const lease = this.#leases.get(nameOf(limit));
    if (!lease) return;
    lease.charged = addSpend(lease.charged, spent);
    lease.isActive = true;
    if (!lease.isLast) return;
    this.#due.add(lease);
    void this.#schedule();
  }

  #schedule(): Promise<boolean> {
    this.#next ??= this.#latest
      .then(() => nextTurn())
      .then(() => {
        this.#next = undefined;
        this.#latest = this.#round();
        return this.#latest;
      });
    return this.#next;
  }

  async #round(): Promise<boolean> {
    const leases = [...this.#due];
    this.#due.clear();
    const claims = leases.map(({ limit: { scope, key, spender, cap, account }, wanted }) => ({
      scope,
      key,
      spender,
      cap,
      held: account.reserved,
      wanted,
    }));
    for (const lease of leases) {
      Object.assign(lease, {
        slice: NO_SPEND,
        charged: NO_SPEND,
        wanted: undefined,
        isComing: lease.wanted !== undefined,
      });
    }
    const slices = await this.#ledger.lease(claims);
    const byName = new Map(slices?.map((slice) => [nameOf(slice), slice]));
    for (const [index, lease] of leases.entries()) {
      const { cap, scope, account } = lease.limit;
      const { amount = NO_SPEND, spent = NO_SPEND, others = NO_SPEND } = byName.get(nameOf(lease.limit)) ?? {};
      // Requests in flight may have reserved more than the cap. If they cost less, that excess must not become
      // available.
      const within = (unit: keyof Spend): number =>
        Math.min(amount[unit], (cap[unit] ?? 0) - spent[unit] - others[unit]);
      lease.slice = { tokens: within('tokens'), usd: within('usd') };
      lease.isLast = shareUsed(cap, [amount, spent, others].reduce(addSpend)) >= 1;
      lease.isComing = false;
      lease.isSpent = shareUsed(cap, spent) >= 1;
      // A session's spend starts afresh at a resume, so it is taken only from the session's own record.
      if (scope !== 'session') account.spent = greater(account.spent, spent);
      const isIdle = !claims[index]?.wanted && claims[index]?.held.tokens === 0 && !this.#due.has(lease);
      if (isIdle) this.#leases.delete(nameOf(lease.limit));
    }
    if (this.#leases.size > 0) this.#timer ??= setTimeout(() => this.#renew(), RENEW_MS).unref();
    return slices !== undefined;
  }

  #renew(): void {
    this.#timer = undefined;
    for (const lease of this.#leases.values()) {
      if (lease.isActive && !lease.isLast) lease.wanted ??= NO_SPEND;
      lease.isActive = false;
      this.#due.add(lease);
    }
    if (this.#due.size > 0) void this.#schedule();
  }
}

function nameOf({ scope, key }: Pick<Limit, 'scope' | 'key'>): string {
  return `${scope} ${key}`;
}
