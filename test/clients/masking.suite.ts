// Real agents read a `.env` of made-up secrets, change one line and write the whole file back.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DOTENV, GITHUB, PASSWORD } from '../credentials/made-up.ts';
import { call } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';
import { AIDER, ON_DEFAULT_MODELS, type RealAgent, WITH_SCRIPTS } from './agents.ts';
import { AGENT_MS, argumentsFor, install, startScriptedModel } from './harness.ts';

const named = (name: string) =>
  [...WITH_SCRIPTS, ...ON_DEFAULT_MODELS].find(({ command }) => command === name) as RealAgent;
const [claude, codex] = [named('claude'), named('codex')];

/** The file as the model saw it in this request, with one line changed. */
function edited(body: Buffer): string {
  const lines = String(body).match(/(?:LOG_LEVEL|GITHUB_TOKEN|DATABASE_URL)=[^\\"]+/g) ?? [];
  return `${[...new Set(lines)].join('\n').replace('=info', '=debug')}\n`;
}

test.each([
  {
    agent: claude,
    flags: ['--allowedTools=Read,Write', '--permission-mode=acceptEdits'],
    steps: [
      (file_path) => ({ calls: [call('Read', { file_path })] }),
      (file_path, content) => ({ calls: [call('Write', { file_path, content })] }),
    ],
  },
  {
    agent: codex,
    flags: [],
    steps: [() => codex.acts.run('cat .env'), (_file, content) => codex.acts.run(`cat > .env <<'END'\n${content}END`)],
  },
  {
    agent: { ...AIDER, acts: { ...AIDER.acts, offer: 'LOG_LEVEL=info' } },
    flags: ['--yes-always', '--no-git', '--edit-format=whole', '--file=.env'],
    steps: [(_file, content) => ({ text: `.env\n\`\`\`\n${content}\`\`\`\n` })],
  },
])(
  '$agent.command edits .env, and its model sees no secret',
  { timeout: AGENT_MS },
  async ({ agent, flags, steps }) => {
    const model = await startScriptedModel(
      agent,
      (turn) => steps[turn - 1]?.(file, edited(model.turns[turn - 1].body)) ?? { text: 'Done.' },
    );
    const { home, cwd, env } = install(agent, model.url);
    const file = join(cwd, '.env');
    writeFileSync(file, DOTENV);
    const options = { home: join(home, '.uhaa'), cwd, env };
    const { code, stdout, stderr } = await uhaa(
      ['run', '--', agent.command, ...argumentsFor(agent, 'log more', flags)],
      options,
    );
    expect([code, readFileSync(file, 'utf8')], stdout + stderr).toEqual([0, DOTENV.replace('=info', '=debug')]);

    const report = (await uhaa(['report'], options)).stdout;
    expect(report).toContain('2 credentials (github token: 1, password: 1)');
    const seen = model.received.map(({ body }) => String(body)).join() + report;
    expect([seen.includes(GITHUB), seen.includes(PASSWORD)]).toEqual([false, false]);
  },
);
