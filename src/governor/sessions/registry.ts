import { Lru } from '../../base/lru.ts';
import { printable } from '../../base/text.ts';
import { DEEPEST } from '../../policy/rules/runaways.ts';
import type { Ledger } from '../../store/ledger.ts';
import type { Surroundings } from '../surroundings.ts';
import type { SessionContext } from './context.ts';
import { looksLikeSessionId, namedSessionId, newSessionId } from './digest.ts';
import { type Lineage, Session, type SessionIdentity } from './session.ts';

export type Caller = Pick<SessionIdentity, 'client' | 'agent'>;

const SESSIONS_KEPT = 2000;
const STOPS_KEPT = 1000;
/** An operator's orders are pushed to us. This only bounds how long another process's spending goes unseen. */
const TRUSTED_FOR_MS = 2000;

/** The sessions that this process has seen recently, kept in sync with the store. */
export class Registry {
  openContexts = 0;
  readonly #ledger: Ledger;
  readonly #now: () => number;
  readonly #steady: Surroundings['steady'];
  readonly #onKill: (session: Session) => void;
  readonly #recent: Lru<Session>;
  /** Kept apart, so that a flood of new sessions cannot push out a stop while the store is down. */
  readonly #stopped = new Lru<Session>(STOPS_KEPT);
  readonly #busy = new Map<string, Session>();
  /** This process's runs, which may send nothing for a long time. */
  readonly #runs: Session[] = [];
  readonly #syncing = new Map<string, Promise<void>>();

  constructor({ ledger, now, steady }: Surroundings, onKill: (session: Session) => void, sessionsKept = SESSIONS_KEPT) {
    this.#ledger = ledger;
    this.#now = now;
    this.#steady = steady;
    this.#recent = new Lru(sessionsKept);
    this.#onKill = onKill;
    ledger.onChange((ids) => {
      if (ledger.shared) for (const id of ids) if (!this.find(id)) void this.#rememberIfStopped(id);
      for (const session of ids.flatMap((id) => this.find(id) ?? [])) {
        // Should this read fail, the session's next request tries again.
        session.syncedAt = 0;
        void this.#sync(session);
      }
    });
  }

  /** Starts a new session. It has no history, so the store is not asked about it. */
  fresh(caller: Caller): Lineage {
    const session = this.#add({ id: newSessionId(), ...caller, name: null, parent: null });
    session.syncedAt = session.startedAt;
    return [session];
  }

  /** Registers the session of a `uhaa run`, so that kills reach it. Requests refer to it by id, not by name. */
  async launched(identity: SessionIdentity): Promise<Session> {
    const session = this.#add(identity);
    session.runState = 'running';
    this.#runs.push(session);
    // The session may continue an earlier run. The time between the two runs is not active time.
    await this.#sync(session);
    session.lastSeenAt = this.#now();
    session.touch(session.lastSeenAt);
    return session;
  }

  /** `names` are the client's own: its session's, then its ancestors'. */
  async named(caller: Caller, names: readonly [string, ...string[]]): Promise<Lineage> {
    const hosted = caller.client === '' ? undefined : this.find(namedSessionId('', names[0]));
    if (hosted?.isHosted) hosted.keyHolder ??= caller.client;
    if (hosted?.keyHolder === caller.client) return this.withId(caller, hosted.id);
    if (await this.#isOwnId(caller, names[0])) return this.withId(caller, names[0]);
    let parent: string | undefined;
    for (const name of names.toReversed()) {
      const id = namedSessionId(caller.client, name);
      const session = this.find(id) ?? this.#add({ id, ...caller, name: printable(name), parent: null });
      if (parent !== undefined && session.identity.parent === null) await this.#adopt(caller, id, parent);
      parent = id;
    }
    return this.withId(caller, namedSessionId(caller.client, names[0]));
  }

  async withId(caller: Caller, id: string): Promise<Lineage> {
    const session = await this.#current(caller, id);
    const lineage: [Session, ...Session[]] = [session];
    const isNew = (other: string | null): other is string => other !== null && !lineage.some(({ id }) => id === other);
    // Collect one more ancestor than is allowed, so that the nesting rule can see the excess.
    for (let last = session; isNew(last.identity.parent) && lineage.length <= DEEPEST + 1; ) {
      last = await this.#current(caller, last.identity.parent);
      lineage.push(last);
    }
    return lineage;
  }

  enter(context: SessionContext): void {
    this.openContexts++;
    for (const session of context.lineage) {
      session.touch(this.#now(), this.#steady?.());
      if (session.contexts.push(context) === 1) this.#busy.set(session.id, session);
    }
  }

  /** False if the context had already ended. */
  leave(context: SessionContext): boolean {
    if (!context.session.contexts.includes(context)) return false;
    this.openContexts--;
    for (const session of context.lineage) {
      session.touch(this.#now(), this.#steady?.());
      session.contexts.splice(session.contexts.indexOf(context), 1);
      if (session.contexts.length === 0) this.#busy.delete(session.id);
      this.#keep(session);
    }
    return true;
  }

  /** The sessions with a request in flight, and this process's runs. */
  get working(): Session[] {
    return [...new Set([...this.#busy.values(), ...this.#runs])];
  }

  get all(): Session[] {
    return [...new Set([...this.working, ...this.#recent.values()])];
  }

  /** Asks the store now, whatever is cached. */
  async syncAll(lineage: readonly Session[]): Promise<void> {
    await Promise.all(lineage.map((session) => this.#sync(session)));
  }

  async #sync(session: Session): Promise<void> {
    const { decisionsStored } = session;
    const record = await this.#ledger.session(session.id);
    if (record === undefined) return;
    session.syncedAt = Date.now();
    if (record === null) return;
    const wasAlive = session.isSeenHere && !session.isKilled;
    session.absorb(record, decisionsStored === session.decisionsMade, session.syncedAt);
    this.#keep(session);
    if (wasAlive && session.isKilled) this.#onKill(session);
  }

  /** Caches a stop made on another replica, because that session may come here next, perhaps while the store is down. */
  async #rememberIfStopped(id: string): Promise<void> {
    const record = await this.#ledger.session(id);
    if (!record?.stop || this.find(id)) return;
    const { client, name, agent, parent } = record;
    const session = new Session({ id, client, name, agent, parent }, this.#now());
    session.absorb(record, true, Date.now());
    this.#stopped.set(id, session);
  }

  async #current(caller: Caller, id: string): Promise<Session> {
    const session = this.find(id) ?? this.#add({ id, ...caller, name: null, parent: null });
    if (this.#ledger.shared || Math.abs(Date.now() - session.syncedAt) > TRUSTED_FOR_MS) {
      const syncing = this.#syncing.get(id) ?? this.#sync(session).finally(() => this.#syncing.delete(id));
      this.#syncing.set(id, syncing);
      await syncing;
    }
    return session;
  }

  /** A session keeps the first parent that is named for it, unless that would make it its own ancestor. */
  async #adopt(caller: Caller, id: string, parent: string): Promise<void> {
    const [session, above] = await Promise.all([this.#current(caller, id), this.withId(caller, parent)]);
    if (session.identity.parent === null && !above.includes(session))
      session.identity = { ...session.identity, parent };
  }

  /** A client may send back the id that a reply gave it, but only its own. */
  async #isOwnId({ client }: Caller, name: string): Promise<boolean> {
    if (!looksLikeSessionId(name) || this.find(namedSessionId(client, name))) return false;
    const known = this.find(name)?.identity ?? (await this.#ledger.session(name));
    return known?.client === client;
  }

  find(id: string): Session | undefined {
    return this.#busy.get(id) ?? this.#recent.get(id) ?? this.#stopped.get(id);
  }

  #add(identity: SessionIdentity): Session {
    const session = new Session(identity, this.#now());
    this.#recent.set(session.id, session);
    return session;
  }

  #keep(session: Session): void {
    this.#recent.set(session.id, session);
    if (session.stop) this.#stopped.set(session.id, session);
  }
}
