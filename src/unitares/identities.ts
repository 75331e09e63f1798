import { within } from '../base/deadline.ts';
import { printable } from '../base/text.ts';
import type { Parent } from './adapter/types.ts';
import { Identity } from './identity.ts';
import { loadSdk } from './transport/channel.ts';
import type { Label, Predecessor } from './transport/identity-client.ts';
import type { ServerHealth } from './transport/server-health.ts';
import type { Block } from './types.ts';

interface SessionIdentity {
  readonly identity: Identity;
  /** A host's sessions are `open` or `ended`. A session known only from the proxy's traffic is `seen`. */
  state: 'seen' | 'open' | 'ended';
}

export const MAX_SESSIONS = 1_000;

/** The process's identity, and those of named sessions. */
export class Identities {
  readonly process: Identity;
  readonly #server: ServerHealth;
  readonly #sessions = new Map<string, SessionIdentity>();
  readonly #namesSessions: boolean;
  #closing: Promise<void> | undefined;
  #warnedFull = false;

  /** With `namesSessions`, an identity's name ends in its session's id. */
  constructor(server: ServerHealth, label: Label, namesSessions = false) {
    this.#namesSessions = namesSessions;
    this.#server = server;
    this.process = new Identity(server, { ...label, resident: true });
  }

  get pending(): number {
    return this.#all().reduce((sum, identity) => sum + identity.pending, 0);
  }

  find(id: string): Identity | undefined {
    return this.#sessions.get(id)?.identity;
  }

  blocks(): Block[] {
    const named = Array.from(this.#sessions, ([session, { identity }]) => ({ session, identity }));
    return [{ session: null, identity: this.process }, ...named].flatMap(({ session, identity }) => {
      const { standing } = identity.verdictState;
      return standing ? { ...standing, session } : [];
    });
  }

  /** Gives a session its own identity, or the process's if there is no room. */
  add(id: string, label: Label, parent: Parent | undefined): Identity {
    const parentIdentity = parent?.session === undefined ? undefined : this.find(parent.session);
    // A blocked conversation that goes on under a new id, as after a compaction, keeps its identity and so its block.
    const inherited =
      parent?.reason !== 'subagent' && parentIdentity?.verdictState.isBlocked ? parentIdentity : undefined;
    if (this.#closing || !(this.#sessions.has(id) || this.#makeRoom())) return inherited ?? this.process;
    const predecessor = parent && predecessorOf(parent, parentIdentity);
    const name = this.#namesSessions ? `${label.name} ${printable(id)}` : label.name;
    const identity = inherited ?? new Identity(this.#server, { ...label, name, session: printable(id), predecessor });
    this.#sessions.set(id, { identity, state: 'seen' });
    return identity;
  }

  /** Opens a host's session. An ended session gets a new identity, unless its old one is blocked or still has work. */
  open(id: string, label: Label, parent: Parent | undefined): Identity {
    const known = this.#sessions.get(id);
    const resumed = known?.state === 'ended' && known.identity.isDisposable;
    const reason = parent?.reason === 'compaction' ? 'compaction' : 'explicit';
    const identity =
      known && !resumed ? known.identity : this.add(id, label, resumed ? { reason, session: id } : parent);
    const entry = this.#sessions.get(id);
    if (entry) entry.state = 'open';
    return identity;
  }

  async end(id: string): Promise<void> {
    const entry = this.#sessions.get(id);
    if (entry?.state !== 'open') return;
    entry.state = 'ended';
    await entry.identity.release();
  }

  close(deadlineMs: number): Promise<void> {
    this.#closing ??= this.#close(deadlineMs);
    return this.#closing;
  }

  async #close(deadlineMs: number): Promise<void> {
    const { clock, endpoint, log } = this.#server;
    const all = this.#all();
    const drain = (mode: 'draining' | 'hurrying' | 'stopped'): Promise<unknown> =>
      Promise.all(all.map((identity) => identity.drain(mode)));
    for (const id of this.#sessions.keys()) void this.end(id);
    // Loading the SDK takes a quarter of a second, which is not counted against the deadline.
    if (this.pending > 0) await loadSdk().catch(() => {});
    // The second phase gets more time, since it may have to wait for a call in flight before making its own.
    await within(deadlineMs / 3, drain('draining'), clock);
    await within((2 * deadlineMs) / 3, drain('hurrying'), clock);
    void drain('stopped');
    if (this.#all().some(({ hasRecords }) => hasRecords))
      log.warn({}, 'some findings or outcomes were not sent to UNITARES');
    const unreported = this.pending;
    if (unreported > 0) log.warn({ unreported }, 'Stopping with reports that UNITARES has not recorded');
    await endpoint.close();
  }

  #all(): Identity[] {
    return [...new Set([this.process, ...Array.from(this.#sessions.values(), (entry) => entry.identity)])];
  }

  /** Forgets the session unused for longest, among those with no block and nothing to send. */
  #makeRoom(): boolean {
    if (this.#sessions.size < MAX_SESSIONS) return true;
    let oldest: { id: string; usedAt: number } | undefined;
    for (const [id, { identity }] of this.#sessions) {
      const { usedAt } = identity;
      if (usedAt < (oldest?.usedAt ?? Infinity) && identity.isDisposable) oldest = { id, usedAt };
    }
    if (oldest) return this.#sessions.delete(oldest.id);
    if (!this.#warnedFull) {
      this.#server.log.warn(`${MAX_SESSIONS} sessions are blocked or busy; more will share the process's identity`);
    }
    this.#warnedFull = true;
    return false;
  }
}

function predecessorOf(parent: Parent, parentIdentity: Identity | undefined): () => Promise<Predecessor | undefined> {
  return async () => {
    await parentIdentity?.onboarding;
    const uuid = parentIdentity?.uuid ?? parent.identity;
    return uuid ? { uuid, reason: parent.reason } : undefined;
  };
}
