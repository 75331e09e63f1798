// The model server and the UNITARES stand-in, in a process of their own.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { startUnitares } from '../../test/support/unitares.ts';
import { type Reply, replyTo, type Script } from './traffic.ts';

export interface Backends {
  readonly upstream: string;
  readonly unitares: string;
}

function stream({ pieces, gapMs }: Reply, response: ServerResponse): void {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  const rest = pieces[Symbol.iterator]();
  const writeNext = (): void => {
    const { done, value } = rest.next();
    if (done || response.destroyed) return void response.end();
    response.write(value);
    if (gapMs) setTimeout(writeNext, gapMs);
    else setImmediate(writeNext);
  };
  writeNext();
}

// The API key names the reply, since it is the one header that every contender passes on.
const models = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  const [, script, serial] = request.headers.authorization?.split(/[ -]/) ?? [];
  request.resume().on('end', () => {
    const reply = replyTo(script as Script, Number(serial));
    if (reply.gapMs !== undefined) return stream(reply, response);
    response.setHeader('content-type', 'application/json').end([...reply.pieces].join(''));
  });
});
await once(models.listen({ host: '127.0.0.1', port: 0, backlog: 2048 }), 'listening');

// The stand-in remembers every call, but a proxy makes one only every few seconds, whatever its traffic.
const unitares = await startUnitares();
const upstream = `http://127.0.0.1:${(models.address() as AddressInfo).port}`;
process.send?.({ upstream, unitares: unitares.url } satisfies Backends);
process.on('disconnect', () => process.exit());
