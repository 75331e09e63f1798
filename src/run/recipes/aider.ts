import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { parse as parseYaml } from 'yaml';
import { UsageError } from '../../base/errors.ts';
import { optionValue, takeOption, withOptions } from './arguments.ts';
import { ANTHROPIC, OLLAMA, OPENAI, type ProviderFamily } from './ports.ts';
import { splitModel } from './providers.ts';
import { type Fields, readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type Recipe } from './recipe.ts';

/** A provider of LiteLLM, the library that aider calls models with. */
interface Provider {
  /** What its models' names begin with, as in `ollama_chat/qwen3:8b`. */
  readonly prefixes: readonly string[];
  /** The variables for its base URL. The first that is set wins. */
  readonly variables: readonly string[];
  readonly family: ProviderFamily;
}

function simple(prefix: string, provider: string, path = '/v1'): Provider {
  const variable = `${prefix.toUpperCase()}_API_BASE`;
  return { prefixes: [prefix], variables: [variable], family: { variable, provider, path, keys: [] } };
}

const PROVIDERS: readonly Provider[] = [
  { prefixes: ['openai'], variables: ['OPENAI_BASE_URL', 'AIDER_OPENAI_API_BASE', 'OPENAI_API_BASE'], family: OPENAI },
  { prefixes: ['anthropic'], variables: ['ANTHROPIC_API_BASE', 'ANTHROPIC_BASE_URL'], family: ANTHROPIC },
  { prefixes: ['ollama', 'ollama_chat'], variables: ['OLLAMA_API_BASE'], family: OLLAMA },
  simple('deepseek', 'https://api.deepseek.com/beta'),
  simple('gemini', 'https://generativelanguage.googleapis.com/v1beta', '/v1beta'),
  simple('groq', 'https://api.groq.com/openai/v1'),
  simple('lm_studio', 'http://localhost:1234/v1'),
  simple('openrouter', 'https://openrouter.ai/api/v1'),
  simple('xai', 'https://api.x.ai/v1'),
];

/**
 * aider's `.env` files override the environment, and the one named by `--env-file` is read last, so the base URLs go
 * there. Every provider gets a port, because one chat may use several models.
 */
export const aider: Recipe = {
  command: 'aider',
  packages: ['aider-chat'],
  title: 'aider',
  triedVersion: '0.86.2',
  state: (_env, home) => [join(home, '.aider')],
  async prepare(launch) {
    const { settings, ownDotenv } = readSettings(launch);
    const model = modelFor(launch);
    const { provider: prefix } = splitModel(model ?? textAt(settings, 'AIDER_MODEL'));
    if (prefix && !isKnown(prefix)) {
      throw cannotFollow(launch, `its provider "${prefix}" is not known, so write the model as openai/NAME`);
    }

    const env: Record<string, string> = {};
    for (const provider of PROVIDERS) {
      const url = await portFor(launch, provider, settings);
      for (const variable of provider.variables) env[variable] = url;
    }
    const lines = Object.entries(env).map(([name, url]) => `${name}=${url}`);
    const file = launch.file('aider.env', [ownDotenv, ...lines, ''].join('\n'));
    const { rest } = takeOption(launch.args, '--openai-api-base', '--env-file', '--env');
    return { args: withOptions(rest, ['--env-file', file, ...(model ? ['--model', model] : [])]), env };
  },
};

function isKnown(prefix: string | undefined): boolean {
  return PROVIDERS.some(({ prefixes }) => prefixes.includes(prefix ?? ''));
}

/** If the user chose the server, a model such as `qwen3:8b` needs a prefix that tells LiteLLM which API to use. */
function modelFor({ model, ports }: Launch): string | undefined {
  if (!model || !ports.isDirected(OPENAI) || isKnown(splitModel(model).provider)) return model;
  return model.startsWith('claude-') ? `anthropic/${model}` : `openai/${model}`;
}

async function portFor(
  { ports }: Launch,
  { prefixes, variables, family }: Provider,
  settings: Fields,
): Promise<string> {
  const own = variables.map((name) => textAt(settings, name)).find(Boolean);
  if (!own && ports.isDirected(family)) return (await ports.forFamily(family)).url;
  const usual = family === ANTHROPIC ? new URL(family.provider).origin : family.provider;
  return (await ports.toServer(`aider's provider ${prefixes[0]}`, own ?? usual)).url;
}

/**
 * Reads aider's settings as variables. In rising priority, they come from YAML files, the environment, `.env` files and
 * options.
 */
function readSettings({ args, env, cwd, home }: Launch): { settings: Fields; ownDotenv: string } {
  const folders = [home, gitRootOf(cwd) ?? cwd, cwd];
  const merged = (files: string[], parse: (text: string) => unknown): Fields =>
    Object.assign({}, ...files.map((file) => readFields(resolve(cwd, file), parse)));
  const configFile = optionValue(args, '-c', '--config');
  const config = merged(configFile ? [configFile] : folders.map((each) => join(each, '.aider.conf.yml')), parseYaml);
  refuseSetEnv([...takeOption(args, '--set-env').values, config['set-env'], env.AIDER_SET_ENV].join());

  const envFile = optionValue(args, '--env-file', '--env') ?? env.AIDER_ENV_FILE ?? textAt(config, 'env-file');
  const dotenvs = merged([...folders.map((each) => join(each, '.env')), ...(envFile ? [envFile] : [])], parseEnv);
  const variables = { ...env, ...dotenvs };
  const setting = (option: string, variable: string): string | undefined =>
    optionValue(args, `--${option}`) ?? textAt(variables, variable) ?? textAt(config, option);
  return {
    settings: {
      ...variables,
      AIDER_MODEL: setting('model', 'AIDER_MODEL'),
      AIDER_OPENAI_API_BASE: setting('openai-api-base', 'AIDER_OPENAI_API_BASE'),
    },
    ownDotenv: envFile && existsSync(resolve(cwd, envFile)) ? readFileSync(resolve(cwd, envFile), 'utf8') : '',
  };
}

/** `--set-env` is applied after every `.env` file, ours included. */
function refuseSetEnv(assignments: string): void {
  const name = PROVIDERS.flatMap(({ variables }) => variables).find((each) => assignments.includes(each));
  if (name)
    throw new UsageError(`aider's set-env gives ${name}, which would make it bypass the proxy; export it instead`);
}

function gitRootOf(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder;
  return dirname(folder) === folder ? undefined : gitRootOf(dirname(folder));
}
