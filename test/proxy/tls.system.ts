import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { scratchHome } from '../support/cli.ts';
import { startTestProxy } from '../support/proxy.ts';
import { selfSigned } from './certificate.ts';
import { CHAT, chatBody, PASSAGES, send, startProgram } from './support.ts';

const body = chatBody();

async function startTlsServer(host: string) {
  const { key, cert } = selfSigned(host);
  const server = createServer({ key, cert }, (_request, response) => response.end('{}'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { cert, url: `https://localhost:${(server.address() as AddressInfo).port}` };
}

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  it('refuses a certificate that nobody vouches for', async () => {
    const proxy = await startTestProxy({ mode, upstream: (await startTlsServer('localhost')).url });
    expect(await send(proxy.url, path, { body })).toMatchObject({
      status: 502,
      text: expect.stringContaining('NODE_EXTRA_CA_CERTS'),
    });
  });
});

it('takes a certificate from a trusted authority, for the right name only', async () => {
  const [right, wrong] = [await startTlsServer('localhost'), await startTlsServer('other.example')];
  const env = { NODE_EXTRA_CA_CERTS: join(scratchHome(), 'ca.pem') };
  writeFileSync(env.NODE_EXTRA_CA_CERTS, right.cert + wrong.cert);
  const [trusting, doubting] = await Promise.all([
    startProgram(right.url, [], { env }),
    startProgram(wrong.url, [], { env }),
  ]);
  for (const path of [CHAT, '/api/pull']) {
    expect((await send(trusting.url, path, { body })).text).toBe('{}');
    expect((await send(doubting.url, path, { body })).text).toMatch(/failed the TLS check.*does not match/);
  }
});

it('relays a long reply whole from a TLS server that hangs up straight after it', async () => {
  const { key, cert } = selfSigned('localhost');
  let length = 0;
  const server = createServer({ key, cert }, (request) => {
    const head = `HTTP/1.1 200 OK\r\nContent-Length: ${length}\r\n\r\n`;
    request.resume().on('end', () => request.socket.end(head + '{}'.padEnd(length)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const env = { NODE_EXTRA_CA_CERTS: join(scratchHome(), 'ca.pem') };
  writeFileSync(env.NODE_EXTRA_CA_CERTS, cert);
  const upstream = `https://localhost:${(server.address() as AddressInfo).port}`;
  const { url } = await startProgram(upstream, ['--mode', 'enforce'], { env });
  for (length of [262_144, 263_000, 270_000, 524_288]) {
    const { status, text } = await send(url, CHAT, { body });
    expect([status, text.length]).toEqual([200, length]);
  }
});
