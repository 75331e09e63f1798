import { CheckIn, type Note, type Report, ROUTINE } from './pacing/check-in.ts';
import type { Message } from './pacing/message.ts';
import { Outbox } from './pacing/outbox.ts';
import { NORMAL_PACE, TokenBucket } from './pacing/token-bucket.ts';
import { IdentityClient, type Label, type Predecessor } from './transport/identity-client.ts';
import type { CallFailure } from './transport/reply.ts';
import type { ServerHealth } from './transport/server-health.ts';
import type { NoVerdict, Verdict } from './types.ts';
import { VerdictState } from './verdict-state.ts';

interface Profile extends Label {
  /** Set for the process's own identity. It retries even without traffic, and so notices the end of an outage. */
  readonly resident?: boolean;
  /** For the log only. */
  readonly session?: string;
  /** The predecessor's UUID, where one is known by the time of onboarding. */
  predecessor?: (() => Promise<Predecessor | undefined>) | undefined;
}

const STATUS_CHECK: Note = { summary: 'uhaa-proxy: status check', complexity: ROUTINE };
const FIRST_RETRY_MS = 500;
const LONGEST_PAUSE_MS = { resident: 10_000, session: 600_000 };
const LOSSES_BEFORE_SLOWING = 3;

/**
 * One UNITARES identity. Its messages go into an outbox. One loop empties the outbox, a call at a time, as fast as the
 * token bucket allows, and backs off when calls fail.
 */
export class Identity {
  readonly verdictState: VerdictState;
  /** Settles when an onboarding in flight does. */
  onboarding: Promise<unknown> | undefined;
  usedAt: number;
  readonly #server: ServerHealth;
  readonly #profile: Profile;
  readonly #client: IdentityClient;
  readonly #bucket = new TokenBucket();
  readonly #outbox = new Outbox();
  /** The check-in of each request that waits for a verdict, and the function that answers the request. */
  readonly #requests = new Map<CheckIn, (answer: Verdict | NoVerdict) => void>();
  /** `draining` ignores the token bucket, and `hurrying` also folds all that is left into one check-in. */
  #mode: 'running' | 'draining' | 'hurrying' | 'stopped' = 'running';
  #pendingAction: 'onboard' | 'release' | undefined;
  #loop: Promise<void> | undefined;
  #cancelTimer: (() => void) | undefined;
  #attemptedAt = 0;
  /** Whether the server refused the latest message, in which case the next call waits. */
  #wasTurnedAway = false;
  /** Failures in a row, and the kind of the latest. */
  #failures = 0;
  #failureKind: CallFailure['kind'] | undefined;
  #losses = 0;

  constructor(server: ServerHealth, profile: Profile) {
    this.#server = server;
    this.#profile = profile;
    this.#client = new IdentityClient(server);
    this.verdictState = new VerdictState(server);
    this.usedAt = this.#now;
  }

  get uuid(): string | null {
    return this.#client.uuid;
  }

  /** The number of reports that the server has not recorded. */
  get pending(): number {
    return this.#outbox.checkIns.reduce((sum, { size }) => sum + size, 0);
  }

  /** Whether any findings or outcomes are unsent. */
  get hasRecords(): boolean {
    return this.#outbox.messages.length > this.#outbox.checkIns.length;
  }

  /** Whether the identity can be forgotten without losing a report or lifting a block. */
  get isDisposable(): boolean {
    return !this.#loop && !this.#hasWork && !this.verdictState.isBlocked;
  }

  send(message: Message): void {
    this.#outbox.add(message, this.#calls, this.#now);
    this.touch();
  }

  report(report: Report): void {
    this.send(this.#checkInFor(report));
  }

  /** Reports and returns the verdict. A request that is blocked never reaches the model, so its report is dropped. */
  ask(report: Report): Promise<Verdict | NoVerdict> {
    this.#server.isConsulted = true;
    if (this.#mode === 'running' && this.#calls > 0 && this.verdictState.isWorthWaiting) {
      return this.#awaitVerdict(this.#checkInFor(report));
    }
    const answer = this.verdictState.current;
    if (answer.action === 'block') this.touch();
    else this.report(report);
    return Promise.resolve(answer);
  }

  /** Marks the identity as in use, which keeps its retries and status checks frequent. */
  touch(): void {
    this.usedAt = this.#now;
    void this.wake();
  }

  /** Onboards without waiting for something to report. */
  open(): Promise<void> {
    this.usedAt = this.#now;
    this.#pendingAction = this.#client.isOpen ? undefined : 'onboard';
    return this.#client.isOpen ? Promise.resolve() : this.wake();
  }

  /** Releases the identity's presence once all else is sent. */
  release(): Promise<void> {
    this.#pendingAction = 'release';
    return this.wake();
  }

  /** Sends the remaining messages, and gives up at the first refusal. */
  drain(mode: 'draining' | 'hurrying' | 'stopped'): Promise<void> {
    if (this.#mode !== 'stopped') this.#mode = mode;
    if (mode === 'stopped') this.#answerAll({ action: 'unavailable', reason: 'The adapter is closed' });
    return this.wake();
  }

  /** Runs the loop if a call is due, and otherwise sets a timer for the next one. Resolves when none is due. */
  wake(): Promise<void> {
    if (this.#loop) return this.#loop;
    this.#cancelTimer?.();
    const waitMs = this.#dueAt() - this.#now;
    if (waitMs <= 0) this.#loop = this.#runLoop();
    else if (waitMs < Infinity) this.#cancelTimer = this.#server.clock.after(waitMs, () => void this.wake());
    return this.#loop ?? Promise.resolve();
  }

  get #now(): number {
    return this.#server.clock.now();
  }

  /** The number of calls that the token bucket allows now. */
  get #calls(): number {
    return this.#bucket.available(this.#now);
  }

  get #hasWork(): boolean {
    return this.#outbox.messages.length > 0 || this.#pendingAction !== undefined;
  }

  get #hasReports(): boolean {
    return this.#outbox.checkIns.length > 0;
  }

  /**
   * A status check tells a blocked identity that it was resumed, and the process's identity that an outage has ended.
   * The server counts it as a check-in, so none is sent unless a request or a message depends on the answer.
   */
  get #needsStatusCheck(): boolean {
    const { isConsulted, isDown, trouble } = this.#server;
    const { resident = false } = this.#profile;
    if (this.verdictState.isBlocked) return isConsulted || this.#hasWork;
    if (resident && !this.#client.isOpen) return (trouble ?? this.verdictState.trouble) !== undefined;
    return resident && isConsulted && isDown;
  }

  #dueAt(): number {
    if (this.#mode === 'stopped') return Infinity;
    if (this.#requests.size > 0) return 0;
    const workAt = this.#workReadyAt();
    if (this.#mode !== 'running') return workAt;
    const retryAt = this.#attemptedAt + this.#pauseMs();
    const sendAt = this.#wasTurnedAway ? Math.max(workAt, retryAt) : workAt;
    // With no report to send, a call waits for two tokens, so that one is left for a request that needs a verdict.
    const allowedAt = this.#bucket.readyAt(this.#hasReports ? 1 : 2, this.#now);
    return Math.max(allowedAt, Math.min(sendAt, this.#needsStatusCheck ? retryAt : Infinity));
  }

  /** Under a block, only check-ins are sent. */
  #workReadyAt(): number {
    if (this.verdictState.isBlocked) return this.#hasReports ? 0 : Infinity;
    if (this.#pendingAction || (this.#mode !== 'running' && this.#hasWork)) return 0;
    return this.#outbox.readyAt(this.#now);
  }

  /** The time between retries or status checks. It grows while nobody uses the identity: 6 s after a quiet minute. */
  #pauseMs(): number {
    const longest = LONGEST_PAUSE_MS[this.#profile.resident ? 'resident' : 'session'];
    const quietMs = this.#attemptedAt - this.usedAt;
    const pause = Math.min(longest, Math.max(NORMAL_PACE.intervalMs, Math.floor(quietMs / 10)));
    return this.#failures > 0 ? Math.min(pause, FIRST_RETRY_MS * 2 ** (this.#failures - 1)) : pause;
  }

  async #runLoop(): Promise<void> {
    const isUrgent = (): boolean => this.#requests.size > 0;
    do {
      await this.#server.concurrency.run(() => this.#step(), isUrgent);
      this.#attemptedAt = this.#now;
    } while (this.#dueAt() <= this.#now);
    this.#loop = undefined;
    await this.wake();
  }

  async #step(): Promise<void> {
    if (this.#mode === 'stopped') return;
    const isOnlyReleasing = this.#pendingAction === 'release' && this.#outbox.messages.length === 0;
    if (!this.#client.isOpen && !isOnlyReleasing) {
      this.onboarding = this.#onboard();
      await this.onboarding;
      if (!this.#client.isOpen) return;
      // Onboarding may work while check-ins fail. So if a check-in follows, its result decides the server's health.
      if (!this.#hasReports && this.#requests.size === 0) return this.#succeeded(false);
    }
    const { isBlocked, isStranded } = this.verdictState;
    const calls = this.#mode === 'hurrying' ? 0 : this.#calls;
    const state = { isBlocked, isClosing: this.#mode !== 'running' };
    // With the binding lost, the server would file reports under another agent.
    const message = isStranded ? undefined : this.#outbox.next(calls, this.#now, state);
    if (message) return message instanceof CheckIn ? this.#checkIn(message) : this.#record(message);
    if (this.#pendingAction !== 'release' || isBlocked) return this.#checkIn(this.#checkInFor(STATUS_CHECK));
    this.#pendingAction = undefined;
    // Version 2.19 has no such action, and presence lapses by itself, so the answer does not matter.
    if (this.#client.isOpen) await this.#client.send('agent', { action: 'release_presence' });
  }

  async #onboard(): Promise<void> {
    const { name, session, predecessor } = this.#profile;
    const parent = this.uuid ? { uuid: this.uuid, reason: 'explicit' as const } : await predecessor?.();
    const failure = await this.#client.open(this.#profile, parent);
    if (this.#pendingAction === 'onboard') this.#pendingAction = undefined;
    if (failure) {
      this.#bucket.spend(this.#now);
      return this.#failed(failure, false);
    }
    // The closure keeps the parent identity in memory, and through it every ancestor.
    this.#profile.predecessor = undefined;
    this.#server.log.info({ identity: this.uuid, session, parent: parent?.uuid }, `UNITARES gave ${name} an identity`);
  }

  async #checkIn(checkIn: CheckIn): Promise<void> {
    const startedAt = this.#now;
    this.#bucket.spend(startedAt);
    const reply = await this.#client.checkIn(checkIn.toArguments());
    const late = this.#now - startedAt >= this.#server.deadlineMs;
    if (reply.kind === 'verdict' ? !reply.held : reply.recorded) this.#outbox.remove(checkIn, this.#now);
    this.#server.emit({ type: 'checkin', outcome: reply.kind === 'verdict' ? reply.action : 'error' });
    if (reply.kind !== 'verdict') return this.#failed(reply, late);

    this.#losses = 0;
    this.#succeeded(late);
    if (reply.held) this.#turnedAway();
    else if (this.verdictState.isBlocked) this.#outbox.endPostponement();
    const verdict = this.verdictState.answered(reply, this.uuid ?? '', late);
    // One verdict answers every waiting request. An explicit check-in waits for its own verdict if a call is left.
    const canCallAgain = verdict.action !== 'block' && this.#calls > 0;
    const unsent = this.#outbox.checkIns;
    for (const [own, answer] of this.#requests) {
      if (!(own.isExplicit && canCallAgain && unsent.includes(own))) answer(verdict);
    }
  }

  async #record(message: Message): Promise<void> {
    this.#bucket.spend(this.#now);
    const reply = await this.#client.send(message.tool, message.toArguments());
    if (reply.kind !== 'done' && reply.kind !== 'error') return this.#failed(reply, false);
    this.#succeeded(false);
    if (reply.kind === 'error' && reply.isPassing) {
      return this.#mode === 'running' ? this.#outbox.postpone(this.#now) : this.#turnedAway();
    }
    this.#outbox.remove(message, this.#now);
    if (reply.kind === 'error') {
      const what = message.tool === 'record_result' ? 'an outcome' : 'a finding';
      this.#server.log.warn({ identity: this.uuid, reason: reply.reason }, `UNITARES refused ${what}`);
    }
    const event = message.toEvent?.(reply.kind === 'done' ? reply.id : undefined);
    if (event) this.#server.emit(event);
  }

  #checkInFor(report: Report): CheckIn {
    return new CheckIn(report, { model: this.#profile.model, mode: this.#server.mode?.() });
  }

  #awaitVerdict(checkIn: CheckIn): Promise<Verdict | NoVerdict> {
    return new Promise((resolve) => {
      const cancelDeadline = this.#server.startDeadline((reason) => {
        const noVerdict = this.verdictState.failed({ kind: 'unreachable', reason }, true);
        this.#requests.get(checkIn)?.(this.verdictState.block ?? noVerdict);
      });
      this.#requests.set(checkIn, (answer) => {
        cancelDeadline();
        this.#requests.delete(checkIn);
        checkIn.isAwaited = false;
        if (answer.action === 'block') this.#outbox.remove(checkIn, this.#now);
        resolve(answer);
      });
      checkIn.isAwaited = true;
      this.send(checkIn);
    });
  }

  #answerAll(answer: Verdict | NoVerdict): void {
    for (const respond of this.#requests.values()) respond(answer);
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
    if (failure.kind === 'binding_lost' && this.#rebind()) return;
    if (failure.kind === 'error' && failure.recorded) this.#wasTurnedAway = false;
    else this.#turnedAway();
    const isNews = ++this.#failures === 1 || failure.kind !== this.#failureKind;
    this.#failureKind = failure.kind;
    const answer = this.verdictState.failed(failure, late);

    if (failure.kind === 'rate_limit' || failure.kind === 'loop') {
      if (failure.kind === 'loop') this.#bucket.slowDown(this.#now);
      else this.#bucket.empty(this.#now);
      this.#server.answered(late);
      // A rate limit is not an outage. The latest verdict still applies, as it does when the bucket is empty.
      if (isNews && this.verdictState.verdict) this.verdictState.reached();
      if (isNews) this.#server.log.warn({ identity: this.uuid }, `${failure.reason}; checking in less often`);
    } else if (failure.kind === 'binding_lost' && this.verdictState.isStranded) {
      this.#server.answered(late);
    } else if (isNews || failure.kind === 'unreachable' || this.#server.trouble) {
      // If one identity keeps getting an error while others succeed, the repeats do not count as new outages.
      this.#server.failed(failure.kind, failure.reason);
    }
    this.#answerAll(this.verdictState.block ?? answer);
  }

  /** Handles a lost binding. Returns whether another call can be made at once, in time for the waiting requests. */
  #rebind(): boolean {
    this.#losses++;
    this.verdictState.unbound();
    if (!this.verdictState.isBlocked) {
      const { log } = this.#server;
      if (this.#losses === 1) log.warn({ identity: this.uuid }, 'UNITARES lost this identity; taking a new one');
      this.#client.forget();
      this.#pendingAction ??= 'onboard';
    }
    // Each attempt may create an identity on the server, so repeated attempts are slowed down.
    if (this.verdictState.isBlocked || this.#losses >= LOSSES_BEFORE_SLOWING) this.#bucket.slowDown(this.#now);
    return this.#calls > 0;
  }
}
