import { describeError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { type Client, clientNamed } from '../config/settings.ts';
import type { Refusal } from '../policy/decision.ts';
import { NO_USAGE, type RequestFacts, type Sighting, type User } from '../policy/facts.ts';
import type { Digest } from '../policy/marks.ts';
import { refusalIn } from '../policy/refusal.ts';
import type { RunState } from '../store/types.ts';
import { type Admission, type AdmissionRequest, admissionPhases } from './admission.ts';
import { Budgets } from './budgets/budgets.ts';
import { CallJudge } from './calls/call-judge.ts';
import { clientWithName } from './clients.ts';
import { Decider } from './decider.ts';
import { type CallAboutToRun, judgementPhases, judgeSighting, type ReplyToJudge } from './judgement.ts';
import { cutReplies, Kills } from './kills.ts';
import { LoopWatch } from './loops/loop-watch.ts';
import { Masker } from './masker.ts';
import { runPhases } from './phases.ts';
import { SessionContext } from './sessions/context.ts';
import { keyedDigest } from './sessions/digest.ts';
import { Registry } from './sessions/registry.ts';
import { type Reply, ReplyIndex } from './sessions/replies.ts';
import type { Lineage, Session, SessionIdentity } from './sessions/session.ts';
import { callRecords, rowOf, type Settlement } from './settlement.ts';
import type { Surroundings } from './surroundings.ts';

export interface Arrival {
  /** Unset for an agent's host, which has no key. The host then gets the policy of the client that its agent uses. */
  readonly client?: Client;
  readonly user?: User | undefined;
  readonly agent: string | null;
  /** The session's name, then its ancestors'. With none, the session is inferred from the request, or else is new. */
  readonly names: readonly string[];
  readonly request?: RequestFacts | undefined;
  readonly model: string | undefined;
}

/** A request that the proxy itself makes for a session. It skips admission, and is treated as in observe mode. */
export interface SideRequest {
  readonly beside: SessionContext;
  readonly model: string;
}

/**
 * Makes every decision, by the rules in `policy/rules`. The proxy, `uhaa run`, the Hermes plugin and replay each `open`
 * a context, call `admit` and `judgeReply`, and then `settle`. A refusal is recorded before it is returned. If a rule
 * throws, the request goes through and counts as ungoverned, unless `on_error` is closed.
 */
export class Governor {
  readonly masker: Masker;
  readonly #around: Surroundings;
  readonly #digest: Digest;
  readonly #decider: Decider;
  readonly #registry: Registry;
  readonly #replies: ReplyIndex;
  readonly #budgets: Budgets;
  readonly #kills: Kills;
  readonly #loops: LoopWatch;
  readonly #calls: CallJudge;
  readonly #admission: Admission;
  readonly #judgement: ReturnType<typeof judgementPhases>;

  /** `sessionsKept` is the most sessions to keep in memory. The ledger has the rest. */
  constructor(around: Surroundings, sessionsKept?: number) {
    const digest: Digest = (text) => keyedDigest(around.ledger.digestKey, text);
    const decider = new Decider(around, digest);
    const registry = new Registry(around, (session) => this.#onKill(session), sessionsKept);
    const budgets = new Budgets(around, registry);
    const loops = new LoopWatch(decider, digest);
    this.#around = around;
    this.#digest = digest;
    this.#decider = decider;
    this.#registry = registry;
    this.#budgets = budgets;
    this.#loops = loops;
    this.masker = new Masker(decider, digest);
    this.#kills = new Kills(around, decider, registry);
    this.#replies = new ReplyIndex(around.ledger, digest);
    this.#admission = admissionPhases(around, { decider, registry, budgets, loops, kills: this.#kills });
    this.#calls = new CallJudge(around, decider, digest);
    this.#judgement = judgementPhases(around, decider, this.#calls);
  }

  /** Requests since start-up that passed without a check that they should have had. */
  get ungoverned(): number {
    return this.#decider.ungoverned;
  }

  get openContexts(): number {
    return this.#registry.openContexts;
  }

  /** Puts a run in the ledger before its first request, so that it can be seen and killed from the start. */
  async launch(identity: SessionIdentity): Promise<void> {
    const { ledger, settings } = this.#around;
    const session = await this.#registry.launched(identity);
    ledger.noteSession(session.toUpdate(settings.policy.budget));
    this.#kills.halt(session);
  }

  /**
   * Records a run's state in the ledger. While the run is `running`, this also counts its time and applies its time
   * budget, because an agent whose command hangs sends no request to check.
   */
  noteRun(id: string, state: RunState): void {
    const { ledger, settings, now } = this.#around;
    const session = this.#registry.find(id);
    if (!session) return;
    if (state === 'waiting' && session.runState === state) return;
    // Time spent waiting for a person is not active time.
    if (session.runState === 'waiting' && session.contexts.length === 0) session.lastSeenAt = now();
    session.runState = state;
    session.touch(now());
    ledger.noteSession(session.toUpdate(settings.policy.budget));
    if (state !== 'running' || session.stop) return;
    const context = new SessionContext([session], clientNamed(settings), settings.mode === 'enforce');
    // With no steps and no spend among the facts, only the time budget can object.
    this.#decider.apply(context, 'session', { chains: [], activeMs: session.activeMs, depth: 0, lineage: [] });
  }

  /** Ends every wait for approval, for a shutdown. */
  endQuestions(): void {
    this.#calls.endQuestions();
  }

  /** Finds the session. Every context that is opened must be settled. */
  async open(arrival: Arrival | SideRequest): Promise<SessionContext> {
    const context =
      'beside' in arrival
        ? new SessionContext(arrival.beside.lineage, arrival.beside.client, false)
        : await this.#contextFor(arrival);
    context.model = arrival.model;
    context.user = 'beside' in arrival ? arrival.beside.user : arrival.user;
    if ('request' in arrival) context.offered = (name) => arrival.request?.offeredTool(name);
    this.#registry.enter(context);
    this.#noteSessions(context);
    return context;
  }

  /** Whether a stop, a block or a spent budget would already refuse the request. It records nothing. */
  isHeldBack(context: SessionContext): Promise<boolean> {
    return this.#admission.isHeldBack(context).catch(() => true);
  }

  /** May the request go to a model? */
  admit(context: SessionContext, input: AdmissionRequest): Promise<Refusal | undefined> {
    return runPhases(this.#admission.completion, context, input, this.#decider);
  }

  /** Admits a request for embeddings. Kills, the client's budgets and the list of models apply to it. */
  admitEmbedding(context: SessionContext, input: AdmissionRequest): Promise<Refusal | undefined> {
    return runPhases(this.#admission.embedding, context, input, this.#decider);
  }

  /** Judges a reply in mid-stream, for checks that cannot wait: its text is already going out, or it may never end. */
  judgeSoFar(context: SessionContext, sighting: Sighting): Refusal | undefined {
    return judgeSighting(context, sighting, this.#decider);
  }

  /** Judges a reply once it has ended, whether or not it is complete. */
  judgeReply(context: SessionContext, reply: ReplyToJudge): Promise<Refusal | undefined> {
    // Its calls may wait minutes for a person, while others need the part of the budget that it did not use.
    if (reply.usage && reply.calls.length > 0 && context.client.policy.onBlock === 'ask')
      this.#budgets.reserveOnly(context, reply.usage, reply.bill);
    return runPhases(this.#judgement.reply, context, reply, this.#decider);
  }

  /** Judges one call for a host, which cannot withhold a reply but asks before it runs each call. */
  judgeHostCall(context: SessionContext, call: CallAboutToRun): Promise<Refusal | undefined> {
    return runPhases(this.#judgement.hostCall, context, call, this.#decider);
  }

  /** Reports a check that the caller could not make, with the cause or the error that its own code threw. */
  skipCheck(context: SessionContext, why: { cause: string } | { error: unknown }): Refusal | undefined {
    return 'cause' in why ? this.#decider.unchecked(context, why.cause) : this.#decider.threw(context, why.error);
  }

  /** Ends the context, once, and never throws. A request's settlement is charged, recorded and reported. */
  settle(context: SessionContext, settlement?: Settlement): void {
    if (!this.#registry.leave(context)) return;
    try {
      if (settlement) this.#record(context, settlement);
      else this.#noteSessions(context);
    } catch (error) {
      // Release the reservation even so, or it would block the budget for good.
      this.#budgets.release(context);
      this.#around.log.error(
        { session: context.session.id },
        `a request could not be recorded: ${describeError(error)}`,
      );
    }
  }

  /** Charges and records an attempt that failed, while its request goes on to a fallback. It never throws. */
  chargeAttempt(context: SessionContext, settlement: Settlement): void {
    const { ledger, events, pricing, log } = this.#around;
    try {
      const ending = { calls: [], mark: null, endedAt: this.#around.now() };
      // The steps belong to the request's own row.
      const row = { ...rowOf(context, settlement, ending, pricing), steps: [] };
      this.#budgets.charge(context, row);
      ledger.noteRequest(row);
      events.emit('request', row);
    } catch (error) {
      log.error({ session: context.session.id }, `an attempt could not be recorded: ${describeError(error)}`);
    }
  }

  async #contextFor({ client, agent, names: [name, ...ancestors], request, model }: Arrival): Promise<SessionContext> {
    const { settings, ledger } = this.#around;
    const caller = { client: client?.name ?? '', agent };
    let lineage: Lineage;
    if (name !== undefined) {
      lineage = await this.#registry.named(caller, [name, ...ancestors]);
    } else {
      const id = request && (await this.#replies.sessionOf(caller.client, request));
      lineage = id === undefined ? this.#registry.fresh(caller) : await this.#registry.withId(caller, id);
    }
    const [session] = lineage;
    if (model) session.model = printable(model);
    if (!client) session.isHosted = true;
    return new SessionContext(
      lineage,
      client ?? clientWithName(settings, ledger.controls, session.keyHolder),
      settings.mode === 'enforce',
    );
  }

  #record(context: SessionContext, settlement: Settlement): void {
    const { ledger, unitares, events, pricing } = this.#around;
    const { session, client, model = '' } = context;
    const { request, reply, refusal, dialect } = settlement;
    // When enforcing, UNITARES was already asked at admission. A host reports whole turns itself.
    if (reply && request.generates && !context.enforcing && dialect !== 'hermes' && dialect !== 'embeddings') {
      unitares?.report({ model, messageCount: request.messageCount }, context.subject);
    }

    const received = refusal ? receivedIn(refusal, reply) : reply;
    const steered = refusal?.standIn && { refusal: undefined, reply: { usage: NO_USAGE, ...receivedIn(refusal) } };
    if (dialect !== 'embeddings') this.#loops.noteReply(context, { ...settlement, ...steered });
    const isInferred = session.identity.name === null && dialect !== 'embeddings';
    const mark = received && isInferred ? this.#replies.remember(client.name, session.id, request, received) : null;
    const row = rowOf(
      context,
      settlement,
      { calls: callRecords(context, reply?.calls ?? [], this.#digest), mark, endedAt: this.#around.now() },
      pricing,
    );
    this.#budgets.release(context);
    this.#budgets.charge(context, row);
    this.#noteSessions(context);
    ledger.noteRequest(row);
    events.emit('request', row, {
      traceHeaders: settlement.traceHeaders,
      decisions: context.decisions,
      toolNames: () => request.toolNames(),
      relayedRefusal: () => refusalIn(reply?.text ?? '')?.code,
    });
  }

  #onKill(session: Session): void {
    cutReplies(session);
    if (session.stop) this.#around.events.emit('stop', session.id, session.stop, Promise.resolve());
  }

  #noteSessions({ lineage, client, user }: SessionContext): void {
    for (const session of lineage) {
      const update = session.toUpdate(client.policy.budget);
      this.#around.ledger.noteSession(user ? { ...update, user: user.name } : update);
    }
  }
}

/** The reply that the client received in place of the model's. */
function receivedIn({ text, standIn }: Refusal, replaced?: Reply): Reply {
  return { id: standIn && replaced?.id, text: standIn?.said ?? text, calls: standIn?.call ? [standIn.call] : [] };
}
