import { loadSdk } from '../transport/channel.ts';
import type { ServerHealth } from '../transport/server-health.ts';
import type { NoVerdict, Verdict } from '../types.ts';
import type { VerdictState } from '../verdict-state.ts';
import type { Report, ReportBatch } from './reports.ts';

interface Waiter {
  readonly report: Report;
  readonly resolve: (answer: Verdict | NoVerdict) => void;
  /** A check-in has taken its report. */
  sent: boolean;
  cancelDeadline?: () => void;
}

/** The requests waiting for one identity's next verdict, each until its deadline. */
export class Waiters {
  readonly #waiting = new Set<Waiter>();
  readonly #server: ServerHealth;
  readonly #verdictState: VerdictState;
  readonly #reportLater: (report: Report) => void;

  /** `reportLater` takes the report of a request that goes ahead without a check-in of its own. */
  constructor(server: ServerHealth, verdictState: VerdictState, reportLater: (report: Report) => void) {
    this.#server = server;
    this.#verdictState = verdictState;
    this.#reportLater = reportLater;
  }

  get size(): number {
    return this.#waiting.size;
  }

  add(report: Report): Promise<Verdict | NoVerdict> {
    return new Promise((resolve) => {
      const waiter: Waiter = { report, resolve, sent: false };
      this.#waiting.add(waiter);
      // The deadline is the server's to meet: loading our own code does not count against it.
      const start = (): void => this.#startDeadline(waiter);
      loadSdk().then(start, start);
    });
  }

  /** A report for the next check-in to carry. */
  lend(): Report | undefined {
    const waiter = this.#find((each) => !each.sent);
    if (waiter) waiter.sent = true;
    return waiter?.report;
  }

  /** Takes back a report that was not recorded, if its request is still waiting. */
  giveBack(batch: ReportBatch): boolean {
    const waiter = this.#find((each) => each.sent && each.report === batch);
    if (waiter) waiter.sent = false;
    return waiter !== undefined;
  }

  /** One verdict answers all who wait. An explicit `checkin` is judged on its text, so it waits for its own call. */
  share(verdict: Verdict, canCheckInAgain: boolean): void {
    for (const waiter of this.#waiting) {
      const wantsOwn = !waiter.sent && 'explicit' in waiter.report && verdict.action !== 'block';
      if (!(wantsOwn && canCheckInAgain)) this.#answer(waiter, verdict);
    }
  }

  answerAll(answer: Verdict | NoVerdict): void {
    for (const waiter of this.#waiting) this.#answer(waiter, answer);
  }

  #startDeadline(waiter: Waiter): void {
    if (!this.#waiting.has(waiter)) return;
    const server = this.#server;
    const { version } = server;
    waiter.cancelDeadline = server.clock.after(server.deadlineMs, () => {
      const reason =
        `UNITARES at ${server.endpoint.address} gave no verdict within ${server.deadlineMs} ms; ` +
        'check the server, or raise unitares.deadline';
      const answer = this.#verdictState.failed({ kind: 'unreachable', reason }, true);
      // Requests that wait together fail once, and a server that has answered meanwhile is only busy.
      if (server.version === version) server.failed('late', reason);
      this.#answer(waiter, this.#verdictState.block ?? answer);
    });
  }

  #answer(waiter: Waiter, answer: Verdict | NoVerdict): void {
    this.#waiting.delete(waiter);
    waiter.cancelDeadline?.();
    if (!waiter.sent && answer.action !== 'block') this.#reportLater(waiter.report);
    waiter.resolve(answer);
  }

  #find(matches: (waiter: Waiter) => boolean): Waiter | undefined {
    for (const waiter of this.#waiting) if (matches(waiter)) return waiter;
    return undefined;
  }
}
