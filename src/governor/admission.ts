import { printable } from '../base/text.ts';
import { budgetsOf, capsSpending, isCapped, PERIODS, type Spend, shareUsed } from '../policy/budget.ts';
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
import type { Surroundings } from './services.ts';
import type { SessionContext } from './sessions/context.ts';
import type { Registry } from './sessions/registry.ts';

/** A request that asks to go to a model. */
export interface Applicant {
  readonly request: RequestFacts;
  /** Why it cannot be read in one way only. */
  readonly flaw?: string | undefined;
  /** For replay, in place of the history that the ledger does not keep. */
  readonly recorded?: RecordedHistory;
  /** Set where the request is ours to send on. Only then is it routed, reserved for, and put to UNITARES. */
  readonly sender?: Sender;
  /** Set where the request can be answered with a call. */
  readonly standIn?: StandInWriter;
}

/** What only the wire can do for a request. A Failure that it throws ends the request. */
export interface Sender {
  /** Chooses a model, if the request leaves that to us. `mayAskModel` says whether another may be asked for advice. */
  route(mayAskModel: () => boolean): Promise<Route> | undefined;
  /** Chooses the upstream, and says how it prices. */
  chooseUpstream(): PriceContext;
  /** The same beforehand, unless the model is yet to be chosen or no upstream has it. */
  likelyUpstream(): PriceContext | undefined;
  isAbandoned(): boolean;
}

export interface Route extends Pick<Decision, 'reason' | 'evidence'> {
  readonly model: string;
}

interface Parts {
  readonly decider: Decider;
  readonly registry: Registry;
  readonly budgets: Budgets;
  readonly loops: LoopWatch;
  readonly kills: Kills;
}

/** What is reserved for the reply of a request that sets no limit on it. */
const ASSUMED_OUTPUT = 4096;

/** The phases of admitting a request, in the table's order, and those of them that cover embeddings. */
export function admissionPhases(
  around: Surroundings,
  { decider, registry, budgets, loops, kills }: Parts,
): Record<'completion' | 'embedding', PhaseRunner<Applicant>[]> {
  const startedAt = Date.now();
  const phases: Record<keyof AdmissionFacts, PhaseRunner<Applicant>> = {
    request: (context, { flaw }) => decider.apply(context, 'request', { flaw }),

    async standing(context, { request, recorded }) {
      // Orders take a moment to arrive by themselves, and a stop that was decided meanwhile would undo a resume.
      if (context.lineage.some(({ stop }) => stop)) await registry.syncAll(context.lineage);
      const obeying = kills.obey(context.lineage);
      if (obeying) await obeying;
      loops.onUserMessage(context, recorded ?? request);
      return decider.standingStop(context);
    },

    halt(context) {
      const { ledger } = around;
      return (
        ledger.controls.haltOn(context.client.name) && ledger.refreshControls().then(() => decider.halted(context))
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

    client: (context, { sender }) =>
      PERIODS.some((period) => capsSpending(context.client[period])) ? checkClient(context, sender) : undefined,

    model(context, { request, sender }) {
      const routing = sender?.route(() => !context.enforcing || !around.unitares?.standingBlock(context.subject));
      const check = (): Refusal | undefined => checkModels(context, request);
      return routing ? routing.then((route) => takeRoute(context, route)).then(check) : check();
    },

    reservation(context, { request, sender }) {
      const priceContext = sender?.chooseUpstream();
      if (!sender || !priceContext || !context.enforcing || !isCapped(context.client)) return undefined;
      return reserve(context, mostItCosts(context, request, priceContext), sender);
    },

    unitares(context, { request, sender }) {
      if (!request.generates || !sender || sender.isAbandoned()) return undefined;
      const ask = (): Promise<Refusal | undefined> | undefined => around.unitares && askUnitares(context, request);
      if (!blockFromBeforeRestart(context)) return ask();
      // An operator may have lifted it a moment ago.
      return around.ledger.refreshControls().then(() => {
        const block = blockFromBeforeRestart(context);
        return (block && decider.apply(context, 'unitares', { block: { ...block, isInherited: true } })) ?? ask();
      });
    },
  };

  /** A later block is this process's own or another replica's. A run is no restarted proxy, so it inherits none. */
  function blockFromBeforeRestart({ session, lineage }: SessionContext): KeptBlock | undefined {
    const covers = (owner: string | null): boolean => lineage.some(({ id }) => owner === null || id === owner);
    const { blocks } = around.ledger.controls;
    return session.isRun ? undefined : blocks.find((block) => block.at < startedAt && covers(block.session));
  }

  /** A limit that this process thinks is reached may have been lifted by another, so it looks before it stops. */
  function checkSession(context: SessionContext, standIn?: StandInWriter): ReturnType<PhaseRunner<Applicant>> {
    const { session, lineage } = context;
    const facts = (): AdmissionFacts['session'] => ({
      chains: loops.chainsOf(context),
      activeMs: session.activeMs,
      depth: session.depth,
      lineage,
    });
    const apply = (): Refusal | undefined => decider.apply(context, 'session', facts());
    const steer = (): Refusal | undefined => {
      const finding = decider.findingIn(context, 'session', facts());
      return standIn && finding?.rule === loop ? loops.steer(context, finding, standIn) : undefined;
    };
    if (!context.enforcing) return apply();
    // With nothing found, all that is left to record is what a grant let through.
    if (!decider.findingIn(context, 'session', facts()))
      return lineage.some(({ grants }) => grants.length > 0) ? apply() : undefined;
    return registry.syncAll(lineage).then(() => decider.killedMeanwhile(context) ?? steer() ?? apply());
  }

  async function checkClient(context: SessionContext, sender: Sender | undefined): Promise<Refusal | undefined> {
    const { client, model = '' } = context;
    for (const period of PERIODS.filter((each) => capsSpending(client[each]))) {
      const { spent, isEstimate } = await budgets.spentBy(client.name, period);
      const place = shareUsed({ usd: client[period].usd }, spent) >= 1 ? sender?.likelyUpstream() : undefined;
      if (place) context.mustBeFree = isFree(around.pricing, model, place);
      const facts = {
        name: client.name,
        period,
        cap: context.mustBeFree ? { tokens: client[period].tokens } : client[period],
        spent,
        isEstimate,
      };
      const refusal = decider.apply(context, 'client', facts);
      if (refusal) return refusal;
    }
    return undefined;
  }

  function takeRoute(context: SessionContext, { model, reason, evidence }: Route): void {
    decider.record(context, { rule: 'route', effect: 'routed', by: 'router', reason, evidence });
    context.model = model;
    context.session.model = printable(model);
  }

  function checkModels(context: SessionContext, request: RequestFacts): Refusal | undefined {
    const { model } = context;
    return model === undefined
      ? undefined
      : decider.apply(context, 'model', { model, others: () => request.otherModels() });
  }

  function mostItCosts({ model = '', client }: SessionContext, request: RequestFacts, place: PriceContext): Spend {
    const output = request.generates ? (request.outputLimit ?? ASSUMED_OUTPUT) * request.choices : 0;
    const bill = { runs: [{ usage: { ...NO_USAGE, input: request.inputEstimate, output } }] };
    const places = budgetsOf(client).some(({ usd }) => usd !== undefined) ? [place, ...(place.fallbacks ?? [])] : [];
    const usd = Math.max(0, ...places.map((each) => around.pricing.cost([model], each, bill, true).usd ?? 0));
    return { tokens: request.inputEstimate + output, usd };
  }

  /** Waits while only other reservations are in the way. Meanwhile the budget may be spent, or the session killed. */
  async function reserve(context: SessionContext, amount: Spend, sender: Sender): Promise<Refusal | undefined> {
    const since = Date.now();
    while (!sender.isAbandoned()) {
      const answer = await budgets.reserve(context, context.mustBeFree ? { ...amount, usd: 0 } : amount, since, () =>
        decider.passUnchecked(context),
      );
      if (answer !== 'look-again') return decider.apply(context, 'reservation', { isReserved: answer === 'reserved' });
      const stop = decider.standingStop(context) ?? decider.halted(context);
      const refusal = stop ?? (await checkSession(context)) ?? (await checkClient(context, sender));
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

  const inOrder = (rules = RULES): PhaseRunner<Applicant>[] => phasesInOrder(phases, rules).map((name) => phases[name]);
  return {
    completion: [...inOrder(), (context) => decider.killedMeanwhile(context)],
    embedding: [
      async (context) => {
        if (context.lineage.some(({ isKilled }) => isKilled)) await registry.syncAll(context.lineage);
        await kills.obey(context.lineage);
        return undefined;
      },
      ...inOrder(RULES.filter(({ coversEmbeddings }) => coversEmbeddings)),
      (context) => decider.killedMeanwhile(context),
    ],
  };
}
