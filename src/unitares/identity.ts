import { Backlog } from './pacing/backlog.ts';
import { type Outcome, Outcomes, outcomeArguments } from './pacing/outcomes.ts';
import { type Batch, checkInArguments, type Report, sizeOf } from './pacing/reports.ts';
import { Allowance, NORMAL_PACE } from './pacing/token-bucket.ts';
import { Waiters } from './pacing/waiters.ts';
import { Binding, type Label, type Lineage } from './transport/identity-client.ts';
import type { Failure } from './transport/reply.ts';
import type { Server } from './transport/server-health.ts';
import type { NoVerdict, Verdict } from './types.ts';
import { Standing } from './verdict-state.ts';

export interface Profile extends Label {
  /** The process's own identity. It keeps trying with no traffic, and so notices the end of an outage. */
  readonly resident?: boolean;
  /** For the log only. */
  readonly session?: string;
  /** The predecessor's UUID, where one is known by the time of onboarding. */
  readonly lineage?: (() => Promise<Lineage | undefined>) | undefined;
}

const FIRST_RETRY_MS = 500;
const LONGEST_PAUSE_MS = { resident: 10_000, session: 600_000 };
const LOSSES_BEFORE_SLOWING = 3;

/** One UNITARES identity. It makes one call at a time, within its allowance, and backs off when calls fail. */
export class Identity {
  readonly standing: Standing;
  /** Settles when an onboarding in flight does. */
  onboarding: Promise<unknown> | undefined;
  usedAt: number;
  readonly #server: Server;
  readonly #profile: Profile;
  readonly #binding: Binding;
  readonly #waiters: Waiters;
  readonly #allowance = new Allowance();
  readonly #backlog = new Backlog();
  readonly #outcomes = new Outcomes();
  readonly #onRest: (() => void)[] = [];
  #lineage: Profile['lineage'];
  /** `draining` ignores the allowance, and `hurrying` also folds all that is left into one check-in. */
  #mode: 'running' | 'draining' | 'hurrying' | 'stopped' = 'running';
  #errand: 'onboard' | 'release' | undefined;
  #busy = false;
  #sending: Batch | undefined;
  #timer: { readonly at: number; readonly cancel: () => void } | undefined;
  #attemptedAt = 0;
  /** The server did not take what the latest call carried, so the next one waits. */
  #wasTurnedAway = false;
  /** Failures in a row, and the kind of the latest. */
  #failures = 0;
  #failureKind: Failure['kind'] | undefined;
  #losses = 0;

  constructor(server: Server, profile: Profile) {
    this.#server = server;
    this.#profile = profile;
    this.#lineage = profile.lineage;
    this.#binding = new Binding(server.endpoint, server.clock, server.callTimeoutMs);
    this.standing = new Standing(server);
    this.#waiters = new Waiters(server, this.standing, (report) => this.report(report));
    this.usedAt = server.clock.now();
  }

  get uuid(): string | null {
    return this.#binding.uuid;
  }

  get pending(): number {
    return this.#backlog.size + sizeOf(this.#sending);
  }

  /** Forgetting it would lose no report and lift no block. */
  get isDisposable(): boolean {
    return !this.#busy && !this.#hasWork && !this.standing.isBlocked;
  }

  report(report: Report): void {
    const now = this.#use();
    this.#backlog.add(report, this.#allowance.available(now));
    this.#schedule(now);
  }

  /** Reports and returns the verdict. What is refused did not happen, and is not kept for a later report. */
  ask(report: Report): Promise<Verdict | NoVerdict> {
    const now = this.#use();
    this.#server.isConsulted = true;
    if (this.#mode === 'running' && this.#allowance.available(now) > 0 && this.standing.isWorthWaiting) {
      const answer = this.#waiters.add(report);
      this.#schedule(now);
      return answer;
    }
    const answer = this.standing.current;
    if (answer.action !== 'block') this.#backlog.add(report, this.#allowance.available(now));
    this.#schedule(now);
    return Promise.resolve(answer);
  }

  record(outcome: Outcome): void {
    this.#outcomes.add(outcome);
    this.#schedule(this.#use());
  }

  /** Onboards without waiting for something to report. */
  open(): Promise<void> {
    this.#use();
    this.#errand = this.#binding.isOpen ? undefined : 'onboard';
    return this.#binding.isOpen ? Promise.resolve() : this.wake();
  }

  /** Releases the identity's presence once all else is sent. */
  release(): Promise<void> {
    this.#errand = 'release';
    return this.wake();
  }

  /** Sends what is left, and gives up when it is turned away. */
  drain(mode: 'draining' | 'hurrying' | 'stopped'): Promise<void> {
    if (this.#mode !== 'stopped') this.#mode = mode;
    if (mode === 'stopped') this.#waiters.answerAll({ action: 'unavailable', reason: 'The adapter is closed' });
    return this.wake();
  }

  /** Does whatever is due. Resolves when nothing more is due at once. */
  wake(): Promise<void> {
    const rested = new Promise<void>((resolve) => this.#onRest.push(resolve));
    this.#schedule(this.#server.clock.now());
    return rested;
  }

  #use(): number {
    this.usedAt = this.#server.clock.now();
    return this.usedAt;
  }

  get #hasReports(): boolean {
    return this.#backlog.size > 0 || this.#waiters.size > 0;
  }

  get #hasWork(): boolean {
    return this.#hasReports || !this.#outcomes.isEmpty || this.#errand !== undefined;
  }

  /** Under a block, outcomes and errands wait. */
  get #hasSomethingToSend(): boolean {
    return this.standing.isBlocked ? this.#hasReports : this.#hasWork;
  }

  /** A call is due even with nothing to send. A status check counts as a report, so it needs a request to gain by it. */
  get #isWatching(): boolean {
    const { isConsulted, isDown, trouble } = this.#server;
    const { resident = false } = this.#profile;
    if (resident && !this.#binding.isOpen) return (trouble ?? this.standing.trouble) !== undefined;
    return isConsulted && (this.standing.isBlocked || (resident && isDown));
  }

  #dueAt(now: number): number {
    if (this.#mode === 'stopped') return Infinity;
    if (this.#waiters.size > 0) return now;
    if (this.#mode !== 'running') return this.#hasSomethingToSend ? now : Infinity;
    if (!this.#hasWork && !this.#isWatching) return Infinity;
    // Only a report may take the last call, which is otherwise kept for a request that needs a verdict.
    const allowedAt = this.#allowance.readyAt(this.#hasReports ? 1 : 2, now);
    if (this.#hasSomethingToSend && !this.#wasTurnedAway) return allowedAt;
    return Math.max(allowedAt, this.#attemptedAt + this.#pauseMs());
  }

  /** The time between retries or probes. It grows while nobody uses the identity. */
  #pauseMs(): number {
    const longest = LONGEST_PAUSE_MS[this.#profile.resident ? 'resident' : 'session'];
    const pause = Math.min(
      longest,
      Math.max(NORMAL_PACE.intervalMs, Math.floor((this.#attemptedAt - this.usedAt) / 10)),
    );
    return this.#failures > 0 ? Math.min(pause, FIRST_RETRY_MS * 2 ** (this.#failures - 1)) : pause;
  }

  #schedule(now: number): void {
    if (this.#busy) return;
    const at = this.#dueAt(now);
    if (at !== this.#timer?.at || at <= now) {
      this.#timer?.cancel();
      this.#timer = undefined;
    }
    if (at <= now) {
      this.#busy = true;
      this.#server.slots.add({ isUrgent: () => this.#waiters.size > 0, run: () => this.#run() });
      return;
    }
    if (at !== Infinity) this.#timer ??= { at, cancel: this.#server.clock.after(at - now, () => this.#ring()) };
    while (this.#onRest.length > 0) this.#onRest.pop()?.();
  }

  #ring(): void {
    this.#timer = undefined;
    this.#schedule(this.#server.clock.now());
  }

  async #run(): Promise<void> {
    if (this.#mode !== 'stopped') await this.#step();
    this.#busy = false;
    this.#attemptedAt = this.#server.clock.now();
    this.#schedule(this.#attemptedAt);
  }

  async #step(): Promise<void> {
    if (this.#errand === 'release' && !this.#hasReports && this.#outcomes.isEmpty && !this.standing.isBlocked) {
      this.#errand = undefined;
      // Older servers have no such action, and presence lapses by itself, so the answer does not matter.
      if (this.#binding.isOpen) await this.#binding.send('agent', { action: 'release_presence' });
      return;
    }
    if (!this.#binding.isOpen) {
      this.onboarding = this.#onboard();
      await this.onboarding;
      if (!this.#binding.isOpen) return;
      // Where a check-in follows, that is the better test of the server.
      if (!this.#hasReports) return this.#succeeded(false);
    }
    const outcome = this.#hasReports || this.standing.isBlocked ? undefined : this.#outcomes.take();
    return outcome ? this.#sendOutcome(outcome) : this.#checkIn();
  }

  async #onboard(): Promise<void> {
    const lineage = this.uuid ? { uuid: this.uuid, reason: 'explicit' as const } : await this.#lineage?.();
    const failure = await this.#binding.open(this.#profile, lineage);
    if (this.#errand === 'onboard') this.#errand = undefined;
    if (failure) {
      this.#allowance.spend(this.#server.clock.now());
      return this.#failed(failure, false);
    }
    // The closure holds the parent, which holds its own.
    this.#lineage = undefined;
    const { name, session } = this.#profile;
    this.#server.log.info({ identity: this.uuid, session, parent: lineage?.uuid }, `UNITARES gave ${name} an identity`);
  }

  async #checkIn(): Promise<void> {
    const { clock, deadlineMs } = this.#server;
    const startedAt = clock.now();
    const batch = this.#nextBatch(this.#mode === 'hurrying' ? 0 : this.#allowance.available(startedAt));
    this.#allowance.spend(startedAt);
    this.#sending = batch;
    const reply = await this.#binding.checkIn(checkInArguments(batch));
    this.#sending = undefined;

    const recorded = reply.kind === 'verdict' ? !reply.held : reply.recorded;
    if (batch && !recorded && !this.#waiters.giveBack(batch)) this.#backlog.restore(batch);
    const late = clock.now() - startedAt >= deadlineMs;
    this.#server.emit({ type: 'checkin', outcome: reply.kind === 'verdict' ? reply.action : 'error' });
    if (reply.kind !== 'verdict') return this.#failed(reply, late);

    this.#losses = 0;
    this.#succeeded(late);
    const verdict = this.standing.answered(reply, this.uuid ?? '', late);
    if (reply.held) this.#turnedAway();
    this.#waiters.share(verdict, this.#allowance.available(clock.now()) > 0);
  }

  #nextBatch(calls: number): Batch | undefined {
    // With the binding lost, reports would be filed under a stranger.
    if (this.standing.isStranded) return undefined;
    // A waiting request goes first, but the last call is the backlog's, which steady traffic would otherwise starve.
    if (calls > 1) return this.#waiters.lend() ?? this.#backlog.take(calls);
    return this.#backlog.take(calls) ?? this.#waiters.lend();
  }

  async #sendOutcome(outcome: Outcome): Promise<void> {
    this.#allowance.spend(this.#server.clock.now());
    const failure = await this.#binding.send('record_result', outcomeArguments(outcome));
    if (failure && failure.kind !== 'error') {
      this.#outcomes.add(outcome);
      return this.#failed(failure, false);
    }
    if (failure) this.#server.log.warn({ identity: this.uuid, reason: failure.reason }, 'UNITARES refused an outcome');
    this.#succeeded(false);
  }

  #succeeded(late: boolean): void {
    this.#failures = 0;
    this.#wasTurnedAway = false;
    this.standing.reached();
    this.#server.answered(late);
  }

  #turnedAway(): void {
    this.#wasTurnedAway = true;
    if (this.#mode !== 'running') this.#mode = 'stopped';
  }

  #failed(failure: Failure, late: boolean): void {
    if (this.#mode === 'stopped') return;
    const now = this.#server.clock.now();
    if (failure.kind === 'binding_lost' && this.#rebind(now)) return;
    if (failure.kind === 'error' && failure.recorded) this.#wasTurnedAway = false;
    else this.#turnedAway();
    const isNews = ++this.#failures === 1 || failure.kind !== this.#failureKind;
    this.#failureKind = failure.kind;
    const answer = this.standing.failed(failure, late);

    if (failure.kind === 'rate_limit' || failure.kind === 'loop') {
      if (failure.kind === 'loop') this.#allowance.slowDown(now);
      else this.#allowance.empty(now);
      this.#server.answered(late);
      // Being told to slow down is an allowance spent, under which the latest verdict holds.
      if (isNews && this.standing.verdict) this.standing.reached();
      if (isNews) this.#server.log.warn({ identity: this.uuid }, `${failure.reason}; checking in less often`);
    } else if (failure.kind === 'binding_lost' && this.standing.isStranded) {
      this.#server.answered(late);
    } else if (isNews || failure.kind === 'unreachable' || this.#server.trouble) {
      // One identity's lasting error, while others are answered, is not a new outage each time.
      this.#server.failed(failure.kind, failure.reason);
    }
    this.#waiters.answerAll(this.standing.block ?? answer);
  }

  /** Says whether a new identity is taken at once, in time for the requests that are waiting. */
  #rebind(now: number): boolean {
    this.#losses++;
    this.standing.unbound();
    if (!this.standing.isBlocked) {
      const { log } = this.#server;
      if (this.#losses === 1) log.warn({ identity: this.uuid }, 'UNITARES lost this identity; taking a new one');
      this.#binding.forget();
      this.#errand ??= 'onboard';
    }
    // Each try may mint an identity on the server.
    if (this.standing.isBlocked || this.#losses >= LOSSES_BEFORE_SLOWING) this.#allowance.slowDown(now);
    return this.#allowance.available(now) > 0;
  }
}
