import { Backlog } from './pacing/backlog.ts';
import { type Errand, Errands } from './pacing/errands.ts';
import { checkInArguments, type Report, type ReportBatch, sizeOf } from './pacing/reports.ts';
import { NORMAL_PACE, TokenBucket } from './pacing/token-bucket.ts';
import { Waiters } from './pacing/waiters.ts';
import { IdentityClient, type Label, type Predecessor } from './transport/identity-client.ts';
import type { CallFailure } from './transport/reply.ts';
import type { ServerHealth } from './transport/server-health.ts';
import type { NoVerdict, Verdict } from './types.ts';
import { VerdictState } from './verdict-state.ts';

export interface Profile extends Label {
  /** The process's own identity. It keeps trying with no traffic, and so notices the end of an outage. */
  readonly resident?: boolean;
  /** For the log only. */
  readonly session?: string;
  /** The predecessor's UUID, where one is known by the time of onboarding. */
  readonly predecessor?: (() => Promise<Predecessor | undefined>) | undefined;
}

const FIRST_RETRY_MS = 500;
const LONGEST_PAUSE_MS = { resident: 10_000, session: 600_000 };
const LOSSES_BEFORE_SLOWING = 3;
/** Steady traffic always has a report to send. Reports fold, so giving up a turn loses none. */
const ERRANDS_YIELD_FOR_MS = 20_000;

/** One UNITARES identity. It makes one call at a time, paced by a token bucket, and backs off when calls fail. */
export class Identity {
  readonly verdictState: VerdictState;
  /** Settles when an onboarding in flight does. */
  onboarding: Promise<unknown> | undefined;
  usedAt: number;
  readonly #server: ServerHealth;
  readonly #profile: Profile;
  readonly #client: IdentityClient;
  readonly #waiters: Waiters;
  readonly #bucket = new TokenBucket();
  readonly #backlog = new Backlog();
  readonly #errands = new Errands();
  readonly #onIdle: (() => void)[] = [];
  #predecessor: Profile['predecessor'];
  /** `draining` ignores the token bucket, and `hurrying` also folds all that is left into one check-in. */
  #mode: 'running' | 'draining' | 'hurrying' | 'stopped' = 'running';
  #pendingAction: 'onboard' | 'release' | undefined;
  #busy = false;
  #sending: ReportBatch | undefined;
  #timer: { readonly at: number; readonly cancel: () => void } | undefined;
  #attemptedAt = 0;
  #errandsYieldUntil = 0;
  /** The server did not take what the latest call carried, so the next one waits. */
  #wasTurnedAway = false;
  /** Failures in a row, and the kind of the latest. */
  #failures = 0;
  #failureKind: CallFailure['kind'] | undefined;
  #losses = 0;

  constructor(server: ServerHealth, profile: Profile) {
    this.#server = server;
    this.#profile = profile;
    this.#predecessor = profile.predecessor;
    this.#client = new IdentityClient(server);
    this.verdictState = new VerdictState(server);
    this.#waiters = new Waiters(server, this.verdictState, (report) => this.report(report));
    this.usedAt = server.clock.now();
  }

  get uuid(): string | null {
    return this.#client.uuid;
  }

  get pending(): number {
    return this.#backlog.size + sizeOf(this.#sending);
  }

  get hasErrands(): boolean {
    return !this.#errands.isEmpty;
  }

  /** Forgetting it would lose no report and lift no block. */
  get isDisposable(): boolean {
    return !this.#busy && !this.#hasWork && this.#errands.isEmpty && !this.verdictState.isBlocked;
  }

  report(report: Report): void {
    const now = this.#use();
    this.#backlog.add(report, this.#bucket.available(now));
    this.#schedule(now);
  }

  /** Reports and returns the verdict. A request that is blocked never reaches the model, so its report is dropped. */
  ask(report: Report): Promise<Verdict | NoVerdict> {
    const now = this.#use();
    this.#server.isConsulted = true;
    if (this.#mode === 'running' && this.#bucket.available(now) > 0 && this.verdictState.isWorthWaiting) {
      const answer = this.#waiters.add(report);
      this.#schedule(now);
      return answer;
    }
    const answer = this.verdictState.current;
    if (answer.action !== 'block') this.#backlog.add(report, this.#bucket.available(now));
    this.#schedule(now);
    return Promise.resolve(answer);
  }

  addErrand(add: (errands: Errands) => void): void {
    if (this.#errands.isEmpty) this.#errandsYieldUntil = this.#use() + ERRANDS_YIELD_FOR_MS;
    add(this.#errands);
    this.#schedule(this.#use());
  }

  /** Another's request depends on its verdict, so its probes must not slow down. */
  touch(): void {
    this.#schedule(this.#use());
  }

  /** Onboards without waiting for something to report. */
  open(): Promise<void> {
    this.#use();
    this.#pendingAction = this.#client.isOpen ? undefined : 'onboard';
    return this.#client.isOpen ? Promise.resolve() : this.wake();
  }

  /** Releases the identity's presence once all else is sent. */
  release(): Promise<void> {
    this.#pendingAction = 'release';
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
    const idle = new Promise<void>((resolve) => this.#onIdle.push(resolve));
    this.#schedule(this.#server.clock.now());
    return idle;
  }

  #use(): number {
    this.usedAt = this.#server.clock.now();
    return this.usedAt;
  }

  get #hasReports(): boolean {
    return this.#backlog.size > 0 || this.#waiters.size > 0;
  }

  get #hasWork(): boolean {
    return this.#hasReports || this.#hasErrand || this.#pendingAction !== undefined;
  }

  get #hasErrand(): boolean {
    const now = this.#server.clock.now();
    return this.#mode === 'running' ? this.#errands.readyAt(now) <= now : !this.#errands.isEmpty;
  }

  /** Under a block, errands and pending actions wait. */
  get #hasSomethingToSend(): boolean {
    return this.verdictState.isBlocked ? this.#hasReports : this.#hasWork;
  }

  /**
   * A call is due even with nothing to send: a blocked identity sends a status check, to hear of its resume.
   * The server counts that as a check-in, so none is sent while observing, where no request waits on the answer.
   */
  get #needsProbe(): boolean {
    const { isConsulted, isDown, trouble } = this.#server;
    const { resident = false } = this.#profile;
    if (resident && !this.#client.isOpen) return (trouble ?? this.verdictState.trouble) !== undefined;
    return isConsulted && (this.verdictState.isBlocked || (resident && isDown));
  }

  #dueAt(now: number): number {
    if (this.#mode === 'stopped') return Infinity;
    if (this.#waiters.size > 0) return now;
    if (this.#mode !== 'running') return this.#hasSomethingToSend ? now : Infinity;
    if (!this.#hasWork && !this.#needsProbe) return Math.max(now + 1, this.#errands.readyAt(now));
    // An errand or a probe waits for two tokens, so that one is left for a request that needs a verdict.
    const allowedAt = this.#bucket.readyAt(this.#hasReports ? 1 : 2, now);
    if (this.#hasSomethingToSend && !this.#wasTurnedAway) return allowedAt;
    return Math.max(allowedAt, this.#attemptedAt + this.#pauseMs());
  }

  /** The time between retries or probes. It grows while nobody uses the identity: 6 s after a quiet minute. */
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
      this.#server.concurrency.add({ isUrgent: () => this.#waiters.size > 0, run: () => this.#run() });
      return;
    }
    if (at !== Infinity) this.#timer ??= { at, cancel: this.#server.clock.after(at - now, () => this.#onTimer()) };
    while (this.#onIdle.length > 0) this.#onIdle.pop()?.();
  }

  #onTimer(): void {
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
    if (this.#pendingAction === 'release' && !this.#hasReports && !this.#hasErrand && !this.verdictState.isBlocked) {
      this.#pendingAction = undefined;
      // Older servers have no such action, and presence lapses by itself, so the answer does not matter.
      if (this.#client.isOpen) await this.#client.send('agent', { action: 'release_presence' });
      return;
    }
    if (!this.#client.isOpen) {
      this.onboarding = this.#onboard();
      await this.onboarding;
      if (!this.#client.isOpen) return;
      // Onboarding may work while check-ins fail, so where one follows, its result decides whether the server is well.
      if (!this.#hasReports) return this.#succeeded(false);
    }
    const now = this.#server.clock.now();
    const yields = this.#hasReports && (this.#waiters.size > 0 || now < this.#errandsYieldUntil);
    const isErrandsTurn = this.#hasErrand && !yields && !this.verdictState.isBlocked;
    const errand = isErrandsTurn && this.#errands.take(now, this.#mode !== 'running');
    if (errand) this.#errandsYieldUntil = now + ERRANDS_YIELD_FOR_MS;
    return errand ? this.#runErrand(errand) : this.#checkIn();
  }

  async #onboard(): Promise<void> {
    const predecessor = this.uuid ? { uuid: this.uuid, reason: 'explicit' as const } : await this.#predecessor?.();
    const failure = await this.#client.open(this.#profile, predecessor);
    if (this.#pendingAction === 'onboard') this.#pendingAction = undefined;
    if (failure) {
      this.#bucket.spend(this.#server.clock.now());
      return this.#failed(failure, false);
    }
    // The closure keeps the parent identity in memory, and through it every ancestor.
    this.#predecessor = undefined;
    const { name, session } = this.#profile;
    this.#server.log.info(
      { identity: this.uuid, session, parent: predecessor?.uuid },
      `UNITARES gave ${name} an identity`,
    );
  }

  async #checkIn(): Promise<void> {
    const { clock, deadlineMs } = this.#server;
    const startedAt = clock.now();
    const batch = this.#nextBatch(this.#mode === 'hurrying' ? 0 : this.#bucket.available(startedAt));
    this.#bucket.spend(startedAt);
    this.#sending = batch;
    const reply = await this.#client.checkIn(
      checkInArguments(batch, { model: this.#profile.model, mode: this.#server.mode?.() }),
    );
    this.#sending = undefined;

    const recorded = reply.kind === 'verdict' ? !reply.held : reply.recorded;
    if (batch && !recorded && !this.#waiters.giveBack(batch)) this.#backlog.restore(batch);
    const late = clock.now() - startedAt >= deadlineMs;
    this.#server.emit({ type: 'checkin', outcome: reply.kind === 'verdict' ? reply.action : 'error' });
    if (reply.kind !== 'verdict') return this.#failed(reply, late);

    const wasBlocked = this.verdictState.isBlocked;
    this.#losses = 0;
    this.#succeeded(late);
    const verdict = this.verdictState.answered(reply, this.uuid ?? '', late);
    if (reply.held) this.#turnedAway();
    else if (wasBlocked) this.#errands.goOn();
    this.#waiters.share(verdict, this.#bucket.available(clock.now()) > 0);
  }

  #nextBatch(calls: number): ReportBatch | undefined {
    // With the binding lost, the server would file reports under another agent.
    if (this.verdictState.isStranded) return undefined;
    // A waiting request goes first, but the last token is the backlog's, which steady traffic would otherwise starve.
    if (calls > 1) return this.#waiters.lend() ?? this.#backlog.take(calls);
    return this.#backlog.take(calls) ?? this.#waiters.lend();
  }

  async #runErrand({ tool, args, putBack, done }: Errand): Promise<void> {
    const { clock, log } = this.#server;
    this.#bucket.spend(clock.now());
    const reply = await this.#client.send(tool, args);
    if (reply.kind !== 'done' && reply.kind !== 'error') {
      putBack();
      return this.#failed(reply, false);
    }
    this.#succeeded(false);
    if (reply.kind === 'error' && reply.isPassing) {
      putBack();
      this.#errands.postpone(clock.now());
      if (this.#mode !== 'running') this.#turnedAway();
      return;
    }
    this.#errands.goOn();
    if (reply.kind === 'error') {
      log.warn(
        { identity: this.uuid, reason: reply.reason },
        `UNITARES refused ${tool === 'record_result' ? 'an outcome' : 'a finding'}`,
      );
    }
    const event = done?.(reply.kind === 'done' ? reply.id : undefined);
    if (event) this.#server.emit(event);
  }

  #succeeded(late: boolean): void {
    this.#failures = 0;
    this.#wasTurnedAway = false;
    this.verdictState.reached();
    this.#server.answered(late);
  }

  #turnedAway(): void {
    this.#wasTurnedAway = true;
    if (this.#mode !== 'running') this.#mode = 'stopped';
  }

  #failed(failure: CallFailure, late: boolean): void {
    if (this.#mode === 'stopped') return;
    const now = this.#server.clock.now();
    if (failure.kind === 'binding_lost' && this.#rebind(now)) return;
    if (failure.kind === 'error' && failure.recorded) this.#wasTurnedAway = false;
    else this.#turnedAway();
    const isNews = ++this.#failures === 1 || failure.kind !== this.#failureKind;
    this.#failureKind = failure.kind;
    const answer = this.verdictState.failed(failure, late);

    if (failure.kind === 'rate_limit' || failure.kind === 'loop') {
      if (failure.kind === 'loop') this.#bucket.slowDown(now);
      else this.#bucket.empty(now);
      this.#server.answered(late);
      // Being told to slow down is no outage: as with an empty bucket, the latest verdict holds.
      if (isNews && this.verdictState.verdict) this.verdictState.reached();
      if (isNews) this.#server.log.warn({ identity: this.uuid }, `${failure.reason}; checking in less often`);
    } else if (failure.kind === 'binding_lost' && this.verdictState.isStranded) {
      this.#server.answered(late);
    } else if (isNews || failure.kind === 'unreachable' || this.#server.trouble) {
      // One identity's lasting error, while others are answered, is not a new outage each time.
      this.#server.failed(failure.kind, failure.reason);
    }
    this.#waiters.answerAll(this.verdictState.block ?? answer);
  }

  /** Says whether a new identity is taken at once, in time for the requests that are waiting. */
  #rebind(now: number): boolean {
    this.#losses++;
    this.verdictState.unbound();
    if (!this.verdictState.isBlocked) {
      const { log } = this.#server;
      if (this.#losses === 1) log.warn({ identity: this.uuid }, 'UNITARES lost this identity; taking a new one');
      this.#client.forget();
      this.#pendingAction ??= 'onboard';
    }
    // Each try may mint an identity on the server.
    if (this.verdictState.isBlocked || this.#losses >= LOSSES_BEFORE_SLOWING) this.#bucket.slowDown(now);
    return this.#bucket.available(now) > 0;
  }
}
