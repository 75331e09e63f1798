import zstd from '@foxglove/wasm-zstd';
import { Failure } from '../../base/failure.ts';

const MAGIC = Buffer.of(0x28, 0xb5, 0x2f, 0xfd);
/** The decoder is WebAssembly, so its input and output must fit in 2 GB together. */
const MOST_OUTPUT = 512 * 1024 ** 2;

/** Codex sends zstd, which Node 20 cannot decode. Returns undefined for a body that is not zstd at all. */
export async function inflateZstd(input: Buffer, limit: number): Promise<Buffer | undefined> {
  await zstd.isLoaded;
  try {
    return zstd.decompress(input, Math.min(limit, MOST_OUTPUT));
  } catch {
    if (!input.subarray(0, MAGIC.length).equals(MAGIC)) return undefined;
    // The library gives the same error for both causes.
    const message = `The zstd request body is damaged, or is over ${limit} bytes once decompressed. Send less, or raise limits.body.`;
    throw new Failure(413, 'request_too_large', message);
  }
}
