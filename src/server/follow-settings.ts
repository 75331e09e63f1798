import { isDeepStrictEqual } from 'node:util';
import type { SettingSources } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { watchSettings } from '../config/watch.ts';
import { rulesInWords } from '../policy/rules/index.ts';
import type { RunningServices } from './services.ts';

/** These are read for each request. The other settings are built into sockets and connections at start-up. */
const RELOADABLE: ReadonlySet<string> = new Set<keyof Settings>([
  'overridden',
  'mode',
  'refusal',
  'policy',
  'prices',
  'clients',
  'keysRequired',
  'allow',
  'router',
  'hermes',
  'run',
]);

const NAMES_IN_FILE: Partial<Record<keyof Settings, string>> = { retentionMs: 'retention', consoleUrl: 'console_url' };

/** Reloads the settings whenever the file is saved, applying all of its changes or none. Returns a function that stops it. */
export function followSettings(sources: SettingSources, services: RunningServices): () => void {
  const apply = (next: Settings): void => {
    requireReloadable(services.settings, next);
    services.settings = next;
    services.settingsProblem = null;
    services.events.emit('reloaded');
    services.log.info(`settings reloaded: ${next.mode} mode, ${rulesLine(next)}`);
  };
  const keepOld = (problem: string): void => {
    services.settingsProblem = problem;
    services.log.error(`keeping the old settings: ${problem}`);
  };
  return watchSettings(sources, services.settings, apply, keepOld);
}

export function rulesLine({ mode, policy }: Settings): string {
  const rules = rulesInWords(policy);
  return `policy ${policy.preset}: ${rules}${mode === 'observe' ? '. All of this is only recorded; nothing is refused or changed' : ''}`;
}

/**
 * Throws if any change needs a restart. Applying only the others could be unsafe: a save may remove `clients` only
 * because it also moves `host` to loopback.
 */
function requireReloadable(old: Settings, next: Settings): void {
  const keys = Object.keys(next) as (keyof Settings)[];
  const fixed = keys.filter((key) => !RELOADABLE.has(key) && !isDeepStrictEqual(next[key], old[key]));
  if (fixed.length === 0) return;
  const names = fixed.map((key) => NAMES_IN_FILE[key] ?? key).join(', ');
  throw new Error(`these changes need a restart: ${names}. Nothing in the file applies until you restart or undo them`);
}
