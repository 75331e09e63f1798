import type { Logger } from 'pino';
import type { Settings } from '../config/settings.ts';
import type { RequestFacts, ToolCall } from '../dialects/types.ts';
import type { GuardPlace } from '../guard/types.ts';
import { capsSpending, checkTime, type Spend } from '../policy/budget.ts';
import type { Decision, Finding, Refusal } from '../policy/decision.ts';
import { checkModel } from '../policy/models.ts';
import type { Budget } from '../policy/policy.ts';
import { refusalFor } from '../policy/refusal.ts';
import type { Ledger, RequestRecord, Stop } from '../store/types.ts';
import { printable } from '../text.ts';
import { Allowances } from './allowance.ts';
import { Decider } from './decider.ts';
import { type Digest, keyedDigest } from './digest.ts';
import { judgeCalls } from './judge-calls.ts';
import { LoopWatch } from './loop-watch.ts';
import { type Lineage, Registry } from './registry.ts';
import { type Reply, ReplyIndex } from './replies.ts';
import type { Session, SessionIdentity } from './session.ts';
import { markCalls } from './steps.ts';
import { type Client, isGranted, type Visit } from './visit.ts';

export interface Arrival {
  readonly client: Client;
  readonly agent: string | null;
  readonly enforcing: boolean;
  /** The session's name, then its ancestors'. With none, the session is inferred from the request. */
  readonly names: readonly string[];
}

export interface SupervisorListener {
  readonly onDecision: (decision: Decision, stored: Promise<void>) => void;
  /** An operator has killed a session that this process has served. */
  readonly onKill: (session: string, stop: Stop) => void;
}

/** The part of a ledger row that only the caller knows. */
export type Outcome = Omit<
  RequestRecord,
  'session' | 'ancestors' | 'client' | 'ungoverned' | 'calls' | 'steps' | 'mark' | 'reservation'
>;

const CALLS_RECORDED = 64;

/** Applies the policy to sessions. It knows nothing of HTTP, so the proxy and a host's plugin share it. */
export class Supervisor {
  readonly decider: Decider;
  readonly #ledger: Ledger;
  readonly #log: Logger;
  readonly #digest: Digest;
  readonly #registry: Registry;
  readonly #replies: ReplyIndex;
  readonly #allowances: Allowances;
  readonly #loops: LoopWatch;

  constructor(ledger: Ledger, log: Logger, listener: SupervisorListener) {
    this.#ledger = ledger;
    this.#log = log;
    this.#digest = (text) => keyedDigest(ledger.digestKey, text);
    this.#registry = new Registry(ledger, (session) => {
      this.#cutRepliesOf(session);
      if (session.stop) listener.onKill(session.id, session.stop);
    });
    this.#replies = new ReplyIndex(ledger, this.#digest);
    this.#allowances = new Allowances(ledger, this.#registry, log);
    this.decider = new Decider(ledger, this.#digest, log, listener.onDecision);
    this.#loops = new LoopWatch(this.decider, this.#digest);
  }

  get openVisits(): number {
    return this.#registry.openVisits;
  }

  /** Puts a run in the ledger before its first request, so that it can be seen and killed from the start. */
  launch(identity: SessionIdentity, budget: Budget): void {
    this.#ledger.noteSession(this.#registry.launched(identity).toUpdate(budget));
  }

  /** Every visit that is opened must be settled. */
  async open({ client, agent, enforcing, names }: Arrival, request: RequestFacts): Promise<Visit> {
    const caller = { client: client.name, agent };
    const [name, ...ancestors] = names;
    let lineage: Lineage;
    if (name !== undefined) {
      lineage = await this.#registry.named(caller, [name, ...ancestors]);
    } else {
      const id = await this.#replies.sessionOf(client.name, request);
      lineage = id === undefined ? this.#registry.fresh(caller) : await this.#registry.withId(caller, id);
    }
    if (request.model !== '') lineage[0].model = printable(request.model);
    return this.openBeside({ lineage, client, enforcing });
  }

  /** A visit to a new session, for a request whose own could not be found. */
  openAlone({ client, agent, enforcing }: Omit<Arrival, 'names'>): Visit {
    return this.openBeside({ lineage: this.#registry.fresh({ client: client.name, agent }), client, enforcing });
  }

  /** A visit for an event that an agent's host reports, under the policy of the client that the agent is on the wire. */
  async openForHost(agent: string, names: readonly [string, ...string[]], settings: Settings): Promise<Visit> {
    const { mode, policy, clients } = settings;
    const lineage = await this.#registry.named({ client: '', agent }, names);
    lineage[0].isHosted = true;
    const client = clients.find(({ name }) => name === lineage[0].keyHolder) ?? { name: '', daily: {}, policy };
    return this.openBeside({ lineage, client, enforcing: mode === 'enforce' });
  }

  /** Ends a visit that was no request, and so leaves no row. After `settle` it does nothing. */
  leave(visit: Visit): void {
    if (this.#registry.leave(visit, Date.now())) this.#noteSessions(visit);
  }

  /** A visit to a session that is already found, for a request that the proxy itself makes on its behalf. */
  openBeside({ lineage, client, enforcing }: Pick<Visit, 'lineage' | 'client' | 'enforcing'>): Visit {
    const [session] = lineage;
    const visit = {
      session,
      lineage,
      client,
      enforcing,
      run: undefined,
      steps: [],
      hold: undefined,
      ungoverned: false,
      onKill: undefined,
    };
    this.#registry.enter(visit, Date.now());
    this.#noteSessions(visit);
    return visit;
  }

  /** May this session go on? */
  async checkSession(visit: Visit, request: RequestFacts): Promise<Refusal | undefined> {
    // Orders take a moment to arrive by themselves, and a stop that was decided meanwhile would undo a resume.
    if (visit.lineage.some(({ stop }) => stop)) await this.#registry.syncAll(visit.lineage);
    this.#loops.hearPerson(visit, request);
    const refusal = this.standingStop(visit) ?? this.#checkStore(visit);
    if (refusal) return refusal;
    this.#loops.noteSteps(visit, request);
    return await this.#checkLimits(visit);
  }

  checkModel(visit: Visit, model: string): Refusal | undefined {
    return this.#refuseOn(visit, checkModel(visit.client.policy.models, model));
  }

  isCapped(visit: Visit): boolean {
    return this.#allowances.isCapped(visit);
  }

  spentDay(client: Client): Promise<Finding | undefined> {
    return this.#allowances.spentDay(client);
  }

  /** Reserves the most that the request may spend, waiting while only other reservations are in the way. */
  async reserve(visit: Visit, amount: Spend, isAbandoned: () => boolean): Promise<Refusal | undefined> {
    const since = Date.now();
    while (!isAbandoned()) {
      const answer = await this.#allowances.reserve(visit, amount, since);
      if (answer === 'reserved') break;
      if (answer === 'waited-out') {
        const reason = 'requests in flight have reserved what is left of the budget';
        return this.decider.refuse(visit, {
          code: 'token_runaway',
          reason,
          evidence: { wayOut: 'Try again when they end.' },
        });
      }
      const refusal = this.standingStop(visit) ?? (await this.#checkLimits(visit));
      if (refusal) return refusal;
    }
    return undefined;
  }

  standingStop(visit: Visit): Refusal | undefined {
    const { session, lineage } = visit;
    const killed = lineage.findLast(({ isKilled }) => isKilled);
    if (killed?.stop && killed !== session) {
      return this.decider.stop(visit, { ...killed.stop, evidence: { ancestor: killed.id } });
    }
    const applies = session.stop && (visit.enforcing || killed);
    return applies && session.stop ? refusalFor(session.stop, session) : undefined;
  }

  judgeCalls(visit: Visit, calls: readonly ToolCall[], place: GuardPlace): Refusal | undefined {
    return judgeCalls(visit, calls, { place, decider: this.decider, log: this.#log });
  }

  /** Charges the session and writes the ledger. `reply` is what the client was left with. */
  settle(
    visit: Visit,
    outcome: Outcome,
    request: RequestFacts,
    reply: Reply | undefined,
    callsMade: readonly ToolCall[],
  ): RequestRecord {
    const { session, lineage, client } = visit;
    const reservation = visit.hold?.id ?? null;
    this.#registry.leave(visit, Date.now());
    this.#allowances.charge(visit, { tokens: outcome.usage.input + outcome.usage.output, usd: outcome.usd ?? 0 });

    const calls = markCalls(callsMade.slice(0, CALLS_RECORDED), this.#digest);
    if (reply?.calls.length) this.#loops.noteCalls(visit, calls);
    const isInferred = session.identity.name === null;
    const record: RequestRecord = {
      session: session.id,
      ancestors: lineage.slice(1).map(({ id }) => id),
      client: client.name,
      ungoverned: visit.ungoverned,
      calls: calls.map(({ name, digest }) => ({ name, digest })),
      steps: visit.steps,
      mark: reply && isInferred ? this.#replies.remember(client.name, session.id, request, reply) : null,
      reservation,
      // Last, because V8 gives an object that begins with a spread a new hidden class each time.
      ...outcome,
    };
    this.#noteSessions(visit);
    this.#ledger.noteRequest(record);
    return record;
  }

  async #checkLimits(visit: Visit): Promise<Refusal | undefined> {
    const stops = (finding: Finding): boolean => visit.enforcing && !isGranted(visit, finding.code);
    let reached = this.#limitsReached(visit);
    if (reached.some(stops)) {
      await this.#registry.syncAll(visit.lineage);
      reached = this.#limitsReached(visit);
    }
    for (const finding of reached) {
      const refusal = this.decider.stop(visit, finding);
      if (refusal) return refusal;
    }
    return capsSpending(visit.client.daily) ? this.#refuseOn(visit, await this.spentDay(visit.client)) : undefined;
  }

  #limitsReached(visit: Visit): Finding[] {
    return [
      this.#loops.find(visit),
      checkTime(visit.client.policy.budget, visit.session.activeMs),
      this.#allowances.spentBudget(visit),
    ].filter((finding) => finding !== undefined);
  }

  #checkStore(visit: Visit): Refusal | undefined {
    const { policy } = visit.client;
    if (this.#ledger.health().state !== 'unavailable') return undefined;
    return this.decider.failed(
      visit,
      'the ledger is unavailable, so stops and budgets cannot be checked',
      policy.onError,
    );
  }

  #refuseOn(visit: Visit, finding: Finding | undefined): Refusal | undefined {
    return finding && this.decider.refuse(visit, finding);
  }

  #cutRepliesOf(killed: Session): void {
    if (!killed.stop) return;
    const stop = { ...killed.stop, evidence: { ancestor: killed.id } };
    for (const { session, onKill } of [...killed.visits]) onKill?.(refusalFor(stop, session));
  }

  #noteSessions({ lineage, client }: Visit): void {
    for (const session of lineage) this.#ledger.noteSession(session.toUpdate(client.policy.budget));
  }
}
