import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { parse as parseYaml } from 'yaml';
import { UsageError } from '../../base/errors.ts';
import { hermesHomeOf } from '../../hermes/paths.ts';
import { hasPlugin } from '../../hermes/setup/plugin.ts';
import { optionValue, takeOption, withOptions } from './arguments.ts';
import { OPENAI } from './ports.ts';
import { BUILT_IN } from './providers.ts';
import { readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type Recipe, requireModel } from './recipe.ts';

/** For each provider, the variable that sets its base URL, and its default URL. */
const PROVIDERS: Readonly<Record<string, { variable: string; url?: string | undefined }>> = {
  custom: { variable: 'CUSTOM_BASE_URL' },
  openrouter: { variable: 'OPENROUTER_BASE_URL', url: 'https://openrouter.ai/api/v1' },
  'openai-api': { variable: 'OPENAI_BASE_URL', url: BUILT_IN.openai },
};

/** Hermes ignores `OPENAI_BASE_URL` for most providers, each of which has a variable of its own. */
export const hermes: Recipe = {
  command: 'hermes',
  packages: ['hermes-agent'],
  title: 'Hermes Agent',
  triedVersion: '0.19.0',
  state: (env) => [hermesHomeOf(env)],
  async prepare(launch) {
    const { env, ports } = launch;
    const folder = hermesHomeOf(env);
    const config = readFields(join(folder, 'config.yaml'), parseYaml);
    const own =
      optionValue(launch.args, '-m', '--model') ?? textAt(config, 'model', 'default') ?? textAt(config, 'model');
    const isDirected = ports.isDirected(OPENAI);
    const configured = textAt(config, 'model', 'provider');
    const provider = isDirected ? 'custom' : (optionValue(launch.args, '--provider') ?? configured ?? 'auto');
    const known = PROVIDERS[provider];
    if (!known)
      throw cannotFollow(launch, `its provider is "${provider}", not one of ${Object.keys(PROVIDERS).join(', ')}`);

    const ownUrl = provider === configured ? textAt(config, 'model', 'base_url') : undefined;
    const url = textAt(env, known.variable) ?? ownUrl ?? known.url;
    if (!isDirected && !url) throw cannotFollow(launch, 'its config.yaml has no model.base_url');
    const base = await (!isDirected && url
      ? ports.toServer(`hermes's provider ${provider}`, url)
      : ports.inPlaceOfProvider('hermes'));
    // The Hermes plugin must report to this port, or a serving proxy would count these requests a second time.
    const { hostname, port } = new URL(base.url);
    const plugin = hasPlugin(folder) && { UNITARES_PROXY_HOST: hostname, UNITARES_PROXY_PORT: port };
    const variables = { [known.variable]: base.url, ...plugin };
    refuseOverride(join(folder, '.env'), Object.keys(variables));
    return { args: choosing(launch, provider, requireModel(launch, own)), env: variables };
  },
};

/** Throws if Hermes's `.env` file sets one of our variables, because that file overrides the environment. */
function refuseOverride(file: string, variables: readonly string[]): void {
  const fields = readFields(file, parseEnv);
  const variable = variables.find((name) => fields[name] !== undefined);
  if (variable)
    throw new UsageError(`${file} sets ${variable}, which would make Hermes bypass the proxy; export it instead`);
}

function choosing({ args }: Launch, provider: string, model: string): string[] {
  const { rest } = takeOption(args, '--provider', '-m', '--model');
  const choice = ['--provider', provider, '--model', model];
  // `chat` is the only Hermes subcommand that takes these options.
  return rest.includes('chat') ? withOptions(rest, choice) : [...choice, ...rest];
}
