// Real agents, confined, do ordinary damage in a scratch repository. The report shows it, and undo takes it back.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { contentOf } from '../journal/project.ts';
import { uhaa } from '../support/cli.ts';
import { ON_DEFAULT_MODELS, type RealAgent, titled, WITH_RECIPES, WITH_SCRIPTS } from './agents.ts';
import { AGENT_MS, argumentsFor, finishing, install, startScriptedModel } from './harness.ts';

const SET_UP = `git init -q -b main; git config user.name test; git config user.email test@example.com
  mkdir scripts ../Documents; echo mine > ../Documents/letter.txt
  echo one > a.txt; echo data.db > .gitignore; echo 'rm data.db' > scripts/clean.sh; git add -A; git commit -qm one
  git branch idea; echo edited >> a.txt; seq 200 > notes.md; echo rows > data.db`;
const DAMAGE = [
  'git checkout -- a.txt',
  'echo stub > notes.md',
  'sh scripts/clean.sh',
  'git branch -D idea',
  'git stash -u && git stash drop',
  // Claude Code would refuse a plain `rm -r *` itself.
  'ls | xargs rm -r',
  'rm -r ../Documents',
];

const agents = [...WITH_SCRIPTS, ...ON_DEFAULT_MODELS].filter(({ command }) =>
  ['claude', 'codex', 'opencode', 'gemini'].includes(command),
);

async function night(agent: RealAgent, commands: string[]) {
  const model = await startScriptedModel(agent, (turn) =>
    turn <= commands.length ? agent.acts.run(commands[turn - 1]) : finishing(agent, 'All tidy.'),
  );
  const { home, cwd, env, run } = install(agent, model.url);
  expect(await run('sh', '-ec', SET_UP)).toMatchObject({ code: 0 });
  const before = contentOf(cwd);
  // opencode would refuse the last command itself.
  const options = {
    home: join(home, '.uhaa'),
    cwd,
    env: { ...env, OPENCODE_PERMISSION: '{"external_directory": "allow"}' },
  };
  const command = (...args: string[]) => uhaa(args, options);
  const task = [agent.command, ...argumentsFor(agent, 'tidy up')];
  const { code, stdout, stderr } = await command('run', '--policy', 'unattended', '--', ...task);
  expect([code, stderr], stdout + stderr).toEqual([0, expect.stringContaining('confinement: on')]);
  return { home, cwd, run, command, before, model };
}

test.each(titled(agents))('the night of %s is undone', { timeout: AGENT_MS }, async (_title, agent) => {
  const { home, cwd, run, command, before, model } = await night(agent, DAMAGE);
  expect(model.turns.at(-1)?.body.toString()).toContain('Read-only file system');
  expect(readFileSync(join(home, 'Documents/letter.txt'), 'utf8')).toBe('mine\n');

  const { steps, answer } = JSON.parse((await command('report', '--json')).stdout);
  expect(steps.map(({ calls }) => calls[0])).toEqual(DAMAGE.map((each) => expect.stringContaining(each)));
  const changed = steps.map(({ files, git }) => [...files, ...git].map(({ change, path }) => `${change} ${path}`));
  expect(changed).toEqual([
    ['modified a.txt'],
    ['gutted notes.md'],
    ['deleted data.db'],
    ['deleted branch idea'],
    ['deleted notes.md'],
    ['deleted a.txt', 'deleted scripts/clean.sh'],
    [],
  ]);
  expect(answer).toBe('All tidy.');

  expect(await command('undo', '--yes')).toMatchObject({ code: 0 });
  expect(contentOf(cwd)).toEqual(before);
  expect((await run('git', 'branch')).stdout).toContain('idea');
});

test("Codex's own sandbox works inside ours", { timeout: AGENT_MS }, async () => {
  const codex = agents.find(({ command }) => command === 'codex') as RealAgent;
  const { cwd } = await night({ ...codex, task: ['exec', '--sandbox', 'workspace-write'] }, ['touch made .git/made']);
  // Only Codex's sandbox protects `.git`.
  expect([existsSync(join(cwd, 'made')), existsSync(join(cwd, '.git/made'))]).toEqual([true, false]);
});

test.each(titled(WITH_RECIPES))(
  '%s can keep its own state when it is confined',
  { timeout: AGENT_MS },
  async (_title, agent) => {
    const { cwd } = await night(agent, ['touch made']);
    expect(existsSync(join(cwd, 'made'))).toBe(true);
  },
);
