import type { Logger } from 'pino';
import { addressIn } from '../base/addresses.ts';
import { within } from '../base/deadline.ts';
import type { Settings } from '../config/settings.ts';
import { Pricing } from '../governor/budgets/pricing.ts';
import { Events } from '../governor/events.ts';
import { Governor } from '../governor/governor.ts';
import type { Services } from '../governor/services.ts';
import { keepBlocksAcrossRestarts, keepBlocksInLedger } from '../operator/sinks/blocks.ts';
import { logEvents } from '../operator/sinks/event-log.ts';
import { keepFindings } from '../operator/sinks/findings.ts';
import { Metrics } from '../operator/sinks/metrics.ts';
import { keepNotifying } from '../operator/sinks/notify.ts';
import type { Ledger } from '../store/ledger.ts';
import { openLedger } from '../store/queued-ledger.ts';
import { createGovernance, type ProxyGovernance } from '../unitares/governance.ts';

const RUN_SPANS_MS = 1000;

/** Connects a governor to the ledger, UNITARES and the event sinks. */
export class RunningServices implements Services {
  settings: Settings;
  settingsProblem: string | null = null;
  readonly log: Logger;
  readonly events: Events;
  readonly ledger: Ledger;
  readonly unitares: ProxyGovernance | undefined;
  readonly pricing: Pricing;
  readonly governor: Governor;
  readonly metrics: Metrics;
  /** Where this process serves the console, if it does. */
  url: string | undefined;
  readonly now = (): number => Date.now();
  readonly #isRun: boolean;
  #flushSpans: (() => Promise<void>) | undefined;
  readonly #endBlocks: (() => Promise<void>) | undefined;
  readonly #endFindings: (() => void) | undefined;
  readonly #certificatesWritten: () => Promise<void>;
  readonly #flushNotices: ((deadlineMs: number) => Promise<void>) | undefined;

  /** Under `uhaa run` (`isRun`), stops are not logged because the summary shows them, and traces get less time to flush. */
  constructor(settings: Settings, log: Logger, { isRun = false } = {}) {
    const events = new Events(log);
    this.events = events;
    this.settings = settings;
    this.log = log;
    this.#isRun = isRun;
    this.ledger = openLedger(settings, log);
    this.unitares =
      settings.unitares &&
      createGovernance(
        settings.unitares,
        log,
        (event) => events.emit('governance', event),
        undefined,
        () => this.settings.mode,
      );
    this.pricing = new Pricing(() => this.settings.prices, log);
    this.governor = new Governor(this);
    this.#certificatesWritten = logEvents(this, !isRun);
    this.metrics = new Metrics(this);
    this.#endBlocks = this.unitares && keepBlocksInLedger(this, this.unitares);
    if (this.unitares) keepBlocksAcrossRestarts(this, this.unitares, () => this.url !== undefined);
    if (this.unitares && settings.unitares?.findings) this.#endFindings = keepFindings(this, this.unitares);
    const consoleUrl = (): string => settings.consoleUrl ?? this.url ?? addressIn(settings);
    this.#flushNotices = settings.notify === undefined ? undefined : keepNotifying(this, settings.notify, consoleUrl);
  }

  /** Loads OpenTelemetry only if tracing is on. */
  async startTracing(): Promise<void> {
    if (this.settings.tracing) this.#flushSpans = (await import('../operator/sinks/tracing.ts')).keepTracing(this);
  }

  /** Sends pending reports and writes pending rows, for at most the time given. */
  async close(deadlineMs: number): Promise<void> {
    const giveUpAt = Date.now() + deadlineMs;
    this.#endFindings?.();
    const reported = this.unitares?.close(deadlineMs);
    const writeAll = async (): Promise<void> => {
      // A finding's id comes from UNITARES and goes to the ledger.
      const filed =
        this.settings.unitares?.findings && reported?.then(() => this.ledger.query(async () => {})).catch(() => {});
      const last = within(deadlineMs / 2, Promise.all([this.#certificatesWritten(), this.#endBlocks?.()]));
      if (this.ledger.health().state === 'ok') await Promise.all([last, within(deadlineMs, filed || undefined)]);
      await this.ledger.close(Math.max(deadlineMs / 10, giveUpAt - Date.now()));
    };
    await Promise.all([
      this.#flushNotices?.(deadlineMs),
      reported,
      writeAll(),
      within(this.#isRun ? RUN_SPANS_MS : deadlineMs, this.#flushSpans?.()),
    ]);
  }
}
