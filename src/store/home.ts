import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode } from '../base/errors.ts';

export const PRIVATE_FOLDER = 0o700;
export const PRIVATE_FILE = 0o600;

export function ledgerFile(home: string): string {
  return join(home, 'ledger.db');
}

/** Makes a private file, whole or not at all, unless there is one. */
export function createOnce(file: string, content: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: PRIVATE_FOLDER });
  const draft = `${file}.${randomBytes(6).toString('hex')}.tmp`;
  try {
    writeFileSync(draft, content, { mode: PRIVATE_FILE, flush: true });
    linkSync(draft, file);
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return;
    // Some file systems have no hard links.
    if (errorCode(error) !== 'EPERM' && errorCode(error) !== 'ENOTSUP') throw error;
    writeFileSync(file, content, { mode: PRIVATE_FILE, flag: 'wx' });
  } finally {
    rmSync(draft, { force: true });
  }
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
