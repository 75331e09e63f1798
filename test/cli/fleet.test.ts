import { existsSync } from 'node:fs';
import stringWidth from 'string-width';
import { describe, expect, it } from 'vitest';
import { newHome } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';
import { uhaa } from '../support/cli.ts';

describe('uhaa fleet', () => {
  it('says that there is no ledger yet, and makes nothing', async () => {
    const home = newHome();
    expect(await uhaa(['fleet'], { home })).toMatchObject({ code: 0, stderr: expect.stringMatching(/no ledger/) });
    expect(await uhaa(['fleet', '--json'], { home })).toMatchObject({ code: 0, stdout: '[]\n' });
    expect(existsSync(home)).toBe(false);
  });

  it('shows trouble first, sub-agents under parents, estimates and unpriced models, in 80 columns', async () => {
    const { stdout } = await uhaa(['fleet'], { home: await sampleHome(), env: { COLUMNS: '80' } });
    expect(stdout).toMatch(/^ID .*\nk3f9a2c71b0e .* stopped +4 +360 +\$0\.75 .*\n {2}loop: the same call/);
    expect(stdout).toMatch(/observed0000 .* would stop .* unpriced/);
    expect(stdout).toMatch(/k7parent0000 .*\n└ child0000000 .* ~1\.2k +~\$0\.0020 .*\n └ grandchild00/);
    expect(Math.max(...stdout.split('\n').map((line) => stringWidth(line)))).toBeLessThanOrEqual(80);
    expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  });

  it('folds thousands of one-request sessions into a line, and omits none from --all or --json', async () => {
    const home = await sampleHome(2500);
    const { stdout } = await uhaa(['fleet'], { home });
    expect(stdout).toMatch(/Not shown: 2,499 one-request sessions\. --all/);
    expect(stdout).toContain('k7parent0000');
    expect(stdout.split('\n').length).toBeLessThan(24);
    expect((await uhaa(['fleet', '--all'], { home })).stdout.match(/^z\d+/gm)).toHaveLength(2500);
    const listed = JSON.parse((await uhaa(['fleet', '--json'], { home })).stdout);
    expect(new Set(listed.map(({ id }) => id)).size).toBe(2506);
  });

  it('prints each state, stop and cost as JSON', async () => {
    const listed = JSON.parse((await uhaa(['fleet', '--json'], { home: await sampleHome() })).stdout);
    expect(listed.slice(0, 3)).toMatchObject([
      {
        id: 'k3f9a2c71b0e',
        state: 'stopped',
        requests: 4,
        tokens: { input: 300, output: 60 },
        usd: 0.75,
        stop: { code: 'loop' },
      },
      { id: 'observed0000', state: 'idle', usd: null, unpriced: 1, stop: null, wouldStop: ['token_runaway'] },
      { state: 'active' },
    ]);
  });
});
