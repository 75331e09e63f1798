import { activePart, addSpend, checkSpend, checkTime, NO_SPEND, type Spend } from '../policy/budget.ts';
import { checkScope } from '../policy/calls.ts';
import type { Finding, RefusalCode } from '../policy/decision.ts';
import { checkLoop, type Step } from '../policy/loop.ts';
import { attestModel, checkModel } from '../policy/models.ts';
import type { Budget, Policy } from '../policy/policy.ts';
import { LOOP_STOP_THAT_HOLDS } from '../policy/refusal.ts';
import type { RequestRecord } from '../store/types.ts';

/** What a policy would have done to one session. */
export interface Intervention {
  readonly session: string;
  readonly effect: 'stopped' | 'refused';
  readonly code: RefusalCode;
  readonly reason: string;
  /** Which of the session's replayed requests it first met, counting from 1, and when. */
  readonly request: number;
  readonly at: number;
  /** The requests that would not have reached a model, and what they cost. */
  readonly saved: { requests: number; tokens: number; usd: number };
}

export interface Terms {
  readonly policy: Policy;
  readonly daily: Budget;
}

/** The ledger holds digests, and these need the text or another server's word. */
export const NOT_REPLAYED: readonly RefusalCode[] = ['guard_block', 'ambiguous_request', 'unitares_block'];

interface State {
  requests: number;
  spent: Spend;
  activeMs: number;
  lastSeenAt: number;
  stop?: Intervention;
  loopStops: number;
  runs?: Map<string, { steps: Step[]; stop?: Intervention }>;
  refusals?: Map<RefusalCode, Intervention>;
}

type Recorded = Omit<RequestRecord, 'reservation'>;

const DAY_MS = 86_400_000;
const RUNS_KEPT = 8;

/** Runs recorded requests, oldest first, through the same rules as live traffic. */
export class Replay {
  readonly interventions: Intervention[] = [];
  requests = 0;
  unpriced = 0;
  readonly #states = new Map<string, State>();
  readonly #days = new Map<string, Spend>();

  get sessions(): number {
    return this.#states.size;
  }

  add(record: Recorded, { policy, daily }: Terms): void {
    const own = this.#stateOf(record.session, record.at);
    const lineage = [own, ...record.ancestors.map((id) => this.#stateOf(id, record.at))];
    const cost = { tokens: record.usage.input + record.usage.output, usd: record.usd ?? 0 };
    const day = `${Math.floor(record.at / DAY_MS)} ${record.client}`;
    const spentToday = this.#days.get(day) ?? NO_SPEND;
    own.requests++;
    this.requests++;
    if (record.usd === null) this.unpriced++;
    for (const state of lineage) advance(state, record.at, false);

    const barrier =
      own.stop ??
      this.#loopStop(own, record, policy) ??
      this.#stop(own, record, checkTime(policy.budget, own.activeMs)) ??
      this.#stop(own, record, lineage.map(({ spent }) => checkSpend(policy.budget, spent)).find(Boolean)) ??
      this.#refuse(own, record, checkSpend(daily, spentToday, `client ${record.client}'s daily`)) ??
      this.#refuse(own, record, checkModel(policy.models, record.model));
    if (barrier) {
      if (cost.tokens > 0) barrier.saved.requests++;
      Object.assign(barrier.saved, addSpend(barrier.saved, cost));
      return;
    }

    this.#days.set(day, addSpend(spentToday, cost));
    for (const state of lineage) {
      state.spent = addSpend(state.spent, cost);
      advance(state, record.at + record.durationMs, true);
    }
    // These two are found in the reply, when its cost is already paid.
    if (!this.#refuse(own, record, attestModel(policy.models, record.model, record.servedModel ?? ''))) {
      this.#stop(own, record, checkScope(policy.tools, record.calls));
    }
  }

  /** A person's next message starts a new run, so a loop stop saves only the rest of its own. */
  #loopStop(state: State, record: Recorded, { loop }: Policy): Intervention | undefined {
    const id = record.steps[0]?.run;
    if (!loop || id === undefined) return undefined;
    state.runs ??= new Map();
    const run = state.runs.get(id) ?? { steps: [] };
    state.runs.delete(id);
    state.runs.set(id, run);
    for (const old of [...state.runs.keys()].slice(0, -RUNS_KEPT)) state.runs.delete(old);
    if (run.stop) return run.stop;

    run.steps = [...run.steps, ...record.steps].slice(-loop.window);
    const finding = checkLoop(loop, run.steps);
    if (!finding) return undefined;
    run.stop = this.#intervene(state, record, finding, 'stopped');
    if (++state.loopStops >= LOOP_STOP_THAT_HOLDS) state.stop = run.stop;
    return run.stop;
  }

  #stop(state: State, record: Recorded, finding: Finding | undefined): Intervention | undefined {
    if (finding) state.stop = this.#intervene(state, record, finding, 'stopped');
    return state.stop;
  }

  #refuse(state: State, record: Recorded, finding: Finding | undefined): Intervention | undefined {
    if (!finding) return undefined;
    state.refusals ??= new Map();
    const refusal = state.refusals.get(finding.code) ?? this.#intervene(state, record, finding, 'refused');
    state.refusals.set(finding.code, refusal);
    return refusal;
  }

  #intervene(
    state: State,
    { session, at }: Recorded,
    { code, reason }: Finding,
    effect: Intervention['effect'],
  ): Intervention {
    const intervention = {
      session,
      effect,
      code,
      reason,
      request: state.requests,
      at,
      saved: { requests: 0, ...NO_SPEND },
    };
    this.interventions.push(intervention);
    return intervention;
  }

  #stateOf(id: string, at: number): State {
    const state = this.#states.get(id) ?? { requests: 0, spent: NO_SPEND, activeMs: 0, lastSeenAt: at, loopStops: 0 };
    this.#states.set(id, state);
    return state;
  }
}

function advance(state: State, to: number, replyInFlight: boolean): void {
  state.activeMs += activePart(to - state.lastSeenAt, replyInFlight);
  state.lastSeenAt = Math.max(to, state.lastSeenAt);
}
