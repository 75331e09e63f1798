import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { describeError } from '../base/errors.ts';
import type { Failure } from '../base/failure.ts';
import type { Decision, RefusalCode } from '../policy/decision.ts';
import type { RequestRecord, Stop } from '../store/types.ts';
import type { GovernanceEvent } from '../unitares/types.ts';

/** The caller's W3C trace context. */
export type TraceHeaders = Readonly<Partial<Record<'traceparent' | 'tracestate', string | string[]>>>;

/** Details that a ledger row leaves out, computed only if a listener asks. No listener is given conversation text. */
export interface RequestDetails {
  readonly traceHeaders?: TraceHeaders | undefined;
  readonly decisions: readonly Decision[];
  toolNames(): readonly string[];
  /** Set where the upstream is a serving proxy, whose refusal came as an ordinary reply. */
  relayedRefusal(): RefusalCode | undefined;
}

interface EventArguments {
  request: [record: RequestRecord, more?: RequestDetails];
  decision: [decision: Decision];
  /** A session was stopped by a rule here, or killed from anywhere. `stored` settles once the ledger has the stop. */
  stop: [session: string, stop: Stop, stored: Promise<void>];
  governance: [event: GovernanceEvent];
  /** The configuration file was saved, and its settings are now in force. */
  reloaded: [];
  /** A request was turned away with no receipt: it was too large or slow, memory ran out, or it had no session during a halt. */
  rejected: [failure: Failure];
}

type Name = keyof EventArguments;

/** Events for the log, the metrics and other sinks. A listener that fails is logged, and affects nothing else. */
export class Events {
  readonly #emitter = new EventEmitter();
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
  }

  on<Event extends Name>(name: Event, listener: (...args: EventArguments[Event]) => unknown): this {
    const failed = (error: unknown): void =>
      this.#log.error(`a listener for "${name}" failed: ${describeError(error)}`);
    this.#emitter.on(name, (...args: EventArguments[Event]) => {
      try {
        const result = listener(...args);
        if (result instanceof Promise) result.catch(failed);
      } catch (error) {
        failed(error);
      }
    });
    return this;
  }

  emit<Event extends Name>(name: Event, ...args: EventArguments[Event]): void {
    this.#emitter.emit(name, ...args);
  }
}
