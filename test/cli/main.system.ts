import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { COMMANDS } from '../../src/cli/commands.ts';
import { configOption, policyOption, settingSources } from '../../src/cli/shared.ts';
import { callUhaa, spawnUhaa, uhaa } from '../support/cli.ts';

test('a closed stdout is no fault', async () => {
  const { child, exited } = spawnUhaa(['--help']);
  child.stdout.destroy();
  expect(await exited).toMatchObject({ code: 0, stderr: '' });
});

