import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { spawnUhaa, uhaa } from '../support/cli.ts';
import { project } from './project.ts';

it('an undo that is killed half-way is finished by the same command', async () => {
  const { home, folder, run, content } = project('mkdir many; cd many; seq 3000 | split -l 1 -a 3');
  const before = content();
  await run('rm -r many; echo new > made');
  const many = join(folder, 'many');

  const undo = spawnUhaa(['undo', '--yes'], { home, cwd: folder });
  while (!existsSync(join(many, 'xaaa')) && undo.child.exitCode === null) await nextTurn();
  await undo.stop('SIGKILL');
  expect(readdirSync(many).length).toBeLessThan(3000);

  expect(await uhaa(['undo', '--yes'], { home, cwd: folder })).toMatchObject({ code: 0 });
  expect(content()).toEqual(before);
});
