import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Agent, answering, startGoverned } from '../support/agent.ts';
import { scratchHome, spawnUhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerOf, bearer, CHAT, commandsAt, HELLO } from './support.ts';

function removeLedger(home: string) {
  for (const name of readdirSync(home)) if (name.startsWith('ledger.db')) rmSync(join(home, name));
}

describe('an issued key', () => {
  it('turns keys on, and only `keys off` turns them off: no revocation, restart or lost ledger', async () => {
    const { proxy, model } = await startGoverned({});
    const { run, json } = commandsAt(proxy);
    const { stdout, stderr } = await run('keys', 'add', 'ann');
    const key = stdout.trim();
    expect(stderr).toContain('Keys are now on');
    await expect.poll(() => answerOf(proxy.url)).toBe(401);
    expect(await answerOf(proxy.url, bearer(key))).toBe(200);
    expect(model.received.at(-1)?.headers.authorization).toBeUndefined();
    expect(await json('keys', 'list')).toMatchObject([{ name: 'ann', source: 'issued' }]);
    for (const args of [['add', 'ANN'], ['off'], ['revoke', 'nobody']])
      expect((await run('keys', ...args)).code).toBe(1);
    for (const file of readdirSync(proxy.home, { recursive: true, withFileTypes: true }))
      if (file.isFile()) expect(readFileSync(join(file.parentPath, file.name)).includes(key)).toBe(false);

    await run('keys', 'revoke', 'ann');
    await expect.poll(() => answerOf(proxy.url, bearer(key))).toBe(401);
    await proxy.close();
    removeLedger(proxy.home);
    const again = await startTestProxy({ upstream: model.url }, { home: proxy.home });
    expect([await answerOf(again.url), await answerOf(again.url, bearer(key))]).toEqual([401, 401]);
    await run('keys', 'off');
    await expect.poll(() => answerOf(again.url)).toBe(200);
  });

  it("has its own cap and policy, beside the file's clients, and manages no models", async () => {
    const clients = [
      { name: 'admin', key_env: 'A', manage: true },
      { name: 'ci', key_env: 'B' },
    ];
    const { proxy, model } = await startGoverned({ clients }, () => ({}), { env: { A: 'a', B: 'b' } });
    const ann = await commandsAt(proxy).addKey('ann', '--monthly-tokens', '5', '--policy', 'strict');
    await expect.poll(() => answerOf(proxy.url, ann)).toBe(200);
    expect([await answerOf(proxy.url, ann), await answerOf(proxy.url, bearer('a'))]).toEqual(['token_runaway', 200]);
    await expect.poll(async () => (await commandsAt(proxy).json('fleet', '--client', 'ann'))[0]?.budget.usd).toBe(2);

    model.script = (_, response) => response.end('{}');
    for (const path of [
      '/api/pull',
      '/api/delete',
      '/api/create',
      '/api/copy',
      '/API//Pull/',
      '/api/%70ush',
      '/models/load',
    ]) {
      const statuses = [ann, bearer('b'), bearer('a')].map((key) => answerOf(proxy.url, key, { model: 'm' }, path));
      expect([path, ...(await Promise.all(statuses))]).toEqual([path, 403, 403, 200]);
    }
    expect((await fetch(`${proxy.url}/v1/models`, { headers: ann })).status).toBe(200);
  });

  it('is refused a bad cap, by the name of its flag', async () => {
    const { code, stderr } = await commandsAt({ home: scratchHome() }).run('keys', 'add', 'ann', '--daily-usd', 'lots');
    expect([code, stderr]).toEqual([2, expect.stringContaining('--daily-usd is "lots"')]);
  });
});

describe('an emergency stop', () => {
  it.each(['observe', 'enforce'])(
    'cuts replies and refuses new sessions in %s mode, until it is lifted',
    async (mode) => {
      const { proxy, model } = await startGoverned({ mode });
      const { run, addKey } = commandsAt(proxy);
      const [ann, bob] = [await addKey('ann'), await addKey('bob')];
      await expect.poll(() => proxy.services.ledger.controls.keys).toHaveLength(2);
      const { script } = model;
      model.script = (_, response) =>
        response
          .writeHead(200, { 'content-type': 'text/event-stream' })
          .write('data: {"choices":[{"delta":{"content":"a"}}]}\n\n');
      const open = await proxy.post(CHAT, { ...HELLO, stream: true }, ann);
      model.script = script;

      expect((await run('kill', '--client', 'anne')).code).toBe(1);
      await run('kill', '--client', 'Ann', '--reason', 'a leak');
      expect(await open.text()).toMatch(/a leak.*uhaa resume --client ann/);
      expect([await answerOf(proxy.url, ann), await answerOf(proxy.url, bob)]).toEqual(['manual_kill', 200]);
      await run('kill', '--all');
      await expect.poll(() => answerOf(proxy.url, bob, HELLO, '/v1/embeddings')).toBe('manual_kill');
      expect(await answerOf(proxy.url, bob, {}, '/v1/audio/transcriptions')).toBe('manual_kill');
      await expect.poll(() => JSON.stringify(proxy.logs)).toMatch(/turned away: .*manual_kill/);
      expect(await answerOf(proxy.url, bob, { prompt: 'a cat' }, '/v1/images/generations')).toBe('manual_kill');
      await expect
        .poll(proxy.requests)
        .toContainEqual(expect.objectContaining({ dialect: 'unread', refusal: 'manual_kill' }));
      expect((await run('fleet')).stdout).toContain('All traffic is stopped');
      expect((await run('resume', '--all')).stdout).toContain('Client ann is stopped');
      expect([await answerOf(proxy.url, ann), await answerOf(proxy.url, bob)]).toEqual(['manual_kill', 200]);
      await run('resume', '--client', 'ann');
      expect(await answerOf(proxy.url, ann)).toBe(200);
    },
  );

  it('ends a run that is sending nothing', async () => {
    const home = scratchHome();
    const model = await startModelServer(answering(() => ({})));
    const agent = spawnUhaa(
      ['run', '--upstream', model.url, '--', process.execPath, '-e', 'console.log("up"); setTimeout(() => {}, 60_000)'],
      { home },
    );
    await agent.waitFor(/up/);
    await commandsAt({ home }).run('kill', '--all');
    expect((await agent.exited).code).toBe(3);
  });
});

describe('a kill', () => {
  async function working() {
    const { proxy, model } = await startGoverned({});
    const agent = new Agent(proxy.url, { session: 'worker' });
    await agent.say('go');
    await expect.poll(proxy.requests).toHaveLength(1);
    return { proxy, model, agent, ...commandsAt(proxy) };
  }

  it('acts while the ledger is locked, and is stored later', async () => {
    const { proxy, agent, run, json } = await working();
    const lock = new Database(join(proxy.home, 'ledger.db'));
    onTestFinished(() => void lock.close());
    lock.exec('PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE');
    expect(await run('kill', 'worker', '--reason', 'enough')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('apply the change now'),
    });
    expect(await agent.say('go')).toContain('enough');
    lock.exec('ROLLBACK');
    await expect.poll(() => json('fleet')).toMatchObject([{ state: 'stopped' }]);
    await expect.poll(() => proxy.services.ledger.controls.hasWaitingOrders).toBe(false);
    await run('resume', 'worker');
    expect(await agent.say('go')).toBe('Done.');
  });

  it('goes to no store that a broken file only mentions', async () => {
    const { proxy, agent, run } = await working();
    const mentions = ['store', 'psql', 'URL='].map((word) => `"${word} postgres://127.0.0.1:9/other"`);
    writeFileSync(join(proxy.home, 'config.yaml'), `mdoe: enforce\npolicy: {tools: {deny: [${mentions}]}}`);
    expect((await run('kill', '--all')).stderr).not.toContain('127.0.0.1:9');
    await expect.poll(() => agent.say('go')).toContain('manual_kill');
  });

  it.each(['UNITARES_PROXY_MODE', 'UNITARES_PROXY_PORT', 'UHAA_POLICY', 'UNITARES_BEARER'])(
    'is given despite a bad %s',
    async (name) => {
      const { proxy, agent } = await working();
      writeFileSync(join(proxy.home, 'config.yaml'), 'policy: {tools: {deny: ["store postgres://127.0.0.1:9/other"]}}');
      const { run } = commandsAt(proxy, { UNITARES_MCP_URL: 'http://127.0.0.1:9', [name]: 'nö' });
      const { code, stderr } = await run('kill', '--all');
      expect([code, stderr.trim().split('\n')]).toEqual([0, [expect.stringContaining(name)]]);
      await expect.poll(() => agent.say('go')).toContain('manual_kill');
    },
  );

  it('given while the ledger is damaged stops the run that had the name, and bans no later one', async () => {
    const home = scratchHome();
    const model = await startModelServer(answering(() => ({})));
    const { run, json } = commandsAt({ home });
    const ask = `fetch(process.env.OPENAI_BASE_URL + '/chat/completions', {method: 'POST', body: '${JSON.stringify(HELLO)}'})`;
    const nightly = () => run('run', '--name', 'nightly', '--upstream', model.url, '--', process.execPath, '-e', ask);
    await nightly();
    const ledger = readFileSync(join(home, 'ledger.db'));
    writeFileSync(join(home, 'ledger.db'), 'not a database, by any means');
    expect((await run('kill', 'nightly', '--reason', 'enough')).code).toBe(0);
    writeFileSync(join(home, 'ledger.db'), ledger);
    expect((await nightly()).code).toBe(0);
    expect((await json('fleet')).map(({ stop }) => stop?.reason)).toEqual(['enough', undefined]);
    expect(readdirSync(join(home, 'outbox/sqlite'))).toEqual([]);
  });

  it('is forgotten with the ledger', async () => {
    const { proxy, model, agent, run } = await working();
    await run('kill', 'worker', '--reason', 'enough');
    await proxy.close();
    removeLedger(proxy.home);
    agent.url = (await startTestProxy({ upstream: model.url }, { home: proxy.home })).url;
    expect(await agent.say('go')).toBe('Done.');
  });

  it('needs --store when the file is broken and this home has used PostgreSQL', async () => {
    const { proxy, agent, run } = await working();
    writeFileSync(join(proxy.home, 'last-stops/postgres-0123456789ab'), '');
    writeFileSync(join(proxy.home, 'config.yaml'), 'mode: [');
    expect(await run('kill', '--all')).toMatchObject({ code: 2, stderr: expect.stringContaining('--store') });
    expect((await run('kill', '--all', '--store', 'mysql://db')).code).toBe(2);
    expect((await run('kill', '--all', '--store', 'sqlite')).code).toBe(0);
    await expect.poll(() => agent.say('go')).toContain('manual_kill');
  });

  it('is given despite a damaged ledger and a broken file', async () => {
    const { proxy, model, agent, run } = await working();
    await proxy.close();
    removeLedger(proxy.home);
    writeFileSync(join(proxy.home, 'ledger.db'), 'not a database, by any means');
    writeFileSync(join(proxy.home, 'config.yaml'), 'mode: [');
    expect((await run('kill', 'worker', '--reason', 'enough')).code).toBe(0);
    agent.url = (await startTestProxy({ upstream: model.url }, { home: proxy.home })).url;
    expect(await agent.say('go')).toContain('enough');
  });

  it("takes an exact name before the start of another's id", async () => {
    const { proxy, json } = await working();
    const name = (await json('fleet'))[0].id.slice(0, 2);
    await new Agent(proxy.url, { session: name }).say('go');
    await expect.poll(proxy.requests).toHaveLength(2);
    expect((await json('kill', name, '--reason', 'enough')).session.name).toBe(name);
  });
});
