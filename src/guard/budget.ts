const MAX_STEPS = 24_000;
const MAX_DEPTH = 64;
const CHARACTERS_PER_STEP = 512;

class LimitReached extends Error {}

/** Bounds the analysis by counting work, not time, so that a verdict never depends on the machine's load. */
export class Budget {
  /** Why part of the call was not analysed, if so. */
  shortfall: string | undefined;
  #steps = MAX_STEPS;
  #reserve = 0;
  #depth = 0;

  affords(steps: number): boolean {
    return this.#steps - steps >= this.#reserve;
  }

  spend(steps: number): void {
    if (!this.affords(steps)) throw new LimitReached('The call is too large or too intricate to analyse in full.');
    this.#steps -= steps;
  }

  /** Pays for one pass over a text. */
  carry(text: string): string {
    this.spend(1 + text.length / CHARACTERS_PER_STEP);
    return text;
  }

  nested<T>(work: () => T): T {
    if (this.#depth >= MAX_DEPTH) throw new LimitReached('The call is nested too deeply to analyse in full.');
    this.#depth++;
    try {
      return work();
    } finally {
      this.#depth--;
    }
  }

  /** Gives up on `work` alone if it reaches a limit, and keeps a share of the steps for what follows it. */
  attempt(work: () => void): void {
    const outer = this.#reserve;
    this.#reserve += (this.#steps - outer) / 8;
    try {
      this.nested(work);
    } catch (error) {
      if (!(error instanceof LimitReached)) throw error;
      this.shortfall ??= error.message;
    } finally {
      this.#reserve = outer;
    }
    this.spend(this.shortfall === undefined ? 0 : 20);
  }
}
