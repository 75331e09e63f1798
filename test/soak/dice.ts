import { hash } from 'node:crypto';

/** Seeded chance. Each name has a sequence of its own, so the order in which things happen changes none of them. */
export class Dice {
  #state: number;

  constructor(seed: number, name: string) {
    this.#state = hash('sha256', `${seed} ${name}`, 'buffer').readInt32LE() || 1;
  }

  /** From 0, and under `limit`. */
  below(limit: number): number {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return Math.floor(((this.#state >>> 0) / 2 ** 32) * limit);
  }

  percent(share: number): boolean {
    return this.below(10_000) < share * 100;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }

  /** Each key with its chance in percent, and `otherwise` with the rest. */
  weighted<Key extends string, Rest extends string>(shares: Record<Key, number>, otherwise: Rest): Key | Rest {
    let roll = this.below(10_000) / 100;
    for (const [key, share] of Object.entries<number>(shares)) {
      roll -= share;
      if (roll < 0) return key as Key;
    }
    return otherwise;
  }
}
