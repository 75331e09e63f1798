/** A map that keeps its most recently used entries: at least `size` of them, and at most a tenth more. */
export class Lru<Value> {
  readonly #size: number;
  readonly #entries = new Map<string, Value>();

  constructor(size: number) {
    this.#size = size;
  }

  get(key: string): Value | undefined {
    const value = this.#entries.get(key);
    if (value !== undefined) this.set(key, value);
    return value;
  }

  values(): Value[] {
    return [...this.#entries.values()];
  }

  set(key: string, value: Value): void {
    this.#entries.delete(key);
    this.#entries.set(key, value);
    // Entries are evicted in batches, since finding the oldest one means walking past every deleted one.
    if (this.#entries.size <= this.#size * 1.1) return;
    for (const oldest of this.#entries.keys()) {
      if (this.#entries.size <= this.#size) break;
      this.#entries.delete(oldest);
    }
  }
}
