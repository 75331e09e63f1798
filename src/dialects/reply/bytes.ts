const EMPTY: Buffer = Buffer.alloc(0);

/** Collects bytes. A single chunk is not copied. Further ones are, so that many tiny chunks add no overhead. */
export class ByteQueue {
  length = 0;
  #store = EMPTY;

  add(bytes: Buffer): void {
    if (this.length === 0) {
      this.#store = bytes;
      this.length = bytes.length;
      return;
    }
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
    return this.length === this.#store.length ? this.#store : this.#store.subarray(0, this.length);
  }

  take(): Buffer {
    const bytes = this.peek();
    this.#store = EMPTY;
    this.length = 0;
    return bytes;
  }
}
