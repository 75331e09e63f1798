// Stores an operator's changes to keys and emergency stops, and gives and lifts those stops.
import { within } from '../base/deadline.ts';
import { describeError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import type { Decision } from '../policy/decision.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { CONTROL, type Control } from '../store/controls/control.ts';
import { Controls } from '../store/controls/controls.ts';
import { StoreError } from '../store/sql/sql.ts';
import { usageTotals } from '../store/sql/usage.ts';
import type { Store } from '../store/store.ts';

/** The controls and the ledger that an operator's command changes. */
export interface OrderContext {
  readonly controls: Controls;
  /** The controls belong to a serving proxy, so a change takes effect there even if nothing can be written. */
  readonly isServing?: boolean;
  /** The ledger, or the reason why it cannot be opened. */
  readonly store: Store | StoreError;
}

export interface Enacted {
  /** Why the ledger does not have the change yet. Until it does, only proxies that use this UHAA_HOME know of it. */
  readonly unstored?: string | undefined;
}

export interface HaltOutcome extends Enacted {
  readonly changed: boolean;
  /** The emergency stops that are in force afterwards. */
  readonly halts: readonly Halt[];
}

/** The reason that is recorded when the operator gives none. */
export const EMERGENCY = 'emergency stop';
/** A change goes to the outbox only if the ledger has not stored it within this time. */
const HEAD_START_MS = 300;
const STORE_WAIT_MS = 2000;

export async function readControls(store: Store): Promise<Controls> {
  const controls = new Controls(store.settings);
  await controls.read(store);
  return controls;
}

/**
 * Applies a stop, a kill or a revocation. If the ledger does not store it at once, it waits in the outbox. For a kill,
 * the ledger stores `receipts` in place of the control.
 */
export async function restrict(
  { controls, store, isServing }: OrderContext,
  order: Control,
  receipts?: readonly Decision[],
): Promise<Enacted> {
  const save = async (): Promise<void> => {
    if (store instanceof StoreError) throw store;
    await store.decide(receipts ?? [], receipts ? [] : [order]);
    await controls.read(store);
  };
  const problem = save().then(() => null, describeError);
  if ((await within(HEAD_START_MS, problem)) === null) return {};
  const isPosted = controls.post(order);
  const lateProblem = await within(STORE_WAIT_MS, problem);
  if (lateProblem === null) return {};
  const unstored = lateProblem ?? 'The ledger is locked or slow.';
  if (isPosted || isServing) return { unstored };
  throw new StoreError('blocked', `${unstored} UHAA_HOME cannot be written either, so do this in the console.`);
}

/**
 * Applies a change that may allow more, such as a new key or a lifted stop. It takes effect only once the ledger has
 * it.
 */
export async function permit<Result>(
  { controls, store }: OrderContext,
  save: (store: Store) => Promise<Result>,
): Promise<Result> {
  if (store instanceof StoreError) throw store;
  const result = await save(store);
  await controls.read(store);
  return result;
}

/** Gives an emergency stop to one client, or to everyone if `typed` is null. */
export async function orderHalt(
  context: OrderContext,
  settings: Settings,
  typed: string | null,
  reason: string,
): Promise<HaltOutcome> {
  const { controls } = context;
  const client = typed === null ? null : await knownClient(context, settings, typed);
  const changed = !controls.halts.some((halt) => halt.client === client);
  const enacted = await restrict(context, controls.revise(CONTROL.halt(client), reason));
  return { ...enacted, changed, halts: controls.halts };
}

/** Lifting the stop of everyone also lifts the UNITARES blocks that are left from before a restart. */
export async function liftHaltOn(context: OrderContext, client: string | null): Promise<HaltOutcome> {
  const { controls } = context;
  const halts = controls.halts.filter((halt) => halt.client?.toLowerCase() === client?.trim().toLowerCase());
  const blocks = client === null ? controls.blocks : [];
  const lifted = [
    ...halts.map((halt) => controls.revise(CONTROL.halt(halt.client), null)),
    ...blocks.map(({ identity }) => controls.revise(CONTROL.block(identity), null)),
  ];
  if (lifted.length > 0) await permit(context, (store) => store.decide([], lifted));
  return { changed: lifted.length > 0, halts: controls.halts };
}

/**
 * Returns the client's name as it is stored. An unknown name is an error, so that a typo does not look like a
 * successful stop. Without the ledger, any name is accepted.
 */
async function knownClient({ controls, store }: OrderContext, { clients }: Settings, typed: string): Promise<string> {
  const names = new Set([...[...clients, ...controls.keys].map(({ name }) => name), ...(await pastClients(store))]);
  const wanted = typed.trim().normalize();
  const found = names.has(wanted) ? wanted : [...names].find((name) => name.toLowerCase() === wanted.toLowerCase());
  if (found !== undefined || (wanted !== '' && !controls.isRead)) return found ?? wanted;
  const known = names.size > 0 ? `The clients are ${printable([...names].join(', '), 300)}.` : 'No keys are in use.';
  throw new UserError(`No client is named "${printable(typed)}". ${known} \`uhaa kill --all\` stops everyone.`);
}

/** The names of the clients that have usage in the ledger. */
export async function pastClients(store: OrderContext['store']): Promise<string[]> {
  const past = store instanceof StoreError ? [] : await usageTotals(store, { by: ['client'], since: 0 });
  return past.flatMap(({ client }) => client || []);
}
