// Plans only: nothing listens, so no hosted address is ever called.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseEnv } from 'node:util';
import { describe, expect, it } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { makePlan } from '../../src/run/plan.ts';
import { checkRuntime, recipeFor } from '../../src/run/recipes/index.ts';
import { invocationOf } from '../../src/run/recipes/launchers.ts';
import type { Recipe } from '../../src/run/recipes/recipe.ts';
import { scratchHome } from '../support/cli.ts';

interface Given {
  env?: Record<string, string>;
  /** Under the home folder, which has `work` as the working directory and `bin` as the PATH. */
  files?: Record<string, string>;
  config?: object;
  model?: string;
}

const OWN = 'https://own.example/v1';
const saying = (text: string) => `#!/bin/sh\necho '${text}'`;

function homeWith(files: Record<string, string>) {
  const home = scratchHome();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), content, { mode: 0o700 });
  }
  return home;
}

async function planOf([command = '', ...args]: string[], { env: given, files = {}, config = {}, model }: Given = {}) {
  const home = homeWith(files);
  const env = { HOME: home, PATH: join(home, 'bin'), ...given };
  const settings = await loadSettings({ env, config, forRun: true });
  let ports = 0;
  const order = { command, args, env, cwd: join(home, 'work'), name: 'test', model };
  const plan = await makePlan(order, settings, async () => `http://port${++ports}`);
  const servers = plan.routes.map(({ upstreams }) =>
    upstreams.map(({ url, key, trusted }) => `${url} ${key ?? (trusted === false ? 'none' : 'own')}`).join(),
  );
  return { ...plan, servers, told: JSON.stringify([plan.args, plan.env, [...plan.files.values()]]) };
}

describe('a command with no recipe', () => {
  it("keeps each family's own provider when nothing is set", async () => {
    const { servers, env } = await planOf(['script'], { env: { OPENAI_API_KEY: 'k', OPENAI_BASE_URL: ' ' } });
    expect(servers).toEqual([
      'https://api.openai.com/v1 own',
      'https://api.anthropic.com/v1 own',
      'http://localhost:11434 own',
    ]);
    expect(env).toEqual({
      OPENAI_BASE_URL: 'http://port1/v1',
      ANTHROPIC_BASE_URL: 'http://port2',
      OLLAMA_HOST: 'http://port3',
    });
  });

  it("shows a configured upstream only the credentials of that provider's family", async () => {
    const { servers, env } = await planOf(['script'], { config: { upstream: 'https://api.openai.com' } });
    expect(servers.map((server) => server.split(' ')[1])).toEqual(['own', 'none', 'none']);
    expect([env.OPENAI_API_KEY, env.ANTHROPIC_AUTH_TOKEN]).toEqual([undefined, 'uhaa-run']);
  });

  it.each([
    ['0.0.0.0', 'http://127.0.0.1:11434'],
    [':8000', 'http://127.0.0.1:8000'],
    ['box.example:80', 'http://box.example'],
    ['https://box.example/', 'https://box.example'],
  ])('reads OLLAMA_HOST=%s as Ollama does', async (OLLAMA_HOST, url) => {
    expect((await planOf(['script'], { env: { OLLAMA_HOST } })).servers[2]).toBe(`${url} own`);
  });

  it("stops rather than send the key of a .env file's server to OpenAI", async () => {
    const files = { 'work/.env': `export OPENAI_BASE_URL="${OWN}"\r\n` };
    await expect(planOf(['script'], { files })).rejects.toThrow('export OPENAI_BASE_URL');
    expect((await planOf(['claude'], { files })).env).not.toHaveProperty('OPENAI_BASE_URL');
  });

  it("reads mini-swe-agent's own .env file too", async () => {
    const env = { XDG_CONFIG_HOME: homeWith({ 'mini-swe-agent/.env': `OPENAI_API_BASE='${OWN}'` }) };
    await expect(planOf(['mini'], { env })).rejects.toThrow('mini-swe-agent/.env sets OPENAI_API_BASE');
    expect((await planOf(['script'], { env })).servers[0]).toBe('https://api.openai.com/v1 own');
  });

  it('stops rather than send the key of the server in OPENAI_API_BASE to OpenAI', async () => {
    for (const given of [{ env: { OPENAI_API_BASE: OWN } }, { files: { 'work/.env': `OPENAI_API_BASE=${OWN}` } }]) {
      await expect(planOf(['script'], given)).rejects.toThrow(/OPENAI_API_BASE.*export OPENAI_BASE_URL/);
    }
    const { env } = await planOf(['script'], { env: { OPENAI_API_BASE: OWN, OPENAI_BASE_URL: OWN } });
    expect(env).toMatchObject({ OPENAI_API_BASE: 'http://port1/v1', OPENAI_BASE_URL: 'http://port1/v1' });
  });

  it.each([
    [{}, '127.0.0.1'],
    [{ no_proxy: '.corp.example' }, '.corp.example,127.0.0.1'],
    [{ NO_PROXY: '*' }, '*'],
  ])('keeps its requests from a web proxy, given %j', async (given, hosts) => {
    const { env } = await planOf(['script'], { env: { http_proxy: 'http://web.example:3128', ...given } });
    expect(env).toMatchObject({ NO_PROXY: hosts, no_proxy: hosts });
  });

  it('does not quote a bad base URL', async () => {
    const planning = planOf(['script'], { env: { OPENAI_BASE_URL: 'https://me:hush@own.example' } });
    await expect(planning).rejects.toThrow(/^the base URL of OPENAI_BASE_URL must be [a-z ]+URL[a-z ]+$/);
  });
});

/** Cline's file, in which the first of these providers was used last. */
function clineWith(providers: Record<string, object>) {
  const entries = Object.entries(providers).map(([id, settings]) => [id, { settings }] as const);
  const saved = { lastUsedProvider: entries[0]?.[0], providers: Object.fromEntries(entries) };
  return { '.cline/data/settings/providers.json': JSON.stringify(saved) };
}

const SET_UP: Record<string, Record<string, string>> = {
  cline: clineWith({ 'openai-compatible': { baseUrl: OWN, model: 'm' } }),
  codex: { '.codex/config.toml': `model_provider = "p"\n[model_providers.p]\nbase_url = "${OWN}" # mine` },
  hermes: { '.hermes/config.yaml': `model: {provider: custom, base_url: "${OWN}", default: m}` },
  omp: {
    '.omp/agent/models.yml': `providers: {p: {baseUrl: "${OWN}"}}`,
    '.omp/agent/config.yml': 'modelRoles: {default: p/m}',
  },
  opencode: { 'bin/opencode': saying(`{"model":"p/m","provider":{"p":{"options":{"baseURL":"${OWN}"}}}}`) },
  pi: {
    '.pi/agent/models.json': `\uFEFF{\r\n\t// mine\r\n\t"providers": {"p": {"baseUrl": "${OWN}",},},\r\n}`,
    '.pi/agent/settings.json': '{"defaultProvider": "p", "defaultModel": "m"}',
  },
  qwen: { '.qwen/settings.json': `{"model":{"name":"m"},"modelProviders":{"openai":[{"id":"m","baseUrl":"${OWN}"}]}}` },
};

describe.each(Object.entries(SET_UP))('the recipe for %s', (command, files) => {
  it('keeps the provider that its own files name', async () => {
    const { servers, told } = await planOf([command], { files });
    expect(servers[0]).toBe(`${OWN} own`);
    expect(told).toContain('http://port1/v1');
    expect(told).not.toContain('own.example');
  });

  it("gives a named server that server's key alone, and keeps the port's secret off the command line", async () => {
    const env = { OPENAI_BASE_URL: 'https://named.example/v1', OPENAI_API_KEY: 'named-key' };
    const { servers, routes, args, told } = await planOf([command], { files, env });
    expect(servers[0]).toBe('https://named.example/v1 named-key');
    expect(told).toContain(routes[0]?.secret);
    expect(args.join()).not.toContain(routes[0]?.secret);
    // A dry run prints what the agent is told.
    expect(told).not.toContain('named-key');
  });

  it('gives a configured upstream no credentials', async () => {
    const given = { files, env: { OPENAI_API_KEY: 'k' }, config: { upstream: 'http://box:1' } };
    expect(new Set((await planOf([command], given)).servers)).toEqual(new Set(['http://box:1 none']));
  });

  it('stops and says why where it cannot tell the provider', async () => {
    await expect(planOf([command], { files: { [`bin/${command}`]: saying('{}') } })).rejects.toThrow('--upstream');
  });
});

describe('Codex', () => {
  it.each([
    ['Logged in using ChatGPT', 'https://chatgpt.com/backend-api/codex own'],
    ['Logged in using an API key', 'https://api.openai.com/v1 own'],
  ])('goes where its login belongs: %s', async (status, server) => {
    expect((await planOf(['codex'], { files: { 'bin/codex': saying(status) } })).servers[0]).toBe(server);
  });

  it("follows the user's overrides, and keeps them ahead of ours and of the prompt", async () => {
    const own = ['-c', 'model_provider=q', '-c', `model_providers.q.base_url="${OWN}"`];
    const { args, servers } = await planOf(['codex', ...own, 'exec', '--', '-c']);
    expect(servers[0]).toBe(`${OWN} own`);
    expect(args.slice(0, 7)).toEqual(['exec', ...own, '-c', 'model_providers.q.base_url="http://port1/v1"']);
    expect(args.slice(-2)).toEqual(['--', '-c']);
  });

  it('names a broken file without quoting it', async () => {
    const planning = planOf(['codex'], { files: { '.codex/config.toml': 'token = hush' } });
    await expect(planning).rejects.toThrow(/config\.toml cannot be read \(bad syntax\); correct it and run again$/);
  });
});

describe("an agent's settings", () => {
  it.each(['{"env": {"A": "hush"}', 'env: {A: hush}'])('are not guessed at when they hold %s', async (text) => {
    const planning = planOf(['claude'], { files: { '.claude/settings.json': text } });
    await expect(planning).rejects.toThrow(/settings\.json cannot be read \(bad syntax\); correct it and run again$/);
  });

  it('may be empty', async () => {
    const { servers } = await planOf(['claude'], { files: { '.claude/settings.json': '' } });
    expect(servers[0]).toBe('https://api.anthropic.com/v1 own');
  });

  it('in a .env file may have a value of several lines', async () => {
    const files = { 'work/.env': `NOTE="as in\nOPENAI_BASE_URL=${OWN}\n"\n` };
    expect((await planOf(['script'], { files })).servers[0]).toBe('https://api.openai.com/v1 own');
  });
});

describe('a launcher', () => {
  it.each([
    ['npx codex', 'codex'],
    ['/usr/bin/npx -y @openai/codex@latest exec', 'codex'],
    ['npx --registry https://r.example -p @anthropic-ai/claude-code@2 claude -p hi', 'claude'],
    ['npx --package=@google/gemini-cli -- gemini', 'gemini'],
    ['npm --silent exec --yes -- opencode-ai@1.19.5 run', 'opencode'],
    ['bunx --bun @oh-my-pi/pi-coding-agent@18', 'omp'],
    ['bun x @earendil-works/pi-coding-agent', 'pi'],
    ['pnpm --package @qwen-code/qwen-code dlx qwen', 'qwen'],
    ['yarn dlx -q cline@^3', 'cline'],
    ['uvx --python 3.12 --from hermes-agent[anthropic] hermes chat', 'hermes'],
    ['uv tool run hermes-agent==0.19.0', 'hermes'],
    ['pipx run --spec hermes-agent hermes', 'hermes'],
    ['node_modules/@openai/codex/bin/codex.js', 'codex'],
    ['uvx --from aider-chat aider', 'aider'],
    ['uvx aider-chat@latest', 'aider'],
    ['python3.12 -m aider', 'aider'],
    ['npx tsx codex', undefined],
    ['npx -p @openai/codex other', undefined],
    ['npm install codex', undefined],
    ['python codex.py', undefined],
    ['npx', undefined],
  ])('as in `%s` has the recipe for %s', (line, command) => {
    const [program = '', ...args] = line.split(' ');
    expect(recipeFor(invocationOf(program, args).agent)?.command).toBe(command);
  });

  it.each([
    ['npx -y claude -p hi', 'npx -y claude --settings FILE -p hi'],
    ['npm exec -- claude -p hi', 'npm exec -- claude --settings FILE -p hi'],
    ['npm exec claude --yes hi -- -p', 'npm exec claude --yes -- --settings FILE hi -p'],
    ['npm exec claude', 'npm exec claude -- --settings FILE'],
  ])("in `%s` leaves the recipe's options to the agent", async (line, started) => {
    const [command = '', ...rest] = line.split(' ');
    const { args, files } = await planOf([command, ...rest]);
    expect([command, ...args].join(' ')).toBe(started.replace('FILE', [...files.keys()].join()));
  });

  it('is how the agent is asked for its login', async () => {
    const npx = '#!/bin/sh\n[ "$*" = "-y @openai/codex login status" ] && echo Logged in using ChatGPT';
    const { servers } = await planOf(['npx', '-y', '@openai/codex', 'exec'], { files: { 'bin/npx': npx } });
    expect(servers[0]).toBe('https://chatgpt.com/backend-api/codex own');
  });
});

describe('aider', () => {
  it.each<[string, string[], Given]>([
    ['its option', ['--openai-api-base', OWN], {}],
    ['the environment', [], { env: { OPENAI_API_BASE: OWN } }],
    ['its YAML file', [], { files: { '.aider.conf.yml': `openai-api-base: ${OWN}` } }],
    ['a .env file', [], { files: { 'work/.env': `OLLAMA_API_BASE="${OWN}" # mine` } }],
    ['its --env-file', ['--env-file=keys'], { files: { 'work/keys': `OPENROUTER_API_BASE=${OWN}` } }],
  ])('keeps the server that %s names', async (_where, options, given) => {
    const { servers, args, files } = await planOf(['aider', ...options], given);
    const port = servers.indexOf(`${OWN} own`) + 1;
    expect(args).toEqual(['--env-file', ...files.keys()]);
    const variables = Object.values(parseEnv([...files.values()].join()));
    expect(variables).toContain(`http://port${port}/v1`);
    expect(variables).not.toContain(OWN);
  });

  it("keeps the rest of the user's --env-file", async () => {
    const { files } = await planOf(['aider', '--env-file', 'keys'], { files: { 'work/keys': 'XAI_API_KEY=k' } });
    expect(parseEnv([...files.values()].join())).toMatchObject({ XAI_API_KEY: 'k' });
  });

  it("gives a configured upstream no provider's credentials, and a model name that LiteLLM takes", async () => {
    const { servers, args } = await planOf(['aider'], { config: { upstream: 'http://box:1' }, model: 'qwen3:8b' });
    expect(new Set(servers)).toEqual(new Set(['http://box:1 none']));
    expect(args.slice(-2)).toEqual(['--model', 'openai/qwen3:8b']);
  });

  it.each([
    ['--model=bedrock/m', 'provider "bedrock"'],
    [`--set-env=OLLAMA_API_BASE=${OWN}`, 'export it instead'],
  ])('does not start with %s', async (option, message) => {
    await expect(planOf(['aider', option])).rejects.toThrow(message);
  });
});

describe('Hermes', () => {
  const files = { ...SET_UP.hermes, '.hermes/plugins/uhaa/proxy.json': '{}' };

  it('has its plugin report to the run', async () => {
    expect((await planOf(['hermes'], { files })).env).toMatchObject({ UNITARES_PROXY_HOST: 'port1' });
  });

  it.each(['CUSTOM_BASE_URL', 'UNITARES_PROXY_PORT'])('does not start if its .env would override %s', async (name) => {
    const given = { files: { ...files, '.hermes/.env': `${name}=1\n` } };
    await expect(planOf(['hermes'], given)).rejects.toThrow(`sets ${name}`);
  });
});

describe('Claude Code', () => {
  const settings = JSON.stringify({ env: { ANTHROPIC_BASE_URL: OWN } });

  it("keeps the server that the user's settings name, and the rest of --settings", async () => {
    const given = {
      files: { '.claude/settings.json': settings },
      env: { ANTHROPIC_BASE_URL: 'https://other.example' },
    };
    const { servers, args, files } = await planOf(['claude', '--settings={"theme":"dark"}', '-p'], given);
    expect(servers[0]).toBe(`${OWN} own`);
    expect(args).toEqual(['--settings', ...files.keys(), '-p']);
    expect(JSON.parse([...files.values()].join())).toEqual({
      theme: 'dark',
      env: { ANTHROPIC_BASE_URL: 'http://port1/v1', CLAUDE_CODE_GATEWAY_HINT_HEADERS: '1' },
    });
  });

  it("follows neither a repository's server nor a cloud's protocol", async () => {
    await expect(planOf(['claude'], { files: { 'work/.claude/settings.json': settings } })).rejects.toThrow('trust');
    for (const cloud of ['BEDROCK', 'MANTLE', 'ANTHROPIC_AWS', 'ANTHROPIC_GOOGLE_CLOUD']) {
      await expect(planOf(['claude'], { env: { [`CLAUDE_CODE_USE_${cloud}`]: '1' } })).rejects.toThrow(cloud);
    }
  });
});

describe('Cline', () => {
  const files = clineWith({ anthropic: { apiKey: 'first-key' }, groq: { apiKey: 'second-key', model: 'm' } });

  it.each([
    [[], 'https://api.anthropic.com/v1 own', 'first-key', 'second-key'],
    [['-P', 'groq'], 'https://api.groq.com/openai/v1 own', 'second-key', 'first-key'],
  ])('is left one provider and its key, given %j', async (options, server, kept, dropped) => {
    const { servers, told } = await planOf(['cline', ...options], { files });
    expect(servers[0]).toBe(server);
    expect(told).toContain(kept);
    expect(told).not.toContain(dropped);
  });

  it('keeps the server that its catalogue gives a provider', async () => {
    const catalogue = JSON.stringify({ providers: { anthropic: { provider: { baseUrl: OWN } } } });
    const given = { files: { ...files, '.cline/data/settings/models.json': catalogue } };
    expect((await planOf(['cline'], given)).servers[0]).toBe(`${OWN} own`);
  });

  it.each([
    ['openai-codex', { baseUrl: OWN, auth: { refreshToken: 't' } }],
    ['bedrock', { baseUrl: OWN, aws: { region: 'r' } }],
  ])('does not follow the sign-in of %s', async (id, settings) => {
    await expect(planOf(['cline'], { files: clineWith({ [id]: settings }) })).rejects.toThrow('signs in');
  });

  it.each(['--data-dir=d', '--zen', '--acp'])('does not start with %s', async (option) => {
    await expect(planOf(['cline', option], { files })).rejects.toThrow('bypass the proxy');
  });
});

describe('Gemini CLI', () => {
  const signingIn = (selectedType: string) => JSON.stringify({ security: { auth: { selectedType } } });

  it.each([
    [{}, 'https://generativelanguage.googleapis.com/v1beta own', undefined],
    [{ env: { GOOGLE_GEMINI_BASE_URL: 'https://own.example' } }, 'https://own.example own', undefined],
    [{ config: { upstream: 'http://box:1' } }, 'http://box:1 none', 'uhaa-run'],
  ])('given %j, goes to %s', async (given, server, standIn) => {
    const { servers, env } = await planOf(['gemini'], given);
    expect(servers[0]).toBe(server);
    expect([env.GOOGLE_GEMINI_BASE_URL, env.GEMINI_API_KEY]).toEqual(['http://port1', standIn]);
  });

  it.each<[Given, string]>([
    [{ files: { '.gemini/settings.json': signingIn('oauth-personal') } }, 'signs in by "oauth-personal"'],
    [{ files: { 'work/.gemini/settings.json': signingIn('vertex-ai') } }, 'signs in by "vertex-ai"'],
    [{ env: { GOOGLE_GENAI_USE_VERTEXAI: 'true' } }, 'signs in by GOOGLE_GENAI_USE_VERTEXAI'],
    [{ files: { '.gemini/.env': `GOOGLE_GEMINI_BASE_URL=${OWN}` } }, 'export it'],
  ])('does not start given %j', async (given, message) => {
    await expect(planOf(['gemini'], given)).rejects.toThrow(message);
  });
});

it('tells whether a runtime is installed, and which version', async () => {
  const env = { PATH: join(homeWith({ 'bin/claude': saying('2.0.1 (Claude Code)') }), 'bin') };
  const checks = ['claude-code', '/opt/bin/codex'].map((name) => checkRuntime(recipeFor(name) as Recipe, env));
  expect(await Promise.all(checks)).toMatchObject([
    { runtime: 'claude', found: true, version: '2.0.1' },
    { runtime: 'codex', found: false, version: null },
  ]);
});

it.each([
  ['timeout -k 10 8h codex exec hi', 'timeout -k 10 8h codex'],
  ['nohup nice -n 5 npx -y @openai/codex exec hi', 'nohup nice -n 5 npx -y @openai/codex'],
])('finds the agent behind a wrapper, as in `%s`', (line, lead) => {
  const [command, ...rest] = line.split(' ');
  const { program, agent, args } = invocationOf(command, rest);
  expect([program.join(' '), recipeFor(agent)?.command, args]).toEqual([lead, 'codex', ['exec', 'hi']]);
});
