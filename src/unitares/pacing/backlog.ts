import { FoldedReports, type Report, type ReportBatch, sizeOf } from './reports.ts';

/** Reports not yet sent. Those that the token bucket covers wait for a check-in each, and the rest share one. */
export class Backlog {
  readonly #singles: ReportBatch[] = [];
  #folded: FoldedReports | undefined;

  get size(): number {
    return this.#singles.reduce((size, batch) => size + sizeOf(batch), sizeOf(this.#folded));
  }

  /** `calls` is what the bucket holds. With 2 calls and 5 reports, two go singly and three are folded into one. */
  add(report: Report, calls: number): void {
    if (this.#singles.length + (this.#folded ? 1 : 0) < calls) this.#singles.push(report);
    else this.#fold(report);
  }

  take(calls: number): ReportBatch | undefined {
    for (const report of this.#singles.splice(calls)) this.#fold(report);
    const batch = this.#singles.shift() ?? this.#folded;
    if (batch === this.#folded) this.#folded = undefined;
    return batch;
  }

  /** Takes back what the server did not record. It goes again as it was, so that its key tells the server if it did. */
  restore(batch: ReportBatch): void {
    this.#singles.unshift(batch);
  }

  #fold(batch: ReportBatch): void {
    if (this.#folded) this.#folded.add(batch);
    else this.#folded = batch instanceof FoldedReports ? batch : new FoldedReports(batch);
  }
}
