// What a running proxy takes from a saved file. Nothing here lets anyone or anything new in by accident.

import { isDeepStrictEqual } from 'node:util';
import { matchesGlob } from '../base/glob.ts';
import { asObject, isObject, type Json } from '../base/json.ts';
import type { Policy } from '../policy/policy.ts';
import { nearest } from './nearest.ts';
import type { ClientSettings, Settings } from './settings.ts';
import type { Environment } from './sources.ts';
import { isBlank, list, name, tidy } from './values.ts';

export interface Reload {
  readonly settings: Settings;
  /** How they differ from the file, each with its fix. */
  readonly differences: readonly string[];
}

/** The rest is built into the proxy's sockets and connections. */
const LIVE = ['mode', 'refusal', 'policy', 'prices', 'clients', 'allow', 'router', 'hermes', 'blankLists'] as const;

export function reloaded(old: Settings, saved: Settings, file: Json): Reload {
  const differences: string[] = [];
  /** A list is the section's own unless it is the very one that the section would inherit. */
  const keepingLists = (where: string, next: Policy, before: Policy | undefined, proxys?: Policy): Policy =>
    withLists(next, (kind) => {
      const isOwn = (own: Policy, above: Settings): boolean =>
        own[kind].allow !== (proxys ? above.policy[kind].allow : null);
      if (isOwn(next, saved)) return next[kind].allow;
      const kept = before && isOwn(before, old) ? before[kind].allow : null;
      if (kept)
        differences.push(
          `${where}.${kind}.allow is gone or blank, so its old entries stay; write ["*"] to admit all, or [] for none`,
        );
      return kept ?? proxys?.[kind].allow ?? null;
    });

  // A file with no `policy` at all has always meant the default one.
  const policy = keepingLists('policy', saved.policy, 'policy' in file ? old.policy : undefined);
  const clients = saved.clients.map((client) => {
    const before = old.clients.find((each) => each.name === client.name || each.key === client.key)?.policy;
    return { ...client, policy: keepingLists(`client ${client.name}'s policy`, client.policy, before, policy) };
  });
  const live = Object.fromEntries(LIVE.map((key) => [key, saved[key]]));
  const settings = { ...old, ...live, policy, clients, keysRequired: old.keysRequired || saved.keysRequired };
  if (settings.keysRequired && !saved.keysRequired) {
    differences.push(
      'no client is left in the file, so a request with no issued key gets 401; add one, or restart to serve without keys',
    );
  }
  const waiting = (Object.keys(saved) as (keyof Settings)[]).filter(
    (key) => !(key in live) && key !== 'keysRequired' && !isDeepStrictEqual(saved[key], old[key]),
  );
  if (waiting.length > 0) differences.push(`these changes need a restart: ${waiting.join(', ')}`);
  return { settings, differences };
}

/** The old settings, less the clients and the entries of allow lists that a file with a fault elsewhere has dropped. */
export function withRemovals(old: Settings, file: Json, env: Environment): Settings {
  const policy = narrowed(old.policy, file.policy);
  const entries = [file.clients ?? []].flat();
  // A mistyped key or a broken entry may be the fault, and says nothing of who should go.
  const isLegible = entries.every(isObject) && ('clients' in file || !nearest('clients', Object.keys(file)));
  const clients = old.clients.flatMap((client): ClientSettings[] => {
    const entry = entries.map(asObject).find((each) => tidy(String(each.name)) === client.name);
    const variable = /\w+/.exec(String(entry?.key_env ?? ''))?.[0];
    const hasOtherKey = variable !== undefined && !env[variable]?.includes(client.key);
    if ((isLegible && !entry) || hasOtherKey) return [];
    return [{ ...client, policy: narrowed(client.policy, entry?.policy, old.policy, policy) }];
  });
  const { hosts = [], origins = [] } = asObject(file.allow);
  const allow = {
    ...old.allow,
    hosts: commonTo(old.allow.hosts, hosts),
    origins: commonTo(old.allow.origins, origins),
  };
  return { ...old, policy, clients, allow: isObject(file.allow) ? allow : old.allow };
}

function narrowed(policy: Policy, section: unknown, oldProxys?: Policy, proxys?: Policy): Policy {
  return withLists(policy, (kind) => {
    const { allow } = policy[kind];
    if (proxys && allow === oldProxys?.[kind].allow) return proxys[kind].allow;
    return allow && commonTo(allow, asObject(asObject(section)[kind]).allow);
  });
}

/** What both admit: `tiny`, for `tin*` and `tiny`. A list that cannot be read takes nothing away. */
function commonTo(old: readonly string[], written: unknown): readonly string[] {
  const listed = isBlank(written) ? undefined : list(name).safeParse(written).data;
  const covered = (entries: readonly string[], globs: readonly string[]): string[] =>
    entries.filter((entry) => globs.some((glob) => matchesGlob(glob, entry)));
  return listed ? [...new Set([...covered(old, listed), ...covered(listed, old)])] : old;
}

function withLists(policy: Policy, allowed: (kind: 'tools' | 'models') => readonly string[] | null): Policy {
  return {
    ...policy,
    tools: { ...policy.tools, allow: allowed('tools') },
    models: { ...policy.models, allow: allowed('models') },
  };
}
