import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { scratchHome, uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { startUnitares } from '../support/unitares.ts';

const listing = (...ids: string[]) =>
  startModelServer((_, response) => response.end(JSON.stringify({ data: ids.map((id) => ({ id })) })));

async function check(config: object, env = {}, home = scratchHome()) {
  writeFileSync(join(home, 'config.yaml'), JSON.stringify(config));
  const { code, stdout } = await uhaa(['check', '--json'], { home, env });
  const failures = JSON.parse(stdout).filter(({ ok }) => !ok);
  expect(code).toBe(failures.length > 0 ? 1 : 0);
  return failures.map(({ subject, detail, fix = '' }) => `${subject}: ${detail} ${fix}`);
}

describe('uhaa check RUNTIME', () => {
  it('says whether the agent is installed, and which version', async () => {
    const bin = scratchHome();
    writeFileSync(join(bin, 'codex'), '#!/bin/sh\necho codex-cli 9.8.7\n', { mode: 0o755 });
    const env = { PATH: bin };
    expect(await uhaa(['check', 'Codex'], { env })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('9.8.7'),
    });
    expect(await uhaa(['check', 'pi'], { env })).toMatchObject({ code: 1, stdout: expect.stringContaining('PATH') });
    expect(await uhaa(['check', 'vim'], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('opencode'),
    });
  });
});

describe('uhaa check', () => {
  it('takes the --upstream that the proxy is served with', async () => {
    const model = await listing('tiny');
    const result = await uhaa(['check', '--upstream', model.url], {
      env: { UNITARES_PROXY_UPSTREAM: `${model.url}/other` },
    });
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining('serves tiny') });
    expect(model.received.map(({ url }) => url)).toEqual(['/v1/models']);
  });

  it('passes a sound set-up, names the models, and creates no identity and no file', async () => {
    const [model, unitares, home] = [await listing('tiny:latest', '\x1b[2Jevil'), await startUnitares(), scratchHome()];
    onTestFinished(() => unitares.stop());
    const { code, stdout } = await uhaa(['check'], {
      home,
      env: { UNITARES_PROXY_UPSTREAM: model.url, UNITARES_MCP_URL: unitares.url },
    });
    expect(code).toBe(0);
    expect(stdout).toMatch(/ok +upstream +.* serves tiny:latest/);
    expect(stdout).not.toContain('\x1b');
    expect([unitares.identities, readdirSync(home)]).toEqual([[], []]);
  });

  it('gives each faulty upstream its own fix', async () => {
    const [down, sound] = [await listing(), await listing('tiny')];
    await down.close();
    const answering = async (status: number) =>
      (await startModelServer((_, response) => response.writeHead(status).end())).url;
    const upstreams = [
      { name: 'down', url: down.url },
      { name: 'locked', url: await answering(401), key_env: 'KEY' },
      { name: 'lost', url: await answering(404) },
      { name: 'lacking', url: sound.url, models: ['tiny', 'huge'] },
      { name: 'silent', url: (await startModelServer(() => {})).url },
      { name: 'sound', url: sound.url, models: ['TINY:latest'] },
    ];
    expect(await check({ upstreams }, { KEY: 'a-wrong-key' })).toEqual([
      expect.stringMatching(/^upstream down: .*cannot be reached.*Start it/),
      expect.stringMatching(/^upstream locked: .*refuses its key.*key_env/),
      expect.stringMatching(/^upstream lost: .*404.*path/),
      expect.stringMatching(/^upstream lacking: .*does not list huge/),
      expect.stringMatching(/^upstream silent: .*no answer/),
    ]);
  });

  it('tries an installed Hermes hook', async () => {
    const [model, home, env] = [await listing('tiny'), scratchHome(), { HERMES_HOME: scratchHome() }];
    await uhaa(['hook', 'hermes', 'install'], { home, env });
    rmSync(join(home, 'hermes'), { recursive: true });
    expect(await check({ upstream: model.url }, env, home)).toEqual([
      expect.stringMatching(/^hermes command: .* is gone .*hook hermes install/),
    ]);
  });

  it('names a bad setting, a refused token and a corrupt ledger', async () => {
    expect(await check({ mdoe: 'enforce' })).toEqual([expect.stringMatching(/^configuration: .*mdoe.*mode/)]);
    const [model, unitares, home] = [await listing('tiny'), await startUnitares({ token: 'right' }), scratchHome()];
    onTestFinished(() => unitares.stop());
    writeFileSync(join(home, 'ledger.db'), 'not a database '.repeat(100));
    expect(await check({ upstream: model.url, unitares: { url: unitares.url } }, {}, home)).toEqual([
      expect.stringMatching(/^UNITARES: .*UNITARES_BEARER/),
      expect.stringMatching(/^ledger: .*ledger\.db/),
    ]);
  });
});
