import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { scratchMachine, terminalCall } from '../hermes/machine.ts';
import { newPlace } from '../store/postgres-place.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { expectUpgrade } from './ledger.ts';
import { buildRelease, RELEASES, ROOT } from './releases.ts';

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

  it('the Hermes hook that it installed still follows the policy, and can be removed', async () => {
    const machine = scratchMachine();
    const { env } = machine;
    const folder = machine.path('package');
    installPackage(release, folder);
    await uhaa(['hook', 'hermes', 'install', '--fail-closed'], { main: mainIn(folder), env });
    installPackage(ROOT, folder);

    const actions = () =>
      ['git reset --hard', 'npm publish', 'ls'].map((command) => machine.answer(terminalCall(command)).action);
    expect(actions()).toEqual(['block', undefined, undefined]);
    // To read this, the old script imports today's package by the path that it was given.
    machine.write('uhaa/config.yaml', 'policy: {preset: strict, guards: {git-hard-reset: false}}\n');
    expect(actions()).toEqual([undefined, 'block', undefined]);

    // Nonsense is blocked only if today's program finds the old hook's settings, which fail closed.
    const run = [join(folder, 'bin/uhaa.js'), 'hook', 'hermes', 'run'];
    expect(JSON.parse(execFileSync(process.execPath, run, { env, input: '?', encoding: 'utf8' })).action).toBe('block');

    const script = machine.script();
    expect(await machine.hook('uninstall')).toMatchObject({ code: 0 });
    expect(existsSync(script)).toBe(false);
    expect(machine.read('hermes/config.yaml')).not.toContain('uhaa-hook');
  });
});
