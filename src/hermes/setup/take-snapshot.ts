import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { UserError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { packageFile } from '../../base/package-files.ts';
import { loadSettings } from '../../config/load.ts';
import { homeFolder, locateConfig, readOverrides, type SettingSources } from '../../config/sources.ts';
import { type Origin, readSnapshot, type Snapshot, snapshotText, stampOf } from '../hook/snapshot.ts';
import { hermesHomeOf, hookFolder, SNAPSHOT_FILE } from '../paths.ts';

export function originOf(sources: SettingSources, failClosed: boolean): Origin {
  const { file, namedBy } = locateConfig(sources);
  return {
    uhaaHome: homeFolder(sources.env),
    hermesHome: hermesHomeOf(sources.env),
    configFile: namedBy && file,
    preset: readOverrides(sources).policy?.preset,
    failClosed,
  };
}

export async function takeSnapshot(origin: Origin): Promise<Snapshot> {
  const { uhaaHome, configFile, preset } = origin;
  const files = configFile ? [configFile] : ['config.yaml', 'config.yml'].map((name) => join(uhaaHome, name));
  // The files are stamped before they are read, so that a save in between makes the snapshot count as stale.
  const stamps = Object.fromEntries(files.map((file) => [file, stampOf(file)]));
  const env = { UHAA_HOME: uhaaHome, UHAA_CONFIG: configFile, UHAA_POLICY: preset };
  const { guards, toolMap } = (await loadSettings({ env, keys: 'none' })).policy;
  return { guards, toolMap, origin, stamps, program: fileURLToPath(packageFile('dist/cli/main.js')) };
}

/** Updates the installed hook's snapshot from the current configuration. */
export async function refreshSnapshot({ env }: SettingSources): Promise<void> {
  const folder = hookFolder(homeFolder(env), hermesHomeOf(env));
  const installed = readSnapshot(folder);
  if (!installed) throw new UserError(`${folder} has no hook settings; run "uhaa hook hermes install"`);
  replaceFile(join(folder, SNAPSHOT_FILE), snapshotText(await takeSnapshot(installed.origin)));
}
