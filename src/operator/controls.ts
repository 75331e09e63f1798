// Orders that outlive any fault of the ledger: emergency stops, and the part of a kill or a key that must.
import { within } from '../base/deadline.ts';
import { describeError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import type { Decision } from '../policy/decision.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { CONTROL, Controls } from '../store/controls.ts';
import type { Control } from '../store/sql/controls.ts';
import { StoreError } from '../store/sql/sql.ts';
import { usageTotals } from '../store/sql/usage.ts';
import type { Store } from '../store/store.ts';

/** Where an order is given. */
export interface Desk {
  readonly controls: Controls;
  /** The controls are a serving proxy's own, so they act even if nothing can be written. */
  readonly isServing?: boolean;
  /** Or why there is none. */
  readonly store: Store | StoreError;
}

export interface Enacted {
  /** Why the ledger does not have the order yet. Until it does, only proxies on this home know of it. */
  readonly unstored?: string | undefined;
}

export interface HaltOutcome extends Enacted {
  readonly changed: boolean;
  /** All that are in force afterwards. */
  readonly halts: readonly Halt[];
}

/** The reason for a stop that was given none. */
export const EMERGENCY = 'emergency stop';
/** The store goes first if it is quick, so that a proxy finds the order whole. */
const HEAD_START_MS = 300;
const STORE_WAIT_MS = 2000;

export async function deskAt(store: Store): Promise<Desk> {
  const controls = new Controls(store.controlFile);
  controls.take(await store.controls());
  return { controls, store };
}

/** For an order that takes something away. It acts whether or not the store takes it. */
export async function restrict(
  { controls, store, isServing }: Desk,
  changes: readonly Control[],
  receipts: readonly Decision[] = [],
): Promise<Enacted> {
  const storing = store instanceof StoreError ? Promise.reject(store) : store.decide(receipts, changes);
  const stored = storing.then(() => '', describeError);
  await within(HEAD_START_MS, stored);
  const isSaved = controls.take(changes);
  const unstored = (await within(STORE_WAIT_MS, stored)) ?? 'The ledger is locked or slow.';
  if (unstored && !isSaved && !isServing)
    throw new StoreError(
      'blocked',
      `${unstored} UHAA_HOME cannot be written either, so give the order in the console.`,
    );
  return unstored ? { unstored } : {};
}

/** For an order that lets something in. It acts only once it is stored. */
export async function permit(
  { controls, store }: Desk,
  changes: readonly Control[],
  receipts: readonly Decision[] = [],
): Promise<void> {
  if (store instanceof StoreError) throw store;
  await store.decide(receipts, changes);
  controls.take(changes);
}

/** A null client is everyone. */
export async function orderHalt(
  desk: Desk,
  settings: Settings,
  client: string | null,
  reason: string,
): Promise<HaltOutcome> {
  const { controls } = desk;
  const name = CONTROL.halt(client === null ? null : await knownClient(desk, settings, client));
  const changed = !controls.isSet(name);
  return { ...(await restrict(desk, [controls.revise(name, reason)])), changed, halts: controls.halts };
}

export async function liftHaltOn(desk: Desk, client: string | null): Promise<HaltOutcome> {
  const { controls } = desk;
  const lifted = controls.halts.filter((halt) => halt.client?.toLowerCase() === client?.trim().toLowerCase());
  if (lifted.length > 0)
    await permit(
      desk,
      lifted.map((halt) => controls.revise(CONTROL.halt(halt.client), null)),
    );
  return { changed: lifted.length > 0, halts: controls.halts };
}

/** A mistyped name must not pass for a stop. */
async function knownClient({ controls, store }: Desk, { clients }: Settings, typed: string): Promise<string> {
  const past = store instanceof StoreError ? [] : await usageTotals(store, { by: ['client'], since: 0 });
  const names = new Set([
    ...[...clients, ...controls.keys].map(({ name }) => name),
    ...past.flatMap(({ client }) => client || []),
  ]);
  const wanted = typed.trim().normalize();
  const found = names.has(wanted) ? wanted : [...names].find((name) => name.toLowerCase() === wanted.toLowerCase());
  if (found !== undefined) return found;
  const known = names.size > 0 ? `The clients are ${printable([...names].join(', '), 300)}.` : 'No keys are in use.';
  throw new UserError(`No client is named "${printable(typed)}". ${known} \`uhaa kill --all\` stops everyone.`);
}
