import { readSync, writeSync } from 'node:fs';
import { errorCode } from '../../base/errors.ts';
import { CORE_GUARDS } from '../../guard/types.ts';
import { answerCall, failure, type HookReply } from './answer.ts';
import { napEnd } from './nap.ts';
import type { Snapshot } from './snapshot.ts';

const LARGEST_INPUT = 64 * 1024 ** 2;

/** Answers the call on stdin. It always prints a reply, because Hermes allows the call if the hook crashes. */
export async function runHook(snapshot: Snapshot | undefined, uhaaHome: string, failClosed: boolean): Promise<void> {
  const reply = await decide(snapshot, uhaaHome, failClosed).catch(() =>
    failure('An internal error occurred.', failClosed),
  );
  // `process.stdout` and `process.stdin` would load Node's streams and sockets.
  writeSync(1, `${JSON.stringify(reply)}\n`);
}

async function decide(snapshot: Snapshot | undefined, uhaaHome: string, failClosed: boolean): Promise<HookReply> {
  const input = readInput();
  if (await napEnd(uhaaHome, Date.now())) return {};
  if (input === undefined) return failure('The call is too large.', failClosed);
  if (!snapshot && failClosed) return failure('Its settings cannot be read.', failClosed);
  const place = {
    home: process.env.HOME,
    uhaaHome,
    hermesHome: snapshot?.origin.hermesHome,
    configFile: snapshot?.origin.configFile,
  };
  return answerCall(input, snapshot ?? { guards: CORE_GUARDS, toolMap: {} }, place, failClosed);
}

/** Reads all of stdin. Returns undefined if the input is too large. */
function readInput(): string | undefined {
  const chunks: Buffer[] = [];
  const buffer = Buffer.allocUnsafe(64 * 1024);
  for (let total = 0; ; ) {
    const length = readSome(buffer);
    if (length === 0) return total > LARGEST_INPUT ? undefined : Buffer.concat(chunks).toString();
    total += length;
    if (total <= LARGEST_INPUT) chunks.push(Buffer.from(buffer.subarray(0, length)));
  }
}

function readSome(buffer: Buffer): number {
  for (;;) {
    try {
      return readSync(0, buffer);
    } catch (error) {
      // EAGAIN means that stdin is a non-blocking pipe with no data yet, so wait and retry.
      if (errorCode(error) !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }
}
