import { join } from 'node:path';
import { packageFile } from '../../base/package-files.ts';
import { loadSettings } from '../../config/load.ts';
import { homeFolder, locateConfig, readOverrides, type SettingSources } from '../../config/sources.ts';
import { type Origin, type Snapshot, stampOf } from '../hook/snapshot.ts';
import { hermesHomeOf } from '../paths.ts';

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

/** Installed hooks, of earlier versions too, import this by its path when the configuration has changed. */
export async function takeSnapshot(origin: Origin): Promise<Snapshot> {
  const { uhaaHome, configFile, preset } = origin;
  const files = configFile ? [configFile] : ['config.yaml', 'config.yml'].map((name) => join(uhaaHome, name));
  // Stamped before it is read, so that a save in between leaves the snapshot stale and not wrong.
  const stamps = Object.fromEntries(files.map((file) => [file, stampOf(file)]));
  const env = { UHAA_HOME: uhaaHome, UHAA_CONFIG: configFile, UHAA_POLICY: preset };
  const { guards, toolMap } = (await loadSettings({ env, keys: 'none' })).policy;
  return { guards, toolMap, origin, stamps, taker: packageFile('dist/hermes/setup/take-snapshot.js').href };
}
