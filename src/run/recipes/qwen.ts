import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../base/errors.ts';
import { optionValue, takeOption, withOptions } from './arguments.ts';
import { type BaseUrl, OPENAI } from './ports.ts';
import { type Fields, fieldsAt, parseJson, readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type LaunchChanges, type Recipe } from './recipe.ts';

const SYSTEM_SETTINGS = ['/etc/qwen-code/settings.json', '/Library/Application Support/QwenCode/settings.json'];

/** Qwen Code follows `OPENAI_BASE_URL`, except for a model in `modelProviders`, which only system settings can override. */
export const qwen: Recipe = {
  command: 'qwen',
  packages: ['qwen-code'],
  title: 'Qwen Code',
  triedVersion: '0.24.4',
  state: (env, home) => [env.QWEN_HOME || join(home, '.qwen')],
  async prepare(launch) {
    const { ports, env } = launch;
    const settings = readFields(join(env.QWEN_HOME || join(launch.home, '.qwen'), 'settings.json'), parseJson);
    const { values: urls, rest } = takeOption(launch.args, '--openai-base-url');
    const args = launch.model ? withOptions(takeOption(rest, '-m', '--model').rest, ['--model', launch.model]) : rest;
    const project = readFields(join(launch.cwd, '.qwen', 'settings.json'), parseJson);
    if (project.modelProviders)
      throw new UsageError(
        "this folder's .qwen settings set modelProviders, which uhaa cannot redirect; move them to your own settings",
      );

    const given = urls.at(-1);
    if (!given && ports.isDirected(OPENAI)) {
      const { url, bare } = await ports.inPlaceOfProvider('qwen');
      return {
        args: withOptions(takeOption(args, '--auth-type').rest, ['--auth-type', 'openai']),
        env: {
          OPENAI_BASE_URL: url,
          ...(!env.OPENAI_API_KEY && { OPENAI_API_KEY: bare.key }),
          ...(await moveProviders(launch, settings, async () => ({ url, bare }))),
        },
      };
    }

    const own = given ?? textAt(settings, 'security', 'auth', 'baseUrl');
    const model = optionValue(args, '-m', '--model') ?? textAt(settings, 'model', 'name') ?? env.OPENAI_MODEL;
    const isListed = entriesOf(settings).some((entry) => entry.id === model && entry.baseUrl);
    if (!own && !isListed) throw cannotFollow(launch, 'its settings give no baseUrl for the model');
    const open = (url: string): Promise<BaseUrl> => ports.toServer("Qwen Code's provider", url);
    // An inherited OPENAI_BASE_URL of ours would send a model with no baseUrl, and its key, to OpenAI.
    const fallback = own && (await open(own)).url;
    return { args, env: { OPENAI_BASE_URL: fallback, ...(await moveProviders(launch, settings, open)) } };
  },
};

function entriesOf(settings: Fields): Fields[] {
  return Object.values(fieldsAt(settings, 'modelProviders')).flatMap((list) => (Array.isArray(list) ? list : []));
}

async function moveProviders(
  launch: Launch,
  settings: Fields,
  open: (url: string) => Promise<BaseUrl>,
): Promise<LaunchChanges['env']> {
  const moved = new Map<unknown, string>();
  for (const entry of entriesOf(settings)) {
    const url = textAt(entry, 'baseUrl');
    if (url && !moved.has(url)) moved.set(url, (await open(url)).url);
  }
  if (moved.size === 0) return {};
  if (launch.env.QWEN_CODE_SYSTEM_SETTINGS_PATH || SYSTEM_SETTINGS.some(existsSync)) {
    throw new UsageError(
      "Qwen Code's modelProviders cannot be redirected without replacing this machine's system settings; remove their baseUrl, and name the server with --upstream",
    );
  }
  const overlay = { modelProviders: settings.modelProviders, model: { baseUrl: textAt(settings, 'model', 'baseUrl') } };
  const content = JSON.stringify(overlay, (key, value) => (key === 'baseUrl' ? moved.get(value) : value));
  return { QWEN_CODE_SYSTEM_SETTINGS_PATH: launch.file('settings.json', content) };
}
