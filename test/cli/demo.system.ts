import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchHome, spawnUhaa, uhaa } from '../support/cli.ts';

describe('uhaa demo', () => {
  it("shows each agent's fate, whatever the user's settings, and leaves nothing behind", async () => {
    const [home, temporary] = [scratchHome(), scratchHome()];
    writeFileSync(join(home, 'config.yaml'), 'not: a setting');
    const { code, stdout } = await uhaa(['demo'], {
      home,
      env: { TMPDIR: temporary, UHAA_POLICY: 'none', COLUMNS: '400' },
    });
    expect(code).toBe(0);
    expect(stdout).toMatch(
      /scripted.*healthy.*done.*looper.*\(loop, .*spender.*\(token_runaway, .*wrecker.*fs-home.*\(guard_block, /s,
    );
    expect(stdout).toContain('6 sessions: 4 active, 2 stopped\n24 requests');
    expect(stdout).toMatch(
      /rm -rf drafts.*step 2 deleted drafts.chapter-1.md.*holds chapter-1.md and chapter-2.md again/s,
    );
    expect(stdout).toMatch(/night-shift.*reset --hard +withheld.*Not run.*git stash.*done /s);
    expect([readdirSync(home), readdirSync(temporary)]).toEqual([['config.yaml'], []]);
  });

  it('under npx names the next commands as npx runs them', async () => {
    const { stdout } = await uhaa(['demo'], { env: { npm_lifecycle_event: 'npx', COLUMNS: '400' } });
    expect(stdout).toContain('Next: `npx uhaa-proxy demo --keep`');
  });

  it('with --keep goes on serving, with a ledger that the commands can read, until it is interrupted', async () => {
    const demo = spawnUhaa(['demo', '--keep']);
    const [, url, home] = await demo.waitFor(/(http:\S+)\/_uhaa\/#\S+\n.*UHAA_HOME=(\S+) /);
    expect((await fetch(`${url}/_uhaa/health`)).status).toBe(200);
    expect((await uhaa(['logs', 'looper'], { home })).stdout).toContain('uhaa resume');
    expect((await demo.stop('SIGINT')).code).toBe(0);
    expect(existsSync(home)).toBe(false);
  });
});
