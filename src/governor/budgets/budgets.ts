import { setTimeout as sleep } from 'node:timers/promises';
import {
  addSpend,
  capsSpending,
  NO_SPEND,
  PERIODS,
  type Period,
  type Spend,
  shareUsed,
  startOfPeriod,
} from '../../policy/budget.ts';
import { DAY_MS } from '../../store/sql/totals.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Registry } from '../sessions/registry.ts';
import { type Account, greater } from '../sessions/session.ts';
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

/** The budgets of sessions and of clients: what is spent, and what requests in flight may yet spend. */
export class Budgets {
  readonly #around: Surroundings;
  readonly #registry: Registry;
  readonly #leases: Leases;
  readonly #clients = new Map<string, ClientAccount>();

  constructor(around: Surroundings, registry: Registry) {
    this.#around = around;
    this.#registry = registry;
    this.#leases = new Leases(around.ledger);
  }

  async spentBy(client: string, period: Period): Promise<Account> {
    const account = this.#accountOf(client, period);
    if (Math.abs(Date.now() - account.syncedAt) > TRUSTED_FOR_MS) {
      account.syncedAt = Date.now();
      account.syncing = this.#around.ledger.spentSince(client, account.since).then((stored) => {
        account.spent = greater(stored ?? NO_SPEND, account.spent);
        account.isEstimate ||= stored?.isEstimate === true;
      });
    }
    await account.syncing;
    return account;
  }

  /**
   * Reserves if spent plus reserved is under every cap, in that same step. Otherwise it pauses, and the caller
   * looks again from the top, since by then the budget may be spent or the session killed.
   */
  async reserve(
    context: SessionContext,
    amount: Spend,
    since: number,
    onUnchecked: () => void,
  ): Promise<'reserved' | 'look-again' | 'waited-out'> {
    const caps = this.#capsOn(context, amount);
    const hasRoom = (): boolean =>
      caps.every(({ cap, account, units = [] }) =>
        units.every((unit) => shareUsed({ [unit]: cap[unit] }, addSpend(account.spent, account.reserved)) < 1),
      );
    const unleased = (): Cap[] => caps.filter((cap) => !this.#leases.covers(cap));
    // With no word from the store, this process keeps the cap by itself.
    let isAlone = false;
    // A second try is for a slice that was being renewed as the first came.
    for (let tries = 0; tries < 2 && !isAlone && hasRoom() && unleased().length > 0; tries++) {
      isAlone = !(await this.#leases.request(unleased(), amount));
    }
    if (hasRoom() && (isAlone || unleased().length === 0)) {
      if (isAlone) onUnchecked();
      context.reserved = { amount, accounts: caps.map(({ account }) => account) };
      for (const { account } of caps) account.reserved = addSpend(account.reserved, amount);
      return 'reserved';
    }
    if (caps.some((cap) => cap.scope === 'session' && this.#leases.isSpent(cap)))
      await this.#registry.syncAll(context.lineage);
    if (Date.now() - since >= LONGEST_WAIT_MS) return 'waited-out';
    await sleep(RETRY_MS);
    return 'look-again';
  }

  /** Swaps the reservation for what was really spent. */
  charge(context: SessionContext, spent: Spend, isEstimate = false): void {
    const { lineage, client, reserved } = context;
    for (const account of reserved?.accounts ?? []) {
      const { tokens, usd } = account.reserved;
      const left = { tokens: tokens - (reserved?.amount.tokens ?? 0), usd: usd - (reserved?.amount.usd ?? 0) };
      // Dollars do not add up exactly.
      account.reserved = left.tokens === 0 ? NO_SPEND : left;
    }
    context.reserved = undefined;
    const add = (limit: Cap, who: string): void => {
      const { account, cap } = limit;
      account.spent = addSpend(account.spent, spent);
      account.isEstimate ||= isEstimate;
      this.#leases.charge(limit, spent);
      if (account.warnedOfCap || shareUsed(cap, account.spent) < WARN_AT_SHARE) return;
      account.warnedOfCap = true;
      this.#around.log.warn({ cap, spent: account.spent }, `${who} has used over 80% of its budget`);
    };
    for (const account of lineage) {
      add({ scope: 'session', key: account.id, cap: client.policy.budget, account }, `session ${account.id}`);
    }
    for (const scope of client.name === '' ? [] : PERIODS) {
      const account = this.#accountOf(client.name, scope);
      add({ scope, key: client.name, cap: client[scope], account }, `client ${client.name}`);
    }
  }

  #capsOn(context: SessionContext, amount: Spend): Cap[] {
    if (context.isGranted('token_runaway')) return [];
    const { lineage, client } = context;
    const { usd, tokens } = client.policy.budget;
    const caps: Cap[] = [
      ...lineage.map((account) => ({
        scope: 'session' as const,
        key: account.id,
        cap: { usd, tokens },
        account,
        isUnnamed: account.identity.name === null && !account.isRun,
      })),
      ...PERIODS.filter((scope) => capsSpending(client[scope])).map((scope) => ({
        scope,
        key: client.name,
        cap: client[scope],
        account: this.#accountOf(client.name, scope),
      })),
    ];
    const used = amount.usd > 0 ? (['tokens', 'usd'] as const) : (['tokens'] as const);
    return caps
      .map((each) => ({ ...each, units: used.filter((unit) => each.cap[unit] !== undefined) }))
      .filter(({ units }) => units.length > 0);
  }

  #accountOf(client: string, period: Period): ClientAccount {
    const since = startOfPeriod(period, this.#around.now());
    const known = this.#clients.get(`${period} ${client}`);
    // Replay's requests come in the order in which they began, so its clock may step back over midnight.
    if (known && since <= known.since && known.since - since <= DAY_MS) return known;
    const account = { since, syncedAt: 0, spent: NO_SPEND, reserved: NO_SPEND, isEstimate: false, warnedOfCap: false };
    this.#clients.set(`${period} ${client}`, account);
    return account;
  }
}
