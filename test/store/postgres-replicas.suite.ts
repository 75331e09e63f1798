import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { QUESTION_LEASE_MS } from '../../src/store/sql/questions.ts';
import { selfSigned } from '../proxy/certificate.ts';
import { Agent, answering, call } from '../support/agent.ts';
import { scratchHome, spawnUhaa, uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { commandsOf, inTurn, RESET } from '../support/steering.ts';
import { newPlace, run } from './postgres-place.ts';
import { relayTo } from './relay.ts';

const HI = { model: 'tiny', max_tokens: 100, messages: [{ role: 'user', content: 'hi' }] };
const hundred = { usage: { input: 10, output: 90 } };

function homeWith(config: object) {
  const home = scratchHome();
  writeFileSync(join(home, 'config.yaml'), JSON.stringify(config));
  return home;
}

/** Two processes that share nothing but a new, empty database, and start at the same moment. */
async function startReplicas(answer: Parameters<typeof answering>[0], policy = {}) {
  const { store } = await newPlace();
  const relay = await relayTo(store);
  const model = await startModelServer(answering(answer));
  const replicas = await Promise.all(
    [0, 1].map(async () => {
      const process = spawnUhaa([], {
        home: homeWith({ store: relay.url, upstream: model.url, port: 0, mode: 'enforce', policy }),
      });
      const [url] = await process.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
      const ledger = async () => (await (await fetch(`${url}/_uhaa/health`)).json()).ledger;
      await expect.poll(ledger).toMatchObject({ state: 'ok' });
      const refusal = async (session = 's', key = '') => {
        const headers = { 'x-uhaa-session': session, authorization: `Bearer ${key}` };
        const response = await fetch(`${url}/v1/chat/completions`, {
          method: 'POST',
          headers,
          body: JSON.stringify(HI),
        });
        await response.text();
        return response.headers.get('x-uhaa-refusal');
      };
      return { url, process, ledger, refusal };
    }),
  );
  const home = homeWith({ store });
  const command = (...args: string[]) => uhaa(args, { home });
  const fleet = async () => JSON.parse((await command('fleet', '--json')).stdout);
  return { store, model, relay, replicas, command, fleet };
}

describe('two replicas', () => {
  it('keep a question while the database is away for longer than its lease, and then take its answer', async () => {
    const { relay, replicas, command } = await startReplicas(inTurn(RESET), { preset: 'supervised' });
    const pending = async () => JSON.parse((await command('pending', '--json')).stdout);
    const agent = new Agent(replicas[0].url);
    const done = agent.say('go');
    await expect.poll(pending).toHaveLength(1);
    const [question] = await pending();

    relay.set('down');
    await expect.poll(pending, { timeout: 2 * QUESTION_LEASE_MS, interval: 1000 }).toEqual([]);
    relay.set('up');
    await expect.poll(pending, { timeout: QUESTION_LEASE_MS }).toEqual([question]);
    expect((await command('approve', question.id)).code).toBe(0);
    await done;
    expect(commandsOf(agent.calls)).toEqual([RESET]);
  }, 60_000);

  it('see one session and one loop in an agent that names none and alternates between them', async () => {
    const { model, replicas, fleet } = await startReplicas(() => ({ calls: [call('bash')] }));
    const agent = new Agent(replicas[0].url);
    agent.turns.push({ role: 'person', text: 'go' });
    for (let turn = 1; turn < 12 && (await agent.step()).calls.length > 0; turn++) agent.url = replicas[turn % 2].url;
    expect(model.received).toHaveLength(5);
    await expect.poll(fleet).toMatchObject([{ requests: 6, stop: { code: 'loop' } }]);

    agent.url = replicas[0].url;
    await agent.say('try again', 1);
    expect(model.received).toHaveLength(6);
  });

  it('both obey a kill, also in a reply that is under way', async () => {
    const { model, replicas, command, fleet } = await startReplicas((n) => (n === 1 ? {} : new Promise(() => {})));
    await replicas[0].refusal();
    const waiting = replicas[1].refusal();
    await expect.poll(() => model.received).toHaveLength(2);
    await expect.poll(fleet).toHaveLength(1);
    await command('kill', 's', '--reason', 'enough');
    expect([await replicas[0].refusal(), await waiting]).toEqual(['manual_kill', 'manual_kill']);
  });

  it('overshoot a budget by at most one request each under fifty at once', async () => {
    const { model, replicas } = await startReplicas(() => sleep(300, hundred), { budget: { tokens: 1000 } });
    const refusals = await Promise.all(Array.from({ length: 50 }, (_, n) => replicas[n % 2].refusal()));
    expect(model.received.length).toBeGreaterThanOrEqual(10);
    expect(model.received.length).toBeLessThanOrEqual(12);
    expect(refusals.filter((code) => code === 'token_runaway')).toHaveLength(50 - model.received.length);
  });

  it('leave no reservation stuck when one is killed outright', { timeout: 60_000 }, async () => {
    const { model, replicas } = await startReplicas((n) => (n === 1 ? new Promise(() => {}) : hundred), {
      budget: { tokens: 50 },
    });
    const lost = replicas[0].refusal().catch(() => 'lost');
    await expect.poll(() => model.received).toHaveLength(1);
    const next = replicas[1].refusal();
    await sleep(500);
    expect(model.received).toHaveLength(1);
    await replicas[0].process.stop('SIGKILL');
    expect([await lost, await next]).toEqual(['lost', null]);
  });

  it('both take an issued key, and keep its cap under a burst while the database is slow to lock', async () => {
    const { model, replicas, command, store } = await startReplicas(() => sleep(50, hundred));
    const { key } = JSON.parse((await command('keys', 'add', 'ann', '--daily-tokens', '5000', '--json')).stdout);
    await sleep(1000);
    const busy = run(store, 'SELECT pg_advisory_xact_lock(1969774945, 2), pg_sleep(1.5)');
    await Promise.all([busy, ...Array.from({ length: 200 }, (_, n) => replicas[n % 2].refusal(`s${n}`, key))]);
    expect([50, 51, 52]).toContain(model.received.length);
  });

  it('know a kill of a session that they never served, with the database down', async () => {
    const { relay, replicas, command, fleet } = await startReplicas(() => hundred);
    await replicas[0].refusal();
    await expect.poll(fleet).toHaveLength(1);
    await command('kill', 's', '--reason', 'enough');
    await sleep(1000);
    relay.set('down');
    expect(await replicas[1].refusal()).toBe('manual_kill');
  });

  it('serve with the database down, hold the stops they know, and write each row once when it is back', async () => {
    const { relay, replicas, command, fleet } = await startReplicas(() => hundred);
    for (const { refusal } of replicas) await refusal('doomed');
    await expect.poll(fleet).toMatchObject([{ requests: 2 }]);
    await command('kill', 'doomed', '--reason', 'enough');
    for (const { refusal } of replicas) expect(await refusal('doomed')).toBe('manual_kill');

    relay.set('down');
    for (const { refusal, ledger } of replicas) {
      expect([await refusal(), await refusal(), await refusal('doomed')]).toEqual([null, null, 'manual_kill']);
      await expect.poll(ledger).toMatchObject({ state: 'unavailable' });
    }
    relay.set('up');
    for (const { ledger } of replicas) await expect.poll(ledger).toMatchObject({ state: 'ok', queued: 0 });
    expect(await fleet()).toMatchObject([{ requests: 6 }, { requests: 4, tokens: { input: 40, output: 360 } }]);
  });
});

it('a kill reaches the store that --store names, though the file is broken', async () => {
  const { store } = await newPlace();
  const home = scratchHome();
  writeFileSync(join(home, 'config.yaml'), `store: ${store}\nx: [`);
  expect(await uhaa(['kill', '--all', '--reason', 'enough', '--store', store], { home })).toMatchObject({ code: 0 });
  const { stdout, stderr } = await uhaa(['fleet'], { home: homeWith({ store }) });
  expect(stdout + stderr).toContain('enough');
});

it('sslmode=prefer connects to a server with or without TLS, and says nothing of it', async () => {
  const home = homeWith({ store: `${(await newPlace()).store}&sslmode=prefer` });
  expect(await uhaa(['keys', 'list', '--json'], { home })).toEqual({ code: 0, stdout: '[]\n', stderr: '' });
});

it.each(['prefer', 'require', 'verify-ca', 'verify-full'])(
  'sslmode=%s meets a self-signed certificate as psql does',
  async (mode) => {
    const { url } = await relayTo((await newPlace()).store, selfSigned('localhost'));
    const home = homeWith({ store: `${url}&sslmode=${mode}` });
    expect(await uhaa(['fleet', '--json'], { home })).toMatchObject(
      mode.startsWith('verify')
        ? { code: 1, stderr: expect.stringContaining('self-signed certificate') }
        : { code: 0, stderr: expect.stringMatching(/^There is no ledger at .*\n$/) },
    );
  },
);
