import type { Finding, Refusal, StandInWriter } from '../../policy/decision.ts';
import { bareRequest, type RequestFacts, type Turn } from '../../policy/facts.ts';
import { checkLoop, type Step, stepsRemembered } from '../../policy/loop.ts';
import {
  CALLS_COMPARED,
  CALLS_KEPT,
  type CallMark,
  type Digest,
  digestOfAll,
  effectiveDigest,
  namesIn,
} from '../../policy/marks.ts';
import { noteOnLoop } from '../../policy/notes.ts';
import { sketchOf } from '../../policy/outcome.ts';
import { PRESETS } from '../../policy/presets.ts';
import { refusalFor, refusalIn } from '../../policy/refusal.ts';
import { LOOP_STOP_THAT_HOLDS } from '../../policy/rules/loop.ts';
import { essenceOfCall } from '../../policy/step.ts';
import type { StepRecord } from '../../store/types.ts';
import type { Decider } from '../decider.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Session } from '../sessions/session.ts';
import type { Settlement } from '../settlement.ts';
import {
  type LoopState,
  NO_LOOP_STATE,
  withAnswer,
  withCalls,
  withDeadEnd,
  withRecordedSteps,
  withSteps,
} from './loop-state.ts';
import { digestOfMessage, digestOfWords, messagesAt } from './steps.ts';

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

  onUserMessage(context: SessionContext, given: RequestFacts | RecordedHistory): void {
    const { session } = context;
    const history = historyIn(session, given);
    const isPersons = 'steps' in history ? history.followsPerson : this.#isNewPrompt(session, history);
    const canLift = session.stop?.code === 'loop' && session.loopStops < LOOP_STOP_THAT_HOLDS && !session.isRun;
    if (!isPersons || !canLift) return;
    if (!('steps' in history) && !this.#resumesConversation(history, session.loopState)) return;
    session.stop = null;
    session.loopState = {
      ...session.loopState,
      chains: [],
      said: [],
      deadEnds: [],
      deadEndRun: undefined,
      stepsSinceNote: undefined,
    };
    const reason = 'a person sent a new message, so the loop count was reset';
    this.#decider.record(context, { rule: 'loop', effect: 'lifted', reason, evidence: {}, by: 'person' });
  }

  /** Steps are recorded with the rule off too, so that `uhaa replay` can try it on them. */
  noteSteps(context: SessionContext, given: RequestFacts | RecordedHistory): void {
    const { session, client } = context;
    const history = historyIn(session, given);
    const { loop } = client.policy;
    const limit = loop ?? PRESETS.default.loop;
    const { loopState, chainId, added } =
      'steps' in history
        ? withRecordedSteps(session.loopState, history.steps, limit)
        : withSteps(session.loopState, history, limit, {
            digest: this.#digest,
            parse: (call) => context.parse(call),
          });
    const sinceNote = loopState.stepsSinceNote;
    session.loopState =
      sinceNote === undefined ? loopState : { ...loopState, stepsSinceNote: sinceNote + added.length };
    context.chainId = chainId;
    context.steps = added;
    if (!loop || 'steps' in history || !this.chainsOf(context).some((steps) => checkLoop(loop, steps))) return;
    const recent = loopState.chains.find(({ id }) => id === chainId)?.steps.slice(-loop.window) ?? [];
    const messages = recent.flatMap(({ message }) => message ?? []);
    const loopMessages = [...new Set(messages.filter((message, index) => messages.indexOf(message) < index))];
    session.loopState = { ...session.loopState, loopTools: this.#toolsOnOffer(history), loopMessages };
  }

  /** Answers a loop with a note in place of the stop, unless the model was sent such a note recently. */
  steer(context: SessionContext, finding: Finding, write: StandInWriter): Refusal | undefined {
    const { session, client } = context;
    const { loop, onBlock } = client.policy;
    // An agent that polls is doing what it was asked to, only too often. So it is told to wait under any setting.
    const getsNote = onBlock !== 'end' || finding.evidence.kind === 'polling';
    if (!loop || !getsNote || (session.loopState.stepsSinceNote ?? Infinity) <= stepsRemembered(loop)) return undefined;
    const standIn = this.#decider.standIn(context, write, noteOnLoop(finding));
    if (!standIn) return undefined;
    session.loopState = { ...session.loopState, stepsSinceNote: 0 };
    const reason = `${finding.reason}, so the model was sent a note`;
    this.#decider.record(context, {
      rule: 'loop',
      effect: 'replaced',
      reason,
      evidence: finding.evidence,
      by: 'policy',
    });
    return { ...refusalFor(finding, session), standIn };
  }

  noteReply(context: SessionContext, settlement: Settlement): void {
    const { session, chainId } = context;
    const { request, reply, refusal } = settlement;
    const at = Date.now();
    const digest = this.#digest;
    const latestReply = reply && request.conversationId && digest(`${session.loopState.latestReply}${reply.id}`);
    if (latestReply) session.loopState = { ...session.loopState, latestReply };
    const { loopState } = session;
    const calls = (reply?.calls ?? []).slice(0, CALLS_COMPARED).map((call, index, { length }) => {
      const mark = context.parse(call).mark(reply?.calls.length ?? 0, digest);
      // Only a reply with an id can be named by the next request, and not sent back.
      const mayBeUnsent = reply?.id !== undefined && index < CALLS_KEPT;
      return mayBeUnsent ? { ...mark, sketch: sketchOf(essenceOfCall(call, length), digest) } : mark;
    });
    const deadEnd = this.#deadEnd(settlement, calls);
    if (deadEnd) session.loopState = withDeadEnd(loopState, deadEnd, at, chainId);
    else if (calls.length > 0 && !refusal) session.loopState = withCalls(loopState, { calls, at, run: chainId });
    else if (reply && loopState !== NO_LOOP_STATE) {
      const replyId = latestReply || reply.id;
      const id = replyId && digest(replyId);
      const words = id && digestOfWords(reply.text, request.turn(0), digest);
      session.loopState = withAnswer(loopState, { at, run: chainId, id, words });
    }
  }

  /** The chains that this request's own steps have added to. */
  chainsOf({ session, steps }: SessionContext): (readonly Step[])[] {
    return session.loopState.chains
      .filter(({ id }) => steps.some((step) => step.run === id))
      .map((chain) => chain.steps);
  }

  /** Returns a step for an empty or refused reply, which leaves no step in the client's own history. */
  #deadEnd(settlement: Settlement, calls: readonly CallMark[]): Step | undefined {
    const { request, refusal } = settlement;
    const isRefused = calls.length > 0 && refusal?.code === 'guard_block';
    if (!isRefused && !isEmpty(settlement)) return undefined;
    const digests = isRefused ? calls.map(effectiveDigest) : [askedIn(request.turn(0))];
    const tools = namesIn(calls);
    return { form: isRefused ? 'refused' : 'empty', digest: digestOfAll(digests, this.#digest), tools, waited: false };
  }

  /** Whether the request ends in a person's message that has not been seen before. It also remembers that message. */
  #isNewPrompt(session: Session, request: RequestFacts): boolean {
    const { prompts, chains } = session.loopState;
    const mark = request.offersTools || chains.length > 0 ? this.#markOfPrompt(request, session.loopStops) : undefined;
    if (mark === undefined || prompts.includes(mark)) return false;
    session.loopState = { ...session.loopState, prompts: [mark, ...prompts.slice(0, PROMPTS_KEPT - 1)] };
    return true;
  }

  /** Equal for a message that is sent again, but not for the same words said later. Undefined if it is no person's. */
  #markOfPrompt(request: RequestFacts, loopStops: number): string | undefined {
    const { text, end } = messagesAt(request, 0);
    if (text === '') return undefined;
    const before = Array.from({ length: TURNS_TO_LAST_CALL }, (_, index) => request.turn(end + index));
    const lastCall = before.flatMap((each) => (each?.role === 'assistant' ? each.calls : []))[0];
    // A client that sends only its last few messages gives "go on" the same place each time. What came before tells
    // them apart: the id of the last call, or after a refusal, which stop it was.
    const moment = lastCall?.id ?? (isRefusal(before[0]) ? loopStops : '');
    const place = [request.messageCount, request.previousReplyId, moment];
    return this.#digest(`${place.join()}\n${text.slice(-PROMPT_COMPARED)}`);
  }

  /**
   * Tells a person going on with a looping conversation from a title, summary or memory request beside it, and from
   * the message that kept the loop going.
   */
  #resumesConversation(request: RequestFacts, { loopTools, loopMessages }: LoopState): boolean {
    const { text, end } = messagesAt(request, 0);
    if (loopMessages.includes(digestOfMessage(text, this.#digest) ?? '')) return false;
    const tools = this.#toolsOnOffer(request);
    if (loopTools !== null && (tools === loopTools || tools === null)) return tools !== null;
    const before = request.turn(end);
    if (before === undefined) return request.previousReplyId !== undefined;
    return before.role === 'tool' || isRefusal(before);
  }

  #toolsOnOffer(request: RequestFacts): string | null {
    return request.offersTools ? this.#digest(request.toolNames().toSorted().join()) : null;
  }
}

/** For a conversation that the server keeps, treats the request as if it named the session's latest reply. */
function historyIn({ loopState }: Session, given: RequestFacts | RecordedHistory): RequestFacts | RecordedHistory {
  if ('steps' in given || given.conversationId === undefined) return given;
  return {
    ...bareRequest(given.model, given.messageCount),
    previousReplyId: loopState.latestReply,
    offersTools: given.offersTools,
    turn: (age) => given.turn(age),
    opening: () => given.opening(),
    toolNames: () => given.toolNames(),
  };
}

function isRefusal(turn: Turn | undefined): boolean {
  return turn?.role === 'assistant' && refusalIn(turn.text) !== undefined;
}

/**
 * Whether the reply is empty, or only repeats the end of the history. One cut short by the request's own limit does not
 * count.
 */
function isEmpty({ request, reply, outcome }: Settlement): boolean {
  if (!reply || outcome !== 'completed' || reply.calls.length > 0 || reply.hasMedia) return false;
  const newest = request.turn(0);
  if (!newest || !request.generates || reply.usage.output >= (request.outputLimit ?? Infinity)) return false;
  return reply.text.trim() === '' || (newest.role === 'assistant' && newest.text.endsWith(reply.text));
}

function askedIn(turn: Turn | undefined): string {
  if (turn?.role === 'tool') return turn.results.map(({ callId, text }) => callId + text).join();
  return turn?.role === 'person' ? turn.text + (turn.media ?? '') : '';
}
