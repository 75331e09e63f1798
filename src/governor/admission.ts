import { type Allowance, allowancesOf, capsDollars, capsSpending, isCapped, shareUsed } from '../policy/budget.ts';
import type { Decision, Refusal, StandInWriter } from '../policy/decision.ts';
import { NO_USAGE, type RequestFacts } from '../policy/facts.ts';
import { phasesInOrder, RULES } from '../policy/rules/index.ts';
import { loop } from '../policy/rules/loop.ts';
import type { AdmissionFacts } from '../policy/rules/rule.ts';
import type { KeptBlock } from '../store/controls/control.ts';
import type { Budgets } from './budgets/budgets.ts';
import { isFree, type PriceContext } from './budgets/pricing.ts';
import type { Decider } from './decider.ts';
import type { Kills } from './kills.ts';
import type { LoopWatch, RecordedHistory } from './loops/loop-watch.ts';
import type { PhaseRunner } from './phases.ts';
import type { SessionContext } from './sessions/context.ts';
import type { Registry } from './sessions/registry.ts';
import type { Reserved } from './sessions/session.ts';
import type { Surroundings } from './surroundings.ts';

/** A request that is waiting to be admitted to a model. */
export interface AdmissionRequest {
  readonly request: RequestFacts;
  /** Why the request is malformed or ambiguous, if it is. */
  readonly flaw?: string | undefined;
  /** For replay, in place of the history that the ledger does not keep. */
  readonly recorded?: RecordedHistory;
  /**
   * How the upstream prices the request. Only requests that we forward have this, and only they reserve budget or ask
   * UNITARES.
   */
  readonly destination?: PriceContext | undefined;
  /** Set if the router chose its model. */
  readonly route?: ModelChoice | undefined;
  /** Set where the request can be answered with a call. */
  readonly standIn?: StandInWriter;
}

/** Why the router chose a model. */
export type ModelChoice = Pick<Decision, 'reason' | 'evidence'>;

interface Parts {
  readonly decider: Decider;
  readonly registry: Registry;
  readonly budgets: Budgets;
  readonly loops: LoopWatch;
  readonly kills: Kills;
}

export interface Admission extends Readonly<Record<'completion' | 'embedding', PhaseRunner<AdmissionRequest>[]>> {
  isHeldBack(context: SessionContext): Promise<boolean>;
}

/** What is reserved for the reply of a request that sets no limit on it. */
const ASSUMED_OUTPUT = 4096;

/** The phases of admitting a request, in the table's order, and those of them that cover embeddings. */
export function admissionPhases(around: Surroundings, { decider, registry, budgets, loops, kills }: Parts): Admission {
  const startedAt = Date.now();
  const phases: Record<keyof AdmissionFacts, PhaseRunner<AdmissionRequest>> = {
    request: (context, { flaw }) => decider.apply(context, 'request', { flaw }),

    async standing(context, { request, recorded }) {
      // A resume takes a moment to reach this process, so reread a stopped session before refusing it.
      if (context.lineage.some(({ stop }) => stop)) await registry.syncAll(context.lineage);
      const obeying = kills.obey(context.lineage);
      if (obeying) await obeying;
      loops.onUserMessage(context, recorded ?? request);
      return decider.standingStop(context);
    },

    halt(context) {
      const { ledger } = around;
      return (
        ledger.controls.haltOn(context.client.name) &&
        ledger.refreshControls().then(() => context.refusal ?? decider.halted(context))
      );
    },

    outage(context) {
      if (around.ledger.health().state === 'ok') return undefined;
      return decider.unchecked(context, 'the ledger is unavailable, so stops and budgets cannot be checked');
    },

    session(context, { request, recorded, standIn }) {
      loops.noteSteps(context, recorded ?? request);
      return checkSession(context, standIn);
    },

    client: (context, { destination }) => (capsOn(context).length > 0 ? checkClient(context, destination) : undefined),

    model(context, { request, route }) {
      if (route)
        decider.record(context, {
          rule: 'route',
          effect: 'routed',
          by: 'router',
          reason: route.reason,
          evidence: route.evidence,
        });
      const { model } = context;
      return model === undefined
        ? undefined
        : decider.apply(context, 'model', { model, others: () => request.otherModels() });
    },

    reservation(context, { request, destination }) {
      if (!destination || !context.enforcing || !isCapped(context.client)) return undefined;
      return reserve(context, request, destination);
    },

    unitares(context, { request, destination }) {
      if (!request.generates || !destination || context.signal.aborted) return undefined;
      const ask = (): Promise<Refusal | undefined> | undefined => around.unitares && askUnitares(context, request);
      if (!blockFromBeforeRestart(context)) return ask();
      // An operator may have lifted it a moment ago.
      return around.ledger.refreshControls().then(() => {
        const block = blockFromBeforeRestart(context);
        return (block && decider.apply(context, 'unitares', { block: { ...block, isInherited: true } })) ?? ask();
      });
    },
  };

  /** Finds a UNITARES block from before this process started. A run is not a restarted proxy, so it inherits none. */
  function blockFromBeforeRestart({ session, lineage }: SessionContext): KeptBlock | undefined {
    const covers = (owner: string | null): boolean => lineage.some(({ id }) => owner === null || id === owner);
    const { blocks } = around.ledger.controls;
    return session.isRun ? undefined : blocks.find((block) => block.at < startedAt && covers(block.session));
  }

  function sessionFacts(context: SessionContext): AdmissionFacts['session'] {
    const { session, lineage } = context;
    return { chains: loops.chainsOf(context), activeMs: session.activeMs, depth: lineage.length - 1, lineage };
  }

  /** Rereads the session before stopping it, because another process may have lifted the limit. */
  function checkSession(context: SessionContext, standIn?: StandInWriter): ReturnType<PhaseRunner<AdmissionRequest>> {
    const { lineage } = context;
    const facts = (): AdmissionFacts['session'] => sessionFacts(context);
    const apply = (): Refusal | undefined => decider.apply(context, 'session', facts());
    const steer = (): Refusal | undefined => {
      const finding = decider.findingIn(context, 'session', facts());
      return standIn && finding?.rule === loop ? loops.steer(context, finding, standIn) : undefined;
    };
    if (!context.enforcing) return apply();
    // If no rule objects, the only thing left to record is what a grant let through.
    if (!decider.findingIn(context, 'session', facts()))
      return lineage.some(({ grants }) => grants.length > 0) ? apply() : undefined;
    return registry.syncAll(lineage).then(() => context.refusal ?? steer() ?? apply());
  }

  async function checkClient(
    context: SessionContext,
    destination: PriceContext | undefined,
  ): Promise<Refusal | undefined> {
    for (const facts of await clientFacts(context, destination)) {
      const refusal = decider.apply(context, 'client', facts);
      if (refusal) return refusal;
    }
    return undefined;
  }

  /** One set of facts for each cap. A spent dollar cap does not hold back a model that is free. */
  async function clientFacts(context: SessionContext, destination?: PriceContext): Promise<AdmissionFacts['client'][]> {
    const { client, model = '' } = context;
    const facts: AdmissionFacts['client'][] = [];
    for (const allowance of capsOn(context)) {
      const { spent, isEstimate } = await budgets.spentOf(allowance);
      const { usd, tokens } = allowance.cap;
      if (destination && shareUsed({ usd }, spent) >= 1)
        context.mustBeFree = isFree(around.pricing, model, destination);
      const cap = context.mustBeFree ? { tokens } : allowance.cap;
      facts.push({ ...allowance, cap, spent, isEstimate, isIssued: client.isIssued === true });
    }
    return facts;
  }

  async function isHeldBack(context: SessionContext): Promise<boolean> {
    const { session, lineage, client, subject } = context;
    await kills.obey(lineage);
    if (lineage.some(({ isKilled }) => isKilled) || around.ledger.controls.haltOn(client.name)) return true;
    if (!context.enforcing) return false;
    if (client.policy.onError === 'closed' && around.ledger.health().state !== 'ok') return true;
    if (session.stop || blockFromBeforeRestart(context) || around.unitares?.standingBlock(subject)) return true;
    if (decider.findingIn(context, 'session', sessionFacts(context))) return true;
    return (await clientFacts(context)).some((facts) => decider.findingIn(context, 'client', facts));
  }

  function costAt(place: PriceContext, context: SessionContext): Reserved['costOf'] {
    const { model = '', client } = context;
    const places = capsDollars(client) ? [place, ...(place.fallbacks ?? [])] : [];
    return (usage, bill = { inferences: [{ usage }] }) => {
      const prices = places.map((each) => around.pricing.cost([model], each, bill, true).usd ?? 0);
      return { tokens: usage.input + usage.output, usd: context.mustBeFree ? 0 : Math.max(0, ...prices) };
    };
  }

  /** Waits while only other reservations are in the way. Meanwhile the budget may be spent, or the session killed. */
  async function reserve(
    context: SessionContext,
    request: RequestFacts,
    destination: PriceContext,
  ): Promise<Refusal | undefined> {
    const since = Date.now();
    const costOf = costAt(destination, context);
    const output = request.generates ? (request.outputLimit ?? ASSUMED_OUTPUT) * request.choices : 0;
    const most = { ...NO_USAGE, input: request.inputEstimate, output };
    while (!context.signal.aborted) {
      const wanted = { amount: costOf(most), costOf };
      const answer = await budgets.reserve(context, wanted, since, () => decider.passUnchecked(context));
      if (answer !== 'look-again') return decider.apply(context, 'reservation', { isReserved: answer === 'reserved' });
      const stop = context.refusal ?? decider.standingStop(context);
      const refusal = stop ?? (await checkSession(context)) ?? (await checkClient(context, destination));
      if (refusal) return refusal;
    }
    return undefined;
  }

  async function askUnitares(context: SessionContext, { messageCount }: RequestFacts): Promise<Refusal | undefined> {
    const { unitares, settings } = around;
    const { model = '', subject, enforcing } = context;
    const answer = enforcing ? await unitares?.ask({ model, messageCount }, subject) : unitares?.standingBlock(subject);
    if (answer?.action === 'unavailable') return decider.unchecked(context, answer.reason, settings.unitares?.onError);
    return decider.apply(context, 'unitares', { block: answer?.action === 'block' ? answer : undefined });
  }

  const inOrder = (rules = RULES): PhaseRunner<AdmissionRequest>[] =>
    phasesInOrder(phases, rules).map((name) => phases[name]);
  return {
    isHeldBack,
    completion: inOrder(),
    embedding: [
      async (context) => {
        if (context.lineage.some(({ isKilled }) => isKilled)) await registry.syncAll(context.lineage);
        await kills.obey(context.lineage);
        return context.lineage.some(({ isKilled }) => isKilled) ? decider.standingStop(context) : undefined;
      },
      ...inOrder(RULES.filter(({ coversEmbeddings }) => coversEmbeddings)),
    ],
  };
}

function capsOn({ client, user }: SessionContext): Allowance[] {
  return allowancesOf(client, user?.id).filter(({ cap }) => capsSpending(cap));
}
