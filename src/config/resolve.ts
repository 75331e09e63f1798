import { UsageError } from '../base/errors.ts';
// Turns checked keys into settings. This file has the defaults, and the checks that involve more than one key.

import { randomUUID } from 'node:crypto';
import { isPrivate } from '../base/addresses.ts';
import { asObject } from '../base/json.ts';
import type { Policy } from '../policy/policy.ts';
import { presetPolicy } from '../policy/presets.ts';
import { badSetting, checkLayer, type KeyPath, type Layer } from './layer.ts';
import { applyCapKeys, applyPolicyKeys } from './policy-keys.ts';
import type { CheckedConfig, PolicyKeys } from './schema.ts';
import {
  type ClientSettings,
  NO_CAPS,
  type RunSettings,
  type Settings,
  type UnitaresSettings,
  type UpstreamSettings,
} from './settings.ts';
import {
  homeFolder,
  overriddenIn,
  readOutboundProxy,
  readOverrides,
  readPath,
  readSecret,
  type SettingSources,
} from './sources.ts';
import { isBlank } from './values.ts';

const DEFAULT_DEADLINE_MS = 2000;
/** Replaces a client's key that is unset but not required, so that nobody can authenticate as that client. */
const UNGUESSABLE = randomUUID();

interface Context {
  readonly sources: SettingSources;
  readonly layer: Layer;
  readonly file: CheckedConfig;
  readonly overrides: CheckedConfig;
}

export function resolveSettings(sources: SettingSources, layer: Layer, configFile: string): Settings {
  const overrides = readOverrides(sources);
  const file = checkLayer(layer);
  const context = { sources, layer, file, overrides };
  const { limits, allow, router, hermes } = file;
  const policyKeys = { ...file.policy, preset: overrides.policy?.preset ?? file.policy?.preset };
  const policy = resolvePolicy(context, ['policy'], presetPolicy('default'), policyKeys);
  return {
    mode: resolveMode(context),
    refusal: file.refusal ?? 'message',
    host: overrides.host ?? file.host ?? '127.0.0.1',
    port: overrides.port ?? file.port ?? 11435,
    home: homeFolder(sources.env),
    configFile,
    overridden: overriddenIn(file, overrides, sources),
    token: readSecret(sources.env, 'UHAA_TOKEN'),
    limits: {
      bodyBytes: limits?.body ?? 64 * 1024 ** 2,
      timeoutMs: limits?.timeout === null ? 0 : (limits?.timeout ?? 30 * 60_000),
    },
    allow: { hosts: allow?.hosts ?? [], origins: allow?.origins ?? [], anonymous: allow?.anonymous ?? false },
    unitares: resolveUnitares(context),
    policy,
    prices: file.prices ?? {},
    upstreams: resolveUpstreams(context),
    clients: resolveClients(context, policy),
    keysRequired: file.clients !== undefined,
    store: file.store,
    retentionMs: file.retention ?? 30 * 86_400_000,
    router: router && {
      classifier: router.classifier,
      confidence: router.confidence ?? 0.7,
      deadlineMs: router.deadline ?? DEFAULT_DEADLINE_MS,
    },
    run: resolveRun(context),
    hermes: { gate: hermes?.gate ?? false, ambient: hermes?.ambient ?? false, outcomes: hermes?.outcomes ?? false },
    notify: file.notify ?? undefined,
    tracing: file.tracing,
    outboundProxy: readOutboundProxy(sources.env),
    consoleUrl: file.console_url?.replace(/\/(?:v1|_uhaa)$/, ''),
  };
}

/** The mode in the file or the environment applies only to a serving proxy. A run enforces unless `--mode` is given. */
function resolveMode({ sources, file, overrides }: Context): Settings['mode'] {
  if (sources.forRun && isBlank(sources.flags?.mode)) return 'enforce';
  return overrides.mode ?? file.mode ?? 'observe';
}

function resolveRun({ sources: { flags, env }, file: { run } }: Context): RunSettings {
  const byFlag = flags?.sandbox ? 'on' : 'off';
  return {
    snapshots: run?.snapshots ?? true,
    sandbox: flags?.sandbox === undefined ? (run?.sandbox ?? 'auto') : byFlag,
    writable: [...(run?.writable ?? []), ...(flags?.writable ?? [])].flatMap((path) => readPath(path, env) ?? []),
  };
}

function resolvePolicy({ layer }: Context, path: KeyPath, base: Policy, keys: PolicyKeys | undefined): Policy {
  const policy = applyPolicyKeys(base, keys);
  if (policy.loop && policy.loop.window < policy.loop.repeats) {
    const { window, repeats } = policy.loop;
    throw badSetting(layer, [...path, 'loop', 'window'], `is ${window}, too short for ${repeats} repeats; raise it`);
  }
  return policy;
}

function resolveUnitares({ sources, layer, file, overrides }: Context): UnitaresSettings | undefined {
  const url = overrides.unitares?.url ?? file.unitares?.url;
  if (url === undefined) return undefined;
  const bearer = readSecret(sources.env, 'UNITARES_BEARER');
  const written = overrides.unitares?.url ? sources.env.UNITARES_MCP_URL : asObject(layer.value).unitares;
  if (bearer && isUnencryptedByOmission(url, written))
    throw new UsageError(
      'The UNITARES URL has no scheme; write https://, or http:// if UNITARES_BEARER may be sent unencrypted',
    );
  return {
    url,
    bearer,
    identity: file.unitares?.identity ?? 'process',
    deadlineMs: file.unitares?.deadline ?? DEFAULT_DEADLINE_MS,
    onError: file.unitares?.on_error ?? 'open',
    ...(file.unitares?.findings && { findings: true }),
  };
}

function resolveUpstreams(context: Context): UpstreamSettings[] {
  const { sources, layer, file, overrides } = context;
  const listed = file.upstreams ?? [];
  if (listed.length > 0 && file.upstream) {
    throw badSetting(layer, ['upstream'], 'cannot be used with upstreams; move it into that list');
  }
  if (listed.length === 0 || !isBlank(sources.flags?.upstream)) {
    const url = overrides.upstream ?? file.upstream ?? (sources.forRun ? undefined : 'http://localhost:11434');
    return url === undefined ? [] : [{ name: 'default', url, models: ['*'] }];
  }
  for (const [index, { url, key_env }] of listed.entries()) if (key_env) requireChosenScheme(layer, url, index);
  const upstreams = listed.map(
    ({ name, url, key_env, trusted, models = ['*'], cost_class, context: size, tools, fallback }, index) => ({
      name,
      url,
      key: key_env && readKey(context, ['upstreams', index], key_env, sources.keys !== 'none'),
      trusted,
      models,
      costClass: cost_class,
      context: size,
      tools,
      fallback: fallback && fallbackNamed(context, fallback, index),
    }),
  );
  requireDistinct(layer, 'upstreams', 'name', upstreams, ({ name }) => name.toLowerCase());
  return upstreams;
}

/** A URL such as `api.example.com:8080` is read as http, which would send a secret over the internet unencrypted. */
function isUnencryptedByOmission(url: string, written: unknown): boolean {
  const { protocol, hostname } = new URL(url);
  return protocol === 'http:' && !isPrivate(hostname) && !/http:/i.test(JSON.stringify(written) ?? '');
}

function requireChosenScheme(layer: Layer, url: string, index: number): void {
  const written = asObject([asObject(layer.value).upstreams].flat()[index]).url;
  const problem = 'has no scheme; write https://, or http:// if its key may be sent unencrypted';
  if (isUnencryptedByOmission(url, written)) throw badSetting(layer, ['upstreams', index, 'url'], problem);
}

function fallbackNamed({ layer, file }: Context, wanted: string, index: number): string {
  const others = (file.upstreams ?? []).filter((_, each) => each !== index).map(({ name }) => name);
  const found = others.find((name) => name.toLowerCase() === wanted.toLowerCase());
  if (found !== undefined) return found;
  const fix = others.length > 0 ? `use ${others.join(' or ')}` : 'add that upstream';
  throw badSetting(
    layer,
    ['upstreams', index, 'fallback'],
    `is "${wanted}", which is not the name of another upstream; ${fix}`,
  );
}

function resolveClients(context: Context, proxyPolicy: Policy): ClientSettings[] {
  const { sources, layer, file } = context;
  const required = (sources.keys ?? 'all') === 'all';
  const clients = (file.clients ?? []).map(({ name, key_env, per_user, manage = false, policy, ...caps }, index) => ({
    name,
    key: readKey(context, ['clients', index], key_env, required) ?? `${UNGUESSABLE}-${index}`,
    ...applyCapKeys(NO_CAPS, caps),
    perUser: applyCapKeys(NO_CAPS, per_user),
    manage,
    policy: resolvePolicy(context, ['clients', index, 'policy'], proxyPolicy, policy),
  }));
  requireDistinct(layer, 'clients', 'name', clients, ({ name }) => name.toLowerCase());
  requireDistinct(layer, 'clients', 'key_env', clients, ({ key }) => key);
  return clients;
}

function readKey({ sources, layer }: Context, entry: KeyPath, variable: string, required: boolean): string | undefined {
  const key = readSecret(sources.env, variable);
  if (key !== undefined || !required) return key;
  // A value that does not look like a variable's name may be the key itself, so the error must not show it.
  const shown = /^([A-Z][A-Z\d]*(_[A-Z\d]+)+|[a-zA-Z_]{1,16})$/.test(variable) ? variable : 'a variable';
  throw badSetting(layer, [...entry, 'key_env'], `names ${shown}, which is not set; put the key in that variable`);
}

function requireDistinct<Entry>(
  layer: Layer,
  list: string,
  key: string,
  entries: readonly Entry[],
  identify: (entry: Entry) => string,
): void {
  const seen = new Map<string, number>();
  entries.forEach((entry, index) => {
    const first = seen.get(identify(entry));
    if (first !== undefined) {
      throw badSetting(layer, [list, index, key], `gives the same value as ${list}[${first}]; each needs its own`);
    }
    seen.set(identify(entry), index);
  });
}
