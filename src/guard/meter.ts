/** The steps that every call may take, however short. They are too few to stall a server. */
const BASE_STEPS = 10_000;
const STEPS_PER_CHARACTER = 16;
const MAX_STEPS = 1_000_000;
const MAX_DEPTH = 64;
const CHARACTERS_PER_STEP = 512;

export const TOO_LARGE = 'The call is too large or too complex to analyse in full.';

/** The steps that a call of this many characters may take. */
export function stepsFor(length: number): number {
  return Math.min(BASE_STEPS + STEPS_PER_CHARACTER * length, MAX_STEPS);
}

/** This is not an `Error`, because capturing a stack trace each time would be too slow. */
class LimitReached {
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

/** Bounds the analysis by counting work, not time, so that a verdict never depends on the machine's load. */
export class WorkMeter {
  /** Why part of the call was not analysed. Undefined if all of it was. */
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

  /** Spends the steps for one pass over a text, and returns the text. */
  payFor(text: string): string {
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

  /** Returns the result of `work`, or `fallback` if it reaches a limit. */
  orElse<T>(fallback: T, work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof LimitReached)) throw error;
      this.shortfall ??= error.message;
      return fallback;
    }
  }

  /** Runs `work`, and abandons only that if it reaches a limit. A share of the steps is reserved for later work. */
  attempt(work: () => void): void {
    // Once a limit has been reached, each further attempt costs steps, so that attempts cannot go on for ever.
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
