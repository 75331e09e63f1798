import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isObject, parseObject } from '../../base/json.ts';
import type { GuardSettings } from '../../guard/types.ts';
import { SNAPSHOT_FILE } from '../paths.ts';

/** Half of the time that Hermes gives the hook. */
const REFRESH_WITHIN_MS = 5000;

/** Where a snapshot's settings came from, so that the snapshot can be refreshed. */
export interface Origin {
  readonly uhaaHome: string;
  readonly hermesHome: string;
  /** The values of flags or variables at install time. They are saved because Hermes's environment may differ. */
  readonly configFile?: string | undefined;
  readonly preset?: string | undefined;
  readonly failClosed: boolean;
}

/** A copy of the settings that the hook needs, as plain JSON. */
export interface Snapshot extends GuardSettings {
  readonly origin: Origin;
  /** The configuration files, each with its `stampOf` at the time. */
  readonly stamps: Readonly<Record<string, string>>;
  /** The `uhaa` program, which the hook runs to refresh this snapshot. */
  readonly program: string;
}

export function stampOf(file: string): string {
  try {
    const { size, mtimeMs, ctimeMs } = statSync(file);
    return [size, mtimeMs, ctimeMs].join();
  } catch {
    return 'missing';
  }
}

export function isStale({ stamps }: Snapshot): boolean {
  return Object.entries(stamps).some(([file, stamp]) => stampOf(file) !== stamp);
}

/** Returns undefined if the snapshot is missing or damaged. */
export function readSnapshot(folder: string): Snapshot | undefined {
  try {
    const value = parseObject(readFileSync(join(folder, SNAPSHOT_FILE), 'utf8')) ?? {};
    const isWhole = Array.isArray(value.guards) && [value.toolMap, value.origin, value.stamps].every(isObject);
    return isWhole ? (value as unknown as Snapshot) : undefined;
  } catch {
    return undefined;
  }
}

export function snapshotText(snapshot: Snapshot): string {
  return `${JSON.stringify(snapshot, null, 2)}\n`;
}

/** Refreshes the snapshot if the configuration has changed. If that fails, the old one applies and `status` says why. */
export async function freshSnapshot(folder: string): Promise<Snapshot | undefined> {
  const snapshot = readSnapshot(folder);
  if (!snapshot?.program || !isStale(snapshot)) return snapshot;
  const { spawnSync } = await import('node:child_process');
  const env = { ...process.env, UHAA_HOME: snapshot.origin.uhaaHome, HERMES_HOME: snapshot.origin.hermesHome };
  const args = [snapshot.program, 'hook', 'hermes', 'refresh'];
  spawnSync(process.execPath, args, { env, stdio: ['ignore', 'ignore', 'inherit'], timeout: REFRESH_WITHIN_MS });
  return readSnapshot(folder) ?? snapshot;
}
