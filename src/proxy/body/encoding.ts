import { constants } from 'node:buffer';
import type { Transform } from 'node:stream';
import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { errorCode } from '../../base/errors.ts';
import { tooLarge } from '../../base/failure.ts';

const GZIP = { whole: promisify(zlib.gunzip), stream: zlib.createGunzip };
const DECODERS = new Map([
  ['gzip', GZIP],
  ['x-gzip', GZIP],
  ['deflate', { whole: promisify(zlib.inflate), stream: zlib.createInflate }],
  ['br', { whole: promisify(zlib.brotliDecompress), stream: zlib.createBrotliDecompress }],
]);
const INFLATED_AT_A_TIME = 256 * 1024;

/** Undefined for a body that is sent as it is. */
export function encodingOf(header: unknown): string | undefined {
  if (header === undefined) return undefined;
  const encoding = String(header).trim().toLowerCase();
  return encoding === '' || encoding === 'identity' ? undefined : encoding;
}

/** Returns a streaming decoder, for a reply. */
export function decoderFor(encoding: string): Transform | undefined {
  return DECODERS.get(encoding)?.stream();
}

/** Decompresses a request body. Returns undefined for an unknown encoding or broken data, and throws a Failure over the limit. */
export async function inflate(raw: Buffer, encoding: string, limit: number): Promise<Buffer | undefined> {
  if (encoding === 'zstd') return (await import('./zstd.ts')).inflateZstd(raw, limit);
  const maxOutputLength = Math.min(limit, constants.MAX_LENGTH);
  try {
    return await DECODERS.get(encoding)?.whole(raw, { maxOutputLength, chunkSize: INFLATED_AT_A_TIME });
  } catch (error) {
    if (errorCode(error) === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(limit);
    return undefined;
  }
}
