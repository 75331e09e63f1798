import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { describeError } from '../base/errors.ts';
import type { RequestFacts } from '../dialects/types.ts';
import type { Decision } from '../policy/decision.ts';
import type { RequestRecord, Stop } from '../store/types.ts';
import type { GovernanceEvent } from '../unitares/types.ts';

interface EventArguments {
  /** `request` and `replyText` hold conversation text: a listener may read them, and must keep and write none of it. */
  request: [record: RequestRecord, request?: RequestFacts, replyText?: string];
  decision: [decision: Decision];
  /** A session was stopped by a rule here, or killed from anywhere. `stored` settles once the ledger has the stop. */
  stop: [session: string, stop: Stop, stored: Promise<void>];
  governance: [event: GovernanceEvent];
  /** Traffic that may have generated text passed unread, and has no row in the ledger. */
  unseen: [what: string];
}

type Name = keyof EventArguments;

/** For the log, the metrics and whoever else looks on. A listener that fails is logged, and changes nothing else. */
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
