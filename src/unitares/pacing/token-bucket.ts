interface Pace {
  readonly burst: number;
  readonly intervalMs: number;
}

/** At most 35 calls in a minute and 920 in an hour, against the server's 60 and 1,000. */
export const NORMAL_PACE: Pace = { burst: 20, intervalMs: 4_000 };
/** Slow enough for the server's loop rules, the stricter of which refuses a ninth check-in within five minutes. */
const SLOW_PACE: Pace = { burst: 1, intervalMs: 45_000 };
const SLOW_FOR_MS = 3_600_000;

/** The calls that one identity may make: a token bucket, kept as the time at which it will be full. */
export class TokenBucket {
  readonly #usual: Pace;
  #fullAt = 0;
  #slowUntil = 0;

  constructor(pace = NORMAL_PACE) {
    this.#usual = pace;
  }

  available(now: number): number {
    const { burst, intervalMs } = this.#pace(now);
    return Math.max(0, burst - Math.ceil(Math.max(0, this.#fullAt - now) / intervalMs));
  }

  /** When that many calls will be available, or as many as the bucket holds. */
  readyAt(calls: number, now: number): number {
    const { burst, intervalMs } = this.#pace(now);
    return this.#fullAt - Math.max(0, burst - calls) * intervalMs;
  }

  spend(now: number): void {
    this.#fullAt = Math.max(this.#fullAt, now) + this.#pace(now).intervalMs;
  }

  empty(now: number): void {
    const { burst, intervalMs } = this.#pace(now);
    this.#fullAt = now + burst * intervalMs;
  }

  slowDown(now: number): void {
    this.#slowUntil = now + SLOW_FOR_MS;
    this.empty(now);
  }

  #pace(now: number): Pace {
    return now < this.#slowUntil ? SLOW_PACE : this.#usual;
  }
}
