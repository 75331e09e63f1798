import type { Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate } from 'node:zlib';

const DECODERS = new Map<string, (options: { chunkSize: number }) => Transform>([
  ['gzip', createGunzip],
  ['x-gzip', createGunzip],
  ['deflate', createInflate],
  ['br', createBrotliDecompress],
]);

/** Undefined for a body that is sent as it is. */
export function encodingOf(header: unknown): string | undefined {
  if (header === undefined) return undefined;
  const encoding = String(header).trim().toLowerCase();
  return encoding === '' || encoding === 'identity' ? undefined : encoding;
}

export function decoderFor(encoding: string, chunkSize = 16 * 1024): Transform | undefined {
  return DECODERS.get(encoding)?.({ chunkSize });
}
