import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { reachableHost } from '../../base/addresses.ts';
import { UserError } from '../../base/errors.ts';
import { parseObject } from '../../base/json.ts';
import { packageFile } from '../../base/package-files.ts';
import { VERSION } from '../../base/version.ts';
import { loadSettings, type SettingSources } from '../../config/load.ts';
import { type Environment, homeFolder } from '../../config/sources.ts';
import { readOrCreateToken } from '../../operator/tokens.ts';
import type { Origin } from '../hook/snapshot.ts';
import { PLUGIN_TOKEN_FILE } from '../paths.ts';
import { refuseLink } from './hermes-files.ts';
import type { ListPath, YamlFile } from './yaml-list.ts';

const NAME = 'uhaa';
const ENABLED: ListPath = ['plugins', 'enabled'];
const DISABLED: ListPath = ['plugins', 'disabled'];
/** Tells the plugin where the proxy and its token are. Its presence also marks the folder as ours. */
export const ADDRESS_FILE = 'proxy.json';

export function pluginFolder(hermesHome: string): string {
  return join(hermesHome, 'plugins', NAME);
}

export function hasPlugin(hermesHome: string): boolean {
  return existsSync(join(pluginFolder(hermesHome), ADDRESS_FILE));
}

export function isEnabled(config: YamlFile): boolean {
  return config.list(ENABLED).some(isName) && !config.list(DISABLED).some(isName);
}

export function withPlugin(config: YamlFile): YamlFile {
  return (config.list(ENABLED).some(isName) ? config : config.with(ENABLED, NAME)).without(DISABLED, isName);
}

export function withoutPlugin(config: YamlFile): YamlFile {
  return config.without(DISABLED, isName).without(ENABLED, isName);
}

/** The packaged plugin's files, keyed by the path that each is installed at. */
export function pluginCode(hermesHome: string): Record<string, string> {
  const packaged = (name: string): string => readFileSync(packageFile(`dist/hermes/plugin/${name}`), 'utf8');
  return {
    [join(pluginFolder(hermesHome), '__init__.py')]: packaged('__init__.py'),
    [join(pluginFolder(hermesHome), 'plugin.yaml')]: `${packaged('plugin.yaml')}version: "${VERSION}"\n`,
  };
}

/** Where the settings say that the proxy is. */
export async function proxyAddress(sources: SettingSources): Promise<{ host: string; port: number }> {
  const { host, port } = await loadSettings({ ...sources, keys: 'none' });
  return { host: reachableHost(host), port };
}

/** How a standalone plugin starts its governor. */
interface Standalone {
  readonly command: readonly string[];
  readonly env: Readonly<Record<string, string | undefined>>;
}

/** The governor gets the install's settings. A UNITARES token is never saved, and comes from Hermes's environment. */
export function governorFor(node: string, { uhaaHome, configFile, preset }: Origin, env: Environment): Standalone {
  return {
    command: [node, fileURLToPath(packageFile('dist/cli/main.js')), 'hook', 'hermes', 'govern'],
    env: {
      UHAA_HOME: uhaaHome,
      UHAA_CONFIG: configFile,
      UHAA_POLICY: preset,
      UNITARES_MCP_URL: env.UNITARES_MCP_URL || undefined,
    },
  };
}

/** The files that `--plugin` writes. The plugin's token is created last, after every check has passed. */
export async function pluginFiles(
  sources: SettingSources,
  hermesHome: string,
  standalone?: Standalone,
): Promise<Record<string, string>> {
  const folder = pluginFolder(hermesHome);
  const home = homeFolder(sources.env);
  const address = { ...(await proxyAddress(sources)), token_file: join(home, PLUGIN_TOKEN_FILE), standalone };
  if (address.port === 0 && !standalone)
    throw new UserError('the plugin cannot find a proxy on a spare port; set UNITARES_PROXY_PORT to a fixed port');
  const files = { [join(folder, ADDRESS_FILE)]: `${JSON.stringify(address, null, 2)}\n`, ...pluginCode(hermesHome) };
  for (const path of [folder, ...Object.keys(files)]) refuseLink(path);
  if (existsSync(join(folder, '__init__.py')) && !hasPlugin(hermesHome)) {
    throw new UserError(`${folder} holds another plugin named ${NAME}; move it away and try again`);
  }
  readOrCreateToken(home, PLUGIN_TOKEN_FILE);
  return files;
}

/** The files to write without `--plugin`. An installed plugin gets this version's code and keeps its address. */
export function pluginUpdate(hermesHome: string): Record<string, string> {
  if (!hasPlugin(hermesHome)) return {};
  const files = pluginCode(hermesHome);
  for (const path of [pluginFolder(hermesHome), ...Object.keys(files)]) refuseLink(path);
  return files;
}

function isName(item: unknown): boolean {
  return item === NAME;
}

/** Whether the installed plugin is standalone. A reinstall keeps that, or Hermes would be left ungoverned. */
export function isStandalone(hermesHome: string): boolean {
  const file = join(pluginFolder(hermesHome), ADDRESS_FILE);
  return existsSync(file) && parseObject(readFileSync(file, 'utf8'))?.standalone !== undefined;
}
