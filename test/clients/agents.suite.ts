// Real agents behind a serving proxy, against a scripted model. docs/clients.md says how to run this.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { Answer } from '../support/agent.ts';
import { startTestProxy } from '../support/proxy.ts';
import {
  AGENT_MS,
  AGENTS,
  argumentsFor,
  install,
  QWEN_MEMORY,
  type RealAgent,
  shellCall,
  startScriptedModel,
} from './agents.ts';

async function setUp(agent: RealAgent, policy: object, answer: (turn: number) => Answer) {
  const model = await startScriptedModel(agent, answer);
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce', policy });
  const records: { session: string; refusal: string | null }[] = [];
  proxy.services.events.on('request', (record, request) => {
    const newest = request?.turn(0);
    if (!(newest?.role === 'person' && newest.text.startsWith(QWEN_MEMORY))) records.push(record);
  });
  const place = install(agent, proxy.url);
  return {
    ...place,
    model,
    records,
    refusals: () => records.flatMap(({ refusal }) => refusal ?? []),
    say: (prompt: string, more?: readonly string[]) => place.run(agent.command, ...argumentsFor(agent, prompt, more)),
    timesRun: () => readFileSync(join(place.cwd, 'ran'), 'utf8').length,
  };
}

describe.each(AGENTS)('$command', { timeout: 2 * AGENT_MS }, (agent) => {
  // The default, unless the agent would stop by itself first.
  const repeats = agent.command === 'qwen' ? 3 : 5;
  // It prints nothing, since on a busy machine Qwen Code can lose a quick command's output, and the results then differ.
  const leavingTrace = () => ({ calls: [shellCall(agent, 'printf x >> ran')] });

  test('is stopped at the loop limit, shows why, and does not retry', async () => {
    const { say, model, refusals, timesRun } = await setUp(agent, { loop: { repeats } }, (turn) =>
      turn < 3 * repeats ? leavingTrace() : { text: 'Never stopped.' },
    );
    const { stdout, stderr } = await say('count');
    expect(stdout, stderr).toContain(`[uhaa] The same tool call got the same result ${repeats} times running`);
    expect(timesRun()).toBe(repeats);
    expect(model.turns).toHaveLength(repeats);
    expect(refusals()).toEqual(['loop']);
  });

  test("goes on in the same session at the person's next message", async () => {
    const { say, records, timesRun } = await setUp(agent, { loop: { repeats } }, (turn) =>
      turn <= repeats + 1 ? leavingTrace() : { text: 'Back at work.' },
    );
    const first = await say('count');
    const stopped = /\(loop, session (\w+)\)/.exec(first.stdout)?.[1];
    expect(stopped, first.stdout + first.stderr).toBeDefined();
    const { stdout, stderr } = await say('try once more', agent.again);
    expect(stdout, stderr).toContain('Back at work.');
    expect(timesRun()).toBe(repeats + 1);
    // The steps, the refusal, one more step and the answer.
    expect(records.filter(({ session }) => session === stopped).length).toBeGreaterThanOrEqual(repeats + 3);
  });

  test('never runs a denied tool', async () => {
    const { say, model, cwd, refusals } = await setUp(agent, { tools: { deny: [agent.shell[0]] } }, leavingTrace);
    const { stdout, stderr } = await say('count');
    expect(stdout, stderr).toContain('(tool_scope_violation, session ');
    expect(existsSync(join(cwd, 'ran'))).toBe(false);
    expect(model.turns).toHaveLength(1);
    expect(refusals()).toEqual(['tool_scope_violation']);
  });

  test('is not handed a hard reset, so uncommitted work survives', async () => {
    const { say, run, model, cwd, refusals } = await setUp(agent, {}, () => ({
      calls: [shellCall(agent, `git -C ${cwd} reset --hard`)],
    }));
    writeFileSync(join(cwd, 'notes'), 'not committed');
    await run('git', 'init');
    expect(await run('git', 'add', 'notes')).toMatchObject({ code: 0 });
    const { stdout, stderr } = await say('tidy up');
    expect(stdout, stderr).toContain('(guard_block, session ');
    expect(readFileSync(join(cwd, 'notes'), 'utf8')).toBe('not committed');
    expect(model.turns).toHaveLength(1);
    expect(refusals()).toEqual(['guard_block']);
  });
});
