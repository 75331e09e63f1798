import { execFileSync } from 'node:child_process';
import { constants, openSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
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

test('a symbolic link that is swapped is followed, there and back', async () => {
  const home = scratchHome();
  const linkTo = (preset: string) => {
    symlinkSync(`${preset}.yaml`, join(home, 'new'));
    renameSync(join(home, 'new'), join(home, 'config.yaml'));
  };
  for (const preset of ['none', 'strict']) writeFileSync(join(home, `${preset}.yaml`), `policy: ${preset}`);
  linkTo('none');
  const { heard } = await watching(undefined, home);
  linkTo('strict');
  await expect.poll(() => heard).toEqual(['strict']);
  linkTo('none');
  await expect.poll(() => heard).toEqual(['strict', 'none']);
});

test('a save that begins just as the file is due to be read is left to finish', async () => {
  const realTimeout = setTimeout;
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const { file, heard } = await watching('policy: permissive');
  writeFileSync(file, 'mode: enforce\n');
  vi.runOnlyPendingTimers();
  await new Promise((resolve) => realTimeout(resolve, 500));
  writeFileSync(file, 'mode: enforce\npolicy: strict');
  await vi.waitUntil(() => heard.length > 0, { timeout: 10_000 });
  expect(heard).toEqual(['strict']);
});

test.skipIf(process.platform === 'win32')('a pipe is read once, and not opened again', async () => {
  const home = scratchHome();
  const file = join(home, 'config.yaml');
  execFileSync('mkfifo', [file]);
  const [{ heard }] = await Promise.all([watching(undefined, home), writeFile(file, 'policy: none')]);
  await sleep(1200);
  // This fails only while the pipe has no reader.
  expect(() => openSync(file, constants.O_WRONLY | constants.O_NONBLOCK)).toThrow('ENXIO');
  expect(heard).toEqual([]);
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
