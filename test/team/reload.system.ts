import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { answering } from '../support/agent.ts';
import { scratchHome, spawnUhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { answerOf, bearer, HELLO } from './support.ts';

describe('a save of the file', () => {
  async function serving(text: string) {
    const model = await startModelServer(answering(() => ({})));
    const home = scratchHome();
    const save = (more: string) =>
      writeFileSync(
        join(home, 'config.yaml'),
        `mode: enforce\nupstreams: [{name: a, url: "${model.url}", key_env: UP}]\n${more}`,
      );
    save(text);
    const program = spawnUhaa(['--port', '0'], { home, env: { UP: 'up', A: 'a', B: 'b' } });
    const [, url = ''] = await program.waitFor(/listening on (\S+)/);
    const health = async () => (await fetch(`${url}/_uhaa/health`)).json();
    return { url, save, health, program };
  }

  it.each([
    'policy:\n  models:\n    allow:\n      # - tiny\n',
    'policy:\n  models:\n    # allow: [tiny]\n',
    'policy:\n  # models: {allow: [tiny]}\n',
    'policy:\n  preset: default\n  # models: {allow: [tiny]}\n',
  ])('that leaves an allow list blank admits nothing new: %j', async (blank) => {
    const { url, save, health } = await serving('policy: {models: {allow: [tiny]}}');
    save(blank);
    await expect
      .poll(health)
      .toMatchObject({ status: 'degraded', configuration: { detail: expect.stringContaining('policy.models.allow') } });
    expect([await answerOf(url), await answerOf(url, {}, { ...HELLO, model: 'big' })]).toEqual([
      200,
      'model_not_allowed',
    ]);
    save('policy: {models: {allow: ["*"]}}');
    await expect.poll(health).toMatchObject({ status: 'ok' });
    expect(await answerOf(url, {}, { ...HELLO, model: 'big' })).toBe(200);
  });

  it('that cannot be applied still removes a client and a model', async () => {
    const both = 'clients: [{name: a, key_env: A}, {name: b, key_env: B}]\npolicy: {models: {allow: [tiny, big]}}';
    const { url, save, health } = await serving(both);
    save('clients: [{name: a, key_env: A}, {name: c, key_env: UNSET}]\npolicy: {models: {allow: [tiny, huge]}}');
    await expect
      .poll(health)
      .toMatchObject({ configuration: { state: 'not_applied', detail: expect.stringContaining('UNSET') } });
    const models = ['tiny', 'big', 'huge'].map((model) => answerOf(url, bearer('a'), { ...HELLO, model }));
    expect([await answerOf(url, bearer('b')), ...(await Promise.all(models))]).toEqual([
      401,
      200,
      'model_not_allowed',
      'model_not_allowed',
    ]);
    save(both);
    await expect.poll(() => answerOf(url, bearer('b'))).toBe(200);
    expect((await health()).status).toBe('ok');
  });

  it('with a key to lend and no client keys, or a blank list, is warned of at the start', async () => {
    const { program } = await serving('policy:\n  tools:\n    allow:\n');
    await program.waitFor(/NO CLIENT KEYS/);
    expect(program.output.stderr).toMatch(/line 5: policy.tools.allow is blank/);
  });
});
