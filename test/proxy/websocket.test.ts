import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { startTestProxy } from '../support/proxy.ts';
import { deadServer, dial, MODES, send, startPair } from './support.ts';

const handshake = (path: string, more = '') =>
  `GET ${path} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: WebSocket\r\nSec-WebSocket-Key: a2V5\r\n${more}\r\n`;

/** The upstream greets in the same packet as its 101, then echoes. */
async function startEcho(config: Record<string, unknown> = {}) {
  const { model, proxy } = await startPair(config);
  const upgrades: IncomingMessage[] = [];
  model.server.on('upgrade', (request: IncomingMessage, socket: Socket) => {
    upgrades.push(request);
    onTestFinished(() => void socket.destroy());
    socket.write(
      'HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: yes\r\n\r\nhello',
    );
    socket.on('error', () => {}).pipe(socket);
  });
  return { proxy, upgrades };
}

it.each(MODES)('joins a WebSocket to the upstream with its headers in %s mode', async (mode) => {
  const { proxy, upgrades } = await startEcho({ mode });
  const client = dial(proxy.url, handshake('/ws?a=1', 'Authorization: Bearer k\r\nOpenAI-Beta: realtime=v1\r\n'));
  await expect.poll(client.text).toMatch(/^HTTP\/1.1 101 .*sec-websocket-accept: yes\r\n\r\nhello$/s);
  client.socket.write('\x81\xff', 'latin1');
  await expect.poll(() => client.text('latin1')).toContain('hello\x81\xff');
  expect(upgrades).toMatchObject([
    {
      url: '/ws?a=1',
      headers: { authorization: 'Bearer k', 'openai-beta': 'realtime=v1', 'sec-websocket-key': 'a2V5' },
    },
  ]);
});

it.each(['client', 'upstream'])('closes both sides when the %s goes', async (side) => {
  const { proxy, upgrades } = await startEcho();
  const client = dial(proxy.url, handshake('/ws'));
  await expect.poll(client.text).toContain('hello');
  const sockets = [client.socket, upgrades[0]?.socket];
  sockets[side === 'client' ? 0 : 1]?.resetAndDestroy();
  await expect.poll(() => sockets.map((socket) => socket?.destroyed)).toEqual([true, true]);
});

it.each(['/v1/responses', '/v1/realtime?model=tiny'])('refuses one on %s when enforcing', async (path) => {
  const { proxy, upgrades } = await startEcho({ mode: 'enforce' });
  const client = dial(proxy.url, handshake(path));
  await client.ended;
  expect(client.text()).toMatch(/^HTTP\/1.1 426 .*x-uhaa-refusal: ambiguous_request/s);
  expect(upgrades).toEqual([]);
});

it('counts one on a generating route as ungoverned when observing', async () => {
  const { proxy } = await startEcho();
  const client = dial(proxy.url, handshake('/v1/responses'));
  await expect.poll(client.text).toContain('hello');
  expect((await send(proxy.url, '/_uhaa/health')).json().ungoverned).toBe(1);
  client.socket.destroy();
});

it('keeps out one from a foreign page', async () => {
  const { proxy, upgrades } = await startEcho();
  const client = dial(proxy.url, handshake('/ws', 'Origin: https://example.com\r\n'));
  await client.ended;
  expect([client.text(), upgrades]).toEqual([expect.stringMatching(/^HTTP\/1.1 403 /), []]);
});

it("relays the upstream's refusal, and explains its absence", async () => {
  const { proxy } = await startPair({}, (_received, response) => response.writeHead(426).end('no sockets here'));
  await expect.poll(dial(proxy.url, handshake('/ws')).text).toMatch(/^HTTP\/1.1 426 .*no sockets here/s);
  const orphan = await startTestProxy({ upstream: (await deadServer()).url });
  await expect.poll(dial(orphan.url, handshake('/ws')).text).toMatch(/^HTTP\/1.1 502 .*upstream_unreachable/s);
});

it('survives one that is pipelined behind an open request', async () => {
  const { proxy } = await startEcho();
  const client = dial(proxy.url, `GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n${handshake('/ws')}`);
  await client.ended;
  expect((await send(proxy.url, '/_uhaa/health')).status).toBe(200);
});
