import { setTimeout as sleep } from 'node:timers/promises';
import { Lru } from '../../base/lru.ts';
import {
  type Allowance,
  addSpend,
  allowancesOf,
  NO_SPEND,
  type Spend,
  shareUsed,
  startOfPeriod,
} from '../../policy/budget.ts';
import type { Bill, Usage } from '../../policy/facts.ts';
import { DAY_MS } from '../../store/sql/totals.ts';
import type { RequestRecord } from '../../store/types.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Registry } from '../sessions/registry.ts';
import { type Account, greater, type Reserved } from '../sessions/session.ts';
import type { Surroundings } from '../surroundings.ts';
import { type Cap, Leases } from './leases.ts';

interface ClientAccount extends Account {
  readonly since: number;
  syncedAt: number;
  syncing?: Promise<void>;
}

const LONGEST_WAIT_MS = 30_000;
const RETRY_MS = 50;
const WARN_AT_SHARE = 0.8;
const TRUSTED_FOR_MS = 2000;
/** Clients can name any number of people, so accounts are bounded. One that is dropped is read from the ledger again. */
const ACCOUNTS_KEPT = 20_000;

/** The budgets of sessions, clients and people: what is spent, and what requests in flight may yet spend. */
export class Budgets {
  readonly #around: Surroundings;
  readonly #registry: Registry;
  readonly #leases: Leases;
  readonly #clients = new Lru<ClientAccount>(ACCOUNTS_KEPT);

  constructor(around: Surroundings, registry: Registry) {
    this.#around = around;
    this.#registry = registry;
    this.#leases = new Leases(around.ledger);
  }

  async spentOf(allowance: Allowance): Promise<Account> {
    const account = this.#accountOf(allowance);
    if (Math.abs(Date.now() - account.syncedAt) > TRUSTED_FOR_MS) {
      account.syncedAt = Date.now();
      account.syncing = this.#around.ledger
        .spentSince(allowance.client, account.since, allowance.user)
        .then((stored) => {
          account.spent = greater(stored ?? NO_SPEND, account.spent);
          account.isEstimate ||= stored?.isEstimate === true;
        });
    }
    await account.syncing;
    return account;
  }

  /**
   * Reserves the amount if spent plus reserved is under every cap. Otherwise it pauses and returns `look-again`. The
   * caller then repeats its checks, since by then the budget may be spent or the session killed.
   */
  async reserve(
    context: SessionContext,
    { amount, costOf }: Omit<Reserved, 'accounts'>,
    since: number,
    onUnchecked: () => void,
  ): Promise<'reserved' | 'look-again' | 'waited-out'> {
    const caps = this.#capsOn(context, amount);
    const hasRoom = (): boolean =>
      caps.every(({ cap, account, units = [] }) =>
        units.every((unit) => shareUsed({ [unit]: cap[unit] }, addSpend(account.spent, account.reserved)) < 1),
      );
    const unleased = (): Cap[] => caps.filter((cap) => !this.#leases.covers(cap));
    // If the store does not answer, this process enforces the cap by itself.
    let isAlone = false;
    // Try twice, because the slice may have been in the middle of a renewal the first time.
    for (let tries = 0; tries < 2 && !isAlone && hasRoom() && unleased().length > 0; tries++) {
      isAlone = !(await this.#leases.request(unleased(), amount));
    }
    if (hasRoom() && (isAlone || unleased().length === 0)) {
      if (isAlone) onUnchecked();
      this.#hold(context, { amount, costOf, accounts: caps.map(({ account }) => account) });
      return 'reserved';
    }
    if (caps.some((cap) => cap.scope === 'session' && this.#leases.isSpent(cap)))
      await this.#registry.syncAll(context.lineage);
    if (Date.now() - since >= LONGEST_WAIT_MS) return 'waited-out';
    await sleep(RETRY_MS);
    return 'look-again';
  }

  /** Reduces the reservation to what the finished reply has cost. */
  reserveOnly(context: SessionContext, usage: Usage, bill: Bill | undefined): void {
    const { reserved } = context;
    if (!reserved) return;
    const amount = reserved.costOf(usage, bill);
    this.release(context);
    this.#hold(context, { ...reserved, amount });
  }

  release(context: SessionContext): void {
    const { amount = NO_SPEND, accounts = [] } = context.reserved ?? {};
    for (const account of accounts) {
      const left = { tokens: account.reserved.tokens - amount.tokens, usd: account.reserved.usd - amount.usd };
      // Reset to exactly zero, because floating-point dollars would leave a remainder.
      account.reserved = left.tokens === 0 ? NO_SPEND : left;
    }
    context.reserved = undefined;
  }

  charge({ lineage, client, user }: SessionContext, { at, usage, usd }: RequestRecord): void {
    const spent = { tokens: usage.input + usage.output, usd: usd ?? 0 };
    const add = (limit: Cap, who: string): void => {
      const { account, cap } = limit;
      account.spent = addSpend(account.spent, spent);
      account.isEstimate ||= usage.estimated;
      this.#leases.charge(limit, spent);
      if (account.warnedOfCap || shareUsed(cap, account.spent) < WARN_AT_SHARE) return;
      account.warnedOfCap = true;
      this.#around.log.warn({ cap, spent: account.spent }, `${who} has used over 80% of its budget`);
    };
    for (const account of lineage) {
      add({ scope: 'session', key: account.id, cap: client.policy.budget, account }, `session ${account.id}`);
    }
    for (const allowance of allowancesOf(client, user?.id)) {
      const limit = this.#capOf(allowance);
      // As in the ledger, a request belongs to the day and month in which it began.
      if (at < limit.account.since) continue;
      add(limit, allowance.user === undefined ? `client ${client.name}` : `a user of client ${client.name}`);
    }
  }

  #hold(context: SessionContext, reserved: Reserved): void {
    context.reserved = reserved;
    for (const account of reserved.accounts) account.reserved = addSpend(account.reserved, reserved.amount);
  }

  #capsOn(context: SessionContext, amount: Spend): Cap[] {
    if (context.isGranted('token_runaway')) return [];
    const { lineage, client, user } = context;
    const { usd, tokens } = client.policy.budget;
    const caps: Cap[] = [
      ...lineage.map((account) => ({
        scope: 'session' as const,
        key: account.id,
        cap: { usd, tokens },
        account,
        isUnnamed: account.identity.name === null && !account.isRun,
      })),
      ...allowancesOf(client, user?.id).map((allowance) => this.#capOf(allowance)),
    ];
    const used = amount.usd > 0 ? (['tokens', 'usd'] as const) : (['tokens'] as const);
    return caps
      .map((each) => ({ ...each, units: used.filter((unit) => each.cap[unit] !== undefined) }))
      .filter(({ units }) => units.length > 0);
  }

  #capOf(allowance: Allowance): Cap & { readonly account: ClientAccount } {
    const { period: scope, cap, client, user } = allowance;
    return { scope, key: keyOf(allowance), spender: { client, user }, cap, account: this.#accountOf(allowance) };
  }

  #accountOf(allowance: Allowance): ClientAccount {
    const name = `${allowance.period} ${keyOf(allowance)}`;
    const since = startOfPeriod(allowance.period, this.#around.now());
    const known = this.#clients.get(name);
    // Replay's requests come in the order in which they began, so its clock may step back over midnight.
    if (known && since <= known.since && known.since - since <= DAY_MS) return known;
    const account = { since, syncedAt: 0, spent: NO_SPEND, reserved: NO_SPEND, isEstimate: false, warnedOfCap: false };
    this.#clients.set(name, account);
    return account;
  }
}

/** The key is unambiguous, because a client's name cannot contain a line break. */
function keyOf({ client, user }: Allowance): string {
  return user === undefined ? client : `${user}\n${client}`;
}
