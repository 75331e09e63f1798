import { createHmac, randomBytes } from 'node:crypto';
import { within } from '../../base/deadline.ts';
import type { Settings } from '../../config/settings.ts';
import { isSameSecret } from '../../proxy/edge/access.ts';
import type { Ledger } from '../../store/ledger.ts';
import { operatorToken } from '../tokens.ts';

// A link ends up in terminals and the browser's history, so it carries a ticket and not the token.
// The page trades the ticket, once, for a pass. Both are signed with the token, and end when it changes.

const LIFE_MS = { ticket: 15 * 60_000, pass: 7 * 86_400_000 };

const LEDGER_MS = 2000;

type Kind = keyof typeof LIFE_MS;

/** A link that signs one browser tab in, within fifteen minutes. The ticket is in the fragment, which is never sent. */
export function signInLink(proxyUrl: string, settings: Pick<Settings, 'home' | 'token'>): string {
  return `${proxyUrl.replace(/\/+$/, '')}/_uhaa/#ticket=${issue('ticket', operatorToken(settings))}`;
}

/** The proxy's side of a sign-in link. */
export class SignIns {
  readonly #token: string;
  readonly #ledger: Ledger;
  /** Tickets that were redeemed and passes that were ended, until they expire. Only a holder of the token can add to them. */
  readonly #used = new Set<string>();

  constructor(token: string, ledger: Ledger) {
    this.#ledger = ledger;
    this.#token = token;
  }

  /**
   * Trades a ticket, or the token itself, for a pass. Returns undefined for a ticket that is forged, expired or used.
   */
  async passFor(offered: string): Promise<string | undefined> {
    const isGood = isSameSecret(offered, this.#token) || (await this.#redeem(offered));
    return isGood ? issue('pass', this.#token) : undefined;
  }

  /** Whether this is a valid pass, or the token itself. */
  async accepts(offered: string): Promise<boolean> {
    if (isSameSecret(offered, this.#token)) return true;
    if (!isValid('pass', offered, this.#token) || this.#used.has(offered)) return false;
    return !(await this.#isUsedElsewhere(offered));
  }

  /** Signs a pass out. This is stored in the ledger, so that it holds after a restart and on every replica. */
  async end(pass: string): Promise<void> {
    if (!isValid('pass', pass, this.#token)) return;
    this.#used.add(pass);
    await this.#ledger.query((store) => store.signOut(claimOf(pass), expiryOf(pass)));
  }

  async #redeem(ticket: string): Promise<boolean> {
    for (const used of this.#used) if (expiryOf(used) <= Date.now()) this.#used.delete(used);
    if (!isValid('ticket', ticket, this.#token) || this.#used.has(ticket)) return false;
    this.#used.add(ticket);
    if (await this.#isUsedElsewhere(ticket)) return false;
    const noting = this.#ledger.query((store) => store.signOut(claimOf(ticket), expiryOf(ticket)));
    await within(
      LEDGER_MS,
      noting.catch(() => {}),
    );
    return true;
  }

  /**
   * Whether it was used on another replica or before a restart. If the ledger is down the answer is no, so that the
   * console can still open and show the outage.
   */
  async #isUsedElsewhere(offered: string): Promise<boolean> {
    const asking = this.#ledger.query((store) => store.isSignedOut(claimOf(offered))).catch(() => false);
    return (await within(LEDGER_MS, asking)) === true;
  }
}

function issue(kind: Kind, token: string): string {
  return signed(kind, `${(Date.now() + LIFE_MS[kind]).toString(36)}.${randomBytes(4).toString('hex')}`, token);
}

function signed(kind: Kind, claim: string, token: string): string {
  return `${claim}.${createHmac('sha256', token).update(`${kind} ${claim}`).digest('hex').slice(0, 32)}`;
}

function claimOf(offered: string): string {
  return offered.slice(0, offered.lastIndexOf('.'));
}

function expiryOf(offered: string): number {
  return Number.parseInt(offered, 36);
}

function isValid(kind: Kind, offered: string, token: string): boolean {
  return isSameSecret(offered, signed(kind, claimOf(offered), token)) && expiryOf(offered) > Date.now();
}
