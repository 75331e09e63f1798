import { hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { describe, expect, it, onTestFinished } from 'vitest';
import { hashOfKey } from '../../src/governor/clients.ts';
import { liftHaltOn, type OrderContext, orderHalt } from '../../src/operator/controls.ts';
import { addKey, revokeKey, turnKeysOff } from '../../src/operator/keys.ts';
import { findSession } from '../../src/operator/orders.ts';
import { Controls } from '../../src/store/controls/controls.ts';
import { Markers } from '../../src/store/controls/markers.ts';
import { importOldFile } from '../../src/store/controls/old-file.ts';
import { storeId } from '../../src/store/home.ts';
import { StoreError } from '../../src/store/sql/sql.ts';
import { Agent, answering, startGoverned } from '../support/agent.ts';
import { scratchHome } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';
import { answerOf, bearer } from './support.ts';

const UNREACHABLE = 'postgres://uhaa@127.0.0.1:9/uhaa';

function order<Result>({ services }: TestProxy, give: (context: OrderContext) => Promise<Result>) {
  return services.ledger.query((store) => give({ store, controls: services.ledger.controls }));
}

const issue = async (proxy: TestProxy, name: string) =>
  bearer((await order(proxy, (context) => addKey(context, proxy.services.settings, { name }))).key);

function replaceLedger(home: string, content?: string | Buffer) {
  for (const name of readdirSync(home)) if (name.startsWith('ledger.db')) rmSync(join(home, name));
  if (content) writeFileSync(join(home, 'ledger.db'), content);
}

describe('keys', () => {
  it('stay required when the store is changed', async () => {
    const { proxy, model } = await startGoverned({});
    const ann = await issue(proxy, 'ann');
    await proxy.close();
    const moved = await startTestProxy({ upstream: model.url, store: UNREACHABLE }, { home: proxy.home });
    expect([await answerOf(moved.url), await answerOf(moved.url, ann), model.received]).toEqual([503, 503, []]);
  });

  it("stay required in one store when another's `keys off` removes the home's marker", async () => {
    const { proxy, model } = await startGoverned({});
    await issue(proxy, 'ann');
    await proxy.close();
    const staging = new Markers({ home: proxy.home, store: UNREACHABLE });
    staging.noteKeys([{ name: 'keys', value: null, revision: Date.now() + 1000 }]);
    expect(staging.keys).toEqual([]);
    for (const content of ['not a database, by any means', undefined, undefined]) {
      replaceLedger(proxy.home, content);
      const restarted = await startTestProxy({ upstream: model.url }, { home: proxy.home });
      expect(await answerOf(restarted.url)).toBe(content ? 503 : 401);
      await restarted.close();
    }
  });

  it('may have been turned on meanwhile, so a replica that cannot read them lends no key', async () => {
    const model = await startModelServer(answering(() => ({})));
    const home = scratchHome();
    new Markers({ home, store: UNREACHABLE }).noteStops([]);
    const config = { store: UNREACHABLE, upstreams: [{ name: 'paid', url: model.url, key_env: 'PAID' }] };
    expect(await answerOf((await startTestProxy(config, { home, env: { PAID: 'secret' } })).url)).toBe(503);
  });

  it('are read before a proxy serves', async () => {
    const { proxy, model } = await startGoverned({});
    const [ann, bob] = [await issue(proxy, 'ann'), await issue(proxy, 'bob')];
    await order(proxy, (context) => revokeKey(context, proxy.services.settings, 'ann'));
    const replica = await startTestProxy({ upstream: model.url }, { home: proxy.home });
    expect([await answerOf(replica.url, ann), await answerOf(replica.url, bob)]).toEqual([401, 200]);
  });

  it('of one name, asked for twice at once, are issued once', async () => {
    const { proxy } = await startGoverned({});
    const results = await Promise.allSettled([issue(proxy, 'ann'), issue(proxy, 'Ann')]);
    const keys = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    expect([keys.length, await answerOf(proxy.url, keys[0])]).toEqual([1, 200]);
  });

  it('are revoked in a serving proxy that can write nothing, and in the ledger once it can', async () => {
    const { proxy, model } = await startGoverned({});
    const ann = await issue(proxy, 'ann');
    writeFileSync(join(proxy.home, 'outbox'), 'a file, so that no folder can be made');
    const { ledger, settings } = proxy.services;
    const full = { controls: ledger.controls, store: new StoreError('blocked', 'The disk is full.'), isServing: true };
    expect(await revokeKey(full, settings, 'ann')).toEqual({ name: 'ann', unstored: 'The disk is full.' });
    expect(await answerOf(proxy.url, ann)).toBe(401);
    await expect.poll(() => ledger.controls.hasWaitingOrders).toBe(false);
    const replica = await startTestProxy({ upstream: model.url }, { home: proxy.home });
    expect(await answerOf(replica.url, ann)).toBe(401);
  });
});

describe("an upstream's key, on a host that the network can reach,", () => {
  async function exposed(extra = {}, home = scratchHome()) {
    const model = await startModelServer(answering(() => ({})));
    const upstreams = [{ name: 'paid', url: model.url, key_env: 'PAID' }];
    return startTestProxy({ host: '0.0.0.0', upstreams, ...extra }, { home, env: { PAID: 'secret' } });
  }

  it('keeps the proxy from starting, unless anonymous callers are allowed', async () => {
    await expect(exposed()).rejects.toThrow(/"paid".*uhaa keys add.*allow\.anonymous/);
    expect(await answerOf((await exposed({ allow: { anonymous: true } })).url)).toBe(200);
  });

  it('is not lent once keys are turned off', async () => {
    const { proxy: local } = await startGoverned({});
    const ann = await issue(local, 'ann');
    const proxy = await exposed({}, local.home);
    expect(await answerOf(proxy.url, ann)).toBe(200);
    await order(proxy, (context) => revokeKey(context, proxy.services.settings, 'ann'));
    await order(proxy, turnKeysOff);
    expect([proxy.services.ledger.controls.keysOn, await answerOf(proxy.url)]).toEqual([false, 401]);
  });
});

describe('an emergency stop', () => {
  it('holds through a restart while the ledger is damaged, and goes with the ledger', async () => {
    const { proxy, model } = await startGoverned({});
    await order(proxy, (context) => orderHalt(context, proxy.services.settings, null, 'a leak'));
    await proxy.close();
    replaceLedger(proxy.home, 'not a database, by any means');
    const restarted = await startTestProxy({ upstream: model.url }, { home: proxy.home });
    expect(await answerOf(restarted.url)).toBe('manual_kill');
    await restarted.close();
    replaceLedger(proxy.home);
    expect(await answerOf((await startTestProxy({ upstream: model.url }, { home: proxy.home })).url)).toBe(200);
  });

  it('that waited in an outbox does not undo a later resume', async () => {
    const { proxy } = await startGoverned({});
    const elsewhere = new Controls(proxy.services.settings);
    const stale = { name: 'halt:', value: 'long ago', revision: 1 };
    await order(proxy, (context) => orderHalt(context, proxy.services.settings, null, 'a leak'));
    await order(proxy, (context) => liftHaltOn(context, null));
    elsewhere.post(stale);
    await expect.poll(() => readdirSync(join(proxy.home, 'outbox/sqlite'))).toEqual([]);
    expect(await answerOf(proxy.url)).toBe(200);
  });
});

describe('a kill that waits in the outbox', () => {
  const waitingKill = (proxy: TestProxy, name: string) => {
    const elsewhere = new Controls(proxy.services.settings);
    elsewhere.post(elsewhere.revise(`kill:${name}`, 'enough'));
  };

  it('is stored for a session that the ledger never had', async () => {
    const model = await startModelServer(answering(() => ({})));
    const home = scratchHome();
    replaceLedger(home, 'not a database, by any means');
    const proxy = await startTestProxy({ upstream: model.url }, { home });
    const worker = new Agent(proxy.url, { session: 'worker' });
    await worker.say('go');
    waitingKill(proxy, 'worker');
    await expect.poll(() => worker.say('go')).toContain('enough');
    await proxy.close();
    replaceLedger(home);
    const restarted = await startTestProxy({ upstream: model.url }, { home });
    await expect.poll(() => restarted.services.ledger.controls.hasWaitingOrders).toBe(false);
    worker.url = restarted.url;
    expect(await worker.say('go')).toContain('enough');
  });

  it.each(['nightlybuild', 'databasetest'])('for the unknown name %s does not absorb a later kill', async (name) => {
    const { proxy } = await startGoverned({});
    waitingKill(proxy, name);
    await expect.poll(() => readdirSync(join(proxy.home, 'outbox/sqlite'))).toEqual([]);
    await proxy.services.governor.launch({ id: '0123456789ab', client: '', name, agent: null, parent: null });
    const found = await proxy.services.ledger.query((store) => findSession(store, name));
    expect(found).toMatchObject({ id: '0123456789ab', stop: null });
  });
});

it('a ledger that is still opening is an outage', async () => {
  const { proxy, model } = await startGoverned({});
  await proxy.close();
  const lock = new Database(join(proxy.home, 'ledger.db'));
  onTestFinished(() => void lock.close());
  lock.exec('PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE');
  const config = { upstream: model.url, mode: 'enforce', policy: { on_error: 'closed' } };
  const { url } = await startTestProxy(config, { home: proxy.home });
  expect(await answerOf(url)).toBe('governance_unavailable');
  expect(await (await fetch(`${url}/_uhaa/health`)).json()).toMatchObject({ status: 'degraded' });
});

it("a store's files are named for its user and place, and not for its password", () => {
  const idOf = (store: string) => storeId({ home: '', store });
  const same = ['postgres://a:x@db/u', 'postgresql://a:y@db/u?sslmode=require', 'postgres://a@db/u?password=z'];
  const others = ['postgres://b:x@db/u', 'postgres://a:x@db/v', 'postgres://a:x@db/u?options=-csearch_path%3Ds'];
  expect(new Set(same.map(idOf)).size).toBe(1);
  expect(new Set([same[0], ...others].map(idOf)).size).toBe(4);
});

it('the controls file of version 0.1 is imported once', async () => {
  const { proxy, model } = await startGoverned({});
  const worker = new Agent(proxy.url, { session: 'worker', headers: bearer('old-key') });
  await worker.say('go');
  await proxy.close();
  const key = { name: 'ann', hash: hashOfKey('old-key'), policy: null, daily: {}, monthly: {}, createdAt: 1 };
  const lines = Object.entries({
    keys: 'on',
    'key:ann': JSON.stringify(key),
    'halt:bob': 'a leak',
    'kill:worker': 'enough',
  });
  const file = join(proxy.home, 'controls.jsonl');
  const text = lines.map(([name, value]) => `\n${JSON.stringify({ name, value, revision: Date.now() })}`).join('');
  writeFileSync(file, text);

  const { url, services } = await startTestProxy({ upstream: model.url }, { home: proxy.home });
  expect([await answerOf(url), await answerOf(url, bearer('old-key'))]).toEqual([401, 200]);
  await expect.poll(() => services.ledger.controls.hasWaitingOrders).toBe(false);
  const stored = await services.ledger.query(async (store) => ({
    controls: (await store.controls()).map(({ name }) => name),
    stop: (await store.sessionsLike('worker', 1))[0].stop?.reason,
  }));
  expect(stored).toEqual({ controls: ['halt:bob', 'key:ann', 'keys'], stop: 'enough' });
  expect([existsSync(file), readFileSync(`${file}.imported`, 'utf8')]).toEqual([false, text]);
});

it("from an old file that has another store's orders, only revocations of this store's keys are imported", () => {
  const home = scratchHome();
  const file = join(home, `controls-${hash('sha256', '127.0.0.1:9/uhaa').slice(0, 12)}.jsonl`);
  const stored = ['halt:', 'key:own'].map((name) => ({ name, value: '{}', revision: 1 }));
  const importing = (orders: Record<string, string | null>) => {
    const lines = Object.entries(orders).map(([name, value]) => JSON.stringify({ name, value, revision: 2 }));
    writeFileSync(file, lines.join('\n'));
    const added = [];
    importOldFile({ home, store: UNREACHABLE }, stored, { add: ({ name }) => added.push(name) });
    return [added, existsSync(file)];
  };
  expect(importing({ 'halt:': null })).toEqual([[], true]);
  expect(importing({ 'key:other': '{}', 'key:own': null, 'halt:bob': 'a leak' })).toEqual([['key:own'], true]);
  expect(importing({ 'key:own': null, 'halt:bob': 'a leak' })).toEqual([['key:own', 'halt:bob'], false]);
});
