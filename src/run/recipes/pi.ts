import { join } from 'node:path';
import { optionValue, takeOption, withOptions } from './arguments.ts';
import { ANTHROPIC, OPENAI } from './ports.ts';
import { BUILT_IN, splitModel } from './providers.ts';
import { type Fields, fieldsAt, parseJson, readFields, textAt } from './reading.ts';
import { cannotFollow, type Launch, type LaunchChanges, type Recipe, requireModel } from './recipe.ts';

/** What the user's files say. */
export interface PiSetup {
  readonly providers: Fields;
  readonly provider: string | undefined;
  readonly model: string | undefined;
  /** The options that select a provider's model, once the extension has registered it. */
  choose(provider: string, model: string | undefined): string[];
}

export const pi: Recipe = {
  command: 'pi',
  packages: ['pi-coding-agent'],
  title: 'pi',
  triedVersion: '1.10.0',
  state: (env, home) => [env.PI_CODING_AGENT_DIR || join(home, '.pi')],
  prepare(launch) {
    const { args, env, home, cwd } = launch;
    const folder = optionValue(args, '--agent-dir') ?? (env.PI_CODING_AGENT_DIR || join(home, '.pi', 'agent'));
    const read = (...path: string[]): Fields => readFields(join(...path), parseJson);
    const settings = { ...read(folder, 'settings.json'), ...read(cwd, '.pi', 'settings.json') };
    return preparePi(launch, {
      providers: fieldsAt(read(folder, 'models.json'), 'providers'),
      provider: textAt(settings, 'defaultProvider'),
      model: textAt(settings, 'defaultModel'),
      choose: (provider, model) => ['--provider', provider, ...(model ? ['--model', model] : [])],
    });
  },
};

/** Writes a pi extension that adds a provider, or that changes only the base URL of an existing one. */
export async function preparePi(launch: Launch, setup: PiSetup): Promise<LaunchChanges> {
  const servers = serversOf(launch, setup);
  const { values: models, rest } = takeOption(launch.args, '--model');
  const { values: providers, rest: args } = takeOption(rest, '--provider');
  const asked = launch.model ?? models.at(-1);
  const split = splitModel(asked);
  const isPrefixed = providers.length === 0 && servers.has(split.provider ?? '');
  let provider = isPrefixed ? split.provider : (providers.at(-1) ?? setup.provider);
  let model = isPrefixed ? split.model : (asked ?? (provider === setup.provider ? setup.model : undefined));

  let entry: Fields;
  if (launch.ports.isDirected(OPENAI)) {
    provider = 'uhaa';
    model = requireModel(launch, model);
    const { url, key } = (await launch.ports.inPlaceOfProvider(launch.command)).bare;
    entry = { baseUrl: url, apiKey: key, api: 'openai-completions', models: [modelEntry(model)] };
  } else {
    if (!provider) throw cannotFollow(launch, 'neither its settings nor --model name a PROVIDER/MODEL');
    const url = servers.get(provider);
    if (!url) throw cannotFollow(launch, `its models file gives no single baseUrl for the provider "${provider}"`);
    entry = { baseUrl: (await launch.ports.toServer(`the provider ${provider}`, url)).url };
  }
  const extension = launch.file('uhaa.js', extensionFor(provider, entry));
  return { args: withOptions(args, ['--extension', extension, ...setup.choose(provider, model)]) };
}

/** The extension also reselects the model, because oh-my-pi may pick it, with the old base URL, before extensions load. */
function extensionFor(provider: string, entry: Fields): string {
  return `export default function (pi) {
  pi.registerProvider(${JSON.stringify(provider)}, ${JSON.stringify(entry)});
  pi.on('session_start', async (_event, { model, modelRegistry }) => {
    const moved = model && modelRegistry.find(model.provider, model.id);
    if (moved && moved.baseUrl !== model.baseUrl) await pi.setModel(moved);
  });
}
`;
}

/** A provider's URL is undefined where its models do not all share one. */
function serversOf({ env }: Launch, { providers }: PiSetup): Map<string, string | undefined> {
  const servers = new Map<string, string | undefined>(Object.entries(BUILT_IN));
  servers.set('anthropic', textAt(env, ANTHROPIC.variable) ?? BUILT_IN.anthropic);
  for (const [id, entry] of Object.entries(providers)) {
    const url = textAt(entry, 'baseUrl') ?? servers.get(id);
    const models = Object.values(fieldsAt(entry, 'models'));
    servers.set(id, models.every((model) => (textAt(model, 'baseUrl') ?? url) === url) ? url : undefined);
  }
  return servers;
}

/** An extension must give every field. The sizes are those that pi assumes in its models file. */
function modelEntry(id: string): Fields {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  return { id, name: id, reasoning: false, input: ['text'], cost, contextWindow: 128_000, maxTokens: 16_384 };
}
