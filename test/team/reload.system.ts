import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, it, onTestFinished } from 'vitest';
import { start } from '../../src/server/start.ts';
import { answering } from '../support/agent.ts';
import { scratchHome } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { answerOf, bearer, HELLO } from './support.ts';

const CLIENT = 'clients: [{name: a, key_env: A}]';

async function serving(text: string) {
  const model = await startModelServer(answering(() => ({})));
  const home = scratchHome();
  const save = (more: string) =>
    writeFileSync(join(home, 'config.yaml'), `mode: enforce\nport: 0\nupstream: ${model.url}\n${more}`);
  save(text);
  const { url, close } = await start({ env: { UHAA_HOME: home, A: 'a' } }, pino({ enabled: false }));
  onTestFinished(close);
  const configuration = async () => (await (await fetch(`${url}/_uhaa/health`)).json()).configuration;
  const ask = (name: string, headers = {}) => answerOf(url, headers, { ...HELLO, model: name });
  return { save, configuration, ask };
}

it.each([
  ['a mistyped key', 'polcy: none', 'polcy is not a setting'],
  ['a change that needs a restart', 'retention: 90d', 'need a restart: retention.'],
])('a save with %s changes nothing until it is mended', async (_, fault, cause) => {
  const { save, configuration, ask } = await serving(`${CLIENT}\npolicy: {models: {allow: [tiny]}}`);
  save(`policy: {models: {allow: [big]}}\n${fault}`);
  await expect.poll(configuration).toEqual({ state: 'not_applied', detail: expect.stringContaining(cause) });
  const answers = [await ask('tiny'), await ask('tiny', bearer('a')), await ask('big', bearer('a'))];
  expect(answers).toEqual([401, 200, 'model_not_allowed']);

  save('policy: {models: {allow: [big]}}');
  await expect.poll(configuration).toMatchObject({ state: 'ok' });
  expect([await ask('tiny'), await ask('big')]).toEqual(['model_not_allowed', 200]);
});

it.each([
  ['policy:\n  models:\n    allow:\n      # - tiny', 'model_not_allowed'],
  ['clients:\n  # - {name: a, key_env: A}', 401],
])('%j admits nothing, after a save as after a restart', async (blank, answer) => {
  const reloaded = await serving(`${CLIENT}\npolicy: {models: {allow: [tiny]}}`);
  reloaded.save(blank);
  await expect.poll(() => reloaded.ask('tiny', bearer('a'))).toBe(answer);
  const restarted = await serving(blank);
  expect([await reloaded.ask('tiny'), await restarted.ask('tiny')]).toEqual([answer, answer]);
});
