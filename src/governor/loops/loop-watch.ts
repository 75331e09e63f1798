import type { RequestFacts, Turn } from '../../policy/facts.ts';
import { checkLoop, type Step } from '../../policy/loop.ts';
import { PRESETS } from '../../policy/presets.ts';
import { refusalIn } from '../../policy/refusal.ts';
import { LOOP_STOP_THAT_HOLDS } from '../../policy/rules/loop.ts';
import type { StepRecord } from '../../store/types.ts';
import type { Decider } from '../decider.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Digest } from '../sessions/digest.ts';
import type { Session } from '../sessions/session.ts';
import { withRecordedSteps, withReply, withSteps } from './loop-state.ts';
import type { CallMark } from './steps.ts';

/** What the ledger knows of a request's history. */
export interface RecordedHistory {
  readonly steps: readonly StepRecord[];
  readonly followsPerson: boolean;
}

const PROMPTS_KEPT = 8;
const PROMPT_COMPARED = 2000;
/** Far enough back to pass a refusal and the results before it. */
const TURNS_TO_LAST_CALL = 3;

/** Keeps each session's steps for the loop rule, and lifts a loop stop at a person's next message. */
export class LoopWatch {
  readonly #decider: Decider;
  readonly #digest: Digest;

  constructor(decider: Decider, digest: Digest) {
    this.#decider = decider;
    this.#digest = digest;
  }

  onUserMessage(context: SessionContext, history: RequestFacts | RecordedHistory): void {
    const { session } = context;
    const isPersons = 'steps' in history ? history.followsPerson : this.#isNewPrompt(session, history);
    if (!isPersons || session.stop?.code !== 'loop' || session.loopStops >= LOOP_STOP_THAT_HOLDS || session.isRun)
      return;
    if (!('steps' in history) && !this.#resumesConversation(history, session.trail.loopTools)) return;
    session.stop = null;
    session.trail = { ...session.trail, runs: [] };
    const reason = "a person's message started the count afresh";
    this.#decider.record(context, { rule: 'loop', effect: 'lifted', reason, evidence: {}, by: 'person' });
  }

  /** Steps are recorded with the rule off too, so that `uhaa replay` can try it on them. */
  noteSteps(context: SessionContext, history: RequestFacts | RecordedHistory): void {
    const { session, client } = context;
    const { loop } = client.policy;
    const limit = loop ?? PRESETS.default.loop;
    const { trail, run, added } =
      'steps' in history
        ? withRecordedSteps(session.trail, history.steps, limit)
        : withSteps(session.trail, history, limit, this.#digest);
    session.trail = trail;
    context.run = run;
    context.steps = added;
    if (loop && !('steps' in history) && checkLoop(loop, this.stepsOf(context))) {
      session.trail = { ...trail, loopTools: this.#toolsOnOffer(history) };
    }
  }

  noteCalls({ session, run }: SessionContext, calls: readonly CallMark[]): void {
    session.trail = withReply(session.trail, { calls, at: Date.now(), run });
  }

  /** The chain that this request's own steps have added to. */
  stepsOf({ session, run, steps }: SessionContext): readonly Step[] {
    return (steps.length > 0 && session.trail.runs.find(({ id }) => id === run)?.steps) || [];
  }

  /** Remembers the prompt too. */
  #isNewPrompt(session: Session, request: RequestFacts): boolean {
    const { prompts, runs } = session.trail;
    const mark = request.offersTools || runs.length > 0 ? this.#markOfPrompt(request, session.loopStops) : undefined;
    if (mark === undefined || prompts.includes(mark)) return false;
    session.trail = { ...session.trail, prompts: [mark, ...prompts.slice(0, PROMPTS_KEPT - 1)] };
    return true;
  }

  /** Equal for a message that is sent again, but not for the same words said later. Undefined if it is no person's. */
  #markOfPrompt(request: RequestFacts, loopStops: number): string | undefined {
    const turn = request.turn(0);
    if (turn?.role !== 'person') return undefined;
    const before = Array.from({ length: TURNS_TO_LAST_CALL }, (_, index) => request.turn(index + 1));
    const lastCall = before.flatMap((each) => (each?.role === 'assistant' ? each.calls : []))[0];
    // A client that sends only its last few messages gives "go on" the same place each time. What came before tells
    // them apart: the id of the last call, or after a refusal, which stop it was.
    const moment = lastCall?.id ?? (isRefusal(before[0]) ? loopStops : '');
    const place = [request.messageCount, request.previousReplyId, moment];
    return this.#digest(`${place.join()}\n${turn.text.slice(-PROMPT_COMPARED)}`);
  }

  /** Tells a person going on with a looping conversation from a title, summary or memory request beside it. */
  #resumesConversation(request: RequestFacts, loopTools: string | null): boolean {
    const tools = this.#toolsOnOffer(request);
    if (loopTools !== null && (tools === loopTools || tools === null)) return tools !== null;
    const before = request.turn(request.turn(1)?.role === 'person' ? 2 : 1);
    if (before === undefined) return request.previousReplyId !== undefined;
    return before.role === 'tool' || isRefusal(before);
  }

  #toolsOnOffer(request: RequestFacts): string | null {
    return request.offersTools ? this.#digest(request.toolNames().toSorted().join()) : null;
  }
}

function isRefusal(turn: Turn | undefined): boolean {
  return turn?.role === 'assistant' && refusalIn(turn.text) !== undefined;
}
