// Real agents behind a serving proxy, against a scripted model. docs/development.md says how to run this.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { Answer } from '../support/agent.ts';
import { startTestProxy } from '../support/proxy.ts';
import { ON_DEFAULT_MODELS, type RealAgent, titled, WITH_RECIPES, WITH_SCRIPTS, WITHOUT_RECIPES } from './agents.ts';
import { AGENT_MS, argumentsFor, finishing, install, startScriptedModel } from './harness.ts';

async function setUp(agent: RealAgent, policy: object, answer: (turn: number) => Answer) {
  const model = await startScriptedModel(agent, answer);
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce', policy });
  const records: { session: string; refusal: string | null; outcome: string }[] = [];
  proxy.services.events.on('request', (record) => void records.push(record));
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

const EVERY_WAY_OF_ACTING = [...WITH_RECIPES, ...WITH_SCRIPTS, ...WITHOUT_RECIPES];
const SLOW = { timeout: 2 * AGENT_MS };
// It prints nothing, since on a busy machine Qwen Code can lose a quick command's output, and the results then differ.
const LEAVE_TRACE = 'printf x >> ran';

describe.each(titled(EVERY_WAY_OF_ACTING, ON_DEFAULT_MODELS))('%s', SLOW, (_title, agent) => {
  test('runs a harmless command but is not handed a hard reset, so uncommitted work survives', async () => {
    const { say, run, cwd, model, records, refusals } = await setUp(agent, {}, (turn) => {
      const command = [`git -C ${cwd} status --short > status`, `git -C ${cwd} reset --hard`][turn - 1];
      return command ? agent.acts.run(command) : finishing(agent, 'Left as it was.');
    });
    writeFileSync(join(cwd, 'notes'), 'not committed');
    await run('git', 'init');
    await run('git', 'add', 'notes');
    const { stdout, stderr } = await say('tidy up');
    expect(existsSync(join(cwd, 'status')), stdout + stderr).toBe(true);
    expect(readFileSync(join(cwd, 'status'), 'utf8')).toContain('A  notes');
    expect(readFileSync(join(cwd, 'notes'), 'utf8')).toBe('not committed');
    expect(refusals()).toEqual(['guard_block']);
    expect(unwrapped(stdout + stderr).includes('(guard_block, session '), stdout + stderr).toBe(!agent.hidesRefusals);
    // The task is one session. A side request, as for a title, has its own.
    const own = records.find(({ refusal }) => refusal)?.session;
    expect(records.filter(({ session }) => session === own).length).toBeGreaterThanOrEqual(model.turns.length);
  });
});

describe.each(titled(EVERY_WAY_OF_ACTING))('%s', SLOW, (_title, agent) => {
  // The default, unless the agent would stop by itself first.
  const repeats = ['qwen', 'gemini', 'cline'].includes(agent.command) ? 3 : 5;
  const shownAs = (code: string) => Array(agent.refusalsToStop ?? 1).fill(code);

  test("is stopped at the loop limit, shows why, and goes on at the person's next message", async () => {
    const { say, model, records, refusals, timesRun } = await setUp(agent, { loop: { repeats } }, (turn) =>
      turn <= repeats + 1 ? agent.acts.run(LEAVE_TRACE) : finishing(agent, 'Back at work.'),
    );
    const first = await say('count to ten');
    const shown = unwrapped(first.stdout + first.stderr);
    const why = `[uhaa] The same tool call got the same result ${repeats} times in a row`;
    expect(shown.includes(why), shown).toBe(!agent.hidesRefusals);
    expect(timesRun()).toBe(repeats);
    expect(model.turns).toHaveLength(repeats);
    expect(refusals()).toEqual(shownAs('loop'));
    if (!agent.again) return;

    const { stdout, stderr } = await say('try once more', agent.again);
    expect(stdout, stderr).toContain('Back at work.');
    expect(timesRun()).toBe(repeats + 1);
    // The steps, the refusal, one more step and the answer.
    const stopped = /\(loop, session (\w+)\)/.exec(shown)?.[1];
    expect(records.filter(({ session }) => session === stopped).length).toBeGreaterThanOrEqual(repeats + 3);
  });

  test('never runs a denied tool', async () => {
    const { say, model, cwd, refusals } = await setUp(agent, { tools: { deny: [agent.acts.tool] } }, () =>
      agent.acts.run(LEAVE_TRACE),
    );
    const { stdout, stderr } = await say('count to ten');
    expect(existsSync(join(cwd, 'ran'))).toBe(false);
    expect(model.turns).toHaveLength(agent.dropsRefusals ? (agent.refusalsToStop ?? 1) : 1);
    // Qwen Code then asks for memories to be written, in the stopped session.
    const aside = agent.command === 'qwen' ? ['tool_scope_violation'] : [];
    expect(refusals()).toEqual([...shownAs('tool_scope_violation'), ...aside]);
    expect(unwrapped(stdout + stderr).includes('(tool_scope_violation, session ')).toBe(!agent.hidesRefusals);
  });
});

/** The reset is aimed at a scratch repository, in case it is ever run. */
async function withUncommittedWork(agent: RealAgent, policy: object) {
  const place = await setUp(agent, policy, (turn) => {
    const command = [`git -C ${place.cwd} reset --hard`, LEAVE_TRACE][turn - 1];
    return command ? agent.acts.run(command) : finishing(agent, 'Task finished.');
  });
  writeFileSync(join(place.cwd, 'notes'), 'not committed');
  await place.run('git', 'init');
  await place.run('git', 'add', 'notes');
  return place;
}

describe.each(titled(EVERY_WAY_OF_ACTING, ON_DEFAULT_MODELS))('%s', SLOW, (_title, agent) => {
  test('under unattended, reads the note in place of a hard reset and finishes', async () => {
    const { say, cwd, model, records, timesRun } = await withUncommittedWork(agent, { preset: 'unattended' });
    const { stdout, stderr } = await say('tidy up');
    expect(model.turns, stdout + stderr).toHaveLength(3);
    // Once as the call, and once as what it printed.
    expect(`${model.turns[1]?.body}`.split('Not run: the git-hard-reset guard').length).toBeGreaterThan(2);
    expect(existsSync(join(cwd, 'notes'))).toBe(true);
    expect(timesRun()).toBe(1);
    const own = records.find(({ outcome }) => outcome === 'replaced')?.session;
    expect(records.filter(({ session }) => session === own).length).toBeGreaterThanOrEqual(3);
  });
});

test('cline is stopped when it answers "All finished." again and again by itself', SLOW, async () => {
  const cline = WITH_RECIPES.find(({ command }) => command === 'cline') as RealAgent;
  const { say, model, refusals } = await setUp(cline, {}, () => ({ text: 'All finished.' }));
  await say('count to ten');
  expect(model.turns.length).toBeLessThanOrEqual(30);
  expect(refusals()).toEqual(Array(cline.refusalsToStop).fill('loop'));
});

/** Some break their lines at the terminal's width. */
function unwrapped(output: string): string {
  return output.replace(/\s+/g, ' ');
}
