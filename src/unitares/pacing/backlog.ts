import { type Batch, type Report, sizeOf, Tally } from './reports.ts';

/** Reports not yet sent. Those that the allowance covers wait for a check-in each, and the rest share one. */
export class Backlog {
  readonly #singles: Report[] = [];
  #tally: Tally | undefined;

  get size(): number {
    return this.#singles.length + sizeOf(this.#tally);
  }

  /** `calls` is what is left of the allowance. */
  add(report: Report, calls: number): void {
    if (this.#singles.length + (this.#tally ? 1 : 0) < calls) this.#singles.push(report);
    else this.#fold(report);
  }

  take(calls: number): Batch | undefined {
    for (const report of this.#singles.splice(calls)) this.#fold(report);
    const batch = this.#singles.shift() ?? this.#tally;
    if (batch === this.#tally) this.#tally = undefined;
    return batch;
  }

  /** Takes back what the server did not record. */
  restore(batch: Batch): void {
    if (batch instanceof Tally) this.#fold(batch);
    else this.#singles.unshift(batch);
  }

  #fold(batch: Batch): void {
    if (this.#tally) this.#tally.add(batch);
    else this.#tally = batch instanceof Tally ? batch : new Tally(batch);
  }
}
