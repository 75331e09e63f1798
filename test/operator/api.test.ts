import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { signInLink } from '../../src/operator/api/sign-in.ts';
import { decision, request, session, write } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { scratchHome } from '../support/cli.ts';

const ROUTES = [
  'GET status',
  'GET overview',
  'GET sessions',
  'GET sessions/k3f9a2c71b0e',
  'POST sessions/k3f9a2c71b0e/kill',
  'POST sessions/k3f9a2c71b0e/resume',
  'POST sessions/k3f9a2c71b0e/grants',
  'DELETE grants/g0',
  'PATCH keys/ann',
];

async function operate({ home = undefined, env = {}, answer = undefined } = {}) {
  const { proxy } = await startGoverned({}, answer, { home: home ?? (await sampleHome()), env });
  const file = join(proxy.home, 'token');
  const token = env.UHAA_TOKEN ?? (existsSync(file) ? readFileSync(file, 'utf8').trim() : '');
  const ask = async (route, body = undefined, headers = { authorization: `Bearer ${token}` }) => {
    const [method, path] = route.split(' ');
    const text = typeof body === 'object' ? JSON.stringify(body) : body;
    const response = await fetch(`${proxy.url}/_uhaa/api/${path}`, { method, headers, body: text });
    return { status: response.status, headers: response.headers, body: await response.json() };
  };
  return { proxy, token, ask };
}

describe('who may use the API', () => {
  it('nobody without the operator token, from loopback too', async () => {
    const { proxy, token, ask } = await operate();
    const readOnly = readFileSync(join(proxy.home, 'metrics.token'), 'utf8').trim();
    for (const route of [...ROUTES, 'POST sign-in', `GET status?token=${token}`]) {
      for (const headers of [{}, { authorization: 'Bearer wrong' }, { authorization: `Bearer ${readOnly}` }]) {
        expect(await ask(route, undefined, headers)).toMatchObject({
          status: 401,
          body: { error: { code: 'unauthorized' } },
        });
      }
    }
    expect(statSync(join(proxy.home, 'token')).mode & 0o777).toBe(0o600);
    expect(JSON.stringify(proxy.logs)).not.toContain(token);
  });

  it('no other site, even on localhost and with the token', async () => {
    const { proxy, token, ask } = await operate();
    const authorization = `Bearer ${token}`;
    const sites = [{ origin: 'http://localhost:3000' }, { origin: 'null' }, { 'sec-fetch-site': 'same-site' }];
    for (const route of ROUTES) {
      for (const site of sites) {
        const { status, headers } = await ask(route, undefined, { authorization, ...site });
        expect([status, headers.get('access-control-allow-origin')]).toEqual([403, null]);
      }
    }
    expect((await ask('GET status', undefined, { authorization, origin: proxy.url })).status).toBe(200);
  });

  it('the holder of UHAA_TOKEN, where that is set', async () => {
    const { proxy, ask } = await operate({ env: { UHAA_TOKEN: 'chosen' } });
    expect((await ask('GET status')).body).toMatchObject({ mode: 'enforce', policy: { preset: 'default' } });
    expect((await fetch(`${proxy.url}/_uhaa/metrics`, { headers: { authorization: 'Bearer chosen' } })).status).toBe(
      200,
    );
    expect(existsSync(join(proxy.home, 'token'))).toBe(false);
  });

  it("whoever first brings a link's ticket", async () => {
    const { proxy, token, ask } = await operate();
    const link = signInLink(proxy.url, { home: proxy.home });
    const ticket = { authorization: `Bearer ${link.split('#ticket=')[1]}` };
    expect((await ask('GET status', undefined, ticket)).status).toBe(401);
    const { pass } = (await ask('POST sign-in', undefined, ticket)).body;
    expect((await ask('GET status', undefined, { authorization: `Bearer ${pass}` })).status).toBe(200);
    expect((await ask('POST sign-in', undefined, ticket)).status).toBe(401);
    expect(link + pass).not.toContain(token);
  });

  it('nobody, where the home cannot be written; the proxy still serves', async () => {
    const blocker = join(scratchHome(), 'file');
    writeFileSync(blocker, '');
    const { proxy, ask } = await operate({ home: join(blocker, 'home') });
    expect(await new Agent(proxy.url).say('hi')).toBe('Done.');
    expect((await ask('GET status')).body.error.message).toContain('Set UHAA_TOKEN');
  });
});

describe('the page', () => {
  it('is open, holds no data, and may load nothing', async () => {
    const { proxy, token } = await operate();
    const response = await fetch(`${proxy.url}/_uhaa`);
    expect(response.url).toBe(`${proxy.url}/_uhaa/`);
    expect(response.headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+';/);
    expect(await response.text()).not.toMatch(new RegExp(`${token}|k3f9a2c71b0e|nightly`));
  });
});

describe('reports', () => {
  it('sum the traffic and the fleet', async () => {
    const { ask } = await operate();
    const { fleet, traffic, bucketMs } = (await ask('GET overview?range=1h')).body;
    expect(fleet).toMatchObject({ sessions: 6, stopped: 1, wouldStop: 1 });
    expect([traffic.length, bucketMs]).toEqual([60, 60_000]);
    expect(traffic.reduce((sum, { requests }) => sum + requests, 0)).toBe(8);
  });

  it('list all eight sessions in trouble, over a range that has their traffic', async () => {
    const { proxy, ask } = await operate({ home: scratchHome() });
    const ids = Array.from({ length: 12 }, (_, n) => `s${n}`);
    const requests = [request('s0', { at: Date.now() - 3 * 86_400_000 })];
    const decisions = ids.slice(0, 8).map((id) => decision(id));
    await proxy.services.ledger.query((store) =>
      write(store, { sessions: ids.map((id) => session(id)), requests, decisions }),
    );
    const { range, sessions } = (await ask('GET overview?range=auto')).body;
    expect([range, sessions.filter(({ stop }) => stop).length]).toEqual(['7d', 8]);
  });

  it('count the first day of a chart whole', async () => {
    const { proxy, ask } = await operate({ home: scratchHome() });
    const weekAgo = Date.now() - 7 * 86_400_000;
    const requests = [request('a', { at: weekAgo - (weekAgo % 86_400_000) })];
    await proxy.services.ledger.query((store) => write(store, { sessions: [session('a')], requests }));
    expect((await ask('GET usage/days?since=7d')).body[0].requests).toBe(1);
  });

  it("give each session's latest refusal in the range, newest first", async () => {
    const { proxy, ask } = await operate();
    const refusal = (id, reason, at = Date.now()) => decision(id, { effect: 'refused', reason, at });
    const decisions = [
      refusal('a', 'too old', 1),
      refusal('b', 'first'),
      refusal('c', 'second'),
      refusal('b', 'third'),
    ];
    await proxy.services.ledger.query((store) => write(store, { decisions }));
    expect((await ask('GET overview')).body.refusals.map(({ reason }) => reason)).toEqual(['third', 'second']);
  });

  it('list trouble first and sub-agents under their parents, by page and by search', async () => {
    const { ask } = await operate();
    const list = async (query) => (await ask(`GET sessions?${query}`)).body.sessions.map(({ id, depth }) => id + depth);
    expect(await list('show=flagged')).toEqual(['k3f9a2c71b0e0', 'observed00000']);
    expect(await list('search=grandchild')).toEqual(['k7parent00000', 'child00000001', 'grandchild002']);
    expect(await list('limit=1&offset=1')).toEqual(['observed00000']);
    expect((await ask('GET sessions?limit=5')).body.more).toBe(true);
    expect((await ask('GET sessions?limit=6')).body.more).toBe(false);
  });

  it("page through a long session's requests and decisions, each once", async () => {
    const { proxy, ask } = await operate();
    const times = Array.from({ length: 450 }, (_, n) => Date.now() - 1000 + n);
    await proxy.services.ledger.query((store) =>
      write(store, {
        sessions: [session('long')],
        requests: times.map((at) => request('long', { at })),
        decisions: times.map((at) => decision('long', { at, effect: 'refused' })),
      }),
    );
    const pages = [(await ask('GET sessions/long')).body];
    while (pages[0].earlier) pages.unshift((await ask(`GET sessions/long?before=${pages[0].earlier}`)).body);
    expect(pages).toHaveLength(3);
    expect(pages.flatMap((page) => page.requests.map(({ at }) => at))).toEqual(times);
    expect(pages.flatMap((page) => page.decisions.map(({ at }) => at))).toEqual(times);
  });

  it('hold no conversation text', async () => {
    const answer = () => ({ calls: [call('bash', { command: 'echo private-argument' })] });
    const { proxy, ask } = await operate({ home: scratchHome(), answer });
    await new Agent(proxy.url, { result: () => 'private-result' }).say('private-prompt');
    await expect.poll(proxy.requests).toHaveLength(6);
    const [{ id }] = (await ask('GET sessions')).body.sessions;
    const { body } = await ask(`GET sessions/${id}`);
    expect(body.certificate.cause.code).toBe('loop');
    expect(JSON.stringify(body)).not.toContain('private');
  });
});

describe('orders', () => {
  it('kill and resume a running agent', async () => {
    const { proxy, ask } = await operate({ home: scratchHome() });
    const agent = new Agent(proxy.url, { session: 'worker' });
    await agent.say('hi');
    await expect.poll(proxy.requests).toHaveLength(1);
    const [{ id }] = (await ask('GET sessions')).body.sessions;

    const killed = await ask(`POST sessions/${id}/kill`, { reason: 'enough' });
    expect(killed.body.certificate.cause).toEqual({ code: 'manual_kill', reason: 'enough', by: 'operator' });
    expect(readdirSync(join(proxy.home, 'certificates'))).not.toEqual([]);
    await expect.poll(() => agent.say('again')).toContain('manual_kill');
    expect((await ask(`POST sessions/${id}/resume`)).body.session.stop).toBeNull();
    await expect.poll(() => agent.say('again')).toBe('Done.');
  });

  it('grant and revoke', async () => {
    const { ask } = await operate();
    const terms = { symptoms: ['loop'], duration: '1h', reason: 'polling' };
    const { grant, session } = (await ask('POST sessions/k3f9a2c71b0e/grants', terms)).body;
    expect(session).toMatchObject({ stop: null, grants: [grant] });
    expect((await ask(`DELETE grants/${grant.id.slice(0, 4)}`)).status).toBe(404);
    expect((await ask(`DELETE grants/${grant.id}`)).body.revoked).toBe(true);
    expect((await ask(`DELETE grants/${grant.id}`)).body.revoked).toBe(false);
  });

  it('that are malformed are turned down with the cause, and change nothing', async () => {
    const { proxy, ask } = await operate();
    const grants = 'POST sessions/k7parent0000/grants';
    const kill = 'POST sessions/k7parent0000/kill';
    const cases = [
      [kill, undefined, 400, 'reason'],
      [kill, '{"reason":', 400, 'not JSON'],
      [kill, { reason: ' ' }, 400, 'The reason is empty'],
      [kill, { reason: 'x', force: true }, 400, 'force'],
      [kill, { reason: 'x'.repeat(20_000) }, 413, '16 KB'],
      [grants, { symptoms: ['loop'], duration: 'soon', reason: 'x' }, 400, 'duration: use a time'],
      [grants, { symptoms: ['loop'], duration: '2d', reason: 'x' }, 400, '24 hours'],
      [grants, { symptoms: ['manual_kill'], duration: '1h', reason: 'x' }, 400, 'cannot be granted'],
      ['POST sessions/k7/kill', { reason: 'x' }, 404, 'whole id'],
      ['GET sessions?limit=1000000', undefined, 400, 'limit'],
      ['GET sessions?offset=1e30', undefined, 400, 'offset'],
      ['GET overview?range=1y', undefined, 400, '30d'],
      ['GET nothing', undefined, 404, 'no route GET /_uhaa/api/nothing'],
    ];
    for (const [route, body, status, cause] of cases) {
      expect(await ask(route, body)).toMatchObject({
        status,
        body: { error: { message: expect.stringContaining(cause) } },
      });
    }
    expect(await proxy.decisions()).toHaveLength(2);
  });

  it('fail clearly while the ledger is damaged, and the status still comes', async () => {
    const home = scratchHome();
    writeFileSync(join(home, 'ledger.db'), 'not a database'.repeat(100));
    const { ask } = await operate({ home });
    expect(await ask('GET sessions')).toMatchObject({ status: 503, body: { error: { code: 'ledger_unavailable' } } });
    expect((await ask('GET status')).body.ledger.state).toBe('unavailable');
  });
});
