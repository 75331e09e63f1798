import { randomBytes } from 'node:crypto';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import type { Environment } from '../../config/sources.ts';
import { UsageError } from '../../errors.ts';
import { checkModel } from '../../policy/models.ts';
import { recipeFor } from '../runtimes/index.ts';
import { parseDotenv, readFields } from '../runtimes/reading.ts';
import type { Launch, Recipe } from '../runtimes/recipe.ts';
import { ANTHROPIC, Doors, type Family, OLLAMA, OPENAI, PLACEHOLDER_KEY, type Route } from './doors.ts';

/** What the user asked for. */
export interface RunOrder {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Environment;
  readonly cwd: string;
  readonly name: string;
  readonly model: string | undefined;
}

/** How the agent will be started. Making it writes nothing. */
export interface Plan {
  readonly recipe: Recipe | undefined;
  readonly args: readonly string[];
  /** Over the user's environment. */
  readonly env: Environment;
  readonly routes: readonly Route[];
  /** Does not exist yet. */
  readonly folder: string;
  readonly files: ReadonlyMap<string, string>;
}

export async function makePlan(
  order: RunOrder,
  settings: Settings,
  listen: (route: Route) => Promise<string>,
): Promise<Plan> {
  const { command, args, env, cwd, model } = order;
  const barred = model && settings.mode === 'enforce' && checkModel(settings.policy.models, model);
  if (barred) throw new UsageError(`${barred.reason}; choose another --model, or add it to policy.models.allow`);

  const doors = new Doors(env, settings.upstreams, listen);
  const folder = join(tmpdir(), `uhaa-run-${randomBytes(8).toString('hex')}`);
  const files = new Map<string, string>();
  const file = (name: string, content: string): string => {
    files.set(join(folder, name), content);
    return join(folder, name);
  };
  const launch: Launch = { command, args, env, cwd, model, doors, file, home: env.HOME || homedir() };
  const recipe = recipeFor(command);
  const changes = (await recipe?.prepare(launch)) ?? {
    env: model ? { OPENAI_MODEL: model, ANTHROPIC_MODEL: model } : {},
  };

  const variables: Record<string, string | undefined> = {};
  for (const family of [OPENAI, ANTHROPIC, OLLAMA]) {
    if (isLeftToDotenv(launch, family)) {
      if (recipe) continue;
      throw new UsageError(
        `.env here sets ${family.variable}, so its keys may be for that server; export ${family.variable} to say where requests go`,
      );
    }
    if (!(changes.env && family.variable in changes.env))
      variables[family.variable] = (await doors.forFamily(family)).url;
    if (doors.usesConfigured(family)) Object.assign(variables, standIns(family, env));
  }
  return {
    recipe,
    args: changes.args ?? args,
    env: { ...variables, ...changes.env },
    routes: doors.routes,
    folder,
    files,
  };
}

/** Our variable would win over the file's, and lead the file's key to the family's own provider. */
function isLeftToDotenv({ doors, cwd }: Launch, family: Family): boolean {
  return !doors.isDirected(family) && Boolean(readFields(join(cwd, '.env'), parseDotenv)[family.variable]);
}

/** A configured upstream takes none of the agent's credentials, but an SDK with none does not start. */
function standIns({ keys }: Family, env: Environment): Environment {
  const [name] = keys;
  return name && !keys.some((key) => env[key]) ? { [name]: PLACEHOLDER_KEY } : {};
}
