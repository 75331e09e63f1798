import { UsageError } from '../base/errors.ts';
import { readConfigFile } from './file.ts';
import { keyName } from './layer.ts';
import { resolveSettings } from './resolve.ts';
import type { Settings } from './settings.ts';
import { locateConfig, type SettingSources } from './sources.ts';

export type { SettingSources } from './sources.ts';

/** Flags come first, then variables, then the file. A bad setting throws a `UsageError` of one line. */
export async function loadSettings(sources: SettingSources): Promise<Settings> {
  const { file, namedBy } = locateConfig(sources);
  const layer =
    sources.config === undefined ? await readConfigFile(file) : { value: sources.config, describe: keyName };
  if (!layer && namedBy) {
    throw new UsageError(`${namedBy} names ${file}, which does not exist; correct the path or create the file`);
  }
  return resolveSettings(sources, layer ?? { value: {}, describe: keyName }, file);
}
