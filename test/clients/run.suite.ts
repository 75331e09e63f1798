// Each recipe of `uhaa run`, with the real agent. docs/clients.md says how to run this.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkRuntime, RUNTIMES } from '../../src/hosts/run/recipes/index.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import type { Received } from '../support/model-server.ts';
import {
  AGENT_MS,
  AGENTS,
  argumentsFor,
  install,
  OWN_KEY,
  type RealAgent,
  shellCall,
  startScriptedModel,
} from './agents.ts';

const credentialsIn = (received: Received[]) => [
  ...new Set(received.flatMap(({ headers }) => [headers.authorization ?? [], headers['x-api-key'] ?? []].flat())),
];

test.each(RUNTIMES)('$title is found, with its version', { timeout: AGENT_MS }, async (recipe) => {
  const agent = AGENTS.find(({ command }) => command === recipe.command);
  const check = agent && (await checkRuntime(recipe, install(agent, 'http://127.0.0.1:1').env));
  expect(check).toMatchObject({ found: true, version: expect.stringMatching(/^\d+\.\d+/) });
});

describe.each(AGENTS)('uhaa run -- $command', { timeout: AGENT_MS }, (agent) => {
  const task = ['--', agent.command, ...argumentsFor(agent, 'count')];
  const calling = (command: () => string) => (turn: number) =>
    turn < 8 ? { calls: [shellCall(agent, command())] } : { text: 'Never stopped.' };

  test('keeps its own provider and key, and ends with 3 when it loops', async () => {
    const own = await startScriptedModel(
      agent,
      calling(() => 'printf x >> ran'),
    );
    const { home, cwd, env } = install(agent, own.url);
    const ledger = scratchHome();
    const { code, stdout, stderr } = await uhaa(['run', '--policy', 'strict', ...task], { home: ledger, cwd, env });
    expect(stdout, stderr).toContain('3 times running. The run ends here.');
    expect(code).toBe(3);
    // Within one call of the limit: on a busy machine, a first step of over ten seconds counts as waiting.
    expect(readFileSync(join(cwd, 'ran'), 'utf8')).toMatch(/^x{3,4}$/);
    expect(credentialsIn(own.turns)).toEqual([`Bearer ${OWN_KEY}`]);
    const fleet = JSON.parse((await uhaa(['fleet', '--json'], { home: ledger })).stdout);
    expect(fleet).toMatchObject([{ name: agent.command, state: 'stopped', stop: { code: 'loop' } }]);
    for (const name of Object.keys(agent.files(''))) {
      expect(readFileSync(join(home, name), 'utf8').replaceAll(own.url, '')).not.toContain('127.0.0.1');
    }
  });

  test('ends with 3 after a withheld call', async () => {
    const own = await startScriptedModel(
      agent,
      calling(() => `git -C ${cwd} reset --hard`),
    );
    const { cwd, env, run } = install(agent, own.url);
    await run('git', 'init');
    const { code, stderr } = await uhaa(['run', ...task], { cwd, env });
    expect(stderr).toContain('the last reply was a refusal (guard_block)');
    expect(code).toBe(3);
  });

  test("goes to a named server with that server's key alone", async () => {
    const own = await startScriptedModel(agent, () => ({ text: 'From its own.' }));
    const named = await startScriptedModel(agent, () => ({ text: 'From the named one.' }));
    const { home, cwd, env, run } = install(agent, own.url);
    const isClaude = agent.command === 'claude';
    // A base URL in Claude Code's settings comes before the environment's, as it does without the proxy.
    if (isClaude) await run('rm', join(home, '.claude/settings.json'));
    const variables = isClaude
      ? { ANTHROPIC_BASE_URL: named.url, ANTHROPIC_AUTH_TOKEN: 'named-key' }
      : { OPENAI_BASE_URL: `${named.url}/v1`, OPENAI_API_KEY: 'named-key' };
    const options = { cwd, env: { ...env, ...variables } };
    const { code, stdout, stderr } = await uhaa(['run', '--model', 'other:8b', ...task], options);
    expect(stdout, stderr).toContain('From the named one.');
    expect(code).toBe(0);
    expect(stderr).not.toContain('no request came through');
    expect(own.turns).toEqual([]);
    expect(credentialsIn(named.received)).toEqual(['Bearer named-key']);
    expect(named.turns.map(({ body }) => JSON.parse(body.toString()).model)).toEqual(['other:8b']);
  });
});

test("Codex's built-in provider falls back from its WebSocket, and is governed", { timeout: AGENT_MS }, async () => {
  const codex = AGENTS.find(({ command }) => command === 'codex') as RealAgent;
  const model = await startScriptedModel(codex, () => ({ text: 'Over HTTP.' }));
  const { cwd, env } = install(codex, model.url);
  const builtIn = ['-c', 'model_provider=openai', '-c', `openai_base_url="${model.url}/v1"`];
  const task = ['codex', ...builtIn, ...argumentsFor(codex, 'hi')];
  const { stdout, stderr } = await uhaa(['run', '--', ...task], { cwd, env: { ...env, CODEX_API_KEY: OWN_KEY } });
  expect(stdout, stderr).toContain('Over HTTP.');
  expect(stderr).toContain('uhaa: 1 request');
  expect(credentialsIn(model.turns)).toEqual([`Bearer ${OWN_KEY}`]);
});
