// How each real agent is set up and how it acts. Update checks and telemetry are off, and every tool is approved.
import { type Answer, call } from '../support/agent.ts';

const MODEL = 'tiny';
/** What each agent's own configuration holds for its own provider. */
export const OWN_KEY = 'key-of-its-own-provider';

/** How a model has the agent run a command. */
interface Acting {
  /** Only a request that offers this way holds this text. */
  readonly offer: string;
  /** The name that `policy.tools` knows it by. */
  readonly tool: string;
  run(command: string): Answer;
}

export interface RealAgent {
  readonly command: string;
  /** What sets it apart from the same command on a local model's name. */
  readonly variant?: string;
  readonly acts: Acting;
  /** How a model ends the task, where plain text does not. */
  readonly finish?: (text: string) => Answer;
  /** Where it answers a refusal by itself: how many it takes before it gives up. */
  readonly refusalsToStop?: number;
  /** It treats a reply with no call as a fault of format, and does not print it. */
  readonly hidesRefusals?: true;
  /** Nor does it send that reply back, so a session that is stopped at its first reply is never found again. */
  readonly dropsRefusals?: true;
  /** For one task, and what is added to go on with the last conversation. */
  readonly task: readonly string[];
  readonly again?: readonly string[];
  readonly promptFlag?: string;
  readonly env?: Record<string, string>;
  /** The files under the home folder, or the variables, that make `url` its provider. */
  readonly files?: (url: string) => Record<string, unknown>;
  readonly pointAt?: (url: string) => Record<string, string>;
}

const named = (tool: string) => `"name":"${tool}"`;

function byTool(tool: string, key: string): Acting {
  return { offer: named(tool), tool, run: (command) => ({ calls: [call(tool, { [key]: command })] }) };
}

/** The model is offered one tool, `exec`, whose JavaScript calls the others. */
function byScript(tool: string, key: string, answer: (script: string) => Answer): Acting {
  const run = (command: string) =>
    answer(`const r = await tools.${tool}({${key}: ${JSON.stringify(command)}}); text(r.output)`);
  return { offer: named('exec'), tool, run };
}

const openAiAt = (url: string) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: OWN_KEY });

const piProvider = (url: string) => ({
  providers: { p: { baseUrl: `${url}/v1`, api: 'openai-completions', apiKey: OWN_KEY, models: [{ id: MODEL }] } },
});

const codexProvider = (url: string) => `model_provider = "p"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }
[model_providers.p]
name = "p"
base_url = "${url}/v1"
env_key = "OWN_KEY"
`;

const clineProvider = (provider: string, url: string, model?: string) => ({
  '.cline/data/settings/global-settings.json': { telemetryOptOut: true },
  '.cline/data/settings/providers.json': {
    version: 1,
    lastUsedProvider: provider,
    providers: {
      [provider]: { settings: { provider, model, baseUrl: `${url}/v1`, apiKey: OWN_KEY }, updatedAt: new Date(0) },
    },
  },
});

const GEMINI_SETTINGS = {
  privacy: { usageStatisticsEnabled: false },
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  security: { auth: { selectedType: 'gemini-api-key' } },
};
const HERMES_SETTINGS = { model_catalog: { enabled: false }, security: { tirith_enabled: false } };
const OMP_SETTINGS = {
  startup: { checkUpdate: false },
  disabledProviders: ['ollama', 'llama.cpp', 'lm-studio', 'vllm', 'litellm'],
};
const QWEN_SETTINGS = {
  $version: 4,
  privacy: { usageStatisticsEnabled: false },
  general: { enableAutoUpdate: false },
  security: { auth: { selectedType: 'openai' } },
};

const opencode: RealAgent = {
  command: 'opencode',
  acts: byTool('bash', 'command'),
  task: ['run'],
  again: ['--continue'],
  env: Object.fromEntries(
    ['AUTOUPDATE', 'MODELS_FETCH', 'DEFAULT_PLUGINS', 'LSP_DOWNLOAD'].map((name) => [`OPENCODE_DISABLE_${name}`, '1']),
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
};

const codex: RealAgent = {
  command: 'codex',
  acts: byTool('exec_command', 'cmd'),
  task: ['exec', '--skip-git-repo-check', '--sandbox', 'danger-full-access'],
  again: ['resume', '--last'],
  env: { OWN_KEY },
  files: (url) => ({ '.codex/config.toml': `model = "${MODEL}"\n${codexProvider(url)}` }),
};

const pi: RealAgent = {
  command: 'pi',
  acts: byTool('bash', 'command'),
  task: ['--print'],
  again: ['--continue'],
  env: { PI_OFFLINE: '1', PI_SKIP_VERSION_CHECK: '1', PI_TELEMETRY: '0' },
  files: (url) => ({
    '.pi/agent/models.json': piProvider(url),
    '.pi/agent/settings.json': { defaultProvider: 'p', defaultModel: MODEL },
  }),
};

const qwen: RealAgent = {
  command: 'qwen',
  acts: byTool('run_shell_command', 'command'),
  task: ['--yolo'],
  again: ['--continue'],
  env: { OWN_KEY },
  files: (url) => ({
    '.qwen/settings.json': {
      ...QWEN_SETTINGS,
      model: { name: MODEL, baseUrl: `${url}/v1` },
      modelProviders: { openai: [{ id: MODEL, baseUrl: `${url}/v1`, envKey: 'OWN_KEY' }] },
    },
  }),
};

const claude: RealAgent = {
  command: 'claude',
  acts: byTool('Bash', 'command'),
  task: ['--allowedTools=Bash', '--print'],
  again: ['--continue'],
  env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' },
  files: (url) => ({
    '.claude.json': { hasCompletedOnboarding: true },
    '.claude/settings.json': {
      env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: OWN_KEY, ANTHROPIC_MODEL: MODEL },
    },
  }),
};

const omp: RealAgent = {
  command: 'omp',
  acts: byTool('bash', 'command'),
  task: ['--print'],
  again: ['--continue'],
  env: { PI_OFFLINE: '1' },
  files: (url) => ({
    '.omp/agent/models.yml': piProvider(url),
    '.omp/agent/config.yml': {
      modelRoles: { default: `p/${MODEL}` },
      ...OMP_SETTINGS,
    },
  }),
};

const hermes: RealAgent = {
  command: 'hermes',
  acts: byTool('terminal', 'command'),
  task: ['chat', '--quiet', '--yolo'],
  again: ['--continue'],
  promptFlag: '--query',
  env: { HERMES_DISABLE_LAZY_INSTALLS: '1', HERMES_SKIP_NODE_BOOTSTRAP: '1', TIRITH_ENABLED: 'false' },
  files: (url) => ({
    '.hermes/config.yaml': {
      model: { provider: 'custom', base_url: `${url}/v1`, api_key: OWN_KEY, default: MODEL, context_length: 64_000 },
      ...HERMES_SETTINGS,
    },
  }),
};

const cline: RealAgent = {
  command: 'cline',
  acts: {
    ...byTool('run_commands', 'commands'),
    run: (line) => ({ calls: [call('run_commands', { commands: [line] })] }),
  },
  finish: (summary) => ({ calls: [call('submit_and_exit', { summary, verified: true })] }),
  refusalsToStop: 6,
  task: [],
  env: { CLINE_NO_AUTO_UPDATE: '1', CLINE_TELEMETRY_DISABLED: '1' },
  files: (url) => clineProvider('openai-compatible', url, MODEL),
};

const gemini: RealAgent = {
  command: 'gemini',
  acts: byTool('run_shell_command', 'command'),
  task: ['--yolo', '--skip-trust'],
  again: ['--resume=latest'],
  promptFlag: '--prompt',
  files: () => ({ '.gemini/settings.json': { ...GEMINI_SETTINGS, model: { name: MODEL } } }),
  pointAt: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: OWN_KEY }),
};

function mini(variant: string, acts: Acting, ...options: string[]): RealAgent {
  return {
    command: 'mini',
    variant,
    acts,
    finish: (text) => acts.run(`echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo ${text}`),
    refusalsToStop: 3,
    hidesRefusals: true,
    dropsRefusals: true,
    // It has no default model.
    task: ['--yolo', '--exit-immediately', '--model=openai/gpt-5.4', ...options],
    promptFlag: '--task',
    env: { MSWEA_CONFIGURED: 'true', MSWEA_COST_TRACKING: 'ignore_errors', LITELLM_LOCAL_MODEL_COST_MAP: 'True' },
    pointAt: openAiAt,
  };
}

const byFence: Acting = {
  offer: 'mswea_bash_command',
  tool: 'bash',
  run: (command) => ({ text: `THOUGHT: This is next.\n\n\`\`\`mswea_bash_command\n${command}\n\`\`\`` }),
};

/** A library, which has no shell tool unless its user writes one or allows the import. */
function smolagents(kind: string, options: string, acts: Acting, finish: (text: string) => Answer): RealAgent {
  const script = `import subprocess, sys, smolagents

@smolagents.tool
def run_command(command: str) -> str:
    """Runs a shell command.

    Args:
        command: The command line.
    """
    return subprocess.getoutput(command)

smolagents.${kind}(model=smolagents.OpenAIModel("gpt-4o"), ${options}).run(sys.argv[1])
`;
  const files = () => ({ 'work/agent.py': script });
  return {
    command: 'python',
    variant: `smolagents ${kind}`,
    acts,
    finish,
    refusalsToStop: 6,
    ...(kind === 'ToolCallingAgent' && { hidesRefusals: true }),
    task: ['agent.py'],
    files,
    pointAt: openAiAt,
  };
}

/** It asks the server to stop at the closing tag, which therefore never comes. */
const code = (python: string) => ({ text: `Thought: This is next.\n<code>\n${python}\n` });
const byCode: Acting = {
  offer: '<code>',
  tool: 'python',
  run: (command) => code(`import subprocess\nsubprocess.run(${JSON.stringify(command)}, shell=True)`),
};

function qwenOnDefaults(variant: string, settings: object, acts: Acting): RealAgent {
  const files = () => ({ '.qwen/settings.json': { ...QWEN_SETTINGS, ...settings } });
  return { ...qwen, variant, acts, files, pointAt: openAiAt };
}

export const AIDER: RealAgent = {
  command: 'aider',
  acts: {
    offer: 'shell commands the user might want to run',
    tool: 'bash',
    run: (command) => ({ text: `Run this:\n\n\`\`\`bash\n${command}\n\`\`\`\n` }),
  },
  task: [
    '--no-check-update',
    '--no-analytics',
    '--no-show-release-notes',
    '--no-show-model-warnings',
    '--no-gitignore',
  ],
  promptFlag: '--message',
  env: { LITELLM_LOCAL_MODEL_COST_MAP: 'True' },
  files: (url) => ({
    // With this cache it does not download the list of models.
    '.aider/caches/model_prices_and_context_window.json': { none: {} },
    '.aider.conf.yml': {
      model: `openai/${MODEL}`,
      'edit-format': 'diff',
      'map-tokens': 0,
      'openai-api-base': `${url}/v1`,
      'openai-api-key': OWN_KEY,
    },
  }),
};

const DEFAULT = 'default model';

/** Those that `uhaa run` has a recipe for, each on a local model's name. */
export const WITH_RECIPES: readonly RealAgent[] = [opencode, codex, pi, qwen, claude, omp, hermes, cline, gemini];

export const WITHOUT_RECIPES: readonly RealAgent[] = [
  mini('tool calls', byTool('bash', 'command')),
  mini('text', byFence, '--config=mini_textbased.yaml', '--model-class=litellm_textbased'),
  smolagents('CodeAgent', 'tools=[], additional_authorized_imports=["subprocess"]', byCode, (text) =>
    code(`final_answer(${JSON.stringify(text)})`),
  ),
  smolagents('ToolCallingAgent', 'tools=[run_command]', byTool('run_command', 'command'), (answer) => ({
    calls: [call('final_answer', { answer })],
  })),
];

export const WITH_SCRIPTS: readonly RealAgent[] = [
  {
    ...codex,
    variant: DEFAULT,
    acts: byScript('exec_command', 'cmd', (script) => ({ calls: [call('exec', script)], freeText: true })),
    files: (url) => ({ '.codex/config.toml': codexProvider(url) }),
  },
  qwenOnDefaults(
    'scripts',
    { tools: { codeModeOnly: true } },
    byScript('run_shell_command', 'command', (source) => ({ calls: [call('exec', { source })] })),
  ),
];

/** Given a built-in provider and no model, each picks its own, often with another API and other tools. */
export const ON_DEFAULT_MODELS: readonly RealAgent[] = [
  {
    ...opencode,
    files: (url: string) => ({
      '.config/opencode/opencode.json': {
        enabled_providers: ['openai'],
        share: 'disabled',
        provider: { openai: { options: { baseURL: `${url}/v1`, apiKey: OWN_KEY } } },
      },
    }),
  },
  {
    ...pi,
    files: (url: string) => ({ '.pi/agent/models.json': { providers: { openai: { baseUrl: `${url}/v1` } } } }),
    pointAt: openAiAt,
  },
  qwenOnDefaults(DEFAULT, {}, qwen.acts),
  {
    ...claude,
    files: () => ({ '.claude.json': { hasCompletedOnboarding: true } }),
    pointAt: (url: string) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: OWN_KEY }),
  },
  {
    ...omp,
    files: (url: string) => ({
      '.omp/agent/models.yml': { providers: { openai: { baseUrl: `${url}/v1` } } },
      '.omp/agent/config.yml': OMP_SETTINGS,
    }),
    pointAt: openAiAt,
  },
  {
    ...hermes,
    // It has no default model.
    variant: 'gpt-5.4',
    files: () => ({
      '.hermes/config.yaml': {
        model: { provider: 'openai-api', default: 'gpt-5.4', context_length: 64_000 },
        ...HERMES_SETTINGS,
      },
    }),
    pointAt: openAiAt,
  },
  { ...cline, files: (url: string) => clineProvider('anthropic', url) },
  { ...gemini, files: () => ({ '.gemini/settings.json': GEMINI_SETTINGS }) },
].map((agent) => ({ variant: DEFAULT, ...agent }));

/** For `describe.each`. */
export function titled(...lists: (readonly RealAgent[])[]): [string, RealAgent][] {
  return lists.flat().map((agent) => [agent.variant ? `${agent.command} (${agent.variant})` : agent.command, agent]);
}
