/** Every agent shares the server's pool of database connections, and a flood of check-ins exhausts it. */
const MAX_IN_FLIGHT = 4;

/** Caps the calls in flight across all identities. Each identity has at most one call in the queue. */
export class ConcurrencyLimit {
  readonly #waiting: { isUrgent(): boolean; start(): void }[] = [];
  #running = 0;

  /** `isUrgent` says that a request is waiting on the work, which then goes before other work. */
  async run(work: () => Promise<void>, isUrgent: () => boolean): Promise<void> {
    if (this.#running < MAX_IN_FLIGHT) this.#running++;
    else await new Promise<void>((start) => this.#waiting.push({ isUrgent, start }));
    await work().finally(() => this.#passOn());
  }

  #passOn(): void {
    const urgent = this.#waiting.findIndex((each) => each.isUrgent());
    const [next] = this.#waiting.splice(Math.max(urgent, 0), 1);
    if (next) next.start();
    else this.#running--;
  }
}
