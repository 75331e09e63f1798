import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.ts';
import { Pricing } from '../governor/budgets/pricing.ts';
import { Events } from '../governor/events.ts';
import { Supervisor } from '../governor/governor.ts';
import { logEvents } from '../operator/sinks/event-log.ts';
import { Metrics } from '../operator/sinks/metrics.ts';
import { keepNotifying } from '../operator/sinks/notify.ts';
import { openLedger } from '../store/ledger.ts';
import type { Ledger, Stop } from '../store/types.ts';
import { createGovernance, type ProxyGovernance } from '../unitares/governance.ts';

/** Everything that governs, and nothing of HTTP. */
export class Runtime {
  /** Replaced when the file changes. A request keeps the policy that it began with. */
  settings: Settings;
  readonly log: Logger;
  readonly events: Events;
  readonly ledger: Ledger;
  readonly governance: ProxyGovernance | undefined;
  readonly supervisor: Supervisor;
  readonly pricing: Pricing;
  readonly metrics: Metrics;
  ungoverned = 0;
  readonly #journalWritten: () => Promise<void>;
  readonly #flushNotices: ((deadlineMs: number) => Promise<void>) | undefined;

  constructor(settings: Settings, log: Logger) {
    const events = new Events(log);
    this.events = events;
    this.settings = settings;
    this.log = log;
    this.ledger = openLedger(settings, log);
    this.governance =
      settings.unitares && createGovernance(settings.unitares, log, (event) => events.emit('governance', event));
    this.pricing = new Pricing(() => this.settings.prices, log);
    this.supervisor = new Supervisor(this.ledger, log, {
      onDecision(decision, stored) {
        const { session, rule, effect, at, reason, evidence } = decision;
        events.emit('decision', decision);
        if (effect === 'stopped')
          events.emit('stop', session, { code: rule as Stop['code'], at, reason, evidence }, stored);
      },
      onKill: (session, stop) => events.emit('stop', session, stop, Promise.resolve()),
    });
    events.on('request', ({ ungoverned }) => {
      if (ungoverned) this.ungoverned++;
    });
    events.on('unseen', () => this.ungoverned++);
    this.#journalWritten = logEvents(this);
    this.metrics = new Metrics(this);
    this.#flushNotices = settings.notify === undefined ? undefined : keepNotifying(this, settings.notify);
  }

  /** Sends pending reports and writes pending rows, for at most the time given. */
  async close(deadlineMs: number): Promise<void> {
    const writeAll = async (): Promise<void> => {
      // A ledger that is down would keep a certificate waiting for ever.
      if (this.ledger.health().state === 'ok')
        await Promise.race([this.#journalWritten(), sleep(deadlineMs / 2, null, { ref: false })]);
      await this.ledger.close(deadlineMs);
    };
    await Promise.all([this.#flushNotices?.(deadlineMs), this.governance?.close(deadlineMs), writeAll()]);
  }
}
