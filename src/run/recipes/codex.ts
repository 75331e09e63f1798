import { join } from 'node:path';
import { parse as parseToml } from 'smol-toml';
import { optionValue, takeOption, withOptions } from './arguments.ts';
import { OPENAI } from './ports.ts';
import { ask, type Fields, notInstalled, readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type LaunchChanges, type Recipe } from './recipe.ts';

const CHATGPT = 'https://chatgpt.com/backend-api/codex';

type Overrides = Record<string, string | boolean>;

/** Codex ignores `OPENAI_BASE_URL`, but accepts any configuration key as `-c key=value`. */
export const codex: Recipe = {
  command: 'codex',
  title: 'Codex',
  triedVersion: '0.177.3',
  state: (env, home) => [env.CODEX_HOME || join(home, '.codex')],
  async prepare(launch) {
    if (launch.args.includes('--oss')) throw cannotFollow(launch, '--oss picks a server by itself, so leave it out');
    if (!launch.ports.isDirected(OPENAI)) return changes(launch, await ownProvider(launch));
    const { url, key } = (await launch.ports.inPlaceOfProvider('codex')).bare;
    const overrides = {
      model_provider: 'uhaa',
      'model_providers.uhaa.name': 'uhaa',
      'model_providers.uhaa.base_url': url,
      'model_providers.uhaa.env_key': 'UHAA_RUN_KEY',
    };
    return { ...changes(launch, overrides), env: { UHAA_RUN_KEY: key } };
  },
};

function changes({ args, model }: Launch, overrides: Overrides): LaunchChanges {
  // A subcommand's -c options replace those before it, so the user's -c options are moved to the end with ours.
  const { values, rest } = takeOption(args, '-c', '--config');
  const ours = Object.entries({ ...overrides, ...(model && { model }) });
  const all = [...values, ...ours.map(([key, value]) => `${key}=${JSON.stringify(value)}`)];
  return {
    args: withOptions(
      rest,
      all.flatMap((each) => ['-c', each]),
    ),
  };
}

async function ownProvider(launch: Launch): Promise<Overrides> {
  const setting = settingsOf(launch);
  const id = setting('model_provider') ?? 'openai';
  const label = `codex's provider ${id}`;
  if (id === 'openai') {
    const base = await launch.ports.toServer(label, setting('openai_base_url') ?? (await serverOfLogin(launch)));
    return { openai_base_url: base.url };
  }
  const key = `model_providers.${id}`;
  const url = setting(`${key}.base_url`);
  if (!url) throw cannotFollow(launch, `its configuration gives no base_url for the provider "${id}"`);
  const base = await launch.ports.toServer(label, url);
  return { [`${key}.base_url`]: base.url, [`${key}.supports_websockets`]: false };
}

/** Looks a dotted key up on the command line, then in the profile, then in the user's file, then in the system's. */
function settingsOf({ args, env, home }: Launch): (key: string) => string | undefined {
  const folder = env.CODEX_HOME || join(home, '.codex');
  const profile = optionValue(args, '-p', '--profile');
  const files = [
    ...(profile ? [join(folder, `${profile}.config.toml`)] : []),
    ...(args.includes('--ignore-user-config') ? [] : [join(folder, 'config.toml')]),
    '/etc/codex/config.toml',
  ];
  const given = takeOption(args, '-c', '--config').values.toReversed().map(readOverride);
  const layers = [...given, ...files.map((file) => readFields(file, parseToml))];
  return (key) => layers.map((layer) => textAt(layer, ...key.split('.'))).find(Boolean);
}

/** A value that is not TOML is a string. */
function readOverride(text: string): Fields {
  for (const line of [text, text.replace(/=(.*)/s, (_all, value) => `=${JSON.stringify(value)}`)]) {
    try {
      return parseToml(line);
    } catch {}
  }
  return {};
}

/** The login may be in the system's keyring, so only Codex can say which kind it is. */
async function serverOfLogin(launch: Launch): Promise<string> {
  if (launch.env.CODEX_API_KEY && launch.args.includes('exec')) return OPENAI.provider;
  const { found, stdout, stderr } = await ask(launch, 'login', 'status');
  if (!found) throw notInstalled(launch.program[0]);
  if (/using ChatGPT/i.test(stdout + stderr)) return CHATGPT;
  if (/using an API key/i.test(stdout + stderr)) return OPENAI.provider;
  throw cannotFollow(launch, '"codex login status" shows neither a ChatGPT login nor an API key');
}
