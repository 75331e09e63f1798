import type { CallFailure, VerdictReply } from './transport/reply.ts';
import type { ServerHealth } from './transport/server-health.ts';
import type { NoVerdict, Verdict } from './types.ts';

const NOT_YET: NoVerdict = { action: 'unavailable', reason: 'UNITARES has given no verdict yet' };

/** What keeps a resume from lifting a block, each with the way out. */
const IMPASSES = {
  stranded:
    'UNITARES blocked this identity and then lost its binding, so a resume cannot be seen; ' +
    'restart the proxy to take a new identity',
  // Version 2.19 judges loops by the check-ins that it accepted, so its refusals can go on for good.
  looping:
    'UNITARES now answers with a loop error, which does not lift a block; ' +
    'if that lasts and the identity cannot be resumed, restart the proxy',
};
type Impasse = keyof typeof IMPASSES;

/** Where one identity stands with the server: its latest verdict, and whether that still counts. */
export class VerdictState {
  readonly #server: ServerHealth;
  #verdict: Verdict | undefined;
  #impasse: Impasse | undefined;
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

  /** Only a verdict ends this. */
  get isBlocked(): boolean {
    return this.#verdict?.action === 'block';
  }

  /** Blocked, and with no binding through which to hear of a resume. */
  get isStranded(): boolean {
    return this.#impasse === 'stranded';
  }

  /** The block, unless the server cannot be reached. It comes back with the server. */
  get block(): Verdict | undefined {
    const suspended = this.#server.isGone || (this.#unreachable && this.#server.trouble);
    return this.isBlocked && !suspended ? this.#verdict : undefined;
  }

  /** What a request is told if it does not wait. */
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
    const isExplained = before?.action === 'block' && this.#impasse === undefined;
    const reason = answer.held === 'paused' && isExplained ? before.reason : answer.reason;
    this.#verdict = { action: answer.action, reason, identity };
    this.#impasse = undefined;
    this.#slow = late;
    if (answer.action !== before?.action) this.#announce(this.#verdict, before);
    return this.#verdict;
  }

  failed(failure: CallFailure, late: boolean): NoVerdict {
    this.#trouble = { action: 'unavailable', reason: failure.reason };
    this.#unreachable = failure.kind === 'unreachable';
    this.#slow = late && !this.#unreachable;
    if (failure.kind === 'loop' && !this.isStranded) this.#explainBlock('looping');
    return this.#trouble;
  }

  reached(): void {
    this.#trouble = undefined;
    this.#unreachable = false;
  }

  /** The binding is lost. A block outlives it, since a new identity would escape the block. */
  unbound(): void {
    if (this.isBlocked) this.#explainBlock('stranded');
    else this.#verdict = undefined;
  }

  /** The refusal, the health route and the log then name the way out. */
  #explainBlock(impasse: Impasse): void {
    if (this.#verdict?.action !== 'block' || this.#impasse === impasse) return;
    const reason = IMPASSES[impasse];
    this.#impasse = impasse;
    this.#verdict = { ...this.#verdict, reason };
    this.#server.log.warn({ identity: this.#verdict.identity }, reason);
  }

  #announce({ action, identity, reason }: Verdict, before: Verdict | undefined): void {
    const { log } = this.#server;
    if (action === 'block') {
      log.warn({ identity, reason }, 'UNITARES blocked this identity');
      this.#server.emit({ type: 'blocked', identity, reason });
    } else if (before?.action === 'block') {
      log.info({ identity }, 'UNITARES lifted its block');
      this.#server.emit({ type: 'lifted', identity, reason });
    }
    if (action === 'guide') log.info({ identity, reason }, 'UNITARES gave guidance');
  }
}
