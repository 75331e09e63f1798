import { printable } from '../base/text.ts';
import { capsSpending, isCapped, type Spend } from '../policy/budget.ts';
import type { Decision, Refusal, StandInWriter } from '../policy/decision.ts';
import type { RequestFacts } from '../policy/facts.ts';
import { phasesInOrder, RULES } from '../policy/rules/index.ts';
import { loop } from '../policy/rules/loop.ts';
import type { AdmissionFacts } from '../policy/rules/rule.ts';
import type { Budgets } from './budgets/budgets.ts';
import type { PriceContext } from './budgets/pricing.ts';
import type { Decider } from './decider.ts';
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
}

/** What is reserved for the reply of a request that sets no limit on it. */
const ASSUMED_OUTPUT = 4096;

/** The phases of admitting a request, in the table's order, and those of them that cover embeddings. */
export function admissionPhases(
  around: Surroundings,
  { decider, registry, budgets, loops }: Parts,
): Record<'completion' | 'embedding', PhaseRunner<Applicant>[]> {
  const phases: Record<keyof AdmissionFacts, PhaseRunner<Applicant>> = {
    request: (context, { flaw }) => decider.apply(context, 'request', { flaw }),

    async standing(context, { request, recorded }) {
      // Orders take a moment to arrive by themselves, and a stop that was decided meanwhile would undo a resume.
      if (context.lineage.some(({ stop }) => stop)) await registry.syncAll(context.lineage);
      loops.onUserMessage(context, recorded ?? request);
      return decider.standingStop(context);
    },

    outage(context) {
      if (around.ledger.health().state !== 'unavailable') return undefined;
      return decider.unchecked(context, 'the ledger is unavailable, so stops and budgets cannot be checked');
    },

    session(context, { request, recorded, standIn }) {
      loops.noteSteps(context, recorded ?? request);
      return checkSession(context, standIn);
    },

    client: checkClient,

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

    unitares: (context, { request, sender }) =>
      around.unitares && request.generates && sender && !sender.isAbandoned()
        ? askUnitares(context, request)
        : undefined,
  };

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
    if (!context.enforcing || !decider.findingIn(context, 'session', facts())) return apply();
    return registry.syncAll(lineage).then(() => decider.killedMeanwhile(context) ?? steer() ?? apply());
  }

  function checkClient(context: SessionContext): Promise<Refusal | undefined> | undefined {
    const { name, daily } = context.client;
    if (!capsSpending(daily)) return undefined;
    return budgets.spentToday(name).then((spentToday) => decider.apply(context, 'client', { name, daily, spentToday }));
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

  function mostItCosts({ model = '' }: SessionContext, request: RequestFacts, priceContext: PriceContext): Spend {
    const output = request.generates ? (request.outputLimit ?? ASSUMED_OUTPUT) : 0;
    const usage = { input: request.inputEstimate, cachedInput: 0, cacheWrite: 0, output, estimated: true };
    return { tokens: usage.input + output, usd: around.pricing.cost([model], priceContext, usage) ?? 0 };
  }

  /** Waits while only other reservations are in the way. Meanwhile the budget may be spent, or the session killed. */
  async function reserve(context: SessionContext, amount: Spend, sender: Sender): Promise<Refusal | undefined> {
    const since = Date.now();
    while (!sender.isAbandoned()) {
      const answer = await budgets.reserve(context, amount, since);
      if (answer !== 'look-again') return decider.apply(context, 'reservation', { isReserved: answer === 'reserved' });
      const refusal = decider.standingStop(context) ?? (await checkSession(context)) ?? (await checkClient(context));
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
    embedding: inOrder(RULES.filter(({ coversEmbeddings }) => coversEmbeddings)),
  };
}
