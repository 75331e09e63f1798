import { EventEmitter, once } from 'node:events';
import { Agent, type ServerResponse } from 'node:http';
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { startUnitares } from '../support/unitares.ts';
import { scriptedReply } from '../support/wire/replies.ts';
import { ASSAULTS, type Assault, type Flood } from './assaults.ts';
import { PATIENCE_MS, post } from './client.ts';
import { Findings } from './findings.ts';
import { keyOf, Subject } from './subject.ts';
import { serve } from './upstream.ts';

const MEMORY_MB = 1024;
const LONGEST_TURN_MS = { usual: 250, huge: 1500 };
const PATH = '/v1/chat/completions';
const AUTHORIZATION = `Bearer ${keyOf('end')}`;
const HELLO = '{"model":"m","messages":[{"role":"user","content":"hi"}]}';
const ANSWER = scriptedReply('chat', { model: 'm', stream: false, text: 'Hello.' }).chunks.join('');

const CHECKS = {
  survives: 'no crash, no error in the log, and a clean exit',
  answered: 'each gets its refusal, or its answer',
  quick: 'it gets that in time',
  flows: 'all other requests are served meanwhile',
  turn: `the event loop is never busy for over ${LONGEST_TURN_MS.usual} ms, or ${LONGEST_TURN_MS.huge} ms with a huge input`,
  released: 'memory and sockets are given back',
};

/** Each assault in turn on one proxy with little memory, beside ordinary traffic. Tells whether every check held. */
export async function soakUnderCap(): Promise<boolean> {
  console.log(`Limits: ${ASSAULTS.length} assaults, with ${MEMORY_MB} MB of memory`);
  const findings = new Findings(Object.values(CHECKS));
  const floods = new EventEmitter();
  let flood: Flood | undefined;
  const upstream = await serve((request, response) => {
    const isFlooded = flood && request.headers['x-soak'];
    if (isFlooded) response.on('close', () => floods.emit('over'));
    request.resume().on('end', () => (isFlooded ? pour(flood as Flood, response) : response.end(ANSWER)));
  });
  const unitares = await startUnitares();
  const start = () => new Subject({ upstream, unitares: unitares.url, memoryMb: MEMORY_MB });
  const checkExit = async (subject: Subject) => {
    const exit = await subject.stop();
    const complaints = subject.complaints.slice(0, 12).join('\n');
    findings.check(CHECKS.survives, exit === 0 && !complaints, () => `exit ${exit}\n${complaints}`);
  };

  let subject = start();
  // The zstd decoder takes its buffer at its first use, and keeps it for the next.
  const firstZstd = ASSAULTS.find(({ headers }) => headers?.['content-encoding'] === 'zstd') as Assault;
  await prepare(firstZstd, await subject.listening, floods)();
  const before = await subject.measure();
  for (const assault of ASSAULTS) {
    const { name, atOnce = 1, seconds = 5 } = assault;
    const port = await subject.listening;
    flood = assault.reply?.();
    const attack = prepare(assault, port, floods);
    let isOver = false;
    const bystanding = bystand(port, () => isOver);
    const stopwatch = subject.stopwatch();
    const answers = await Promise.all(Array.from({ length: atOnce }, attack));
    const took = stopwatch();
    isOver = true;
    const { served, failed } = await bystanding;
    const reading = await subject.measure();

    const kinds = [...new Set(answers)].sort();
    const turnMs = Math.round(reading?.longestTurnMs ?? Number.NaN);
    console.log(
      `${name}: ${kinds.join(', ')} in ${took.toFixed(1)} s; longest turn ${turnMs} ms; peak so far ${reading?.peakMb.toFixed(0)} MB`,
    );
    findings.check(
      CHECKS.answered,
      kinds.every((kind) => assault.answers.includes(kind)),
      () => `${name}: ${kinds}`,
    );
    findings.check(CHECKS.quick, took <= seconds, () => `${name}: over ${seconds} s`);
    findings.check(CHECKS.flows, served > 0 && failed === 0, () => `${name}: ${failed} of ${served + failed} failed`);
    findings.check(
      CHECKS.turn,
      turnMs <= LONGEST_TURN_MS[assault.isHuge ? 'huge' : 'usual'],
      () => `${name}: ${turnMs} ms`,
    );
    if (reading) continue;
    await checkExit(subject);
    subject = start();
  }

  await subject.listening;
  await unitares.stop();
  const sockets = await subject.lastingConnections();
  const grownMb = ((await subject.measure())?.liveMb ?? Number.NaN) - (before?.liveMb ?? 0);
  findings.check(
    CHECKS.released,
    sockets === 0 && grownMb < 30,
    () => `${sockets} connections, ${grownMb.toFixed(0)} MB`,
  );
  await checkExit(subject);
  return findings.report();
}

/** Builds what is sent, which is not to be timed, and returns one attack, which tells how it was answered. */
function prepare(assault: Assault, port: number, floods: EventEmitter): () => Promise<string> {
  const wire = assault.wire?.(`POST ${PATH} HTTP/1.1\r\nHost: localhost\r\nAuthorization: ${AUTHORIZATION}\r\n`);
  if (wire) return () => trickle(port, wire);
  const made = assault.body?.() ?? HELLO;
  const body = typeof made === 'string' ? Buffer.from(made) : made;
  const headers = { authorization: AUTHORIZATION, 'x-soak': 'assault', connection: 'keep-alive', ...assault.headers };
  return async () => {
    let isListening = !assault.isDeaf;
    const seen = await post(
      { port, path: PATH, headers, agent: false },
      {
        send: (outgoing) => outgoing.end(body),
        onData(_received, incoming) {
          if (isListening) return;
          isListening = true;
          incoming.pause();
          once(floods, 'over').then(() => incoming.resume());
        },
      },
    );
    if (seen.end !== 'clean') return seen.end;
    return seen.refusal ?? /\((\w+), session /.exec(seen.body.subarray(-2000).toString())?.[1] ?? `${seen.status}`;
  };
}

function trickle(port: number, { first, next }: { first: string; next?: string }): Promise<string> {
  const socket = connect(port, '127.0.0.1');
  socket.write(first);
  const drip = setInterval(() => next && socket.write(next), 1000);
  return new Promise<string>((resolve) => {
    socket.on('data', (bytes) => resolve(bytes.toString().split(' ')[1] ?? ''));
    socket.on('error', () => {}).on('close', () => resolve('broken'));
    setTimeout(resolve, PATIENCE_MS, 'hung');
  }).finally(() => {
    clearInterval(drip);
    socket.destroy();
  });
}

function pour({ headers, start, piece, times = Number.POSITIVE_INFINITY, end = '' }: Flood, response: ServerResponse) {
  function* pieces() {
    yield start;
    for (let count = 0; count < times; count++) yield piece;
    yield end;
  }
  Readable.from(pieces()).pipe(response.writeHead(200, headers));
}

/** Ordinary requests, one after another. */
async function bystand(port: number, isOver: () => boolean): Promise<{ served: number; failed: number }> {
  const target = { port, path: PATH, headers: { authorization: AUTHORIZATION }, agent: new Agent({ keepAlive: true }) };
  const tally = { served: 0, failed: 0 };
  while (!isOver()) {
    const { body, end } = await post(target, { send: (outgoing) => outgoing.end(HELLO) });
    tally[end === 'clean' && body.toString() === ANSWER ? 'served' : 'failed']++;
    await sleep(20);
  }
  target.agent.destroy();
  return tally;
}
