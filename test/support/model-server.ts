import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

export interface Received {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
  /** Settles when the exchange is over; true if the proxy hung up before the answer was complete. */
  cancelled: Promise<boolean>;
}

export type Script = (received: Received, response: ServerResponse, request: IncomingMessage) => unknown;

/** Writes a reply as a model server would: a stream event by event, a document with its length. */
export function sendReply(
  response: ServerResponse,
  { contentType, chunks }: { contentType: string; chunks: string[] },
) {
  response.setHeader('content-type', contentType);
  if (contentType.startsWith('application/json')) return response.end(chunks.join(''));
  for (const chunk of chunks) response.write(chunk);
  return response.end();
}

/** An upstream on a real socket that records what it gets and does as its script says. It closes with the test. */
export async function startModelServer(script: Script, atEnd: (close: () => Promise<void>) => void = onTestFinished) {
  const model = { url: '', port: 0, received: [] as Received[], script, close, server: createServer(serve) };

  async function serve(request: IncomingMessage, response: ServerResponse) {
    const cancelled = new Promise<boolean>((resolve) => response.on('close', () => resolve(!response.writableEnded)));
    const chunks = await request.toArray().catch(() => undefined);
    if (!chunks) return;
    const { method = '', url = '', headers } = request;
    const received = { method, url, headers, body: Buffer.concat(chunks), cancelled };
    model.received.push(received);
    await model.script(received, response, request);
  }

  async function close() {
    model.server.closeAllConnections();
    await new Promise((resolve) => model.server.close(resolve));
  }

  await once(model.server.listen(0, '127.0.0.1'), 'listening');
  model.port = (model.server.address() as AddressInfo).port;
  model.url = `http://127.0.0.1:${model.port}`;
  atEnd(close);
  return model;
}
