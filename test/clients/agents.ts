// Real agents, each in a scratch home with an empty environment, and with its own update checks and telemetry off.
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import type { ToolCall } from '../../src/policy/facts.ts';
import { type Answer, call } from '../support/agent.ts';
import { type CliResult, scratchHome } from '../support/cli.ts';
import { type Received, sendReply, startModelServer } from '../support/model-server.ts';
import { DIALECTS, scriptedReply } from '../support/wire.ts';

export const MODEL = 'tiny';
/** What each agent's own configuration holds for its own provider. */
export const OWN_KEY = 'key-of-its-own-provider';
/** How the side request begins in which Qwen Code writes up memories. It is the only one that offers a shell. */
export const QWEN_MEMORY = 'Managed memory has';
export const AGENTS_PATH = [process.env.UHAA_AGENTS, process.env.PATH].filter(Boolean).join(delimiter);
export const AGENT_MS = 120_000;

export interface RealAgent {
  readonly command: string;
  /** Its shell tool's name, and the argument that holds the command. */
  readonly shell: readonly [string, string];
  /** For one task with every tool approved, and what is added to go on with the last conversation. */
  readonly task: readonly string[];
  readonly again: readonly string[];
  readonly promptFlag?: string;
  readonly env?: Record<string, string>;
  /** Files under the home folder that make `url` its provider. */
  files(url: string): Record<string, unknown>;
}

const piProvider = (url: string) => ({
  providers: { p: { baseUrl: `${url}/v1`, api: 'openai-completions', apiKey: OWN_KEY, models: [{ id: MODEL }] } },
});

export const AGENTS: readonly RealAgent[] = [
  {
    command: 'opencode',
    shell: ['bash', 'command'],
    task: ['run'],
    again: ['--continue'],
    env: Object.fromEntries(
      ['AUTOUPDATE', 'MODELS_FETCH', 'DEFAULT_PLUGINS', 'LSP_DOWNLOAD'].map((name) => [
        `OPENCODE_DISABLE_${name}`,
        '1',
      ]),
    ),
    files: (url) => ({
      '.config/opencode/opencode.json': {
        $schema: 'https://opencode.ai/config.json',
        model: `p/${MODEL}`,
        enabled_providers: ['p'],
        share: 'disabled',
        provider: {
          p: {
            npm: '@ai-sdk/openai-compatible',
            options: { baseURL: `${url}/v1`, apiKey: OWN_KEY },
            models: { [MODEL]: {} },
          },
        },
      },
    }),
  },
  {
    command: 'codex',
    shell: ['exec_command', 'cmd'],
    task: ['exec', '--skip-git-repo-check', '--sandbox', 'danger-full-access'],
    again: ['resume', '--last'],
    env: { OWN_KEY },
    files: (url) => ({
      '.codex/config.toml': `model = "${MODEL}"
model_provider = "p"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }
[model_providers.p]
name = "p"
base_url = "${url}/v1"
env_key = "OWN_KEY"
`,
    }),
  },
  {
    command: 'pi',
    shell: ['bash', 'command'],
    task: ['--print'],
    again: ['--continue'],
    env: { PI_OFFLINE: '1', PI_SKIP_VERSION_CHECK: '1', PI_TELEMETRY: '0' },
    files: (url) => ({
      '.pi/agent/models.json': piProvider(url),
      '.pi/agent/settings.json': { defaultProvider: 'p', defaultModel: MODEL },
    }),
  },
  {
    command: 'qwen',
    shell: ['run_shell_command', 'command'],
    task: ['--yolo'],
    again: ['--continue'],
    env: { OWN_KEY },
    files: (url) => ({
      '.qwen/settings.json': {
        $version: 4,
        privacy: { usageStatisticsEnabled: false },
        general: { enableAutoUpdate: false },
        security: { auth: { selectedType: 'openai' } },
        model: { name: MODEL, baseUrl: `${url}/v1` },
        modelProviders: { openai: [{ id: MODEL, baseUrl: `${url}/v1`, envKey: 'OWN_KEY' }] },
      },
    }),
  },
  {
    command: 'claude',
    shell: ['Bash', 'command'],
    task: ['--allowedTools=Bash', '--print'],
    again: ['--continue'],
    env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' },
    files: (url) => ({
      '.claude.json': { hasCompletedOnboarding: true },
      '.claude/settings.json': {
        env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: OWN_KEY, ANTHROPIC_MODEL: MODEL },
      },
    }),
  },
  {
    command: 'omp',
    shell: ['bash', 'command'],
    task: ['--print'],
    again: ['--continue'],
    env: { PI_OFFLINE: '1' },
    files: (url) => ({
      '.omp/agent/models.yml': piProvider(url),
      '.omp/agent/config.yml': {
        modelRoles: { default: `p/${MODEL}` },
        startup: { checkUpdate: false },
        disabledProviders: ['ollama', 'llama.cpp', 'lm-studio', 'vllm', 'litellm'],
      },
    }),
  },
  {
    command: 'hermes',
    shell: ['terminal', 'command'],
    task: ['chat', '--quiet', '--yolo'],
    again: ['--continue'],
    promptFlag: '--query',
    env: { HERMES_DISABLE_LAZY_INSTALLS: '1', HERMES_SKIP_NODE_BOOTSTRAP: '1', TIRITH_ENABLED: 'false' },
    files: (url) => ({
      '.hermes/config.yaml': {
        model: { provider: 'custom', base_url: `${url}/v1`, api_key: OWN_KEY, default: MODEL, context_length: 64_000 },
        model_catalog: { enabled: false },
        security: { tirith_enabled: false },
      },
    }),
  },
];

export function argumentsFor({ task, promptFlag }: RealAgent, prompt: string, more: readonly string[] = []): string[] {
  return [...task, ...more, ...(promptFlag ? [promptFlag] : []), prompt];
}

export function shellCall({ shell: [name, key] }: RealAgent, command: string): ToolCall {
  return call(name, { [key]: command });
}

/** A home in which the agent's provider is `url`, and a folder for it to work in. */
export function install(agent: RealAgent, url: string) {
  const home = scratchHome();
  const cwd = join(home, 'work');
  mkdirSync(cwd);
  for (const [name, content] of Object.entries(agent.files(url))) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  const env = {
    PATH: AGENTS_PATH,
    HOME: home,
    SHELL: '/bin/bash',
    LANG: 'C.UTF-8',
    DO_NOT_TRACK: '1',
    npm_config_offline: 'true',
    AWS_EC2_METADATA_DISABLED: 'true',
    METADATA_SERVER_DETECTION: 'none',
    ...agent.env,
  };
  const run = (command: string, ...args: string[]) =>
    new Promise<CliResult>((resolve, reject) => {
      execFile(command, args, { cwd, env, timeout: AGENT_MS, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
        if (error?.code === 'ENOENT') reject(new Error(`${command} is on neither UHAA_AGENTS nor PATH`));
        resolve({ code: error ? Number(error.code ?? Number.NaN) : 0, stdout, stderr });
      }).stdin?.end();
    });
  return { home, cwd, env, run };
}

/** `answer` is for the turns of the task, numbered from 1. Side requests, for a title or a memory, get plain text. */
export async function startScriptedModel(agent: RealAgent, answer: (turn: number) => Answer) {
  const turns: Received[] = [];
  const server = await startModelServer((received, response) => {
    const dialect = DIALECTS.find(({ path }) => received.url.split('?')[0] === path);
    if (!dialect) return response.writeHead(404).end();
    const { model, stream = false, tools = [] } = JSON.parse(received.body.toString());
    const isTask = JSON.stringify(tools).includes(`"name":"${agent.shell[0]}"`) && !received.body.includes(QWEN_MEMORY);
    const script = isTask ? answer(turns.push(received)) : { text: 'Aside.' };
    const id = `reply-${server.received.length}`;
    return sendReply(response, scriptedReply(dialect.name, { id, model, stream, text: '', ...script }));
  });
  return { ...server, turns };
}
