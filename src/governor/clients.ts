import { hash } from 'node:crypto';
import { applyPolicyKeys } from '../config/policy-keys.ts';
import { type Client, clientNamed, NO_CAPS, type Settings } from '../config/settings.ts';
import type { IssuedKey } from '../store/controls/control.ts';
import type { Controls } from '../store/controls/controls.ts';

const listedClients = new WeakMap<Settings, ReadonlyMap<string, Client>>();
const clientsOfKeys = new WeakMap<IssuedKey, { readonly settings: Settings; readonly client: Client }>();

export function hashOfKey(key: string): string {
  return hash('sha256', key);
}

/** Finds the client with this key, among the file's `clients` and the keys from `uhaa keys`. */
export function clientWithKey(settings: Settings, controls: Controls, key: string): Client | undefined {
  // Digests are compared, so the time taken says nothing about a key.
  const digest = hashOfKey(key);
  const issued = controls.keyWithHash(digest);
  return listedByHash(settings).get(digest) ?? (issued && clientOf(settings, issued));
}

/** Whether the key of a request in flight has since been revoked, or removed from the file. */
export function isRevoked(settings: Settings, controls: Controls, { keyHash }: Client): boolean {
  return keyHash !== undefined && !listedByHash(settings).has(keyHash) && !controls.keyWithHash(keyHash);
}

function listedByHash(settings: Settings): ReadonlyMap<string, Client> {
  const known = listedClients.get(settings);
  if (known) return known;
  const clients = settings.clients.map((client) => ({ ...client, keyHash: hashOfKey(client.key) }));
  const listed = new Map(clients.map((client) => [client.keyHash, client]));
  listedClients.set(settings, listed);
  return listed;
}

export function clientWithName(settings: Settings, controls: Controls, name = ''): Client {
  const issued = controls.keyNamed(name);
  return issued && !settings.clients.some((client) => client.name === name)
    ? clientOf(settings, issued)
    : clientNamed(settings, name);
}

function clientOf(settings: Settings, key: IssuedKey): Client {
  const known = clientsOfKeys.get(key);
  if (known?.settings === settings) return known.client;
  const { name, daily, monthly, perUser = NO_CAPS } = key;
  const policy = key.policy ? applyPolicyKeys(settings.policy, { preset: key.policy }) : settings.policy;
  const client = { name, daily, monthly, perUser, policy, manage: false, keyHash: key.hash, isIssued: true };
  clientsOfKeys.set(key, { settings, client });
  return client;
}
