import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { beforeAll, describe, expect, it } from 'vitest';
import { scratchMachine, terminalCall } from '../hermes/machine.ts';
import { newPlace, newUser, run } from '../store/postgres-place.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { expectControlsToHold, expectStoresToStayApart } from './controls.ts';
import { expectFormat4Upgrade, expectUpgrade } from './ledger.ts';
import { buildRelease, RELEASES, ROOT } from './releases.ts';

/** The Hermes hook of these releases cannot follow a change of policy once the package is upgraded. */
const DEAF_HOOKS = RELEASES.slice(0, 3);

const mainIn = (folder: string) => join(folder, 'dist/cli/main.js');

/** Replaces the package in a folder, as `npm install --global` does. */
function installPackage(from: string, folder: string) {
  rmSync(folder, { recursive: true, force: true });
  for (const part of ['package.json', 'bin', 'dist']) cpSync(join(from, part), join(folder, part), { recursive: true });
  symlinkSync(join(from, 'node_modules'), join(folder, 'node_modules'));
}

describe.each(RELEASES)('after an upgrade from %s', { timeout: 180_000 }, (commit) => {
  let release: string;
  beforeAll(() => {
    release = buildRelease(commit);
    return () => rmSync(release, { recursive: true });
  }, 300_000);

  it('its SQLite ledger opens whole, and its stops, grants and spend hold', () =>
    expectUpgrade(mainIn(release), { home: scratchHome() }));

  it('its PostgreSQL ledger opens whole, and its stops, grants and spend hold', async () =>
    expectUpgrade(mainIn(release), { ...(await newPlace()), home: scratchHome() }));

  it('the Hermes hook that it installed still guards, says if it is out of date, and can be removed', async () => {
    const machine = scratchMachine();
    const { env } = machine;
    const folder = machine.path('package');
    installPackage(release, folder);
    await uhaa(['hook', 'hermes', 'install', '--fail-closed'], { main: mainIn(folder), env });
    installPackage(ROOT, folder);

    const actions = () =>
      ['git reset --hard', 'npm publish', 'ls'].map((command) => machine.answer(terminalCall(command)).action);
    expect(actions()).toEqual(['block', undefined, undefined]);
    const [status, oldScript] = [await machine.hook('status'), readFileSync(machine.script(), 'utf8')];
    machine.write('uhaa/config.yaml', 'policy: {preset: strict, guards: {git-hard-reset: false}}\n');
    const isFollowed = !DEAF_HOOKS.includes(commit);
    expect(actions()).toEqual(isFollowed ? [undefined, 'block', undefined] : ['block', undefined, undefined]);

    // Nonsense is blocked only if today's program finds the old hook's settings, which fail closed.
    const run = [join(folder, 'bin/uhaa.js'), 'hook', 'hermes', 'run'];
    expect(JSON.parse(execFileSync(process.execPath, run, { env, input: '?', encoding: 'utf8' })).action).toBe('block');

    await machine.hook('install');
    expect(actions()).toEqual([undefined, 'block', undefined]);

    const script = machine.script();
    expect(status).toMatchObject(
      readFileSync(script, 'utf8') === oldScript
        ? { code: 0 }
        : { code: 1, stdout: expect.stringMatching(/another version.*hermes install/) },
    );
    expect(await machine.hook('uninstall')).toMatchObject({ code: 0 });
    expect(existsSync(script)).toBe(false);
    expect(machine.read('hermes/config.yaml')).not.toContain('uhaa-hook');
  });

  if (commit.startsWith('d85aa027')) {
    it.each([
      ['SQLite', async () => ({})],
      ['PostgreSQL', newPlace],
    ])('its usage is kept and its one-call grants end, on %s', async (_, placeOf) =>
      expectFormat4Upgrade(mainIn(release), { ...(await placeOf()), home: scratchHome() }),
    );
  }

  // The tests below are of the controls file, as its last release wrote it.
  if (!commit.startsWith('503f1bc')) return;

  it('its keys, emergency stop and kills hold on SQLite', () => {
    const home = scratchHome();
    return expectControlsToHold(mainIn(release), { home }, async () => {
      const lock = new Database(join(home, 'ledger.db'));
      lock.exec('BEGIN IMMEDIATE');
      return () => {
        lock.exec('ROLLBACK');
        lock.close();
      };
    });
  });

  it('its keys, emergency stop and kills hold on PostgreSQL', async () => {
    const place = { ...(await newPlace()), home: scratchHome() };
    await expectControlsToHold(mainIn(release), place, async () => {
      const refuseWrites = 'ALTER TABLE uhaa_controls ADD CONSTRAINT refuse CHECK (false) NOT VALID';
      await run(place.store, refuseWrites);
      return () => run(place.store, 'ALTER TABLE uhaa_controls DROP CONSTRAINT refuse');
    });
  });

  it("one PostgreSQL user's keys and stops do not reach another's store", async () =>
    expectStoresToStayApart(mainIn(release), scratchHome(), [await newUser(), await newUser()]));
});
