import type { Logger } from 'pino';
import { matchesGlob } from '../base/glob.ts';
import { clientNamed, type Settings } from '../config/settings.ts';
import { addSpend, NO_SPEND } from '../policy/budget.ts';
import type { Decision, Refusal, RefusalCode } from '../policy/decision.ts';
import { bareRequest } from '../policy/facts.ts';
import { Controls } from '../store/controls/controls.ts';
import type { Ledger } from '../store/ledger.ts';
import type { RequestRecord } from '../store/types.ts';
import { filePrice } from './budgets/pricing.ts';
import { Events } from './events.ts';
import { Governor } from './governor.ts';

/** What a policy would have done to one session. */
export interface Intervention {
  readonly session: string;
  readonly effect: 'stopped' | 'refused';
  readonly code: RefusalCode;
  readonly reason: string;
  /** The number of the first request of the session that was affected, counting from 1, and its time. */
  readonly request: number;
  readonly at: number;
  /** The requests that would not have reached a model, and what they cost. */
  readonly saved: { requests: number; tokens: number; usd: number };
}

interface Seen {
  requests: number;
  /** The stop in force, and the first refusal under each code. */
  readonly interventions: Map<RefusalCode | 'stop', Intervention>;
  /** The loop stop of each chain of steps that had one. */
  readonly looped: Map<string | undefined, Intervention>;
}

const ANY_NOTE = { said: '', text: '' };
const nothing = (): undefined => undefined;
const NO_LEDGER: Ledger = {
  shared: false,
  digestKey: '',
  noteSession: nothing,
  noteRequest: nothing,
  noteDecision: async () => {},
  session: async () => null,
  awaitWrites: async () => {},
  repliesLike: async () => [],
  controls: new Controls(),
  refreshControls: async () => {},
  spentSince: async () => ({ ...NO_SPEND, isEstimate: false }),
  lease: async () => undefined,
  onChange: nothing,
  query: () => Promise.reject(new Error('replay stores nothing')),
  health: () => ({ state: 'ok', detail: null, queued: 0, dropped: 0 }),
  close: async () => {},
};

/** Replays recorded requests, oldest first, through a separate enforcing governor that stores nothing. */
export class Replay {
  readonly interventions: Intervention[] = [];
  requests = 0;
  unpriced = 0;
  readonly #settings: Settings;
  readonly #governor: Governor;
  readonly #seen = new Map<string, Seen>();
  // These three belong to the request that is being replayed.
  #now = 0;
  #usd: number | null = 0;
  #receipt: Decision | undefined;

  constructor(settings: Settings, log: Logger) {
    const events = new Events(log).on('decision', (decision) => {
      if (decision.effect !== 'replaced') this.#receipt = decision;
    });
    const around = {
      log,
      events,
      ledger: NO_LEDGER,
      unitares: undefined,
      pricing: { cost: () => ({ usd: this.#usd, isEstimate: false }) },
    };
    this.#settings = { ...settings, mode: 'enforce' };
    this.#governor = new Governor(
      { ...around, settings: this.#settings, now: () => this.#now, steady: () => this.#now },
      Infinity,
    );
  }

  get sessions(): number {
    return this.#seen.size;
  }

  async add(record: RequestRecord): Promise<void> {
    const { session, usage, steps } = record;
    if (record.dialect === 'embeddings') return;
    const seen = this.#seen.get(session) ?? { requests: 0, interventions: new Map(), looped: new Map() };
    this.#seen.set(session, seen);
    seen.requests++;
    this.requests++;
    this.#usd = filePrice(this.#settings.prices, [record.servedModel ?? '', record.model], usage) ?? record.usd;
    if (this.#usd === null) this.unpriced++;

    // The ledger does not say when a person spoke. So a loop stop saves the rest of its own chain of steps, and
    // any other request is taken to follow a person's message.
    const barrier = seen.looped.get(steps[0]?.run) ?? (await this.#govern(record, seen));
    if (!barrier) return;
    const tokens = usage.input + usage.output;
    if (tokens > 0) barrier.saved.requests++;
    Object.assign(barrier.saved, addSpend(barrier.saved, { tokens, usd: this.#usd ?? 0 }));
  }

  /** Returns what would have kept the request from its model, if anything would. */
  async #govern(record: RequestRecord, seen: Seen): Promise<Intervention | undefined> {
    const governor = this.#governor;
    const client = clientNamed(this.#settings, record.client);
    const model = uncut(record.model, client.policy.models.allow);
    const request = bareRequest(model, record.messageCount);
    this.#now = record.at;
    this.#receipt = undefined;
    const context = await governor.open({
      client,
      user: record.user,
      agent: null,
      names: [record.session, ...record.ancestors],
      // A request that was never read has no model to be judged by.
      model: model === '' && (record.outcome === 'failed' || record.dialect === 'unread') ? undefined : model,
    });
    const recorded = { steps: record.steps, followsPerson: record.refusal !== 'loop' || record.repetition > 0 };
    const refusal = await governor.admit(context, { request, recorded, standIn: () => ANY_NOTE });
    // The recorded agent never got the note, so its session continues as recorded.
    if (refusal && !refusal.standIn) {
      governor.settle(context);
      return this.#intervention(record, seen, refusal);
    }

    // A refusal of the reply saves nothing, because the reply's cost is already paid.
    const calls = record.calls.map(({ name, kind }) => ({
      id: '',
      name: uncut(name, client.policy.tools.allow),
      arguments: '',
      kind: kind === 'unrecorded' || kind === null ? undefined : kind,
      operations: [],
    }));
    const servedModel = record.servedModel === record.model ? model : (record.servedModel ?? undefined);
    const withheld = await governor.judgeReply(context, { servedModel, repetition: record.repetition, calls });
    if (withheld) this.#intervention(record, seen, withheld);
    this.#now += record.durationMs;
    const reply = { id: undefined, text: '', calls: [], usage: record.usage };
    const priceContext = { isFree: false, url: undefined };
    governor.settle(context, { ...record, request, reply, priceContext, refusal: withheld });
    return undefined;
  }

  #intervention({ session, at, steps }: RequestRecord, seen: Seen, { code }: Refusal): Intervention | undefined {
    const receipt = this.#receipt;
    if (!receipt) return seen.interventions.get('stop');
    const effect = receipt.effect === 'stopped' ? 'stopped' : 'refused';
    const known = effect === 'refused' ? seen.interventions.get(code) : undefined;
    if (known) return known;
    const saved = { requests: 0, ...NO_SPEND };
    const intervention: Intervention = {
      session,
      effect,
      code,
      reason: receipt.reason,
      request: seen.requests,
      at,
      saved,
    };
    this.interventions.push(intervention);
    seen.interventions.set(effect === 'stopped' ? 'stop' : code, intervention);
    if (effect === 'stopped' && code === 'loop' && steps[0]) seen.looped.set(steps[0].run, intervention);
    return intervention;
  }
}

/** Completes a name that the ledger truncated, with an ending that the allow list accepts if there is one. */
function uncut(name: string, allowed: readonly string[] | null): string {
  if (!name.endsWith('…') || !allowed) return name;
  const start = name.slice(0, -1);
  for (const glob of allowed) {
    const literal = glob.replaceAll('*', '');
    const whole = [start + literal.slice(start.length), start + literal].find((each) => matchesGlob(glob, each));
    if (whole) return whole;
  }
  return name;
}
