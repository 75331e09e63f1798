import { randomBytes } from 'node:crypto';
import type { z } from 'zod';
import { UsageError, UserError } from '../base/errors.ts';
import { asObject } from '../base/json.ts';
import { printable } from '../base/text.ts';
import { applyCapKeys } from '../config/policy-keys.ts';
import { keyTermsSchema } from '../config/schema.ts';
import { type Caps, NO_CAPS, type Settings } from '../config/settings.ts';
import { hashOfKey } from '../governor/clients.ts';
import { CONTROL, type IssuedKey } from '../store/controls/control.ts';
import { StoreError } from '../store/sql/sql.ts';
import { type Enacted, type OrderContext, pastClients, permit, restrict } from './controls.ts';

/** Names a term as the user gave it, such as `--daily-usd`. */
type Describe = (path: readonly PropertyKey[]) => string;

export interface KeyTerms extends Caps, Pick<IssuedKey, 'name' | 'policy'> {
  readonly perUser: Caps;
}

export interface NewKey {
  readonly name: string;
  readonly key: string;
  /** This key turned keys on. Before it, requests needed none. */
  readonly turnedKeysOn: boolean;
}

export async function addKey(
  context: OrderContext,
  settings: Settings,
  terms: unknown,
  describe?: Describe,
): Promise<NewKey> {
  const { name: typed, policy = null, perUser, ...caps } = checkedTerms(terms, describe);
  const { controls } = context;
  if (isListed(settings, typed))
    throw new UserError(`${typed} is a client in ${settings.configFile}. Choose another name, or remove it there.`);
  // Spend and sessions are kept by name, so `Alice` takes the spelling of an earlier `alice`, and with it her history.
  const earlier = (await pastClients(context.store)).filter((each) => CONTROL.key(each) === CONTROL.key(typed));
  const name = earlier.includes(typed) ? typed : (earlier[0] ?? typed);
  const key = `uhaa_${randomBytes(24).toString('hex')}`;
  const issued: IssuedKey = {
    name,
    hash: hashOfKey(key),
    policy,
    ...applyCapKeys(NO_CAPS, caps),
    perUser: applyCapKeys(NO_CAPS, perUser),
    createdAt: Date.now(),
  };
  const turnedKeysOn = !controls.keysOn && !settings.keysRequired;
  const changes = [controls.revise(CONTROL.key(name), JSON.stringify(issued)), controls.revise(CONTROL.keysOn, 'on')];
  if (await permit(context, (store) => store.setUnlessKeyIssued(changes, name))) return { name, key, turnedKeysOn };
  const ways =
    'To change its caps or policy, run `uhaa keys edit`. To replace its secret, run `uhaa keys revoke` first.';
  throw new UserError(`${name} has a key already. ${ways}`);
}

/** Changes the terms that are given, and keeps the rest. `off` lifts a cap, and a blank policy means the proxy's. */
export async function editKey(
  context: OrderContext,
  settings: Settings,
  terms: unknown,
  describe?: Describe,
): Promise<KeyTerms> {
  const { name, policy = null, perUser, ...caps } = checkedTerms(terms, describe);
  const { controls, store } = context;
  if (store instanceof StoreError) throw store;
  const key = controls.keyNamed(name);
  if (!key) throw noIssuedKey(settings, name, 'Change it there.');
  const changed = {
    name: key.name,
    policy: asObject(terms).policy === undefined ? key.policy : policy,
    ...applyCapKeys(key, caps),
    perUser: applyCapKeys(key.perUser ?? NO_CAPS, perUser),
  };
  const control = controls.amend(CONTROL.key(name), JSON.stringify({ ...key, ...changed }));
  if (await permit(context, () => store.amend(control))) return changed;
  throw new UserError(`${key.name}'s key was changed or revoked just now. Check \`uhaa keys list\`, and try again.`);
}

export async function revokeKey(
  context: OrderContext,
  settings: Settings,
  typed: string,
): Promise<Enacted & { name: string }> {
  const { controls } = context;
  const key = controls.keyNamed(typed.trim().normalize());
  // Without the ledger there is no list to check the name against.
  if (!key && (controls.isRead || isListed(settings, typed))) throw noIssuedKey(settings, typed, 'Remove it there.');
  const name = key?.name ?? typed.trim().normalize();
  return { name, ...(await restrict(context, controls.revise(CONTROL.key(name), null))) };
}

export async function turnKeysOff(context: OrderContext): Promise<void> {
  const { controls } = context;
  if (await permit(context, (store) => store.setUnlessKeyIssued([controls.revise(CONTROL.keysOn, null)]))) return;
  const names = controls.keys.map(({ name }) => name).join(', ');
  throw new UserError(`Keys stay on while any is issued. Revoke these first: ${printable(names, 300)}.`);
}

function checkedTerms(terms: unknown, describe: Describe = (path) => path.join('.')): z.output<typeof keyTermsSchema> {
  const { data, error } = keyTermsSchema.safeParse(terms);
  if (data) return data;
  throw new UsageError(error.issues.map(({ path, message }) => `${describe(path)} ${message}`.trim()).join('; '));
}

function noIssuedKey(settings: Settings, name: string, inFile: string): UserError {
  return new UserError(
    isListed(settings, name)
      ? `${printable(name)} is a client in ${settings.configFile}. ${inFile}`
      : `No key is named "${printable(name)}". \`uhaa keys list\` shows them.`,
  );
}

function isListed({ clients }: Settings, name: string): boolean {
  return clients.some((client) => client.name.toLowerCase() === name.toLowerCase());
}
