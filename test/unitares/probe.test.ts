import { expect, onTestFinished, test } from 'vitest';
import { probeUnitares } from '../../src/unitares/transport/probe.ts';
import { type StandInOptions, startUnitares } from '../support/unitares.ts';

async function setUp(options?: StandInOptions) {
  const unitares = await startUnitares(options);
  onTestFinished(() => unitares.stop());
  const probe = (bearer?: string) =>
    probeUnitares({ url: unitares.url, bearer, identity: 'process', deadlineMs: 20_000, onError: 'open' });
  return { unitares, probe };
}

const failed = (check: string, fix: string) => ({ check, ok: false, fix: expect.stringContaining(fix) });

test('a healthy server passes every check, and no identity is made', async () => {
  const { unitares, probe } = await setUp({ token: 'secret' });
  expect(await probe('secret')).toMatchObject(
    ['reachable', 'token', 'host', 'tools'].map((check) => ({ check, ok: true })),
  );
  expect(unitares.calls).toEqual([]);
});

test('each fault is found with its fix', async () => {
  const { unitares, probe } = await setUp({ token: 'secret', tools: ['onboard'] });
  expect(await probe()).toMatchObject([{ ok: true }, failed('token', 'UNITARES_BEARER')]);
  expect((await probe('secret')).at(-1)).toMatchObject({
    ...failed('tools', 'UNITARES_MCP_URL'),
    detail: 'it does not list sync_state',
  });
  unitares.refuseHost = true;
  expect(await probe('secret')).toMatchObject([{ ok: true }, failed('host', 'UNITARES_MCP_ALLOWED_HOSTS')]);
  await unitares.stop();
  expect(await probe('secret')).toMatchObject([failed('reachable', 'is running')]);
});
