// aider takes one message at a time and asks before each command, so it does not fit the other agents' scenarios.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { uhaa } from '../support/cli.ts';
import { AIDER, OWN_KEY } from './agents.ts';
import { AGENT_MS, argumentsFor, install, startScriptedModel } from './harness.ts';

const RESET = AIDER.acts.run('git reset --hard');

/** A repository with uncommitted work, and a user who answers yes to everything. */
async function withUncommittedWork(answer) {
  const model = await startScriptedModel(AIDER, () => answer);
  const { cwd, env, run } = install(AIDER, model.url);
  writeFileSync(join(cwd, 'notes'), 'not committed');
  await run('git', 'init');
  await run('git', 'add', 'notes');
  const task = (...more) => ['--', 'aider', ...argumentsFor(AIDER, 'tidy up', more)];
  return {
    model,
    cwd,
    read: (name) => readFileSync(join(cwd, name), 'utf8'),
    start: (flags, more = []) => uhaa(['run', ...flags, ...task(...more)], { cwd, env, input: 'y\n'.repeat(5) }),
  };
}

describe('uhaa run -- aider', { timeout: AGENT_MS }, () => {
  test('runs a harmless block, and keeps its own provider and key', async () => {
    const { model, start, read } = await withUncommittedWork(AIDER.acts.run('printf x > ran'));
    const { code, stderr } = await start([]);
    expect(code, stderr).toBe(0);
    expect(read('ran')).toBe('x');
    expect(model.turns.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${OWN_KEY}`]);
  });

  test.each([
    ['ollama_chat', 'OLLAMA_API_BASE', ''],
    ['ollama', 'OLLAMA_API_BASE', ''],
    ['anthropic', 'ANTHROPIC_API_BASE', ''],
    ['openai', 'OPENAI_API_BASE', '/v1'],
    ['deepseek', 'DEEPSEEK_API_BASE', '/v1'],
    ['gemini', 'GEMINI_API_BASE', '/v1beta'],
  ])('is not handed a hard reset by the %s server in its .env file', async (provider, variable, path) => {
    const { model, cwd, start, read } = await withUncommittedWork(RESET);
    writeFileSync(join(cwd, '.env'), `${variable}=${model.url}${path}\n${provider.toUpperCase()}_API_KEY=k\n`);
    const { code, stdout, stderr } = await start([], ['--model', `${provider}/tiny`]);
    expect(read('notes')).toBe('not committed');
    expect(stderr, stdout).toContain('the last reply was a refusal (guard_block)');
    expect(code).toBe(3);
  });

  test('under unattended, on a named server, is handed a note in place of a hard reset', async () => {
    const named = await startScriptedModel(AIDER, () => RESET);
    const { start, read } = await withUncommittedWork({});
    const { stdout, stderr } = await start(
      ['--policy', 'unattended', '--upstream', named.url, '--model', 'other:8b'],
      ['--openai-api-base='],
    );
    expect(stdout, stderr).toContain('git-hard-reset');
    expect(read('notes')).toBe('not committed');
    expect(named.turns.map(({ model }) => model)).toEqual(['other:8b']);
  });
});
