import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { UsageError } from '../base/errors.ts';
import { checkLayer } from './layer.ts';
import type { CheckedConfig } from './schema.ts';
import type { OutboundProxy } from './settings.ts';
import { isBlank, tidy } from './values.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

interface SettingFlags {
  readonly config?: string | undefined;
  readonly host?: string | undefined;
  readonly port?: string | number | undefined;
  readonly upstream?: string | undefined;
  readonly mode?: string | undefined;
  readonly policy?: string | undefined;
  readonly sandbox?: boolean | undefined;
  readonly writable?: readonly string[] | undefined;
}

export interface SettingSources {
  readonly flags?: SettingFlags | undefined;
  readonly env: Environment;
  /** An object in the file's shape, read in place of the file. */
  readonly config?: unknown;
  /**
   * Which `key_env` variables must be set. The default is `all`. A command that only reads the store or the policy
   * passes `none`, and a private proxy that has no clients passes `upstreams`.
   */
  readonly keys?: 'all' | 'upstreams' | 'none' | undefined;
  /** For `uhaa run`, which enforces unless its flags say otherwise, and has no default upstream. */
  readonly forRun?: boolean | undefined;
}

const VARIABLES = {
  host: 'UNITARES_PROXY_HOST',
  port: 'UNITARES_PROXY_PORT',
  upstream: 'UNITARES_PROXY_UPSTREAM',
  mode: 'UNITARES_PROXY_MODE',
  policy: 'UHAA_POLICY',
  unitares: 'UNITARES_MCP_URL',
} as const;

type Overridable = keyof typeof VARIABLES;

/** The settings that the flags and the environment override, each already checked. */
export function readOverrides({ flags = {}, env }: SettingSources): CheckedConfig {
  const given: Partial<Record<Overridable, string | number>> = flags;
  const value: Record<string, string> = {};
  const origins = new Map<unknown, string>();
  for (const [key, variable] of Object.entries(VARIABLES) as [Overridable, string][]) {
    const flag = tidy(String(given[key] ?? ''));
    value[key] = flag || (env[variable] ?? '');
    origins.set(key, flag ? `--${key}` : variable);
  }
  return checkLayer({ value, describe: ([key]) => origins.get(key) ?? String(key) });
}

/** For each setting of the file that a flag or a variable overrides with another value, a sentence that says so. */
export function overriddenIn(file: CheckedConfig, overrides: CheckedConfig, { flags = {} }: SettingSources): string[] {
  const given: Partial<Record<Overridable, string | number>> = flags;
  const valuesOf = (config: CheckedConfig): Partial<Record<Overridable, unknown>> => ({
    ...config,
    policy: config.policy?.preset,
    unitares: config.unitares?.url,
  });
  const [inFile, inForce] = [valuesOf(file), valuesOf(overrides)];
  return (Object.keys(VARIABLES) as Overridable[])
    .filter((key) => inFile[key] !== undefined && inForce[key] !== undefined && inFile[key] !== inForce[key])
    .map((key) => `\`${isBlank(given[key]) ? VARIABLES[key] : `--${key}`}\` overrides \`${key}\` in the file.`);
}

/** Removes the variables that would override `config`, for a caller whose configuration must take precedence. */
export function withoutOverrides(env: Environment, config: unknown): Environment {
  const { unitares, policy, upstream, upstreams, ...given } = checkLayer({
    value: config,
    describe: (path) => path.join('.'),
  });
  const set = { ...given, unitares: unitares?.url, policy: policy?.preset, upstream: upstream ?? upstreams };
  const names = (Object.keys(VARIABLES) as Overridable[]).filter((key) => set[key] !== undefined);
  return { ...env, ...Object.fromEntries(names.map((key) => [VARIABLES[key], undefined])) };
}

/** Resolves a path and expands `~`, which no shell does in a service file, an env file or `--config=~/x`. */
export function readPath(text: string | undefined, env: Environment): string | undefined {
  const path = tidy(text ?? '');
  if (path === '') return undefined;
  return resolve(path.replace(/^(~|\$HOME|\$\{HOME\})(?=$|[/\\])/, () => env.HOME || homedir()));
}

export function homeFolder(env: Environment): string {
  return readPath(env.UHAA_HOME, env) ?? resolve(env.HOME || homedir(), '.uhaa');
}

/** `namedBy` is set for a file that the user asked for, which therefore has to exist. */
export function locateConfig({ flags, env }: SettingSources): { file: string; namedBy?: string } {
  const byFlag = readPath(flags?.config, env);
  if (byFlag) return { file: byFlag, namedBy: '--config' };
  const byVariable = readPath(env.UHAA_CONFIG, env);
  if (byVariable) return { file: byVariable, namedBy: 'UHAA_CONFIG' };
  const file = join(homeFolder(env), 'config.yaml');
  const otherSpelling = join(homeFolder(env), 'config.yml');
  return { file: !existsSync(file) && existsSync(otherSpelling) ? otherSpelling : file };
}

/** A key or token, which has to fit in an `Authorization` header. */
export function readSecret(env: Environment, variable: string): string | undefined {
  const secret = tidy(Object.hasOwn(env, variable) ? (env[variable] ?? '') : '').replace(/^bearer\s+/i, '');
  if (/^[\x20-\x7e]*$/.test(secret)) return secret || undefined;
  throw new UsageError(`${variable} holds a line break or a character outside ASCII; set it to the key alone`);
}

/** Reads the proxy variables as curl does: the lower-case name wins, and the default scheme is `http://`. */
export function readOutboundProxy(env: Environment): OutboundProxy | undefined {
  const read = (name: string): string => tidy(env[name] || env[name.toUpperCase()] || '');
  const url = (name: string): string => read(name).replace(/^(?!\w+:\/\/)(?=.)/, 'http://');
  const proxy = { httpProxy: url('http_proxy'), httpsProxy: url('https_proxy'), noProxy: read('no_proxy') };
  return proxy.httpProxy || proxy.httpsProxy ? proxy : undefined;
}
