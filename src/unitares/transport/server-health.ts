import type { Logger } from 'pino';
import type { UnitaresSettings } from '../../config/settings.ts';
import type { Clock } from '../clock.ts';
import { ConcurrencyLimit } from '../pacing/concurrency-limit.ts';
import type { GovernanceEvent, NoVerdict } from '../types.ts';
import { loadSdk, type Tool } from './channel.ts';
import { Endpoint } from './endpoint.ts';
import type { CallFailure } from './reply.ts';

export type Log = Pick<Logger, 'info' | 'warn'>;

interface Outage {
  readonly cause: CallFailure['kind'] | 'late';
  readonly answer: NoVerdict;
  readonly failures: number;
}

const FAILURES_BEFORE_DOWN = 3;
const MAX_REASONS_LOGGED = 5;

/** The state that all identities share: the connection to the server, and whether the server is answering. */
export class ServerHealth {
  readonly concurrency = new ConcurrencyLimit();
  readonly endpoint: Endpoint;
  readonly deadlineMs: number;
  readonly clock: Clock;
  readonly log: Log;
  /** Whether any request has asked for a verdict. Until one does, only reports are sent. */
  isConsulted = false;
  /** Returns the proxy's current mode. It is unset when the adapter is used as a library. */
  mode: (() => string) | undefined;
  /** The onboarding tool that the server lists. The list is about 100 KB, so identities share the answer. */
  onboardingTool: Tool | undefined;
  /** Called at each failure. */
  onFailure: (() => void) | undefined;
  readonly #onEvent: (event: GovernanceEvent) => void;
  readonly #logged = new Set<string>();
  #outage: Outage | undefined;
  /** Changes with each answer and each failure. */
  #version = 0;

  constructor(settings: UnitaresSettings, log: Log, onEvent: (event: GovernanceEvent) => void, clock: Clock) {
    this.endpoint = new Endpoint(settings.url, settings.bearer);
    this.deadlineMs = settings.deadlineMs;
    this.clock = clock;
    this.log = log;
    this.#onEvent = onEvent;
  }

  /** A call continues after its request's deadline, because a late answer may be a block. */
  get callTimeoutMs(): number {
    return Math.max(10_000, 2 * this.deadlineMs);
  }

  /** Set from the first failure until the next good answer. */
  get trouble(): NoVerdict | undefined {
    return this.#outage?.answer;
  }

  /** No request waits for a server that is down. */
  get isDown(): boolean {
    return this.#outage !== undefined && this.#outage.failures >= FAILURES_BEFORE_DOWN;
  }

  /** Down because it cannot be reached, and not because it is slow or answers with errors. */
  get isGone(): boolean {
    return this.isDown && this.#outage?.cause === 'unreachable';
  }

  /** Calls `onLate` once a request has waited too long for its verdict. Returns a function that cancels. */
  startDeadline(onLate: (reason: string) => void): () => void {
    const start = (): (() => void) => {
      const version = this.#version;
      return this.clock.after(this.deadlineMs, () => {
        const reason =
          `UNITARES at ${this.endpoint.address} gave no verdict within ${this.deadlineMs} ms; ` +
          'check the server, or raise unitares.deadline';
        // Requests that wait together count as one failure, and a server that has answered meanwhile is only busy.
        if (this.#version === version) this.failed('late', reason);
        onLate(reason);
      });
    };
    // Loading our own code does not count against the server's deadline.
    const started = loadSdk().then(start, start);
    return () => void started.then((cancel) => cancel());
  }

  answered(late: boolean): void {
    // A late answer does not end an outage caused by slowness, or the next three requests would each wait again.
    if (late && this.#outage?.cause === 'late') return;
    this.#version++;
    if (!this.#outage) return;
    this.#outage = undefined;
    this.#logged.clear();
    this.log.info('UNITARES is answering again');
    this.emit({ type: 'recovered' });
  }

  failed(cause: Outage['cause'], reason: string): void {
    const earlier = this.#outage?.failures ?? 0;
    this.#version++;
    this.#outage = { cause, answer: { action: 'unavailable', reason }, failures: earlier + 1 };
    if (this.#logged.size < MAX_REASONS_LOGGED && !this.#logged.has(reason)) {
      this.#logged.add(reason);
      this.log.warn(reason);
    }
    if (earlier === 0) this.emit({ type: 'outage', reason });
    this.onFailure?.();
  }

  emit(event: GovernanceEvent): void {
    try {
      this.#onEvent(event);
    } catch (error) {
      this.log.warn({ err: error }, 'A listener for UNITARES events threw');
    }
  }
}
