import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { UsageError } from '../../src/base/errors.ts';
import { loadSettings, type SettingSources } from '../../src/config/load.ts';
import { scratchHome } from '../support/cli.ts';

/** The settings when the default file holds `content`. */
export function loadFile(content: string | Buffer, sources: Partial<SettingSources> = {}) {
  const home = scratchHome();
  writeFileSync(join(home, 'config.yaml'), content);
  return loadSettings({ ...sources, env: { UHAA_HOME: home, ...sources.env } });
}

/** The one line that a failed load shows, less the scratch folder. */
export async function complaint(loading: Promise<unknown>) {
  const error = await loading.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  const { message } = error as UsageError;
  expect(message).not.toContain('\n');
  return message.replace(/\S*uhaa-test-\w+\//, '');
}
