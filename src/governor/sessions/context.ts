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
  /** The most that its stream has repeated itself. */
  repetition = 0;
  /** The chain of steps that the request belongs to, and those that it was the first to carry. */
  run: string | undefined;
  steps: readonly StepRecord[] = [];
  reserved: Reserved | undefined;
  /** Its client's dollars are spent, and it goes on because its model costs nothing. */
  mustBeFree = false;
  /** For its span, where there is tracing. */
  readonly decisions: Decision[] = [];
  /** It went through without a check that it should have had. */
  ungoverned = false;
  /** Its reply is held for a person. */
  isWaiting = false;
  /** What it was aborted with, if that was a kill or a stop. */
  refusal: Refusal | undefined;
  /** Set where the policy masks credentials and the request came on the wire, where that can be done. */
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

  /** With no refusal, it is the client that has hung up. */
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

  /** The session as UNITARES knows it. An inferred one has the process's identity. */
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

  /** The text without the request's credentials, for where it is stored or shown to an operator. */
  conceal(text: string): string {
    return this.masking?.masks.withoutKnown(text) ?? text;
  }

  /** The time that a person takes is not the agent's. */
  async whileWaiting<Result>(wait: () => Promise<Result>): Promise<Result> {
    const turn = (isWaiting: boolean): void => {
      for (const session of this.lineage) session.touch(Date.now());
      this.isWaiting = isWaiting;
    };
    turn(true);
    return wait().finally(() => turn(false));
  }

  /** A grant covers the session that it names and every session below it. The guard's are weighed call by call. */
  isGranted(code: RefusalCode): boolean {
    const covers = ({ expiresAt, symptoms }: Grant): boolean =>
      expiresAt > Date.now() && symptoms.some((symptom) => symptom === code);
    return code !== 'guard_block' && this.lineage.some(({ grants }) => grants.some(covers));
  }
}
