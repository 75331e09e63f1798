import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'libsql';
import { expect, it } from 'vitest';
import { grantSymptoms } from '../../src/operator/grants.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { commandsOf, inTurn, RESET } from '../support/steering.ts';

it('a call with a one-call grant waits for a ledger that is locked for a while, and then goes out', async () => {
  const { proxy, model } = await startGoverned({}, inTurn(RESET, RESET));
  const agent = new Agent(proxy.url, { session: 'worker' });
  await agent.say('go');
  await proxy.services.ledger.query((store) =>
    grantSymptoms(store, 'worker', { guards: ['git-hard-reset'], once: true }),
  );
  const lock = new Database(join(proxy.home, 'ledger.db'));
  lock.exec('PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE');
  const done = agent.say('again');
  await expect.poll(() => model.received).toHaveLength(2);
  // The length of the lock is the fault, and no result depends on how fast the proxy is.
  await sleep(3000);
  lock.exec('ROLLBACK');
  lock.close();
  await done;
  expect(commandsOf(agent.calls)).toEqual([RESET]);
});
