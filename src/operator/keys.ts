import { randomBytes } from 'node:crypto';
import { UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { mergeCaps } from '../config/policy-keys.ts';
import { keyTermsSchema } from '../config/schema.ts';
import type { Settings } from '../config/settings.ts';
import { hashOfKey } from '../governor/clients.ts';
import { type Period, type Spend, startOfPeriod } from '../policy/budget.ts';
import { CONTROL, type IssuedKey } from '../store/controls/control.ts';
import { StoreError } from '../store/sql/sql.ts';
import { type Enacted, type OrderContext, permit, restrict } from './controls.ts';

/** What `uhaa keys list --json` and the API give. This shape is public. */
export interface KeyView extends Pick<IssuedKey, 'name' | 'policy' | Period> {
  /** `file`: it is one of the configuration's `clients`. */
  readonly source: 'issued' | 'file';
  readonly createdAt: number | null;
  readonly spent: Readonly<Record<Period, Spend & { readonly isEstimate: boolean }>>;
  /** By an emergency stop of its own. */
  readonly stopped: boolean;
}

export interface NewKey {
  readonly name: string;
  readonly key: string;
  /** Until now, requests needed no key. */
  readonly turnedKeysOn: boolean;
}

/** `describe` names a term as the user gave it, such as `--daily-usd`. */
export async function addKey(
  context: OrderContext,
  settings: Settings,
  terms: unknown,
  describe = (path: readonly PropertyKey[]): string => path.join('.'),
): Promise<NewKey> {
  const { data, error } = keyTermsSchema.safeParse(terms);
  if (!data)
    throw new UsageError(error.issues.map(({ path, message }) => `${describe(path)} ${message}`.trim()).join('; '));
  const { controls } = context;
  const { name, policy = null, daily = {}, monthly = {} } = data;
  if (isListed(settings, name))
    throw new UserError(`${name} is a client in ${settings.configFile}. Choose another name, or remove it there.`);
  const key = `uhaa_${randomBytes(24).toString('hex')}`;
  const issued: IssuedKey = {
    name,
    hash: hashOfKey(key),
    policy,
    daily: mergeCaps({}, daily),
    monthly: mergeCaps({}, monthly),
    createdAt: Date.now(),
  };
  const turnedKeysOn = !controls.keysOn && !settings.keysRequired;
  const changes = [controls.revise(CONTROL.key(name), JSON.stringify(issued)), controls.revise(CONTROL.keysOn, 'on')];
  if (!(await permit(context, (store) => store.setUnlessKeyIssued(changes, name))))
    throw new UserError(`${name} has a key already. To replace it or its terms, run \`uhaa keys revoke\` first.`);
  return { name, key, turnedKeysOn };
}

export async function revokeKey(
  context: OrderContext,
  settings: Settings,
  typed: string,
): Promise<Enacted & { name: string }> {
  const { controls } = context;
  const key = controls.keyNamed(typed.trim().normalize());
  if (!key && isListed(settings, typed))
    throw new UserError(`${printable(typed)} is a client in ${settings.configFile}. Remove it there.`);
  // Without the ledger there is no list to check the name against.
  if (!key && controls.isRead)
    throw new UserError(`No key is named "${printable(typed)}". \`uhaa keys list\` shows them.`);
  const name = key?.name ?? typed.trim().normalize();
  return { name, ...(await restrict(context, controls.revise(CONTROL.key(name), null))) };
}

export async function turnKeysOff(context: OrderContext): Promise<void> {
  const { controls } = context;
  if (await permit(context, (store) => store.setUnlessKeyIssued([controls.revise(CONTROL.keysOn, null)]))) return;
  const names = controls.keys.map(({ name }) => name).join(', ');
  throw new UserError(`Keys stay on while any is issued. Revoke these first: ${printable(names, 300)}.`);
}

export function listKeys({ controls, store }: OrderContext, { clients, policy: proxys }: Settings): Promise<KeyView[]> {
  if (store instanceof StoreError) throw store;
  const listed = clients.map(({ policy, ...client }) => ({
    ...client,
    policy: policy.preset === proxys.preset ? null : policy.preset,
    createdAt: null,
  }));
  return Promise.all(
    [...controls.keys, ...listed].map(async ({ name, policy, daily, monthly, createdAt }) => {
      const spentIn = (period: Period): Promise<KeyView['spent'][Period]> =>
        store.spentSince(name, startOfPeriod(period, Date.now()));
      const spent = { daily: await spentIn('daily'), monthly: await spentIn('monthly') };
      const source = createdAt === null ? 'file' : 'issued';
      const stopped = controls.halts.some(({ client }) => client?.toLowerCase() === name.toLowerCase());
      return { name, source, policy, daily, monthly, createdAt, spent, stopped };
    }),
  );
}

function isListed({ clients }: Settings, name: string): boolean {
  return clients.some((client) => client.name.toLowerCase() === name.toLowerCase());
}
