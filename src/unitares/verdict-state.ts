import type { CallFailure, VerdictReply } from './transport/reply.ts';
import type { ServerHealth } from './transport/server-health.ts';
import type { Block, NoVerdict, Verdict } from './types.ts';

const NOT_YET: NoVerdict = { action: 'unavailable', reason: 'UNITARES has given no verdict yet' };

const STRANDED =
  'UNITARES blocked this identity and no longer recognises it, so the proxy cannot see a resume; ' +
  'to take a new identity, restart the proxy and run `uhaa resume --all`';

/** Where one identity stands with the server: its latest verdict, and whether that still counts. */
export class VerdictState {
  readonly #server: ServerHealth;
  #verdict: Verdict | undefined;
  #isStranded = false;
  /** Why the latest attempt brought no verdict. */
  #trouble: NoVerdict | undefined;
  #unreachable = false;
  /** The latest answer came after the deadline. */
  #slow = false;

  constructor(server: ServerHealth) {
    this.#server = server;
  }

  get verdict(): Verdict | undefined {
    return this.#verdict;
  }

  get trouble(): NoVerdict | undefined {
    return this.#trouble;
  }

  /** A block ends only with a new verdict, or with an answer that a paused identity would not get. */
  get isBlocked(): boolean {
    return this.#verdict?.action === 'block';
  }

  /** Whether the identity is blocked and has lost its binding, so that it cannot learn of a resume. */
  get isStranded(): boolean {
    return this.#isStranded;
  }

  /** The block in force. It is suspended while the server is unreachable, and applies again afterwards. */
  get block(): Verdict | undefined {
    const suspended = this.#server.isGone || (this.#unreachable && this.#server.trouble);
    return this.isBlocked && !suspended ? this.#verdict : undefined;
  }

  /** The block in force, with instructions for lifting it. */
  get standing(): Omit<Block, 'session'> | undefined {
    if (!this.block) return undefined;
    const { identity, reason = 'no reason given', archived } = this.block;
    const lift =
      archived || this.#isStranded
        ? 'UNITARES cannot lift that. Restart the proxy, which then takes a new identity, and run `uhaa resume --all`.'
        : `To lift it: \`${this.#server.endpoint.resumeCommand(identity)}\``;
    return { identity, reason, lift };
  }

  /** The answer for a request that does not wait for the server. */
  get current(): Verdict | NoVerdict {
    const outage = this.#server.isDown ? this.#server.trouble : undefined;
    return this.block ?? outage ?? this.#trouble ?? this.#verdict ?? NOT_YET;
  }

  /** A blocked identity does not wait on a slow server, or it would be let through each time the deadline passed. */
  get isWorthWaiting(): boolean {
    return !this.#server.isDown && !(this.#slow && this.block);
  }

  answered(answer: VerdictReply, identity: string, late: boolean): Verdict {
    const before = this.#verdict;
    // The refusals that follow a pause do not repeat its reason.
    const isExplained = before?.action === 'block' && !this.#isStranded;
    const reason = answer.held === 'paused' && isExplained ? before.reason : answer.reason;
    this.#verdict = { action: answer.action, reason, identity, ...(answer.held === 'archived' && { archived: true }) };
    this.#isStranded = false;
    this.#slow = late;
    if (answer.action !== before?.action) this.#announce(this.#verdict, before);
    return this.#verdict;
  }

  failed(failure: CallFailure, late: boolean): NoVerdict {
    this.#trouble = { action: 'unavailable', reason: failure.reason };
    this.#unreachable = failure.kind === 'unreachable';
    this.#slow = late && !this.#unreachable;
    if (failure.kind === 'loop' && !this.isStranded) this.#endBlock();
    return this.#trouble;
  }

  reached(): void {
    this.#trouble = undefined;
    this.#unreachable = false;
  }

  /** Records that the binding is lost. A block stays in force, since a new identity would escape it. */
  unbound(): void {
    if (this.#verdict?.action !== 'block') this.#verdict = undefined;
    else if (!this.#isStranded) {
      this.#isStranded = true;
      this.#verdict = { ...this.#verdict, reason: STRANDED };
      this.#server.log.warn({ identity: this.#verdict.identity }, STRANDED);
    }
  }

  /**
   * Ends the block after a loop error, which a paused identity never gets. Waiting for a verdict instead is not safe,
   * because version 2.19 can return loop errors for ever.
   */
  #endBlock(): void {
    if (this.#verdict?.action !== 'block') return;
    const { identity } = this.#verdict;
    const unstick = this.#server.endpoint.resumeCommand(identity, true);
    this.#verdict = undefined;
    this.#server.log.warn(
      { identity },
      `UNITARES no longer pauses this identity, but answers with a loop error. To clear that: ${unstick}`,
    );
    this.#server.emit({ type: 'lifted', identity });
  }

  #announce({ action, identity, reason }: Verdict, before: Verdict | undefined): void {
    const { log } = this.#server;
    if (action === 'block') {
      log.warn({ identity, reason, lift: this.standing?.lift }, 'UNITARES blocked this identity');
      this.#server.emit({ type: 'blocked', identity, reason });
    } else if (before?.action === 'block') {
      log.info({ identity }, 'UNITARES lifted its block');
      this.#server.emit({ type: 'lifted', identity, reason });
    }
    if (action === 'guide') log.info({ identity, reason }, 'UNITARES gave guidance');
  }
}
