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

/** Within the home folder. `~/.cache` is there too, and holds those of pip, uv, Yarn 1, Go's builds and many more. */
const PACKAGE_CACHES =
  `.bun/install/cache .cargo/git .cargo/registry .gradle/caches .gradle/wrapper .local/share/pnpm/store
  .m2/repository .nuget/packages .pnpm-store .yarn/berry go/pkg`.split(/\s+/);
const CACHE_VARIABLES = ['PIP_CACHE_DIR', 'UV_CACHE_DIR', 'GOCACHE', 'GOMODCACHE'];
/** Through any of these, a process could have another do what it may not. */
const SOCKETS = ['/run/docker.sock', '/var/run/docker.sock', '/run/podman', '/run/containerd'];

/** The agent cannot make these itself, since the folder above each is read-only. */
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

/** Real paths that exist, each after those above it, so that the nearest rule is the one that holds. */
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
  // A home or a project may lie among temporary files. What is beside it there is not temporary.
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
  // The agent keeps its own login, and whichever of these the user has named exactly.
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
