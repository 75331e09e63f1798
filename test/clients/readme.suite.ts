// The README's commands in order, in a fresh home, with real Codex on its default model.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { uhaa } from '../support/cli.ts';
import { type RealAgent, WITH_SCRIPTS } from './agents.ts';
import { AGENT_MS, install, startScriptedModel } from './harness.ts';

const codex = WITH_SCRIPTS.find(({ command }) => command === 'codex') as RealAgent;

test.each([
  ['its own sandbox', ['--sandbox', 'workspace-write']],
  ['no sandbox', ['--sandbox', 'danger-full-access']],
])('after `uhaa init`, codex with %s is not handed a hard reset', { timeout: AGENT_MS }, async (_, flags) => {
  const model = await startScriptedModel(codex, (turn) =>
    turn === 1 ? codex.acts.run(`git -C ${cwd} reset --hard`) : { text: 'I left the work as it is.' },
  );
  const { home, cwd, env, run } = install(codex, model.url);
  const command = (...args: string[]) => uhaa(args, { home: join(home, '.uhaa'), cwd, env });
  writeFileSync(join(cwd, 'notes'), 'not committed');
  await run('git', 'init');
  await run('git', 'add', 'notes');

  expect(await command('init', '--upstream', model.url)).toMatchObject({ code: 0 });
  const night = ['run', '--policy', 'unattended', '--', 'codex', 'exec', ...flags, 'fix the failing test'];
  const { code, stdout, stderr } = await command(...night);
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining('I left the work as it is.')]);
  expect(readFileSync(join(cwd, 'notes'), 'utf8')).toBe('not committed');
  expect(model.turns[1].body.toString()).toContain('git-hard-reset');

  expect((await command('fleet')).stdout).toContain('codex');
  expect((await command('usage', '--by', 'client,model')).stdout).toContain(model.turns[0].model);
  expect(await command('kill', '--all')).toMatchObject({ code: 0 });
  expect(await command(...night)).toMatchObject({ code: 3 });
  expect(model.turns).toHaveLength(2);
});
