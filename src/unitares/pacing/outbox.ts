import type { Tool } from '../transport/channel.ts';
import { CheckIn } from './check-in.ts';
import type { Message } from './message.ts';
import { Outcome } from './records.ts';
import { TokenBucket } from './token-bucket.ts';

const MAX_OUTCOME_TOPICS = 16;
const MAX_ATTEMPTED = 5;
/** The server stores 20 findings an hour for an identity. */
const FINDINGS_PACE = { burst: 10, intervalMs: 6 * 60_000 };
const POSTPONEMENT_MS = { first: 2_000, longest: 5 * 60_000 };

/**
 * Everything that one identity has yet to tell UNITARES, oldest first. A message stays here until the server has
 * recorded it, so a failed call loses nothing. Messages are folded together to keep the outbox small.
 */
export class Outbox {
  readonly #messages = new Set<Message>();
  readonly #findingsBucket = new TokenBucket(FINDINGS_PACE);
  /** The latest messages sent, newest first. The server may have them already, so they are never folded. */
  #attempted: Message[] = [];
  #postponedUntil = 0;
  #postponementMs = POSTPONEMENT_MS.first;

  get messages(): Message[] {
    return [...this.#messages];
  }

  get checkIns(): CheckIn[] {
    return this.messages.filter((message) => message instanceof CheckIn);
  }

  /** `calls` is the number of calls that the identity may make now. */
  add(message: Message, calls: number, now: number): void {
    const waiting = this.#foldable(message.tool);
    const isOverflow =
      message instanceof Outcome &&
      waiting.length >= MAX_OUTCOME_TOPICS &&
      !waiting.some(({ topic }) => topic === message.topic);
    const added = isOverflow ? message.generalise() : message;
    const twin = added.topic && waiting.find(({ topic }) => topic === added.topic);
    if (twin) twin.fold(added);
    else this.#messages.add(added);
    this.#foldToFit(calls, now);
  }

  /** When the next message may be sent, or Infinity if there is none. */
  readyAt(now: number): number {
    return Math.min(...this.messages.map((message) => this.#readyAt(message, now)));
  }

  /**
   * The oldest message that may be sent. A check-in goes first if a request awaits it, and never waits behind more
   * than one other message, because only a check-in shows a pause. When closing, nothing waits for its time,
   * and all check-ins go first, because the first refusal ends the sending.
   */
  next(calls: number, now: number, { isBlocked = false, isClosing = false } = {}): Message | undefined {
    this.#foldToFit(calls, now);
    if (isClosing) this.#foldAfter(0, 'store_finding');
    const { checkIns } = this;
    const awaited = checkIns.find(({ isAwaited }) => isAwaited);
    const oldest = this.messages.find((message) => isClosing || this.#readyAt(message, now) <= now);
    const checkInOrOldest = this.#attempted[0] instanceof CheckIn && !isClosing ? oldest : (checkIns[0] ?? oldest);
    const message = awaited ?? (isBlocked ? checkIns[0] : checkInOrOldest);
    if (!message) return undefined;
    this.#attempted = [...new Set([message, ...this.#attempted])].slice(0, MAX_ATTEMPTED);
    return message;
  }

  remove(message: Message, now: number): void {
    this.#messages.delete(message);
    if (message.tool === 'store_finding') this.#findingsBucket.spend(now);
    if (!(message instanceof CheckIn)) this.#postponementMs = POSTPONEMENT_MS.first;
  }

  /** Delays all messages but check-ins, after a temporary refusal. The delay doubles until one is accepted. */
  postpone(now: number): void {
    this.#postponedUntil = now + this.#postponementMs;
    this.#postponementMs = Math.min(POSTPONEMENT_MS.longest, 2 * this.#postponementMs);
  }

  /** Ends the delay, once the cause of the refusals is known to have gone. */
  endPostponement(): void {
    this.#postponedUntil = 0;
    this.#postponementMs = POSTPONEMENT_MS.first;
  }

  #readyAt(message: Message, now: number): number {
    if (message instanceof CheckIn) return 0;
    return Math.max(this.#postponedUntil, message.tool === 'store_finding' ? this.#findingsBucket.readyAt(1, now) : 0);
  }

  /** With 2 calls and 5 reports, two get a check-in each, and the other three share the next one. */
  #foldToFit(calls: number, now: number): void {
    this.#foldAfter(calls, 'sync_state');
    // The next finding could be minutes away, so the last one allowed now carries all that are left.
    this.#foldAfter(Math.max(0, this.#findingsBucket.available(now) - 1), 'store_finding');
  }

  #foldAfter(singles: number, tool: Tool): void {
    const [last, ...rest] = this.#foldable(tool).slice(singles);
    for (const message of rest) {
      last?.fold(message);
      this.#messages.delete(message);
    }
  }

  #foldable(tool: Tool): Message[] {
    return this.messages.filter(
      (message) => message.tool === tool && !message.isAwaited && !this.#attempted.includes(message),
    );
  }
}
