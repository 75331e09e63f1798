import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile } from '../../base/files.ts';
import { isObject, parseObject } from '../../base/json.ts';
import type { GuardSettings } from '../../guard/types.ts';
import { SNAPSHOT_FILE } from '../paths.ts';

/** Where a snapshot's settings came from: enough to take it again. */
export interface Origin {
  readonly uhaaHome: string;
  readonly hermesHome: string;
  /** What a flag or a variable said at install time, since Hermes's environment may say otherwise. */
  readonly configFile?: string | undefined;
  readonly preset?: string | undefined;
  readonly failClosed: boolean;
}

/** All that the hook knows of the settings, as plain JSON. */
export interface Snapshot extends GuardSettings {
  readonly origin: Origin;
  /** The configuration files, each with its `stampOf` at the time. */
  readonly stamps: Readonly<Record<string, string>>;
  /** The URL of the package's file that exports `takeSnapshot`. Installed hooks read this key. */
  readonly taker: string;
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

/** Undefined if it is missing or damaged. */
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

/** Takes it again if the configuration has changed. Where that is broken, or the package gone, the old one stands. */
export async function freshSnapshot(folder: string): Promise<Snapshot | undefined> {
  let snapshot = readSnapshot(folder);
  if (!snapshot || !isStale(snapshot)) return snapshot;
  try {
    const { takeSnapshot }: { takeSnapshot(origin: Origin): Promise<Snapshot> } = await import(snapshot.taker);
    snapshot = await takeSnapshot(snapshot.origin);
    replaceFile(join(folder, SNAPSHOT_FILE), snapshotText(snapshot));
  } catch {
    // `status` reports it.
  }
  return snapshot;
}
