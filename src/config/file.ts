import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { describeError, errorCode, UsageError } from '../base/errors.ts';
import type { Layer } from './layer.ts';

const LARGEST_FILE = 1024 ** 2;

function decode(bytes: Buffer, file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UsageError(`${file} is not UTF-8 text; open it in an editor and save it with the encoding UTF-8`);
  }
}

/** The file's settings, or undefined if there is no such file. */
export async function readConfigFile(file: string): Promise<Layer | undefined> {
  let bytes: Buffer;
  try {
    bytes = await buffer(createReadStream(file, { end: LARGEST_FILE }));
  } catch (error) {
    const code = errorCode(error);
    if (code === 'ENOENT' || code === 'ENOTDIR') return undefined;
    if (code === 'EISDIR') throw new UsageError(`${file} is a folder; name the YAML file itself`);
    throw new UsageError(`${file} cannot be read (${describeError(error)}); check its owner and permissions`);
  }
  if (bytes.length > LARGEST_FILE)
    throw new UsageError(`${file} is over 1MB; check that this path names the configuration file`);
  const { parseYaml } = await import('./yaml.ts');
  return parseYaml(decode(bytes, file), file);
}
