import { hash, randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createOnce } from '../base/files.ts';
import type { Settings } from '../config/settings.ts';

export type StoreSettings = Pick<Settings, 'home' | 'store'>;

export const SQLITE_ID = 'sqlite';

/** Names a store's files in the home. Each PostgreSQL user may have a schema of its own, so the user is part of it. */
export function storeId({ store }: StoreSettings): string {
  if (store === undefined) return SQLITE_ID;
  const withoutPassword = store.replace(/^\w+:\/\//, '').replace(/:[^/]*@/, '@');
  const place = withoutPassword.replace(/[?&](?:password|ssl\w+)=[^&]*/g, '').replace('?', '&');
  const user = place.includes('@') ? '' : (process.env.PGUSER ?? '');
  return `postgres-${hash('sha256', `${user}@${place}`).slice(0, 12)}`;
}

export function ledgerFile(home: string): string {
  return join(home, 'ledger.db');
}

export function newDigestKey(): string {
  return randomBytes(32).toString('hex');
}

/** The secret that every process on this home shares. Throws if it can be neither read nor made. */
export function loadDigestKey(home: string): string {
  const file = join(home, 'digest.key');
  if (!existsSync(file)) createOnce(file, `${newDigestKey()}\n`);
  const key = readFileSync(file, 'utf8').trim();
  if (key.length < 32) throw new Error(`${file} is too short to be a key; delete it and a new one is made`);
  return key;
}
