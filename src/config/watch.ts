import { type Stats, unwatchFile, watchFile } from 'node:fs';
import { stat } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { describeError } from '../base/errors.ts';
import { readConfigFile } from './file.ts';
import { resolveSettings } from './resolve.ts';
import type { Settings } from './settings.ts';
import type { SettingSources } from './sources.ts';

// Polled, because change events do not cross container mounts or network disks, or follow a swapped symbolic link.
const POLL_MS = 200;
/** The file is read only after it has been unchanged for this long, so that a half-written save is not loaded. */
const QUIET_MS = 450;

/** A string that changes whenever the file may have changed. Undefined for a pipe, which can be read only once. */
function versionOf(stats: Stats | undefined): string | undefined {
  // `watchFile` reports all zeros for a missing file.
  if (!stats?.mode) return 'missing';
  return stats.isFile() ? [stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join() : undefined;
}

/**
 * Calls `onChange` within a second of a save that changes the settings. If the file is broken, empty or missing, or
 * `onChange` throws, `onError` is called once with the reason. Returns the function that stops watching.
 */
export function watchSettings(
  sources: SettingSources,
  current: Settings,
  onChange: (next: Settings) => void,
  onError: (message: string) => void,
): () => void {
  if (sources.config !== undefined) return () => {};
  const file = current.configFile;
  let settings = current;
  let hasFailed = false;
  // The file may have changed since it was loaded, so the first look at it always counts as a change.
  let version: string | undefined = 'unseen';
  let stopped = false;

  function onStat(stats: Stats | undefined): void {
    if (versionOf(stats) === version) return;
    version = versionOf(stats);
    quiet.refresh();
  }

  /** Checks the file again, since a save may have begun after the last poll. */
  async function isStill(expected: string): Promise<boolean> {
    onStat(await stat(file).catch(() => undefined));
    return version === expected && !stopped;
  }

  async function reload(): Promise<void> {
    const settled = version;
    if (settled === undefined || !(await isStill(settled))) return;
    const layer = await readConfigFile(file);
    if (!(await isStill(settled))) return;
    const next = resolveSettings(sources, layer ?? { value: {}, describe: String }, file);
    const isSame = isDeepStrictEqual(next, settings);
    if (isSame && !hasFailed) return;
    // Many editors empty or remove a file while saving it, so neither resets the settings to their defaults.
    if (!isSame && (!layer || isDeepStrictEqual(layer.value, {}))) {
      throw new Error(
        `${file} is ${layer ? 'empty' : 'gone'}; to return to the defaults, write "policy: default" in it`,
      );
    }
    onChange(next);
    settings = next;
    hasFailed = false;
  }

  function fail(error: unknown): void {
    hasFailed = true;
    if (!stopped) onError(describeError(error));
  }

  const quiet = setTimeout(() => reload().catch(fail), QUIET_MS);
  quiet.unref();
  watchFile(file, { interval: POLL_MS, persistent: false }, onStat);
  return () => {
    stopped = true;
    clearTimeout(quiet);
    unwatchFile(file, onStat);
  };
}
