import stringWidth from 'string-width';
import { describe, expect, it } from 'vitest';
import { decision, newHome, request, storeAt, write } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';
import { spawnUhaa, uhaa } from '../support/cli.ts';

describe('uhaa logs', () => {
  it('shows requests and decisions in 80 columns, with no control character', async () => {
    const { stdout } = await uhaa(['logs'], { home: await sampleHome(), env: { COLUMNS: '80' } });
    const calls = [...stdout.matchAll(/k3f9a2c71b0e .* (bash.*)/g)].map(([, call]) => call);
    expect(calls).toEqual(['bash', 'bash (sent 2 times)', 'bash (sent 3 times)']);
    expect(stdout).toMatch(/observed0000 {2}Would have stopped \(over budget\)/);
    expect(Math.max(...stdout.split('\n').map((line) => stringWidth(line)))).toBeLessThanOrEqual(80);
    expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  });

  it("shows one session's decisions and stop report, with no digest", async () => {
    const { stdout } = await uhaa(['logs', 'nightly'], { home: await sampleHome() });
    expect(stdout).toMatch(/Stopped \(loop\): the same call/);
    expect(stdout).not.toMatch(/inputs-dig|9f2c/);
    expect(stdout).toMatch(/Stop report[\s\S]*Repeats: 5[\s\S]*uhaa resume k3f9a2c71b0e/);
    expect(stdout).not.toContain('k7parent');
  });

  it("shows a routing receipt's alternatives, and what the classifier said", async () => {
    const home = await sampleHome();
    const evidence = { model: 'small', alternatives: ['big', 'huge'], classifier: 'gave no answer in time' };
    await write(await storeAt({ home }), {
      decisions: [decision('k7parent0000', { rule: 'route', effect: 'routed', reason: 'chose small', evidence })],
    });
    expect((await uhaa(['logs', 'k7'], { home })).stdout).toMatch(
      /chose small\n +alternatives: big, huge; classifier: gave no answer in time\n/,
    );
  });

  it('says in JSON when it has left out earlier rows', async () => {
    const home = await sampleHome();
    const printed = async (...args: string[]) =>
      JSON.parse((await uhaa(['logs', 'k3', '--json', ...args], { home })).stdout);
    expect(await printed()).toMatchObject({
      requests: { length: 4 },
      truncated: false,
      certificate: { cause: { code: 'loop' } },
    });
    expect(await printed('-n', '1')).toMatchObject({ requests: [{ refusal: 'loop' }], truncated: true });
  });

  it('follows new rows, each once', async () => {
    const home = await sampleHome();
    const following = spawnUhaa(['logs', 'k3', '--follow', '--json'], { home });
    await following.waitFor(/"decision"/);
    const store = await storeAt({ home });
    await write(store, { requests: [request('k3f9a2c71b0e', { model: 'fresh' }), request('odd000000000')] });
    await following.waitFor(/fresh/);
    await write(store, { decisions: [decision('k3f9a2c71b0e', { effect: 'lifted' })] });
    await following.waitFor(/lifted.*\n/);
    const { stdout } = await following.stop();
    expect(
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).type[0])
        .join(''),
    ).toBe('rrrrdrd');
  });

  it('waits for a ledger to follow', async () => {
    const home = newHome();
    const following = spawnUhaa(['logs', '--follow'], { home });
    await following.waitFor(/no ledger/);
    await sampleHome(0, home);
    expect(await following.waitFor(/k7parent0000/)).not.toBeNull();
  });

  it('fails for a session that does not exist', async () => {
    expect(await uhaa(['logs', 'nope'], { home: await sampleHome() })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/No session matches "nope"/),
    });
  });
});
