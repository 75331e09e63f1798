import { UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { type CheckedConfig, configSchema } from './schema.ts';

export type KeyPath = readonly PropertyKey[];

/** Settings from one source, before they are checked. */
export interface Layer {
  readonly value: unknown;
  /** Names a setting as the user wrote it: `--port`, `UHAA_POLICY`, or a file, a line and a key. */
  readonly describe: (path: KeyPath) => string;
}

/** Such as `clients[0].daily.usd`. */
export function keyName(path: KeyPath): string {
  // A key with no space after its colon includes its value, which may be a secret URL.
  const show = (key: PropertyKey): string => printable(String(key).replace(/:\/\/.*/s, '://…'), 40);
  const keys = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${show(key)}`));
  return keys.join('').slice(1) || 'the configuration';
}

export function badSetting(layer: Layer, path: KeyPath, problem: string): UsageError {
  return new UsageError(`${layer.describe(path)} ${problem}`);
}

/** Finds the section that has this key, for a key that was left unindented by mistake. */
function sectionFor(key: string): string | undefined {
  return ['policy', 'unitares', 'limits', 'allow'].find(
    (section) => configSchema.safeParse({ [section]: { [key]: null } }).success,
  );
}

export function checkLayer(layer: Layer): CheckedConfig {
  const { data, error } = configSchema.safeParse(layer.value);
  if (data) return data;
  // A mistyped key also causes a "missing key" issue. Reporting the typo is more helpful.
  const unknown = error.issues.find((issue) => issue.code === 'unrecognized_keys');
  if (unknown) {
    const [key = ''] = unknown.keys;
    const section = unknown.path.length === 0 ? sectionFor(key) : undefined;
    const problem = section ? `is not a setting; it belongs under ${section}` : unknown.message;
    throw badSetting(layer, [...unknown.path, key], problem);
  }
  const [first] = error.issues;
  throw first ? badSetting(layer, first.path, first.message) : error;
}
