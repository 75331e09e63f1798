import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { asObject, isObject, type Json } from '../base/json.ts';
import type { SettingSources } from '../config/load.ts';
import { reloaded, withRemovals } from '../config/reload.ts';
import type { Settings } from '../config/settings.ts';
import { watchSettings } from '../config/watch.ts';
import { rulesInWords } from '../policy/rules/index.ts';
import type { RunningServices } from './services.ts';

/** Applies each save of the file, until the function returned is called. */
export function followSettings(sources: SettingSources, services: RunningServices): () => void {
  return watchSettings(
    sources,
    services.settings,
    (next, written) => reload(services, next, asObject(written)),
    (problem, written) => {
      const old = services.settings;
      // An empty file has most likely been caught in mid-save.
      if (isObject(written) && Object.keys(written).length > 0)
        services.settings = withRemovals(old, written, sources.env);
      const despite = isDeepStrictEqual(old, services.settings) ? '' : ' (only its removals were applied)';
      services.settingsProblem = `${problem}${despite}`;
      services.log.error(`keeping the old settings: ${services.settingsProblem}`);
    },
  );
}

export function rulesLine({ mode, policy }: Settings): string {
  const rules = rulesInWords(policy);
  return `policy ${policy.preset}: ${rules}${mode === 'observe' ? ' (recorded only; nothing is refused)' : ''}`;
}

export function warnOfBlankLists({ blankLists = [] }: Settings, log: Logger): void {
  for (const list of blankLists)
    log.warn(`${list} is blank, which at a start limits nothing; list its entries, or write [] to admit none`);
}

function reload(services: RunningServices, next: Settings, written: Json): void {
  const { settings, differences } = reloaded(services.settings, next, written);
  for (const kind of ['tools', 'models'] as const) {
    const isOpened = services.settings.policy[kind].allow && !settings.policy[kind].allow;
    if (isOpened) services.log.warn(`the file has no policy now, so ALL ${kind.toUpperCase()} ARE ALLOWED`);
  }
  services.settings = settings;
  services.settingsProblem = differences.join('. ') || null;
  services.log.info(`settings reloaded: ${settings.mode} mode, ${rulesLine(settings)}`);
  for (const difference of differences) services.log.warn(difference);
  warnOfBlankLists(settings, services.log);
}
