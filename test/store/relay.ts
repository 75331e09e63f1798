import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { onTestFinished } from 'vitest';

/** `up` relays, `down` drops connections, `silent` swallows bytes, and `lose-commit` cuts off one answer to a COMMIT. */
type RelayState = 'up' | 'down' | 'silent' | 'lose-commit';

/** Stands between a ledger and PostgreSQL, as a network that fails on request. With a certificate it insists on TLS. */
export async function relayTo(database: string, certificate?: { key: string | Buffer; cert: string }) {
  const target = new URL(database);
  const sockets = new Set<Socket>();
  let state: RelayState = 'up';

  const relay = (client: Socket) => {
    if (state === 'down') return void client.destroy();
    const upstream = connect(Number(target.port || 5432), target.hostname);
    let losesAnswer = false;
    for (const [socket, peer] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket.setNoDelay());
      socket.on('error', () => {}).on('close', () => peer.destroy());
    }
    client.on('data', (bytes) => {
      if (state === 'lose-commit' && bytes.includes('COMMIT\0')) [losesAnswer, state] = [true, 'up'];
      if (state !== 'silent') upstream.write(bytes);
    });
    upstream.on('data', (bytes) => (losesAnswer ? client.destroy() : client.write(bytes)));
  };
  const server = createServer((client) => {
    if (!certificate) return relay(client);
    // A client first asks whether the server has TLS, and `S` says that it has.
    client
      .on('error', () => {})
      .once('data', () => {
        client.write('S');
        relay(new TLSSocket(client, { isServer: true, ...certificate }));
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const set = (next: RelayState) => {
    state = next;
    if (next === 'down') for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    set('down');
    server.close();
  });
  const url = new URL(database);
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url: url.href, set, state: () => state };
}
