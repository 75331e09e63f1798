import { createCipheriv } from 'node:crypto';
import type { Step } from '../../policy/loop.ts';
import type { Digest } from '../../policy/marks.ts';
import type { Phrases } from '../../policy/phrases.ts';

/** About a hundred short steps, or twenty long ones. A phrase that has been forgotten is new again. */
const PHRASES_KEPT = 4096;
/** An AES block holds four 32-bit numbers. */
const PER_BLOCK = 4;
const LAST_BITS = 0xfff;

/** The phrases that one chain of steps has used lately, as keyed digests. */
export class Vocabulary {
  readonly #key: string;
  /** The most recently used come first. */
  #known: Int32Array;

  /** `stored` is what `toString` gave. */
  constructor(stored: string | undefined, digest: Digest) {
    this.#known = numbersIn(Buffer.from(stored ?? '', 'base64'));
    this.#key = digest('vocabulary');
  }

  /** Remembers a step's phrases, and says which sort of them were all known. Undefined if some of its words are new. */
  learn({ words, details }: Phrases): Step['familiar'] {
    const digests = this.#keyed([...words, ...details]);
    const unknown = new Set(digests);
    const next = new Int32Array(unknown.size + this.#known.length);
    let length = 0;
    for (const digest of unknown) next[length++] = digest;
    // Most known digests are not among the step's, and their last bits show that faster than the set does.
    const mayBeUsed = new Uint8Array(LAST_BITS + 1);
    for (const digest of digests) mayBeUsed[digest & LAST_BITS] = 1;
    for (let at = 0; at < this.#known.length; at++) {
      const digest = this.#known[at] ?? 0;
      if (!mayBeUsed[digest & LAST_BITS] || !unknown.delete(digest)) next[length++] = digest;
    }
    this.#known = next.subarray(0, Math.min(length, PHRASES_KEPT));

    if (unknown.size === 0) return 'wholly';
    return digests.slice(0, words.length).some((digest) => unknown.has(digest)) ? undefined : 'words';
  }

  toString(): string {
    return Buffer.from(this.#known.buffer, 0, this.#known.byteLength).toString('base64');
  }

  /** AES gives each hash a keyed digest in one call, where SHA-256 would take a call for each. Nothing is decrypted. */
  #keyed(hashes: readonly number[]): number[] {
    const blocks = new Int32Array(hashes.length * PER_BLOCK);
    for (const [index, hash] of hashes.entries()) blocks[index * PER_BLOCK] = hash;
    const keyed = numbersIn(createCipheriv('aes-128-ecb', this.#key, null).update(blocks));
    return hashes.map((_, index) => keyed[index * PER_BLOCK] ?? 0);
  }
}

/** Copies the bytes, because a buffer need not begin at a multiple of four. */
function numbersIn(bytes: Buffer): Int32Array {
  return new Int32Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 2);
}
