import type { Client } from '../../config/settings.ts';
import type { Masking } from '../../credentials/masks.ts';
import type { Action, Toolbox } from '../../guard/actions/types.ts';
import type { Decision, Refusal, RefusalCode } from '../../policy/decision.ts';
import type { ToolCall, User } from '../../policy/facts.ts';
import { ParsedCall } from '../../policy/parsed-call.ts';
import type { Grant, StepRecord } from '../../store/types.ts';
import type { Subject } from '../../unitares/types.ts';
import type { Lineage, Reserved, Session } from './session.ts';

/** One request, or one event of a host's, in its session. The mode and the policy are those in force when it began. */
export class SessionContext {
  readonly session: Session;
  readonly lineage: Lineage;
  readonly client: Client;
  user: User | undefined;
  enforcing: boolean;
  /** The model asked for. Undefined where that is not known, as opposed to a request that names none. */
  model: string | undefined;
  /** The first name in the reply that is not the model asked for, or failing that the last. */
  servedModel: string | undefined;
  /** The longest repetition in the reply's stream, in characters. */
  repetition = 0;
  /** The id of the chain that the request belongs to, and the steps that it was the first to carry. */
  chainId: string | undefined;
  steps: readonly StepRecord[] = [];
  reserved: Reserved | undefined;
  /** The client's dollar budget is spent, and the request was admitted only because its model is free. */
  mustBeFree = false;
  /** The request's decisions, kept for its span when tracing is on. */
  readonly decisions: Decision[] = [];
  /** The request went through without a check that it should have had. */
  ungoverned = false;
  /** The reply is held for a person's approval. */
  isWaiting = false;
  /** The refusal that aborted the request, if a kill or a stop did. */
  refusal: Refusal | undefined;
  /** Set if the policy masks credentials and the request came through the proxy. A host's requests cannot be masked. */
  masking: Masking | undefined;
  /** Another uhaa-proxy has put placeholders in the request. That one will restore them, or withhold the call. */
  wasMaskedBefore = false;
  /** Looks a tool up among those that the request offers. */
  offered: Toolbox['offered'];
  readonly #aborter = new AbortController();
  readonly #parsed = new Map<ToolCall, ParsedCall>();

  constructor(lineage: Lineage, client: Client, enforcing: boolean) {
    this.session = lineage[0];
    this.lineage = lineage;
    this.client = client;
    this.enforcing = enforcing;
  }

  /** Aborts when the session is killed or the client hangs up, whichever comes first. */
  get signal(): AbortSignal {
    return this.#aborter.signal;
  }

  /** Aborts the request. Pass no refusal if the client has hung up. */
  abort(refusal?: Refusal): void {
    if (this.signal.aborted) return;
    this.refusal = refusal;
    this.#aborter.abort(refusal ?? 'the client hung up');
  }

  /** Calls the listener at once if the signal has aborted already. */
  onAbort(listener: (refusal: Refusal | undefined) => void): void {
    if (this.signal.aborted) listener(this.refusal);
    else this.signal.addEventListener('abort', () => listener(this.refusal));
  }

  /** The session as UNITARES knows it. Undefined for an inferred session, which uses the process's identity. */
  get subject(): Subject | undefined {
    const { id, name, parent } = this.session.identity;
    return name === null ? undefined : { id, parent, ancestors: this.lineage.slice(1).map((each) => each.id) };
  }

  /** Reads a call once, however many rules ask. */
  parse(call: ToolCall | Action): ParsedCall {
    const toolbox = { toolMap: this.client.policy.toolMap, offered: this.offered };
    const parsed = this.#parsed.get(call) ?? new ParsedCall(call, toolbox);
    this.#parsed.set(call, parsed);
    return parsed;
  }

  actionsIn(calls: readonly ToolCall[]): readonly Action[] {
    return calls.flatMap((call) => this.parse(call).actions);
  }

  /** Replaces the request's credentials in a text that will be stored or shown to an operator. */
  conceal(text: string): string {
    return this.masking?.masks.withoutKnown(text) ?? text;
  }

  /** Waits for a person without counting that time as the agent's active time. */
  async whileWaiting<Result>(wait: () => Promise<Result>): Promise<Result> {
    const turn = (isWaiting: boolean): void => {
      for (const session of this.lineage) session.touch(Date.now());
      this.isWaiting = isWaiting;
    };
    turn(true);
    return wait().finally(() => turn(false));
  }

  /** A grant covers the session that it names and every session below it. Guard grants are checked separately, for each call. */
  isGranted(code: RefusalCode): boolean {
    const covers = ({ expiresAt, symptoms }: Grant): boolean =>
      expiresAt > Date.now() && symptoms.some((symptom) => symptom === code);
    return code !== 'guard_block' && this.lineage.some(({ grants }) => grants.some(covers));
  }
}
