/** What any call may take, which is little enough not to hold up a server. */
const BASE_STEPS = 10_000;
const STEPS_PER_CHARACTER = 16;
const MAX_STEPS = 1_000_000;
const MAX_DEPTH = 64;
const CHARACTERS_PER_STEP = 512;

export const TOO_LARGE = 'The call is too large or too intricate to analyse in full.';

/** The steps that a call of this many characters may take. */
export function stepsFor(length: number): number {
  return Math.min(BASE_STEPS + STEPS_PER_CHARACTER * length, MAX_STEPS);
}

/** Not an `Error`, since taking a stack trace would cost more than the steps that it stands for. */
class LimitReached {
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

/** Bounds the analysis by counting work, not time, so that a verdict never depends on the machine's load. */
export class Budget {
  /** Why part of the call was not analysed, if so. */
  shortfall: string | undefined;
  readonly #allowed: number;
  #steps: number;
  #reserve = 0;
  #depth = 0;

  constructor(steps = BASE_STEPS) {
    this.#allowed = steps;
    this.#steps = steps;
  }

  get spent(): number {
    return this.#allowed - this.#steps;
  }

  affords(steps: number): boolean {
    return this.#steps - steps >= this.#reserve;
  }

  spend(steps: number): void {
    if (!this.affords(steps)) throw new LimitReached(TOO_LARGE);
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

  /** The result of `work`, unless it reaches a limit. */
  orElse<T>(fallback: T, work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof LimitReached)) throw error;
      this.shortfall ??= error.message;
      return fallback;
    }
  }

  /** Gives up on `work` alone if it reaches a limit, and keeps a share of the steps for what follows it. */
  attempt(work: () => void): void {
    // Giving up takes time too, so it cannot be done without end.
    this.spend(this.shortfall === undefined ? 0 : 10);
    const outer = this.#reserve;
    this.#reserve += (this.#steps - outer) / 16;
    try {
      this.orElse(undefined, () => this.nested(work));
    } finally {
      this.#reserve = outer;
    }
  }
}
