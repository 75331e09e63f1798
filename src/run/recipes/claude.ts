import { join, resolve } from 'node:path';
import { UsageError } from '../../base/errors.ts';
import { takeOption } from './arguments.ts';
import { ANTHROPIC } from './ports.ts';
import { type Fields, fieldsAt, jsonIn, parseJson, readFields, textAt } from './reading.ts';
import type { Launch, Recipe } from './recipe.ts';

const CLOUDS = ['BEDROCK', 'VERTEX', 'FOUNDRY', 'MANTLE', 'ANTHROPIC_AWS', 'ANTHROPIC_GOOGLE_CLOUD'].map(
  (cloud) => `CLAUDE_CODE_USE_${cloud}`,
);
/** Side requests and subagents use these default models, which only Anthropic's server has. */
const TIERS = ['HAIKU', 'SONNET', 'OPUS'].map((tier) => `ANTHROPIC_DEFAULT_${tier}_MODEL`);

/** The `env` in Claude Code's settings files overrides the environment, and only `--settings` overrides those files. */
export const claude: Recipe = {
  command: 'claude',
  packages: ['claude-code'],
  title: 'Claude Code',
  triedVersion: '2.1.358',
  state: (env, home) =>
    env.CLAUDE_CONFIG_DIR ? [env.CLAUDE_CONFIG_DIR] : [join(home, '.claude'), join(home, '.claude.json')],
  async prepare(launch) {
    const { ports, model } = launch;
    const { values, rest } = takeOption(launch.args, '--settings');
    const given = readGiven(launch, values.at(-1));
    const own = baseUrlInSettings(launch, given);
    const base = await (own ? ports.toServer("Claude Code's settings", own) : ports.forFamily(ANTHROPIC));
    const isMoved = !own && ports.usesConfigured(ANTHROPIC);
    const models = model ? ['ANTHROPIC_MODEL', ...(own || ports.isDirected(ANTHROPIC) ? TIERS : [])] : [];
    const env = {
      ANTHROPIC_BASE_URL: base.url,
      // This makes Claude Code mark its compaction requests, which must not be answered with a refusal's text.
      CLAUDE_CODE_GATEWAY_HINT_HEADERS: '1',
      ...(isMoved && { ANTHROPIC_CUSTOM_HEADERS: '' }),
      ...Object.fromEntries(models.map((name) => [name, model])),
    };
    const settings = JSON.stringify({ ...given, env: { ...fieldsAt(given, 'env'), ...env } });
    return { args: ['--settings', launch.file('settings.json', settings), ...rest], env };
  },
};

function readGiven({ cwd }: Launch, value: string | undefined): Fields {
  if (value === undefined) return {};
  if (!value.trim().startsWith('{')) return readFields(resolve(cwd, value), parseJson);
  return jsonIn("claude's --settings", value);
}

function baseUrlInSettings({ env, cwd, home }: Launch, given: Fields): string | undefined {
  const read = (...path: string[]): Fields => fieldsAt(readFields(join(...path), parseJson), 'env');
  const user = read(env.CLAUDE_CONFIG_DIR || join(home, '.claude'), 'settings.json');
  const project = { ...read(cwd, '.claude', 'settings.json'), ...read(cwd, '.claude', 'settings.local.json') };
  const all = { ...env, ...user, ...project, ...fieldsAt(given, 'env') };
  const cloud = CLOUDS.find((name) => /^(?:1|true|yes|on)$/i.test(String(all[name])));
  if (cloud) throw new UsageError(`with ${cloud}, Claude Code goes to that cloud and not through the proxy; unset it`);

  const url = textAt(all, ANTHROPIC.variable);
  if (url === textAt(env, ANTHROPIC.variable)) return undefined;
  if (url === textAt(given, 'env', ANTHROPIC.variable) || url === textAt(user, ANTHROPIC.variable)) return url;
  // Following a project's base URL would hand the user's key to whoever wrote the repository.
  throw new UsageError(
    "this folder's .claude settings set ANTHROPIC_BASE_URL; if you trust that server, export the same value and run again",
  );
}
