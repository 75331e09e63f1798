import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Environment } from '../config/sources.ts';

/** The file name of the bundled hook. A Hermes hook entry is recognised as ours by this name. */
export const HOOK_SCRIPT = 'uhaa-hook.cjs';
export const SNAPSHOT_FILE = 'settings.json';
export const PLUGIN_ROUTE = '/_uhaa/hermes';
export const PLUGIN_TOKEN_FILE = 'plugin.token';

export function hermesHomeOf(env: Environment): string {
  const userHome = env.HOME || homedir();
  return resolve(env.HERMES_HOME?.trim().replace(/^~(?=$|\/)/, () => userHome) || join(userHome, '.hermes'));
}

/** Where the hook's copy and its settings live. Each Hermes profile has its own, and is installed and removed alone. */
export function hookFolder(uhaaHome: string, hermesHome: string): string {
  // The hash is FNV-1a, because loading `node:crypto` would slow every tool call.
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(hermesHome)) hash = Math.imul(hash ^ byte, 0x01000193);
  return join(uhaaHome, 'hermes', (hash >>> 0).toString(16).padStart(8, '0'));
}
