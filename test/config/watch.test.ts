import { renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { watchSettings } from '../../src/config/watch.ts';
import { scratchHome } from '../support/cli.ts';

async function watching(initial?: string, home = scratchHome()) {
  const file = join(home, 'config.yaml');
  if (initial !== undefined) writeFileSync(file, initial);
  const sources = { env: { UHAA_HOME: home } };
  const heard: string[] = [];
  const stop = watchSettings(
    sources,
    await loadSettings(sources),
    (next) => heard.push(next.policy.preset),
    (message) => heard.push(message.replace(file, 'FILE')),
  );
  onTestFinished(stop);
  return { home, file, heard, stop };
}

test('a file that is created later, edited, then replaced by a rename applies each time', async () => {
  const { file, heard } = await watching();
  writeFileSync(file, 'policy: strict');
  await expect.poll(() => heard).toEqual(['strict']);
  writeFileSync(file, 'policy: none  ');
  await expect.poll(() => heard).toEqual(['strict', 'none']);
  writeFileSync(`${file}.new`, 'policy: permissive');
  renameSync(`${file}.new`, file);
  await expect.poll(() => heard).toEqual(['strict', 'none', 'permissive']);
});

test('a symbolic link is followed', async () => {
  const home = scratchHome();
  const target = join(scratchHome(), 'real.yaml');
  symlinkSync(target, join(home, 'config.yaml'));
  const { heard } = await watching('policy: none', home);
  writeFileSync(target, 'policy: strict');
  await expect.poll(() => heard).toEqual(['strict']);
});

test.each([
  ['broken', (file: string) => writeFileSync(file, '\npolcy: none'), /^FILE, line 2: polcy is not a setting/],
  ['emptied', (file: string) => writeFileSync(file, ''), /^FILE is empty/],
  ['removed', (file: string) => rmSync(file), /^FILE is gone/],
])('a file that is %s changes nothing, says why once, and applies when mended', async (_, spoil, why) => {
  const { file, heard } = await watching('policy: strict');
  spoil(file);
  await expect.poll(() => heard).toEqual([expect.stringMatching(why)]);
  writeFileSync(file, 'policy: permissive');
  await expect.poll(() => heard).toEqual([expect.stringMatching(why), 'permissive']);
});

test('nothing is heard after stopping', async () => {
  const stopped = await watching('policy: none');
  const running = await watching(undefined, stopped.home);
  stopped.stop();
  for (const preset of ['strict', 'permissive']) {
    writeFileSync(running.file, `policy: ${preset}`);
    await expect.poll(() => running.heard).toContain(preset);
  }
  expect(stopped.heard).toEqual([]);
});
