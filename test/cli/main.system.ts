import { expect, test } from 'vitest';
import { spawnUhaa } from '../support/cli.ts';

test('a closed stdout is no fault', async () => {
  const { child, exited } = spawnUhaa(['--help']);
  child.stdout.destroy();
  expect(await exited).toMatchObject({ code: 0, stderr: '' });
});
