import { existsSync, realpathSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import type { Environment } from '../../config/sources.ts';
import { credentialStores } from '../../guard/secret-files.ts';
import { repositoryAround } from '../../journal/repositories.ts';
import { pathIn } from '../../journal/tree.ts';
import type { Recipe } from '../recipes/recipe.ts';

// What a confined agent may do with each path. Whatever is not named here is read-only.

export type Access = 'write' | 'read' | 'hide';

export interface Place {
  readonly cwd: string;
  readonly env: Environment;
  readonly recipe: Recipe | undefined;
}

/** Package caches, relative to the home folder. `ownPathsOf` adds `~/.cache`, which pip, uv, Yarn 1 and Go's builds use. */
const PACKAGE_CACHES =
  `.bun/install/cache .cargo/git .cargo/registry .gradle/caches .gradle/wrapper .local/share/pnpm/store
  .m2/repository .nuget/packages .pnpm-store .yarn/berry go/pkg`.split(/\s+/);
const CACHE_VARIABLES = ['PIP_CACHE_DIR', 'UV_CACHE_DIR', 'GOCACHE', 'GOMODCACHE'];
/** Through these sockets, a confined process could ask a daemon to do what it may not do itself. */
const SOCKETS = ['/run/docker.sock', '/var/run/docker.sock', '/run/podman', '/run/containerd'];

/** The caches and state that the agent needs. It cannot create these paths itself, since their parents are read-only. */
export function ownPathsOf({ cwd, env, recipe }: Place): string[] {
  const home = env.HOME || homedir();
  const caches = [env.XDG_CACHE_HOME || join(home, '.cache'), env.npm_config_cache || join(home, '.npm')];
  return [...caches, ...(recipe?.state(env, home) ?? [])].map((path) => resolve(cwd, path));
}

/** The run's folder and its repository. A repository of the whole home folder, as for dotfiles, does not count. */
export function projectOf({ cwd, env }: Place): string[] {
  const repository = repositoryAround(cwd);
  const [home = ''] = existing([env.HOME || homedir()]);
  if (!repository || isInside(home, repository.top)) return [cwd];
  return isInside(repository.common, repository.top) ? [repository.top] : [repository.top, repository.common];
}

/** Returns the access for each existing real path. Parents come before children, so that the most specific rule wins. */
export function accessByPath(place: Place, { home: uhaaHome, run }: Settings): [path: string, access: Access][] {
  const { env, recipe } = place;
  const home = env.HOME || homedir();
  const rules = new Map<string, Access>();
  const set = (access: Access, paths: readonly (string | undefined)[]): void => {
    for (const path of existing(paths)) rules.set(path, access);
  };

  const temporary = existing(['/tmp', '/var/tmp', tmpdir(), env.TMPDIR]);
  const project = projectOf(place);
  set('write', temporary);
  // A home or a project may be inside a temporary folder. Its neighbours there must stay read-only.
  set(
    'read',
    existing([home, ...project]).flatMap((path) => temporary.map((folder) => firstStep(folder, path))),
  );
  set('write', [...ownPathsOf(place), ...PACKAGE_CACHES.map((cache) => join(home, cache))]);
  set('write', [...CACHE_VARIABLES.map((name) => env[name]), ...project, ...run.writable]);

  // The runtime folder has the sockets of rootless Docker, gpg-agent, the keyring and the user's systemd.
  const runtime = existing([env.XDG_RUNTIME_DIR, `/run/user/${process.getuid?.()}`]).filter(
    (folder) => ![home, ...temporary, ...project].some((needed) => isInside(needed, folder)),
  );
  const sockets = [...SOCKETS, env.SSH_AUTH_SOCK, env.DOCKER_HOST?.replace(/^unix:\/\//, '')];
  const secrets = existing([
    ...credentialStores().map((path) => path.replace(/^~/, () => home)),
    ...sockets,
    ...runtime,
  ]);
  // The agent can still read its own login, and any of these paths that the user has listed exactly as writable.
  const named = existing(run.writable).filter((path) => secrets.includes(path));
  const kept = [...existing(recipe?.state(env, home) ?? []), ...named];
  set('hide', [...secrets.filter((secret) => !kept.some((path) => isInside(secret, path))), uhaaHome]);
  // Hermes runs our hook from this folder, which holds no secret.
  if (recipe?.command === 'hermes') set('read', [join(uhaaHome, 'hermes')]);
  return [...rules].sort(([one], [other]) => one.length - other.length);
}

function existing(paths: readonly (string | undefined)[]): string[] {
  return paths.flatMap((path) => (path && existsSync(path) ? realpathSync(path) : []));
}

function isInside(path: string, folder: string): boolean {
  return pathIn(folder, path) !== undefined;
}

/** Such as `/tmp/a` on the way from `/tmp` to `/tmp/a/b/c`. */
function firstStep(folder: string, path: string): string | undefined {
  const [name] = path.startsWith(`${folder}/`) ? path.slice(folder.length + 1).split('/') : [];
  return name && join(folder, name);
}
