import { createCipheriv, generateKeySync } from 'node:crypto';

export const BLOCK_BYTES = 32 * 1024;

const KEY = generateKeySync('aes', { length: 128 });
const FIRST_LINK = Buffer.alloc(16);

/**
 * For each whole block, a digest of all the bytes up to its end. The digests are GMAC tags, which cost a tenth of
 * SHA-256 on many processors. Nobody can forge a collision as long as the key and the tags stay in this process.
 */
export function prefixDigests(bytes: Buffer): string[] {
  const digests: string[] = [];
  let link = FIRST_LINK;
  for (let end = BLOCK_BYTES; end <= bytes.length; end += BLOCK_BYTES) {
    const mac = createCipheriv('aes-128-gcm', KEY, link).setAAD(bytes.subarray(end - BLOCK_BYTES, end));
    mac.final();
    link = mac.getAuthTag();
    digests.push(link.toString('latin1'));
  }
  return digests;
}
