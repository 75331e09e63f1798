import { existsSync, readFileSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { describeError, errorCode, UserError } from '../../base/errors.ts';
import { packageFile } from '../../base/package-files.ts';
import { homeFolder, type SettingSources } from '../../config/sources.ts';
import { snapshotText } from '../hook/snapshot.ts';
import { HOOK_SCRIPT, hermesHomeOf, hookFolder, SNAPSHOT_FILE } from '../paths.ts';
import { consentFileIn, readConsents, setConsent } from './consent.ts';
import { entryFor, failsClosed, HOOKS, isOwn, lastingNode } from './entry.ts';
import { configFileIn, readConfig, refuseLink, refuseOthers, writeChanged, writeConfig } from './hermes-files.ts';
import {
  governorFor,
  hasPlugin,
  isStandalone,
  pluginFiles,
  pluginFolder,
  pluginUpdate,
  withoutPlugin,
  withPlugin,
} from './plugin.ts';
import { originOf, takeSnapshot } from './take-snapshot.ts';
import type { YamlFile } from './yaml-list.ts';

export interface InstallOptions {
  /** Undefined keeps the earlier choice. */
  readonly failClosed: boolean | undefined;
  readonly plugin: boolean;
  readonly standalone?: boolean;
}

export interface Change {
  readonly hermesHome: string;
  /** The files and folders that were written or removed. */
  readonly changed: readonly string[];
  readonly warnings: readonly string[];
}

export function bundledScript(): string {
  return readFileSync(packageFile(`dist/hermes/${HOOK_SCRIPT}`), 'utf8');
}

export function install(sources: SettingSources, options: InstallOptions): Promise<Change> {
  return inEachHome(sources, (each) => installOne(each, options));
}

export function uninstall(sources: SettingSources): Promise<Change> {
  return inEachHome(sources, uninstallOne);
}

/** All checks come before the first write. The hook's entry is written last, after the files that it needs. */
function installOne(sources: SettingSources, options: InstallOptions): Promise<Change> {
  return editing(sources, async (hermesHome, before) => {
    const own = before.list(HOOKS).filter(isOwn);
    const origin = originOf(sources, options.failClosed ?? own.some(failsClosed));
    const snapshot = await takeSnapshot(origin);
    const folder = hookFolder(origin.uhaaHome, hermesHome);
    const script = join(folder, HOOK_SCRIPT);
    const node = lastingNode();
    const entry = entryFor(node, script, origin.failClosed);

    const isInPlace =
      own.length === 1 &&
      own.every(
        (old) => old.command === entry.command && old.fail_closed === entry.fail_closed && old.matcher === undefined,
      );
    const hooked = isInPlace ? before : before.without(HOOKS, isOwn).with(HOOKS, entry);
    const config = options.plugin ? withPlugin(hooked) : hooked;
    const governor =
      options.standalone || isStandalone(hermesHome) ? governorFor(node, origin, sources.env) : undefined;
    const plugin = options.plugin ? await pluginFiles(sources, hermesHome, governor) : pluginUpdate(hermesHome);

    const changed = writeChanged({
      [script]: bundledScript(),
      [join(folder, SNAPSHOT_FILE)]: snapshotText(snapshot),
      ...plugin,
    });
    if (setConsent(consentFileIn(hermesHome), entry.command)) changed.push(consentFileIn(hermesHome));
    changed.push(...writeConfig(hermesHome, before, config));
    const warnings = [
      node.includes('/_npx/') &&
        `The hook runs on ${node}, and will stop working when that npx cache is cleared. Install Node, then reinstall the hook.`,
      governor?.command[1]?.includes('/_npx/') &&
        'The plugin starts this copy of uhaa-proxy, which will be deleted when its npx cache is cleared. Install the package, then reinstall the plugin.',
      snapshot.guards.length === 0 && 'The policy has all guards off, so the hook blocks only attempts to remove it.',
    ];
    return { hermesHome, changed, warnings: warnings.filter((warning) => typeof warning === 'string') };
  });
}

function uninstallOne(sources: SettingSources): Promise<Change> {
  return editing(sources, async (hermesHome, before) => {
    const plugin = hasPlugin(hermesHome);
    const unhooked = before.without(HOOKS, isOwn);
    const changed = writeConfig(hermesHome, before, plugin ? withoutPlugin(unhooked) : unhooked);
    if (setConsent(consentFileIn(hermesHome), undefined)) changed.push(consentFileIn(hermesHome));
    const folders = [hookFolder(homeFolder(sources.env), hermesHome), ...(plugin ? [pluginFolder(hermesHome)] : [])];
    for (const folder of folders.filter((each) => existsSync(each))) {
      rmSync(folder, { recursive: true });
      changed.push(folder);
    }
    return { hermesHome, changed, warnings: [] };
  });
}

/**
 * Hermes follows `active_profile` unless `HERMES_HOME` names a profile itself, and each profile has its own hooks.
 * Returns the sources with `HERMES_HOME` set to that profile, or undefined if Hermes uses the home itself.
 */
export function activeProfile(sources: SettingSources): SettingSources | undefined {
  const hermesHome = hermesHomeOf(sources.env);
  const file = join(hermesHome, 'active_profile');
  if (basename(dirname(hermesHome)) === 'profiles' || !existsSync(file)) return undefined;
  const name = readFileSync(file, 'utf8').trim();
  if (!/^[\w-]+$/.test(name) || name === 'default') return undefined;
  return { ...sources, env: { ...sources.env, HERMES_HOME: join(hermesHome, 'profiles', name) } };
}

/** Makes the same change in Hermes's home and in its active profile. */
async function inEachHome(
  sources: SettingSources,
  change: (sources: SettingSources) => Promise<Change>,
): Promise<Change> {
  const first = await change(sources);
  const profile = activeProfile(sources);
  if (!profile) return first;
  const { hermesHome, changed } = await change(profile);
  const note = `The same change was made for Hermes's active profile, in ${hermesHome}.`;
  return { ...first, changed: [...first.changed, ...changed], warnings: [...first.warnings, note] };
}

async function editing(
  { env }: SettingSources,
  edit: (hermesHome: string, config: YamlFile) => Promise<Change>,
): Promise<Change> {
  if (process.platform === 'win32') throw new UserError('the Hermes hook does not work on Windows; use it under WSL');
  const hermesHome = hermesHomeOf(env);
  try {
    for (const file of [configFileIn(hermesHome), consentFileIn(hermesHome)]) {
      refuseLink(file);
      refuseOthers(existsSync(file) ? file : hermesHome);
    }
    readConsents(consentFileIn(hermesHome));
    return await edit(hermesHome, readConfig(hermesHome));
  } catch (error) {
    if (errorCode(error) === undefined) throw error;
    throw new UserError(`${describeError(error)}; check that HERMES_HOME and UHAA_HOME are folders of your own`);
  }
}
