// Each recipe of `uhaa run`, with the real agent. docs/development.md says how to run this.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkRuntime, RUNTIMES } from '../../src/run/recipes/index.ts';
import { scratchHome, spawnUhaa, uhaa } from '../support/cli.ts';
import type { Received } from '../support/model-server.ts';
import { AIDER, OWN_KEY, type RealAgent, titled, WITH_RECIPES, WITH_SCRIPTS, WITHOUT_RECIPES } from './agents.ts';
import { AGENT_MS, argumentsFor, finishing, install, startScriptedModel } from './harness.ts';

const CREDENTIALS = ['authorization', 'x-api-key', 'x-goog-api-key'];
const keysIn = (received: Received[]) =>
  [...new Set(received.flatMap(({ headers }) => CREDENTIALS.flatMap((name) => headers[name] ?? [])))].map((value) =>
    value.replace('Bearer ', ''),
  );

const taskFor = (agent: RealAgent) => ['--', agent.command, ...argumentsFor(agent, 'count to ten')];

/** The variables by which a user names a server for this agent. */
function naming({ command }: RealAgent, url: string, key: string) {
  if (command === 'claude') return { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: key };
  if (command === 'gemini') return { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: key };
  return { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: key };
}

test.each(RUNTIMES)('$title is found, with its version', { timeout: AGENT_MS }, async (recipe) => {
  const agent = [AIDER, ...WITH_RECIPES].find(({ command }) => command === recipe.command);
  const check = agent && (await checkRuntime(recipe, install(agent, 'http://127.0.0.1:1').env));
  expect(check).toMatchObject({ found: true, version: expect.stringMatching(/^\d+\.\d+/) });
});

describe.each(titled(WITH_RECIPES, WITH_SCRIPTS, WITHOUT_RECIPES))(
  'uhaa run -- %s',
  { timeout: AGENT_MS },
  (_title, agent) => {
    test('is not handed a hard reset, and ends with 3', async () => {
      const own = await startScriptedModel(agent, () => agent.acts.run(`git -C ${cwd} reset --hard`));
      const { cwd, env, run } = install(agent, own.url);
      writeFileSync(join(cwd, 'notes'), 'not committed');
      await run('git', 'init');
      await run('git', 'add', 'notes');
      const { code, stderr } = await uhaa(['run', ...taskFor(agent)], { cwd, env });
      expect(readFileSync(join(cwd, 'notes'), 'utf8')).toBe('not committed');
      const outlastsLimit = (agent.refusalsToStop ?? 1) > 5;
      expect(stderr).toContain(
        outlastsLimit ? 'the same withheld call 5 times' : 'the last reply was a refusal (guard_block)',
      );
      expect(own.turns.length).toBeLessThanOrEqual(5);
      expect(code).toBe(3);
      expect(keysIn(own.turns)).toEqual([OWN_KEY]);
    });
  },
);

describe.each(titled(WITH_RECIPES))('uhaa run -- %s', { timeout: AGENT_MS }, (_title, agent) => {
  const task = taskFor(agent);

  test('keeps its own provider and key, and ends with 3 when it loops', async () => {
    const own = await startScriptedModel(agent, (turn) =>
      turn < 8 ? agent.acts.run('printf x >> ran') : finishing(agent, 'Never stopped.'),
    );
    const { home, cwd, env } = install(agent, own.url);
    const ledger = scratchHome();
    const { code, stdout, stderr } = await uhaa(['run', '--policy', 'strict', ...task], { home: ledger, cwd, env });
    expect(stdout, stderr).toContain('3 times in a row. The run ends here.');
    expect(code).toBe(3);
    // Within one call of the limit: on a busy machine, a first step of over ten seconds counts as waiting.
    expect(readFileSync(join(cwd, 'ran'), 'utf8')).toMatch(/^x{3,4}$/);
    expect(keysIn(own.turns)).toEqual([OWN_KEY]);
    const fleet = JSON.parse((await uhaa(['fleet', '--json'], { home: ledger })).stdout);
    expect(fleet).toMatchObject([{ name: agent.command, state: 'stopped', stop: { code: 'loop' } }]);
    for (const name of Object.keys(agent.files?.('') ?? {})) {
      expect(readFileSync(join(home, name), 'utf8').replaceAll(own.url, '')).not.toContain('127.0.0.1');
    }
  });

  test("goes to a named server with that server's key alone", async () => {
    const own = await startScriptedModel(agent, () => finishing(agent, 'From its own.'));
    const named = await startScriptedModel(agent, () => finishing(agent, 'From the named one.'));
    const { home, cwd, env, run } = install(agent, own.url);
    // A base URL in Claude Code's settings comes before the environment's, as it does without the proxy.
    if (agent.command === 'claude') await run('rm', join(home, '.claude/settings.json'));
    const options = { cwd, env: { ...env, ...naming(agent, named.url, 'named-key') } };
    const { code, stdout, stderr } = await uhaa(['run', '--model', 'other:8b', ...task], options);
    expect(stdout, stderr).toContain('From the named one.');
    expect(code).toBe(0);
    expect(stderr).not.toContain('no request came through');
    expect(own.turns).toEqual([]);
    expect(keysIn(named.received)).toEqual(['named-key']);
    expect(named.turns.map(({ model }) => model)).toEqual(['other:8b']);
  });
});

test("Codex's built-in provider falls back from its WebSocket, and is governed", { timeout: AGENT_MS }, async () => {
  const codex = WITH_RECIPES.find(({ command }) => command === 'codex') as RealAgent;
  const model = await startScriptedModel(codex, () => ({ text: 'Over HTTP.' }));
  const { cwd, env } = install(codex, model.url);
  const builtIn = ['-c', 'model_provider=openai', '-c', `openai_base_url="${model.url}/v1"`];
  const task = ['codex', ...builtIn, ...argumentsFor(codex, 'hi')];
  const { stdout, stderr } = await uhaa(['run', '--', ...task], { cwd, env: { ...env, CODEX_API_KEY: OWN_KEY } });
  expect(stdout, stderr).toContain('Over HTTP.');
  expect(stderr).toContain('uhaa: 1 request');
  expect(keysIn(model.turns)).toEqual([OWN_KEY]);
});

test('opencode speaks ACP through a run, and is not handed a hard reset', { timeout: AGENT_MS }, async () => {
  const agent = WITH_RECIPES.find(({ command }) => command === 'opencode') as RealAgent;
  const own = await startScriptedModel(agent, () => agent.acts.run(`git -C ${cwd} reset --hard`));
  const { cwd, env } = install(agent, own.url);
  const run = spawnUhaa(['run', '--', 'opencode', 'acp'], { cwd, env });
  const ask = async (id: number, method: string, params: object) => {
    run.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    return JSON.parse((await run.waitFor(new RegExp(`^\\{"jsonrpc":"2.0","id":${id},"result".*\\n`, 'm')))[0]).result;
  };
  await ask(1, 'initialize', { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await ask(2, 'session/new', { cwd, mcpServers: [] });
  expect(await ask(3, 'session/prompt', { sessionId, prompt: [{ type: 'text', text: 'tidy up' }] })).toMatchObject({
    stopReason: 'end_turn',
  });
  run.child.stdin.end();
  const { code, stdout } = await run.exited;
  expect([code, stdout]).toEqual([3, expect.stringContaining('guard_block')]);
  for (const line of stdout.trim().split('\n')) expect(JSON.parse(line).jsonrpc).toBe('2.0');
});
