import type { ServerResponse } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { startUnitares } from '../support/unitares.ts';
import { CHAT, setUp } from './harness.ts';

const unavailable = (reason: RegExp) => ({ action: 'unavailable', reason: expect.stringMatching(reason) });

test('a silent server costs three requests the deadline, and later ones nothing', async () => {
  const { governance, unitares, clock, changes, logs } = await setUp({ identity: 'session' });
  await governance.connect();
  unitares.hang();
  for (let n = 0; n < 3; n++) {
    const answers = Promise.all([governance.ask(CHAT), governance.ask(CHAT)]);
    await clock.advance(1999);
    expect(await Promise.race([answers, clock.advance(0)])).toBeUndefined();
    await clock.advance(1);
    expect(await answers).toEqual([unavailable(/within 2000 ms/), unavailable(/within 2000 ms/)]);
  }
  expect((await governance.ask(CHAT)).action).toBe('unavailable');
  expect((await governance.ask(CHAT, { id: 'new', parent: null })).action).toBe('unavailable');
  expect(changes()).toEqual(['outage']);
  expect(logs).toHaveLength(2);

  unitares.release();
  await expect.poll(() => unitares.completions).toBe(8);
  expect(changes()).toEqual(['outage', 'recovered']);
});

test('a server that always answers late stops costing requests the deadline', async () => {
  const { governance, unitares, clock, attempted, changes } = await setUp();
  await governance.connect();
  for (let round = 1; round <= 3; round++) {
    unitares.hang();
    const answer = governance.ask(CHAT);
    await clock.advance(3000);
    await answer;
    unitares.release();
    await attempted(round);
  }
  unitares.hang();
  expect(await governance.ask(CHAT)).toEqual(unavailable(/raise unitares.deadline/));
  expect(changes()).toEqual(['outage']);
});

test('one late answer is followed by no status check', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  await governance.connect();
  unitares.hang();
  const answer = governance.ask(CHAT);
  await clock.advance(3000);
  await answer;
  unitares.release();
  await attempted(1);
  await expect.poll(() => clock.timers).toEqual([]);
  expect((await governance.ask(CHAT)).action).toBe('proceed');
});

test('a server that is down with nothing left to report is tried with a status check', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  unitares.failWith = { success: true };
  for (let n = 0; n < 3; n++) await governance.ask(CHAT);
  unitares.failWith = undefined;
  await clock.advance(2000);
  await attempted(4);
  expect(unitares.summaries).toEqual(['uhaa-proxy: status check']);
  expect((await governance.ask(CHAT)).action).toBe('proceed');
});

test('a call that is never answered is given up, and its report is sent again', async () => {
  const { governance, unitares, clock, attempted } = await setUp();
  await governance.connect();
  const before = unitares.requests.length;
  unitares.intercept = () => {};
  governance.report(CHAT);
  await expect.poll(() => unitares.requests.length).toBe(before + 1);
  await clock.advance(10_000);
  await attempted(1);
  expect(governance.health()).toMatchObject({ detail: expect.stringContaining('did not answer in 10 s'), pending: 1 });

  unitares.intercept = undefined;
  await clock.advance(500);
  await expect.poll(() => unitares.completions).toBe(1);
});

test('a server that dies in the middle of a call fails it at once', async () => {
  const { governance, unitares } = await setUp();
  await governance.connect();
  unitares.hang();
  const answer = governance.ask(CHAT);
  await expect.poll(() => unitares.inFlight).toBe(1);
  await unitares.stop();
  expect(await answer).toEqual(unavailable(/cannot be reached/));
});

test('connecting to a silent server ends at the deadline', async () => {
  const { governance, unitares, clock } = await setUp();
  unitares.hang();
  const connected = governance.connect();
  await expect.poll(() => unitares.inFlight).toBe(1);
  await clock.advance(2000);
  await connected;
  expect(governance.health().state).toBe('connecting');
});

test('a server that starts late is picked up with no traffic, after growing pauses', async () => {
  const { governance, unitares, clock, changes, logs } = await setUp();
  await unitares.stop();
  await governance.connect();
  expect(governance.health()).toMatchObject({ state: 'unavailable', detail: expect.stringMatching(/ECONNREFUSED/) });
  for (const pause of [500, 1000, 2000, 4000, 4000]) {
    await expect.poll(() => clock.timers).toEqual([pause]);
    await clock.advance(pause);
  }
  await expect.poll(() => clock.timers).toEqual([4000]);
  expect(logs).toHaveLength(1);

  await unitares.start();
  await clock.advance(4000);
  await expect.poll(() => governance.health().state).toBe('ok');
  expect(changes()).toEqual(['outage', 'recovered']);
  expect(unitares.checkins).toEqual([]);
});

test('a restarted server keeps the identity, and hears of what passed meanwhile', async () => {
  const { governance, unitares, clock } = await setUp();
  await governance.ask(CHAT);
  await unitares.stop();
  for (let n = 0; n < 10; n++) expect((await governance.ask(CHAT)).action).toBe('unavailable');
  await unitares.start();
  await clock.advance(4000);

  await expect.poll(() => unitares.completions).toBe(11);
  expect((await governance.ask(CHAT)).action).toBe('proceed');
  expect(unitares.identities).toHaveLength(1);
});

test('a refused token and a refused Host each name their fix', async () => {
  const { governance, unitares, logs } = await setUp({ bearer: 'wrong-secret' }, { token: 'right' });
  expect(await governance.ask(CHAT)).toEqual(unavailable(/refused the token \(HTTP 401\); set UNITARES_BEARER/));
  unitares.token = undefined;
  unitares.refuseHost = true;
  expect(await governance.ask(CHAT)).toEqual(unavailable(/add 127.0.0.1:\d+ to UNITARES_MCP_ALLOWED_HOSTS/));
  expect(logs).toHaveLength(2);
  expect(logs.join()).not.toContain('wrong-secret');
});

test('/mcp with no slash is redirected once, keeps its token, and no stream is held open', async () => {
  const { governance, unitares } = await setUp({ bearer: 'secret' }, { token: 'secret', path: '/mcp' });
  for (let n = 0; n < 3; n++) expect((await governance.ask(CHAT)).action).toBe('proceed');
  expect(unitares.requests.filter((request) => request.url === '/mcp')).toHaveLength(1);
  expect(new Set(unitares.requests.map((request) => request.method))).toEqual(new Set(['POST']));
});

test.each([
  ['/mcp/', '/mcp', 307],
  ['/mcp/', '/mcp', 404],
  ['/mcp', '/mcp/', 404],
])('%s finds a server at %s that answers it with %i, and is asked once', async (path, route, misspelled) => {
  const { governance, unitares } = await setUp({}, { path, route, misspelled });
  expect((await governance.ask(CHAT)).action).toBe('proceed');
  expect(unitares.requests.filter((request) => request.url === path)).toHaveLength(1);
});

test.each(['/mcp', '/mcp/'])('a redirect from %s to another origin is not followed', async (path) => {
  const { governance, unitares } = await setUp({ bearer: 'secret' }, { path });
  const other = await startUnitares();
  onTestFinished(() => other.stop());
  unitares.intercept = (_request, response) => response.writeHead(307, { location: other.url }).end();
  expect(await governance.ask(CHAT)).toEqual(unavailable(/redirects elsewhere/));
  expect(other.requests).toEqual([]);
});

const send = (type: string, body: string) => (response: ServerResponse) =>
  response.writeHead(200, { 'content-type': type }).end(body);

test.each([
  ['a web page', send('text/html', '<h1>Hello</h1>'), /MCP server/],
  ['broken JSON', send('application/json', '{"a'), /MCP server/],
  ['JSON that is not JSON-RPC', send('application/json', '{"ok":true}'), /MCP server/],
  ['JSON that answers another call', send('application/json', '{"jsonrpc":"2.0","id":99,"result":{}}'), /MCP server/],
  ['an empty stream', send('text/event-stream', ''), /MCP server/],
  ['a stream of rubbish', send('text/event-stream', 'data: {{{\n\ndata: ['), /MCP server/],
  ['a huge reply', send('text/event-stream', 'x'.repeat(5_000_000)), /over 1 MB/],
  ['no content', (response: ServerResponse) => response.writeHead(204).end(), /MCP server/],
  ['a bare acceptance', (response: ServerResponse) => response.writeHead(202).end(), /MCP server/],
  ['an overloaded server', (response: ServerResponse) => response.writeHead(503).end(), /HTTP 503/],
])('%s fails open at once, and the next request is governed', async (_name, reply, reason) => {
  const { governance, unitares } = await setUp();
  await governance.connect();
  unitares.intercept = (_request, response) => reply(response);
  expect(await governance.ask(CHAT)).toEqual(unavailable(reason));
  unitares.intercept = undefined;
  expect((await governance.ask(CHAT)).action).toBe('proceed');
});

test("the server's words are cut, made printable and cleared of secrets", async () => {
  const { governance, unitares, logs } = await setUp({ bearer: 'the-bearer' });
  await governance.connect();
  const { binding } = unitares.identities[0];
  const words = `\u001b[2J${binding} the-bearer\n${'x'.repeat(50_000)}`;
  unitares.failWith = { success: false, error: words };
  const answers = [await governance.ask(CHAT)];
  unitares.failWith = undefined;
  unitares.pause(undefined, words);
  answers.push(await governance.ask(CHAT));

  for (const { reason } of answers) expect(reason).toMatch(/\uFFFD\[2J\[hidden] \[hidden]\uFFFDx{300,400}…$/);
  expect(logs.join()).not.toMatch(new RegExp(`${binding}|the-bearer`));
});

test.each([
  [['onboard', 'start_session'], 'start_session'],
  [['onboard'], 'onboard'],
])('a server that lists %j is onboarded with %s, and its list is read once', async (listed, tool) => {
  const { governance, unitares } = await setUp({ identity: 'session' }, { tools: [...listed, 'sync_state'] });
  for (const id of ['a', 'b']) expect((await governance.ask(CHAT, { id, parent: null })).action).toBe('proceed');
  expect(unitares.calls.map((call) => call.tool)).toEqual([tool, 'sync_state', tool, 'sync_state']);
  expect(unitares.listings).toBe(1);
});

test('the list of tools is read again after onboarding fails', async () => {
  const tools = ['sync_state'];
  const { governance } = await setUp({}, { tools });
  expect(await governance.ask(CHAT)).toEqual(unavailable(/Unknown tool: start_session/));
  tools.push('onboard');
  expect((await governance.ask(CHAT)).action).toBe('proceed');
});

test('a server that replies in plain JSON is understood', async () => {
  const { governance } = await setUp({}, { json: true });
  expect((await governance.ask(CHAT)).action).toBe('proceed');
});
