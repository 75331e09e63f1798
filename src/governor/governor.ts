import type { Logger } from 'pino';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import type { RequestFacts, ToolCall } from '../dialects/types.ts';
import type { GuardPlace } from '../guard/types.ts';
import { capsSpending, checkTime, type Spend } from '../policy/budget.ts';
import type { Decision, Finding, Refusal } from '../policy/decision.ts';
import { checkModel } from '../policy/models.ts';
import type { Budget } from '../policy/policy.ts';
import { refusalFor } from '../policy/refusal.ts';
import type { Ledger, RequestRecord, Stop } from '../store/types.ts';
import { Budgets } from './budgets/budgets.ts';
import { Decider } from './decider.ts';
import { judgeCalls } from './judge-calls.ts';
import { LoopWatch } from './loops/loop-watch.ts';
import { markCalls } from './loops/steps.ts';
import { type Client, isGranted, type SessionContext } from './sessions/context.ts';
import { type Digest, keyedDigest } from './sessions/digest.ts';
import { type Lineage, Registry } from './sessions/registry.ts';
import { type Reply, ReplyIndex } from './sessions/replies.ts';
import type { Session, SessionIdentity } from './sessions/session.ts';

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
  readonly #budgets: Budgets;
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
    this.#budgets = new Budgets(ledger, this.#registry, log);
    this.decider = new Decider(ledger, this.#digest, log, listener.onDecision);
    this.#loops = new LoopWatch(this.decider, this.#digest);
  }

  get openContexts(): number {
    return this.#registry.openContexts;
  }

  /** Puts a run in the ledger before its first request, so that it can be seen and killed from the start. */
  launch(identity: SessionIdentity, budget: Budget): void {
    this.#ledger.noteSession(this.#registry.launched(identity).toUpdate(budget));
  }

  /** Every context that is opened must be settled. */
  async open({ client, agent, enforcing, names }: Arrival, request: RequestFacts): Promise<SessionContext> {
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

  /** A context to a new session, for a request whose own could not be found. */
  openAlone({ client, agent, enforcing }: Omit<Arrival, 'names'>): SessionContext {
    return this.openBeside({ lineage: this.#registry.fresh({ client: client.name, agent }), client, enforcing });
  }

  /** A context for an event that an agent's host reports, under the policy of the client that the agent is on the wire. */
  async openForHost(agent: string, names: readonly [string, ...string[]], settings: Settings): Promise<SessionContext> {
    const { mode, policy, clients } = settings;
    const lineage = await this.#registry.named({ client: '', agent }, names);
    lineage[0].isHosted = true;
    const client = clients.find(({ name }) => name === lineage[0].keyHolder) ?? { name: '', daily: {}, policy };
    return this.openBeside({ lineage, client, enforcing: mode === 'enforce' });
  }

  /** Ends a context that was no request, and so leaves no row. After `settle` it does nothing. */
  leave(context: SessionContext): void {
    if (this.#registry.leave(context, Date.now())) this.#noteSessions(context);
  }

  /** A context to a session that is already found, for a request that the proxy itself makes on its behalf. */
  openBeside({ lineage, client, enforcing }: Pick<SessionContext, 'lineage' | 'client' | 'enforcing'>): SessionContext {
    const [session] = lineage;
    const context = {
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
    this.#registry.enter(context, Date.now());
    this.#noteSessions(context);
    return context;
  }

  /** May this session go on? */
  async checkSession(context: SessionContext, request: RequestFacts): Promise<Refusal | undefined> {
    // Orders take a moment to arrive by themselves, and a stop that was decided meanwhile would undo a resume.
    if (context.lineage.some(({ stop }) => stop)) await this.#registry.syncAll(context.lineage);
    this.#loops.onUserMessage(context, request);
    const refusal = this.standingStop(context) ?? this.#checkStore(context);
    if (refusal) return refusal;
    this.#loops.noteSteps(context, request);
    return await this.#checkLimits(context);
  }

  checkModel(context: SessionContext, model: string): Refusal | undefined {
    return this.#refuseOn(context, checkModel(context.client.policy.models, model));
  }

  isCapped(context: SessionContext): boolean {
    return this.#budgets.isCapped(context);
  }

  spentDay(client: Client): Promise<Finding | undefined> {
    return this.#budgets.spentDay(client);
  }

  /** Reserves the most that the request may spend, waiting while only other reservations are in the way. */
  async reserve(context: SessionContext, amount: Spend, isAbandoned: () => boolean): Promise<Refusal | undefined> {
    const since = Date.now();
    while (!isAbandoned()) {
      const answer = await this.#budgets.reserve(context, amount, since);
      if (answer === 'reserved') break;
      if (answer === 'waited-out') {
        const reason = 'requests in flight have reserved what is left of the budget';
        return this.decider.refuse(context, {
          code: 'token_runaway',
          reason,
          evidence: { wayOut: 'Try again when they end.' },
        });
      }
      const refusal = this.standingStop(context) ?? (await this.#checkLimits(context));
      if (refusal) return refusal;
    }
    return undefined;
  }

  standingStop(context: SessionContext): Refusal | undefined {
    const { session, lineage } = context;
    const killed = lineage.findLast(({ isKilled }) => isKilled);
    if (killed?.stop && killed !== session) {
      return this.decider.stop(context, { ...killed.stop, evidence: { ancestor: killed.id } });
    }
    const applies = session.stop && (context.enforcing || killed);
    return applies && session.stop ? refusalFor(session.stop, session) : undefined;
  }

  judgeCalls(context: SessionContext, calls: readonly ToolCall[], place: GuardPlace): Refusal | undefined {
    return judgeCalls(context, calls, { place, decider: this.decider, log: this.#log });
  }

  /** Charges the session and writes the ledger. `reply` is what the client was left with. */
  settle(
    context: SessionContext,
    outcome: Outcome,
    request: RequestFacts,
    reply: Reply | undefined,
    callsMade: readonly ToolCall[],
  ): RequestRecord {
    const { session, lineage, client } = context;
    const reservation = context.hold?.id ?? null;
    this.#registry.leave(context, Date.now());
    this.#budgets.charge(context, { tokens: outcome.usage.input + outcome.usage.output, usd: outcome.usd ?? 0 });

    const calls = markCalls(callsMade.slice(0, CALLS_RECORDED), this.#digest);
    if (reply?.calls.length) this.#loops.noteCalls(context, calls);
    const isInferred = session.identity.name === null;
    const record: RequestRecord = {
      session: session.id,
      ancestors: lineage.slice(1).map(({ id }) => id),
      client: client.name,
      ungoverned: context.ungoverned,
      calls: calls.map(({ name, digest }) => ({ name, digest })),
      steps: context.steps,
      mark: reply && isInferred ? this.#replies.remember(client.name, session.id, request, reply) : null,
      reservation,
      // Last, because V8 gives an object that begins with a spread a new hidden class each time.
      ...outcome,
    };
    this.#noteSessions(context);
    this.#ledger.noteRequest(record);
    return record;
  }

  async #checkLimits(context: SessionContext): Promise<Refusal | undefined> {
    const stops = (finding: Finding): boolean => context.enforcing && !isGranted(context, finding.code);
    let reached = this.#limitsReached(context);
    if (reached.some(stops)) {
      await this.#registry.syncAll(context.lineage);
      reached = this.#limitsReached(context);
    }
    for (const finding of reached) {
      const refusal = this.decider.stop(context, finding);
      if (refusal) return refusal;
    }
    return capsSpending(context.client.daily)
      ? this.#refuseOn(context, await this.spentDay(context.client))
      : undefined;
  }

  #limitsReached(context: SessionContext): Finding[] {
    return [
      this.#loops.find(context),
      checkTime(context.client.policy.budget, context.session.activeMs),
      this.#budgets.spentBudget(context),
    ].filter((finding) => finding !== undefined);
  }

  #checkStore(context: SessionContext): Refusal | undefined {
    const { policy } = context.client;
    if (this.#ledger.health().state !== 'unavailable') return undefined;
    return this.decider.failed(
      context,
      'the ledger is unavailable, so stops and budgets cannot be checked',
      policy.onError,
    );
  }

  #refuseOn(context: SessionContext, finding: Finding | undefined): Refusal | undefined {
    return finding && this.decider.refuse(context, finding);
  }

  #cutRepliesOf(killed: Session): void {
    if (!killed.stop) return;
    const stop = { ...killed.stop, evidence: { ancestor: killed.id } };
    for (const { session, onKill } of [...killed.contexts]) onKill?.(refusalFor(stop, session));
  }

  #noteSessions({ lineage, client }: SessionContext): void {
    for (const session of lineage) this.#ledger.noteSession(session.toUpdate(client.policy.budget));
  }
}
