import { type Agent, type ClientRequest, type IncomingMessage, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { constants, gunzipSync } from 'node:zlib';
import type { Plan } from './plan.ts';

/** Far beyond the proxy's own timeouts. */
export const PATIENCE_MS = 60_000;

export interface Seen {
  readonly status: number | undefined;
  readonly refusal: string | undefined;
  /** Decoded, as far as it goes. */
  readonly body: Buffer;
  /** `clean`: nothing tells the client that anything is missing. */
  readonly end: 'clean' | 'broken' | 'left' | 'hung';
}

export interface Conduct {
  send(outgoing: ClientRequest, leave: () => void): void;
  onData?(received: number, incoming: IncomingMessage, leave: () => void): void;
}

export function post(
  target: { port: number; path: string; headers: Record<string, string>; agent: Agent | false },
  conduct: Conduct,
): Promise<Seen> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let incoming: IncomingMessage | undefined;
    const finish = (end: Seen['end']) => {
      clearTimeout(patience);
      const { body, isWhole } = decode(Buffer.concat(chunks.splice(0)), incoming);
      const refusal = incoming?.headers['x-uhaa-refusal'] as string | undefined;
      resolve({ status: incoming?.statusCode, refusal, body, end: end === 'clean' && !isWhole ? 'broken' : end });
      if (end !== 'clean' || !outgoing.writableFinished) outgoing.destroy();
    };
    const leave = () => finish('left');
    const patience = setTimeout(finish, PATIENCE_MS, 'hung');
    const outgoing = request({ ...target, host: '127.0.0.1', method: 'POST' }, (response) => {
      let received = 0;
      incoming = response;
      response.on('data', (chunk: Buffer) => {
        chunks.push(chunk);
        received += chunk.length;
        conduct.onData?.(received, response, leave);
      });
      response.on('end', () => finish('clean')).on('error', () => finish('broken'));
    });
    outgoing.on('error', () => incoming || finish('broken'));
    conduct.send(outgoing, leave);
  });
}

export function conductOf({ client, body, dice: diceFor }: Plan): Conduct {
  const dice = diceFor('client');
  const leavesAfter = dice.below(1500);
  return {
    send(outgoing, leave) {
      outgoing.setHeader('content-length', body.length);
      if (client === 'leaves uploading') outgoing.write(body.subarray(0, dice.below(body.length)), leave);
      else if (client === 'leaves waiting') outgoing.end(body, () => void sleep(dice.below(60)).then(leave));
      else outgoing.end(body);
    },
    onData(received, incoming, leave) {
      if (client === 'leaves reading' && received > leavesAfter) leave();
      if (client !== 'reads slowly') return;
      incoming.pause();
      setTimeout(() => incoming.resume(), dice.below(20));
    },
  };
}

function decode(bytes: Buffer, incoming: IncomingMessage | undefined): { body: Buffer; isWhole: boolean } {
  if (incoming?.headers['content-encoding'] !== 'gzip') return { body: bytes, isWhole: true };
  try {
    return { body: gunzipSync(bytes), isWhole: true };
  } catch {
    return { body: gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }), isWhole: false };
  }
}
