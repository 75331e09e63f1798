import { existsSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { newHome, storeAt } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';

describe('orders from the command line', () => {
  it('kill and resume a family', async () => {
    const home = await sampleHome();
    const store = await storeAt({ home });
    const killed = await uhaa(['kill', 'k7', '--reason', 'wrong repository'], { home });
    expect(killed.stdout).toMatch(
      /^Killed k7parent0000 and its 2 sub-agents\.[\s\S]*killed: wrong repository[\s\S]*Saved as/,
    );
    expect((await store.session('grandchild00'))?.stop?.code).toBe('manual_kill');

    expect((await uhaa(['resume', 'child'], { home })).stderr).toMatch(/Nothing was changed.*uhaa resume k7parent0000/);
    expect((await store.session('child0000000'))?.stop?.code).toBe('manual_kill');
    const resumed = await uhaa(['resume', 'k7', '--json'], { home });
    expect(JSON.parse(resumed.stdout)).toMatchObject({ session: { stop: null }, descendants: { length: 2 } });
  });

  it('grant and revoke', async () => {
    const home = await sampleHome();
    const terms = ['--symptoms', 'loop,', 'Wall_Clock', '--duration', '1h', '--reason', 'polling'];
    const { stdout } = await uhaa(['grant', 'nightly', ...terms], { home });
    expect(stdout).toMatch(/^Granted k3f9a2c71b0e .*an exception from the loop rule, the out-of-time rule, until/);
    const id = /uhaa revoke (\w+)/.exec(stdout)?.[1] ?? '';
    expect((await uhaa(['fleet'], { home })).stdout).toContain(`grant ${id}`);
    expect((await uhaa(['revoke', id], { home })).stdout).toMatch(/^Revoked/);
    expect(await uhaa(['revoke', id], { home })).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/already ended/),
    });
  });

  it('exit 2 for terms that no session could be given, and 1 for a session that is not there', async () => {
    const home = await sampleHome();
    const grant = async (id: string, symptoms: string, duration: string, reason: string) =>
      (await uhaa(['grant', id, '--symptoms', symptoms, '--duration', duration, '--reason', reason], { home })).code;
    expect(await grant('k7', 'manual_kill', '1h', 'x')).toBe(2);
    expect(await grant('k7', 'loop', '25h', 'x')).toBe(2);
    expect(await grant('k7', 'loop', '1h', ' ')).toBe(2);
    expect(await grant('nope', 'loop', '1h', 'x')).toBe(1);
  });

  it('fail where there is no ledger, and make nothing', async () => {
    const home = newHome();
    expect(await uhaa(['kill', 'a', '--reason', 'x'], { home })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no ledger/),
    });
    expect(existsSync(home)).toBe(false);
  });
});

it('a certificate has the totals at the stop, whatever was refused since', async () => {
  const { proxy } = await startGoverned({});
  const agent = new Agent(proxy.url, { session: 'worker' });
  const run = async (...args: string[]) => JSON.parse((await uhaa([...args, '--json'], { home: proxy.home })).stdout);
  await agent.say('hi');
  await expect.poll(proxy.requests).toHaveLength(1);
  const { certificate } = await run('kill', 'worker', '--reason', 'enough');
  await expect.poll(() => proxy.logs.some(({ code }) => code === 'manual_kill')).toBe(true);
  await agent.say('again');
  await expect.poll(proxy.requests).toHaveLength(2);
  expect((await run('logs', 'worker')).certificate.totals).toEqual(certificate.totals);
});

it('console fails where the proxy would refuse its link', async () => {
  const { proxy } = await startGoverned({});
  expect(await uhaa(['console', '--no-open', '--url', proxy.url])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('set UHAA_HOME'),
  });
});
