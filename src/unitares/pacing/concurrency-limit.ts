interface Job {
  /** A request is waiting on it. */
  isUrgent(): boolean;
  /** Must not reject. */
  run(): Promise<void>;
}

/** Every agent shares the server's pool of database connections, and a flood of check-ins exhausts it. */
const MAX_IN_FLIGHT = 4;

/** Caps the calls in flight across all identities. Each identity queues one job at most. */
export class ConcurrencyLimit {
  readonly #queue: Job[] = [];
  #running = 0;

  add(job: Job): void {
    this.#queue.push(job);
    this.#next();
  }

  #next(): void {
    if (this.#running >= MAX_IN_FLIGHT) return;
    const urgent = this.#queue.findIndex((job) => job.isUrgent());
    const [job] = this.#queue.splice(Math.max(urgent, 0), 1);
    if (!job) return;
    this.#running++;
    void job.run().finally(() => {
      this.#running--;
      this.#next();
    });
  }
}
