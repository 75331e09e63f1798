import { dirname, join, resolve } from 'node:path';
import { UsageError } from '../../base/errors.ts';
import { optionValue, takeOption } from './arguments.ts';
import { ANTHROPIC, OPENAI } from './ports.ts';
import { BUILT_IN } from './providers.ts';
import { type Fields, fieldsAt, parseJson, readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type Recipe, requireModel } from './recipe.ts';

const ANY_SERVER = 'openai-compatible';
/** The default server of each Cline provider. */
const SERVERS: Readonly<Record<string, string | undefined>> = {
  anthropic: ANTHROPIC.provider,
  cerebras: BUILT_IN.cerebras,
  deepseek: BUILT_IN.deepseek,
  gemini: 'https://generativelanguage.googleapis.com/v1beta',
  groq: BUILT_IN.groq,
  lmstudio: 'http://localhost:1234/v1',
  ollama: 'http://localhost:11434',
  [ANY_SERVER]: OPENAI.provider,
  'openai-native': OPENAI.provider,
  openrouter: 'https://openrouter.ai/api/v1',
  xai: BUILT_IN.xai,
};
/**
 * Sign-ins that cannot be proxied. Renewing a token in our copy of the settings would invalidate the user's own token,
 * and the cloud clients ignore `baseUrl`.
 */
const SIGN_INS = ['auth', 'aws', 'gcp', 'sap'];
/** With these options, Cline ignores our copy of its provider settings. */
const BYPASS_OPTIONS = ['--acp', '--data-dir', '--kanban', '--zen', '-z'];

/** Cline reads a base URL only from `providers.json`, so it gets a copy of that file with one provider in it. */
export const cline: Recipe = {
  command: 'cline',
  title: 'Cline',
  triedVersion: '3.0.76',
  state: (env, home) => [env.CLINE_DIR || join(home, '.cline'), ...(env.CLINE_DATA_DIR ? [env.CLINE_DATA_DIR] : [])],
  async prepare(launch) {
    refuseBypass(launch);
    const { ports } = launch;
    const file = providersFile(launch);
    const saved = readFields(file, parseJson);
    const catalogue = readFields(join(dirname(file), 'models.json'), parseJson);
    const { values: providers, rest } = takeOption(launch.args, '-P', '--provider');
    const { values: models, rest: args } = takeOption(rest, '-m', '--model');
    const asked = providers.at(-1) ?? textAt(saved, 'lastUsedProvider') ?? 'cline';
    const id = asked === 'openai' ? ANY_SERVER : asked;
    const own = fieldsAt(saved, 'providers', id, 'settings');
    const model = launch.model ?? models.at(-1) ?? textAt(own, 'model');

    let settings: Fields & { provider: string };
    if (ports.isDirected(OPENAI)) {
      const { url, key } = (await ports.inPlaceOfProvider('cline')).bare;
      settings = { provider: ANY_SERVER, model: requireModel(launch, model), baseUrl: url, apiKey: key };
    } else {
      if (SIGN_INS.some((name) => own[name]) || id === 'cline')
        throw cannotFollow(launch, `its provider "${id}" signs in with an account`);
      const url = textAt(own, 'baseUrl') ?? textAt(catalogue, 'providers', id, 'provider', 'baseUrl') ?? SERVERS[id];
      if (!url) throw cannotFollow(launch, `its settings give no baseUrl for the provider "${id}"`);
      settings = { ...own, provider: id, model, baseUrl: (await ports.toServer(`cline's provider ${id}`, url)).url };
    }

    const { provider } = settings;
    const entry = { settings, updatedAt: new Date().toISOString() };
    const content = { version: 1, lastUsedProvider: provider, providers: { [provider]: entry } };
    const copy = launch.file('providers.json', JSON.stringify(content));
    if (catalogue.providers) launch.file('models.json', JSON.stringify(catalogue));
    return {
      args,
      env: {
        CLINE_PROVIDER_SETTINGS_PATH: copy,
        // Cline's hub is a daemon that outlives the run and reads the user's own settings, so it must not be used. The
        // terminal interface ignores the first variable. The second stops it too, by naming a path that cannot exist.
        CLINE_SESSION_BACKEND_MODE: 'local',
        CLINE_HUB_DISCOVERY_PATH: join(copy, 'no-hub', 'hub.json'),
      },
    };
  },
};

function refuseBypass({ args, env }: Launch): void {
  const option = BYPASS_OPTIONS.find((name) => optionValue(args, name) !== undefined);
  const way = env.CLINE_SANDBOX?.trim() === '1' ? 'CLINE_SANDBOX' : option;
  if (way) throw new UsageError(`${way} would make cline bypass the proxy; leave it out`);
}

function providersFile({ args, env, cwd, home }: Launch): string {
  const folder = optionValue(args, '--config') || env.CLINE_DIR || join(home, '.cline');
  const data = env.CLINE_DATA_DIR || join(folder, 'data');
  return resolve(cwd, env.CLINE_PROVIDER_SETTINGS_PATH || join(data, 'settings', 'providers.json'));
}
