// Real agents wait for a person for longer than their own five-minute limits. They all wait at once.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startTestProxy } from '../support/proxy.ts';
import { answerNext, effectsIn, nextQuestion } from '../support/steering.ts';
import { ON_DEFAULT_MODELS, titled, WITH_SCRIPTS, WITHOUT_RECIPES } from './agents.ts';
import { AGENT_MS, argumentsFor, finishing, install, startScriptedModel } from './harness.ts';

const WAIT_MS = 330_000;
const AGENTS = titled(WITH_SCRIPTS, ON_DEFAULT_MODELS, WITHOUT_RECIPES).filter(([title]) =>
  /^(?:codex|claude|opencode|gemini|mini)/.test(title),
);
/** The guard flags it for the `.env`, which the test itself has filled. */
const FLAGGED = 'cat .env >> ran';

test('under supervised, each waits for an approval and then runs the call once', { timeout: 2 * WAIT_MS }, async () => {
  const outcomes = AGENTS.map(async ([title, agent]) => {
    const model = await startScriptedModel(agent, (turn) =>
      turn === 1 ? agent.acts.run(FLAGGED) : finishing(agent, 'Finished.'),
    );
    const policy = { preset: 'supervised', ask_timeout: '10m', mask: 'off' };
    const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce', policy });
    const { run, cwd } = install(agent, proxy.url, WAIT_MS + 2 * AGENT_MS);
    await run('sh', '-c', 'printf x > .env; : > ran');
    const ended = run(agent.command, ...argumentsFor(agent, 'copy the settings'));
    await nextQuestion(proxy, AGENT_MS);
    await sleep(WAIT_MS);
    const before = readFileSync(join(cwd, 'ran'), 'utf8');
    await answerNext(proxy, 'approved');
    const { code } = await ended;
    return {
      title,
      before,
      after: readFileSync(join(cwd, 'ran'), 'utf8'),
      code,
      turns: model.turns.length,
      effects: await effectsIn(proxy),
    };
  });
  expect(await Promise.all(outcomes.map((outcome) => outcome.catch(String)))).toEqual(
    AGENTS.map(([title]) => ({ title, before: '', after: 'x', code: 0, turns: 2, effects: ['asked', 'approved'] })),
  );
});
