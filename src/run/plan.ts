import { randomBytes } from 'node:crypto';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { UsageError } from '../base/errors.ts';
import type { Settings } from '../config/settings.ts';
import type { Environment } from '../config/sources.ts';
import { allowedModel } from '../policy/rules/models.ts';
import { recipeFor } from './recipes/index.ts';
import { invocationOf, programName } from './recipes/launchers.ts';
import {
  ANTHROPIC,
  OLLAMA,
  OPENAI,
  PLACEHOLDER_KEY,
  type PortRoute,
  type ProviderFamily,
  RunPorts,
} from './recipes/ports.ts';
import { readFields } from './recipes/reading.ts';
import type { Launch, Recipe } from './recipes/recipe.ts';
import { type Confinement, chooseConfinement } from './sandbox/sandbox.ts';

const WEB_PROXIES = ['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY'];

/** What the user asked for. */
export interface RunRequest extends Pick<Launch, 'env' | 'cwd' | 'model'> {
  readonly command: string;
  readonly args: readonly string[];
  readonly name: string;
}

/** How the agent will be started. Making a plan writes no files. */
export interface Plan {
  readonly recipe: Recipe | undefined;
  readonly args: readonly string[];
  /** Variables that override the user's environment. */
  readonly env: Environment;
  readonly routes: readonly PortRoute[];
  readonly confinement: Confinement;
  /** The temporary folder for `files`. The caller creates it. */
  readonly folder: string;
  readonly files: ReadonlyMap<string, string>;
}

export async function makePlan(
  request: RunRequest,
  settings: Settings,
  listen: (route: PortRoute) => Promise<string>,
): Promise<Plan> {
  const { env, cwd, model } = request;
  const { program, agent, args } = invocationOf(request.command, request.args);
  const barred =
    model && settings.mode === 'enforce' && allowedModel.check({ model, others: () => [] }, settings.policy);
  if (barred) throw new UsageError(`${barred.reason}; choose another --model, or add it to policy.models.allow`);

  const ports = new RunPorts(env, settings.upstreams, listen);
  const folder = join(tmpdir(), `uhaa-run-${randomBytes(8).toString('hex')}`);
  const files = new Map<string, string>();
  const file = (name: string, content: string): string => {
    files.set(join(folder, name), content);
    return join(folder, name);
  };
  const recipe = recipeFor(agent);
  const confinement = chooseConfinement({ cwd, env, recipe }, settings);
  const command = recipe?.command ?? programName(agent);
  const launch: Launch = { command, program, args, env, cwd, model, ports, file, home: env.HOME || homedir() };
  const changes = (await recipe?.prepare(launch)) ?? {
    env: model ? { OPENAI_MODEL: model, ANTHROPIC_MODEL: model } : {},
  };

  const variables = bypassWebProxy(env);
  for (const family of [OPENAI, ANTHROPIC, OLLAMA]) {
    const { variable, alias } = family;
    const doubt = ports.isDirected(family) ? undefined : otherServerFor(family, launch);
    if (doubt && recipe) continue;
    if (doubt) {
      throw new UsageError(`${doubt}, so the keys may be for that server; export ${variable} to say where requests go`);
    }
    if (!(changes.env && variable in changes.env)) {
      variables[variable] = (await ports.forFamily(family)).url;
      if (alias && env[alias] && env[alias] === env[variable]) variables[alias] = variables[variable];
    }
    if (ports.withholdsAll(family)) Object.assign(variables, placeholderKeys(family, env));
  }
  return {
    recipe,
    args: changes.args ? [...program.slice(1), ...changes.args] : request.args,
    env: { ...variables, ...changes.env },
    routes: ports.routes,
    confinement,
    folder,
    files,
  };
}

/**
 * Describes a setting that points this family at another server, if there is one. Our variable would override that
 * setting, and so send the other server's key to the family's default provider.
 */
function otherServerFor({ variable, alias }: ProviderFamily, launch: Launch): string | undefined {
  if (alias && launch.env[alias]) return `${alias} is set`;
  for (const file of dotenvsOf(launch)) {
    const fields = readFields(file, parseEnv);
    const name = [variable, alias].find((each) => each && fields[each]);
    if (name) return `${file} sets ${name}`;
  }
  return undefined;
}

/** mini-swe-agent needs no recipe, but keeps its keys and base URLs in a file of its own. */
function dotenvsOf({ command, env, cwd, home }: Launch): string[] {
  const here = join(cwd, '.env');
  if (!['mini', 'mini-swe-agent'].includes(command)) return [here];
  const configs =
    env.XDG_CONFIG_HOME || join(home, process.platform === 'darwin' ? 'Library/Application Support' : '.config');
  return [here, join(env.MSWEA_GLOBAL_CONFIG_DIR || join(configs, 'mini-swe-agent'), '.env')];
}

/** Adds loopback to `NO_PROXY`. Many clients would otherwise send their requests, with the key, to a web proxy in plain HTTP. */
function bypassWebProxy(env: Environment): Record<string, string | undefined> {
  if (!WEB_PROXIES.some((name) => env[name] || env[name.toLowerCase()])) return {};
  const adding = (hosts: string | undefined): string => {
    // `*` means every host only when it stands alone.
    if (hosts === '*') return hosts;
    return hosts ? `${hosts},127.0.0.1` : '127.0.0.1';
  };
  return { NO_PROXY: adding(env.NO_PROXY || env.no_proxy), no_proxy: adding(env.no_proxy || env.NO_PROXY) };
}

/**
 * Sets a placeholder key if the user has none, because SDKs do not start without one. Use it only where no credentials
 * are forwarded: elsewhere it would hide a login or a key in a `.env` file.
 */
function placeholderKeys({ keys }: ProviderFamily, env: Environment): Environment {
  const [name] = keys;
  return name && !keys.some((key) => env[key]) ? { [name]: PLACEHOLDER_KEY } : {};
}
