const EMPTY: Buffer = Buffer.alloc(0);

/** Bytes gathered by copying, so that a million tiny chunks cost no more than their sum and pin no socket buffer. */
export class ByteQueue {
  length = 0;
  #store = EMPTY;

  add(bytes: Buffer): void {
    const length = this.length + bytes.length;
    if (length > this.#store.length) {
      const larger = Buffer.allocUnsafe(Math.max(length, 2 * this.#store.length));
      this.#store.copy(larger, 0, 0, this.length);
      this.#store = larger;
    }
    this.#store.set(bytes, this.length);
    this.length = length;
  }

  peek(): Buffer {
    return this.#store.subarray(0, this.length);
  }

  take(): Buffer {
    const bytes = this.peek();
    this.#store = EMPTY;
    this.length = 0;
    return bytes;
  }
}
