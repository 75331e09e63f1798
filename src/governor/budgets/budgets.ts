import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { addSpend, capsSpending, NO_SPEND, type Spend, shareUsed } from '../../policy/budget.ts';
import type { Limit } from '../../store/types.ts';
import type { Surroundings } from '../services.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Registry } from '../sessions/registry.ts';
import { type Account, greater } from '../sessions/session.ts';

/** What a request in flight has reserved. `id` is set where the store holds the reservation too. */
export interface Reserved {
  readonly id: string | null;
  readonly amount: Spend;
  readonly accounts: readonly Account[];
}

interface Cap extends Limit {
  readonly account: Account;
}

const DAY_MS = 86_400_000;
const LONGEST_WAIT_MS = 30_000;
const RETRY_MS = 50;
const WARN_AT_SHARE = 0.8;
const DAILY_TRUSTED_FOR_MS = 2000;

/** Session budgets and clients' daily budgets: what is spent, and what requests in flight may yet spend. */
export class Budgets {
  readonly #around: Surroundings;
  readonly #registry: Registry;
  readonly #daily = new Map<string, Account & { day: number; syncedAt: number }>();

  constructor(around: Surroundings, registry: Registry) {
    this.#around = around;
    this.#registry = registry;
  }

  async spentToday(client: string): Promise<Spend> {
    const { ledger } = this.#around;
    const account = this.#today(client);
    if (ledger.shared || Date.now() - account.syncedAt > DAILY_TRUSTED_FOR_MS) {
      account.spent = greater((await ledger.spentToday(client)) ?? NO_SPEND, account.spent);
      account.syncedAt = Date.now();
    }
    return account.spent;
  }

  /**
   * Reserves if spent plus reserved is under every cap, in that same step. Otherwise it pauses, and the caller
   * looks again from the top, since by then the budget may be spent or the session killed.
   */
  async reserve(
    context: SessionContext,
    amount: Spend,
    since: number,
  ): Promise<'reserved' | 'look-again' | 'waited-out'> {
    const caps = this.#capsOn(context);
    if (caps.every(({ cap, account }) => shareUsed(cap, addSpend(account.spent, account.reserved)) < 1)) {
      const id = this.#around.ledger.shared && caps.length > 0 ? randomUUID() : null;
      context.reserved = { id, amount, accounts: caps.map(({ account }) => account) };
      for (const { account } of caps) account.reserved = addSpend(account.reserved, amount);
      if (id === null) return 'reserved';

      const limits = caps.map(({ scope, key, cap }) => ({ scope, key, cap }));
      const answer = await this.#around.ledger.reserve({ id, amount, limits });
      context.ungoverned ||= answer === undefined;
      if (answer === 'granted' || answer === undefined) return 'reserved';
      this.#release(context);
      await this.#registry.syncAll(context.lineage);
    }
    if (Date.now() - since >= LONGEST_WAIT_MS) return 'waited-out';
    await sleep(RETRY_MS);
    return 'look-again';
  }

  /** Swaps the reservation for what was really spent. */
  charge(context: SessionContext, spent: Spend): void {
    const { lineage, client } = context;
    this.#release(context);
    for (const session of lineage) this.#add(session, spent, client.policy.budget, `session ${session.id}`);
    if (client.name !== '') this.#add(this.#today(client.name), spent, client.daily, `client ${client.name}`);
  }

  #add(account: Account, spent: Spend, cap: Limit['cap'], who: string): void {
    account.spent = addSpend(account.spent, spent);
    const share = shareUsed(cap, account.spent);
    if (account.warnedOfCap || share < WARN_AT_SHARE) return;
    account.warnedOfCap = true;
    this.#around.log.warn({ cap, spent: account.spent }, `${who} has used over 80% of its budget`);
  }

  #release(context: SessionContext): void {
    if (!context.reserved) return;
    const { amount, accounts } = context.reserved;
    const refund = { tokens: -amount.tokens, usd: -amount.usd };
    for (const account of accounts) account.reserved = addSpend(account.reserved, refund);
    context.reserved = undefined;
  }

  #capsOn(context: SessionContext): Cap[] {
    if (context.isGranted('token_runaway')) return [];
    const { lineage, client } = context;
    const caps: Cap[] = [];
    const { usd, tokens } = client.policy.budget;
    if (capsSpending({ usd, tokens })) {
      for (const account of lineage) caps.push({ scope: 'session', key: account.id, cap: { usd, tokens }, account });
    }
    if (capsSpending(client.daily)) {
      caps.push({ scope: 'daily', key: client.name, cap: client.daily, account: this.#today(client.name) });
    }
    return caps;
  }

  #today(client: string): Account & { syncedAt: number } {
    const day = Math.floor(this.#around.now() / DAY_MS);
    const known = this.#daily.get(client);
    if (known && known.day >= day) return known;
    const account = { day, syncedAt: 0, spent: NO_SPEND, reserved: NO_SPEND, warnedOfCap: false };
    this.#daily.set(client, account);
    return account;
  }
}
