import { join } from 'node:path';
import { takeOption } from './arguments.ts';
import { ANTHROPIC, OPENAI } from './ports.ts';
import { BUILT_IN, splitModel } from './providers.ts';
import { ask, type Fields, fieldsAt, jsonIn, notInstalled, parseJson, readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type Recipe, requireModel } from './recipe.ts';

/** opencode merges `OPENCODE_CONFIG_CONTENT` over its files. Only providers that lead to the proxy stay enabled. */
export const opencode: Recipe = {
  command: 'opencode',
  packages: ['opencode-ai'],
  title: 'opencode',
  triedVersion: '1.19.5',
  state: (env, home) =>
    [
      env.XDG_CONFIG_HOME || join(home, '.config'),
      env.XDG_DATA_HOME || join(home, '.local/share'),
      env.XDG_STATE_HOME || join(home, '.local/state'),
    ].map((folder) => join(folder, 'opencode')),
  async prepare(launch) {
    const { values, rest } = takeOption(launch.args, '-m', '--model');
    const choose = launch.ports.isDirected(OPENAI) ? directed : ownProviders;
    const { provider, ...choices } = await choose(launch, values.at(-1));
    const given = inlineConfig(launch);
    const config = {
      ...given,
      ...choices,
      provider: { ...fieldsAt(given, 'provider'), ...provider },
      enabled_providers: Object.keys(provider),
    };
    return { args: rest, env: { OPENCODE_CONFIG_CONTENT: JSON.stringify(config) } };
  },
};

interface Overlay {
  readonly provider: Fields;
  readonly model?: string | undefined;
  readonly small_model?: string;
}

async function directed(launch: Launch, asked: string | undefined): Promise<Overlay> {
  const own = launch.model ?? asked ?? textAt(await resolvedConfig(launch), 'model');
  const model = requireModel(launch, splitModel(own).model);
  const { url, key } = (await launch.ports.inPlaceOfProvider('opencode')).bare;
  const uhaa = { npm: '@ai-sdk/openai-compatible', options: { baseURL: url, apiKey: key }, models: { [model]: {} } };
  return { provider: { uhaa }, model: `uhaa/${model}`, small_model: `uhaa/${model}` };
}

async function ownProviders(launch: Launch, asked: string | undefined): Promise<Overlay> {
  const config = await resolvedConfig(launch);
  const model = launch.model ?? asked ?? textAt(config, 'model');
  const chosen = splitModel(model).provider;
  const urls = new Map<string, string>();
  for (const [id, entry] of Object.entries(fieldsAt(config, 'provider'))) {
    const url = textAt(entry, 'options', 'baseURL') ?? textAt(entry, 'api');
    if (url && (id === chosen || isEnabled(config, id))) urls.set(id, url);
  }
  if (chosen && !urls.has(chosen)) urls.set(chosen, await builtInUrl(launch, chosen));
  if (urls.size === 0) throw cannotFollow(launch, 'neither its configuration nor --model names a PROVIDER/MODEL');

  const provider: Record<string, Fields> = {};
  for (const [id, url] of urls) {
    const given = fieldsAt(inlineConfig(launch), 'provider', id);
    const base = await launch.ports.toServer(`opencode's provider ${id}`, url);
    provider[id] = { ...given, options: { ...fieldsAt(given, 'options'), baseURL: base.url } };
  }
  return { provider, model };
}

function isEnabled({ enabled_providers: only }: Fields, id: string): boolean {
  return !Array.isArray(only) || only.includes(id);
}

function inlineConfig({ env }: Launch): Fields {
  return jsonIn('OPENCODE_CONFIG_CONTENT', env.OPENCODE_CONFIG_CONTENT ?? '');
}

/** Asks opencode for its effective configuration, because it merges many files and expands variables. */
async function resolvedConfig(launch: Launch): Promise<Fields> {
  const { found, ok, stdout } = await ask(launch, 'debug', 'config');
  if (!found) throw notInstalled(launch.program[0]);
  if (!ok) throw cannotFollow(launch, '"opencode debug config" fails');
  return jsonIn('the output of "opencode debug config"', stdout.slice(Math.max(0, stdout.search(/^\{/m))));
}

async function builtInUrl(launch: Launch, id: string): Promise<string> {
  const { env, home } = launch;
  const logins = readFields(join(env.XDG_DATA_HOME || join(home, '.local/share'), 'opencode/auth.json'), parseJson);
  if (textAt(logins, id, 'type') === 'oauth') throw cannotFollow(launch, `its "${id}" login picks its own server`);
  if (id === 'anthropic') return textAt(env, ANTHROPIC.variable)?.replace(/(?:\/v1)?\/*$/, '/v1') ?? ANTHROPIC.provider;

  const { stdout } = await ask(launch, 'models', id, '--verbose');
  const listed = new Set([...stdout.matchAll(/^ {4}"url": "(.+)",?$/gm)].map(([, url]) => url));
  const url = listed.size > 1 ? undefined : ([...listed][0] ?? BUILT_IN[id]);
  if (url) return url;
  throw cannotFollow(launch, `its provider "${id}" has no single base URL, and none is set in options.baseURL`);
}
