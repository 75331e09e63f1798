import { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import type { FastifyInstance } from 'fastify';
import { refused } from '../../base/failure.ts';
import { routeName } from '../../dialects/unread.ts';
import { bareRequest } from '../../policy/facts.ts';
import { NO_BODY } from '../body/body.ts';
import type { Ending, Exchange, Incoming, SentRequest } from '../exchange.ts';
import { unread } from '../kinds/unread.ts';
import { govern } from '../pipeline.ts';
import { addressTo, type Headers, headersForClient } from '../upstream/headers.ts';

const GEMINI_LIVE = /bidigenerate\w+$/;
const offersUpgrade = new WeakSet<IncomingMessage>();

/**
 * Node hands every request with an `Upgrade` header to the upgrade listener, body unread. Java and curl offer `h2c`
 * on ordinary POSTs, so only a WebSocket may count as one.
 */
export class ProxyMessage extends IncomingMessage {
  get upgrade(): boolean {
    if (!offersUpgrade.has(this)) return false;
    return this.method === 'CONNECT' || (this.method === 'GET' && this.headers.upgrade?.toLowerCase() === 'websocket');
  }

  set upgrade(isOffered: boolean) {
    if (isOffered) offersUpgrade.add(this);
    else offersUpgrade.delete(this);
  }
}

export function isWebSocket(request: IncomingMessage): boolean {
  return request instanceof ProxyMessage && request.upgrade;
}

/** Sends upgrades through the app's routes, so that they meet the same gate as any request. */
export function routeUpgrades(app: FastifyInstance): void {
  app.server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const response = new ServerResponse(request);
    socket.on('error', () => socket.destroy()).unshift(head);
    response.shouldKeepAlive = false;
    try {
      response.assignSocket(socket);
    } catch {
      // It was pipelined behind a request that is still being answered.
      socket.destroy();
      return;
    }
    response.on('finish', () => socket.destroySoon());
    app.routing(request, response);
  });
}

/** Connects a WebSocket to the first upstream without reading it. When enforcing, completion routes must use plain HTTP. */
export async function tunnel(incoming: Incoming): Promise<void> {
  const { listener, target } = incoming;
  if (target.dialect && listener.services.settings.mode === 'enforce') {
    // Codex falls back to HTTP on 426, and gives up on 400.
    throw refused(
      'ambiguous_request',
      'The proxy cannot check replies sent over a WebSocket. Set the client to use plain HTTP.',
      426,
    );
  }
  if (!target.dialect && !GEMINI_LIVE.test(target.route)) return connect(incoming);
  const kind = unread({ ...bareRequest('', 0), generates: false }, routeName('GET', target.route));
  return govern({ ...incoming, body: NO_BODY }, { ...kind, forwardAndWatch: connectUntilClosed });
}

function connectUntilClosed(exchange: Exchange<SentRequest>): Promise<Ending> {
  const { context, reply } = exchange;
  connect(exchange);
  return new Promise((resolve) => {
    reply.raw.once('finish', () => resolve({ outcome: 'failed' }));
    context.onAbort((refusal) => {
      resolve({ outcome: refusal ? 'refused' : 'abandoned', refusal });
      reply.raw.destroy();
    });
  });
}

function connect(incoming: Incoming): void {
  const { listener, raw, reply } = incoming;
  const [upstream] = listener.upstreams;
  const options = { ...addressTo(upstream, incoming, { lendKey: false }), method: 'GET', upgrade: 'websocket' };
  listener.dispatcher.dispatch(options, {
    onRequestStart: (source) => reply.raw.once('close', () => source.abort(new Error('the client left'))),
    onRequestUpgrade: (_source, _status, headers, server) => join(raw.socket, server, headers),
    onResponseStart(_source, status, headers) {
      const failure = upstream.missedKey(status);
      if (failure) reply.fail(failure);
      else reply.start(status, headersForClient(headers, upstream));
    },
    onResponseData: (_source, chunk) => reply.isOver || reply.raw.write(chunk),
    onResponseEnd: () => reply.raw.end(),
    onResponseError: (_source, error) => reply.isOver || reply.fail(upstream.failed(error)),
  });
}

function join(client: Socket, server: Duplex, headers: Headers): void {
  const lines = Object.entries(headers).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => `${name}: ${value}\r\n`),
  );
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
  const hangUp = (): void => {
    client.destroy();
    server.destroy();
  };
  pipeline(client, server, client, hangUp);
}
