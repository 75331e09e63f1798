import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Backends } from './backends.ts';
import { Child } from './child.ts';
import type { Contender, Place } from './contenders.ts';
import { Load } from './load.ts';

const START_LIMIT_MS = 30_000;

export interface Arena extends Backends {
  readonly scratch: string;
}

/** A contender that is running, and has proxied its first reply. */
export interface Entrant {
  readonly child: Child;
  readonly load: Load;
  /** From launch to the end of that reply. */
  readonly startMs: number;
  /** Stops it, then checks that it did all the work that it was measured for. */
  finish(): Promise<void>;
}

export async function enter(contender: Contender, { scratch, ...backends }: Arena): Promise<Entrant> {
  const place: Place = { ...backends, port: await sparePort(), folder: mkdtempSync(join(scratch, 'contender-')) };
  const command = contender.prepare(place);
  const load = new Load(contender, `http://127.0.0.1:${place.port}`, contender.headers?.(place));
  const since = Date.now();
  const launchedAt = performance.now();
  const child = new Child(command, join(place.folder, 'log'));
  while (!(await isListening(place.port))) {
    const hasFailed = !child.isRunning || Date.now() - since > START_LIMIT_MS;
    if (hasFailed) throw new Error(`${contender.name} did not start:\n${child.logTail}`);
    await sleep(3);
  }
  await load.exchange('small');
  return {
    child,
    load,
    startMs: performance.now() - launchedAt,
    async finish() {
      if (contender.guards) await load.assertGuarded();
      await load.close();
      await child.stop();
      await contender.audit?.(place, since, load.sent);
    },
  };
}

async function sparePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
