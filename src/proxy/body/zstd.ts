import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { createContext, Script } from 'node:vm';
import { Decompress } from 'fzstd';
import { errorCode } from '../../base/errors.ts';
import { tooLarge } from '../../base/failure.ts';
import { busy } from './memory-budget.ts';

const MAGIC = 0xfd2fb528;
/** RFC 9659 caps the window at 8 MB for HTTP. */
const LARGEST_WINDOW = 8 * 1024 * 1024;
const LARGEST_BLOCK = 128 * 1024;
const RUN_LENGTH_BLOCK = 1;
const COMPRESSED_BLOCK = 2;
/** A sound block takes a few milliseconds. A damaged one of ten bytes can keep the decoder copying for minutes. */
const MOST_MS_PER_BLOCK = 200;
const MOST_MS_PER_BODY = 15_000;

// Not a sandbox: a script's timeout is the one way to interrupt synchronous code.
const STEP = new Script('step()');
const stage = createContext({ step: undefined });

/**
 * Node 20 has no zstd, and Codex sends it. The decoder is synchronous and trusts the sizes that a frame declares,
 * so it is fed one checked block at a time.
 */
export async function* inflateZstd(input: Buffer, limit: number): AsyncGenerator<Uint8Array> {
  // Each block costs a move of the whole window, however little it holds.
  let blocksLeft = 64 + (4 * limit) / LARGEST_BLOCK;
  const deadline = Date.now() + MOST_MS_PER_BODY;
  for (let start = 0; start < input.length; ) {
    const output: Uint8Array[] = [];
    const decoder = new Decompress((bytes) => output.push(bytes));
    const frame = readFrameHeader(input, start, limit);
    for (let end = frame.firstBlock, isLast = false; !isLast; start = end) {
      if (blocksLeft-- <= 0 || Date.now() > deadline) throw new Error('too many zstd blocks');
      const header = input.readUIntLE(end, 3);
      if (header >> 3 > LARGEST_BLOCK) throw new Error('an oversized zstd block');
      isLast = (header & 1) === 1;
      end += 3 + (((header >> 1) & 3) === RUN_LENGTH_BLOCK ? 1 : header >> 3) + (isLast ? frame.checksumBytes : 0);
      const decode = (): void => decoder.push(input.subarray(start, end), isLast);
      if (((header >> 1) & 3) === COMPRESSED_BLOCK) interruptibly(decode);
      else decode();
      yield* output.splice(0);
      await yieldToOthers();
    }
  }
}

function interruptibly(step: () => void): void {
  const before = process.cpuUsage();
  stage.step = step;
  try {
    STEP.runInContext(stage, { timeout: MOST_MS_PER_BLOCK });
  } catch (error) {
    // If the time went to other programs, the block may be sound, and the client should try again.
    const wasStarved = process.cpuUsage(before).user / 1000 < MOST_MS_PER_BLOCK / 10;
    throw wasStarved && errorCode(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT' ? busy() : error;
  } finally {
    stage.step = undefined;
  }
}

function readFrameHeader(input: Buffer, start: number, limit: number): { firstBlock: number; checksumBytes: number } {
  if (input.readUInt32LE(start) !== MAGIC) throw new Error('not a zstd frame');
  const flags = input.readUInt8(start + 4);
  const isOneSegment = (flags & 0x20) !== 0;
  const sizeAt = start + (isOneSegment ? 5 : 6) + ([0, 1, 2, 4][flags & 3] ?? 0);
  const sizeBytes = flags >> 6 === 0 ? Number(isOneSegment) : 1 << (flags >> 6);
  const size = input.subarray(sizeAt, sizeAt + sizeBytes).reduceRight((sum, byte) => sum * 256 + byte, 0);
  if (size > limit) throw tooLarge(limit);
  const window = isOneSegment ? size : 2 ** (10 + (input.readUInt8(start + 5) >> 3));
  if (window > LARGEST_WINDOW) throw new Error('a zstd window over 8 MB');
  return { firstBlock: sizeAt + sizeBytes, checksumBytes: flags & 4 };
}
