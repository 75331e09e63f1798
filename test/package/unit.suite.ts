import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';

it.runIf(existsSync('/usr/bin/systemd-analyze'))('systemd accepts the unit file, with no warning', () => {
  const unit = fileURLToPath(new URL('../../deploy/uhaa-proxy.service', import.meta.url));
  const { status, stderr } = spawnSync('systemd-analyze', ['verify', unit], { encoding: 'utf8' });
  expect(stderr).not.toContain('uhaa-proxy.service');
  expect(status).toBe(0);
});
