import { once } from 'node:events';
import { createServer, type RequestListener, type ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { scriptedReply } from '../support/wire/replies.ts';
import type { Plan } from './plan.ts';

export const UPSTREAM_ERROR = '{"error":{"message":"The model is overloaded."}}';

export async function serve(listener: RequestListener): Promise<string> {
  // Closing idle connections is left to the proxy, so that one it leaks stays to be counted.
  const server = createServer({ keepAliveTimeout: 0, noDelay: true }, listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** The whole reply to a request with this body. OpenAI's streams carry usage only if they are asked to. */
export function replyTo({ dialect, reply }: Plan, body: Buffer): { contentType: string; bytes: Buffer } {
  const omitsUsage = reply.stream && ['chat', 'completions'].includes(dialect.name) && !body.includes('include_usage');
  const { contentType, chunks } = scriptedReply(dialect.name, omitsUsage ? { ...reply, usage: null } : reply);
  return { contentType, bytes: Buffer.from(chunks.join('')) };
}

/** Answers as the plan says, in pieces that pay no regard to events or characters. */
export async function misbehave(plan: Plan, body: Buffer, response: ServerResponse): Promise<void> {
  // The proxy may reuse a connection as soon as it has the last byte, before the earlier reply has been ended here.
  const socket: Socket = response.socket ?? (await once(response, 'socket'))[0];
  const dice = plan.dice('upstream');
  if (plan.upstream === 'hangs up') return void (dice.percent(50) ? socket.resetAndDestroy() : socket.destroy());
  if (plan.upstream === 'errs') return void response.writeHead(dice.pick([400, 429, 500, 503])).end(UPSTREAM_ERROR);

  const reply = replyTo(plan, body);
  const bytes = plan.isZipped ? gzipSync(reply.bytes) : reply.bytes;
  response.setHeader('content-type', reply.contentType);
  if (plan.isZipped) response.setHeader('content-encoding', 'gzip');
  if (plan.framing === 'length') response.setHeader('content-length', bytes.length);
  if (plan.framing === 'close') response.setHeader('connection', 'close').removeHeader('transfer-encoding');

  const send = async (from: number, to: number) => {
    for (let at = from; at < to && !response.destroyed; ) {
      const end = Math.min(to, at + 1 + dice.below(bytes.length));
      await new Promise((resolve) => response.write(bytes.subarray(at, end), resolve));
      await nextTurn();
      at = end;
    }
  };
  const faultAt = plan.upstream === 'answers' ? 0 : dice.below(bytes.length);
  if (dice.percent(50)) response.flushHeaders();
  await send(0, faultAt);
  if (plan.upstream === 'stalls' || socket.destroyed) return;
  if (plan.upstream === 'resets') return void socket.resetAndDestroy();
  if (plan.upstream === 'cuts') return void socket.end();
  if (plan.upstream === 'pauses') await sleep(dice.below(200));
  await send(faultAt, bytes.length);
  response.end();
}
