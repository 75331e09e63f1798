import type { RequestFacts, Turn } from '../../policy/facts.ts';
import { longestCycle, type Step, stepsRemembered } from '../../policy/loop.ts';
import { CALLS_KEPT, type CallMark, type Digest, digestOfAll, effectiveDigest } from '../../policy/marks.ts';
import { isSummary } from '../../policy/message.ts';
import { WAITING_AFTER_MS } from '../../policy/outcome.ts';
import type { LoopLimit } from '../../policy/policy.ts';
import type { StepRecord } from '../../store/types.ts';
import { type KeyedStep, type Marking, messagesAt, type SeenStep, StepReader } from './steps.ts';
import { Vocabulary } from './vocabulary.ts';

interface ChainedStep extends KeyedStep {
  /** The message count of the request that ended in it, if that request was seen. */
  readonly position?: number;
}

/** The steps since a person last said something new. Side requests and unmarked sub-agents have chains of their own. */
interface StepChain {
  readonly id: string;
  readonly steps: readonly ChainedStep[];
  /** The phrases that its steps have used, as a `Vocabulary` writes them. */
  readonly vocabulary?: string | undefined;
}

/** A reply that had calls. */
interface PendingCalls {
  readonly calls: readonly CallMark[];
  /** When it ended. */
  readonly at: number;
  /** The id of the chain that the reply continues. Unset if it answered a person. */
  readonly run: string | undefined;
}

/** A reply that had no calls. */
interface PlainReply extends Omit<PendingCalls, 'calls'> {
  /** Digests, set where a later request may name the reply instead of sending it back. */
  readonly id?: string | undefined;
  readonly words?: string | undefined;
}

/**
 * What a session remembers for the loop rule. Lists have the newest first. It is stored with the session as JSON, where
 * the fields `run` and `deadEndRun` hold the ids of chains, and have nothing to do with `uhaa run`.
 */
export interface LoopState {
  readonly chains: readonly StepChain[];
  /** One for each chain, so that a busy sub-agent cannot push out the reply whose tool another is waiting for. */
  readonly pendingCalls: readonly PendingCalls[];
  readonly answer?: PlainReply;
  /** Stands for the id of the latest reply in a conversation that the server keeps. */
  readonly latestReply?: string;
  /** Marks of the latest messages from a person. */
  readonly prompts: readonly string[];
  /** The latest messages that followed a step, each with the place where it first came. */
  readonly said: readonly (readonly [message: string, place: string])[];
  /** Empty or refused replies that no request has added to a chain yet. */
  readonly deadEnds: readonly Step[];
  /** The chain that collects the dead ends, until a reply makes progress. */
  readonly deadEndRun?: string | undefined;
  /** The tools that were on offer when the session was stopped for a loop; null if none were. */
  readonly loopTools: string | null;
  /** The messages that were part of that loop. */
  readonly loopMessages: readonly string[];
  /** The number of steps since the model was sent a note about a loop. */
  readonly stepsSinceNote?: number | undefined;
  /** Counts of the blocked calls that the agent continued after: in a row (`running`), and in all. */
  readonly blocks?: { readonly running: number; readonly total: number } | undefined;
  /** The session's epoch when the counts last started afresh. */
  readonly epoch: number;
}

export interface Advance {
  readonly loopState: LoopState;
  /** The chain that the request belongs to, if it ends in a step. */
  readonly chainId: string | undefined;
  readonly added: readonly StepRecord[];
}

export const NO_LOOP_STATE: LoopState = {
  chains: [],
  pendingCalls: [],
  prompts: [],
  said: [],
  deadEnds: [],
  loopTools: null,
  loopMessages: [],
  epoch: 0,
};

const CHAINS_KEPT = 6;
const REPLIES_KEPT = 8;
const MESSAGES_KEPT = 16;
const DEAD_ENDS_KEPT = 64;
const ID_LENGTH = 8;

export function withCalls(loopState: LoopState, { calls, at, run: chainId }: PendingCalls): LoopState {
  const others = loopState.pendingCalls.filter((other) => chainId === undefined || other.run !== chainId);
  const pendingCalls = [{ calls: calls.slice(0, CALLS_KEPT), at, run: chainId }, ...others.slice(0, REPLIES_KEPT - 1)];
  return { ...loopState, pendingCalls, deadEnds: [], deadEndRun: undefined };
}

/** A reply with text resets the count of empty replies, but not that of a withheld call, which may be tried again. */
export function withAnswer(loopState: LoopState, answer: PlainReply): LoopState {
  const latest = loopState.deadEnds[0] ?? loopState.chains.find(({ id }) => id === loopState.deadEndRun)?.steps.at(-1);
  return latest?.form === 'empty'
    ? { ...loopState, answer, deadEnds: [], deadEndRun: undefined }
    : { ...loopState, answer };
}

export function withDeadEnd(loopState: LoopState, step: Step, at: number, chainId: string | undefined): LoopState {
  return {
    ...loopState,
    answer: { at, run: chainId },
    deadEnds: [step, ...loopState.deadEnds.slice(0, DEAD_ENDS_KEPT - 1)],
  };
}

/** Resets every count. Each chain keeps its last step, marked as a wait, so that its history is not counted again. */
export function withCountsReset(loopState: LoopState): LoopState {
  const chains = loopState.chains.map(({ id, steps }) => ({
    id,
    steps: steps.slice(-1).map((step) => ({ ...step, waited: true })),
  }));
  return { ...loopState, chains, deadEnds: [], stepsSinceNote: undefined, blocks: undefined };
}

/**
 * Adds the steps that this request is the first to carry, and the dead ends before it. A message that says something
 * new is not a step: it may be a person's, and what follows it starts a new chain.
 */
export function withSteps(before: LoopState, request: RequestFacts, limit: LoopLimit, marking: Marking): Advance {
  const { digest } = marking;
  // A request after a pause, such as a heartbeat or a person coming back, is not a retry of a dead end.
  const hasWaited = Date.now() - (before.answer?.at ?? Infinity) > WAITING_AFTER_MS;
  const loopState = hasWaited ? { ...before, deadEnds: [], deadEndRun: undefined } : before;
  const { previousReplyId, messageCount } = request;
  const answer = previousReplyId && loopState.answer?.id === digest(previousReplyId) ? loopState.answer : undefined;
  const unsent = { calls: loopState.pendingCalls.map(({ calls }) => calls), words: answer?.words };
  const history = new StepReader(request, unsent, marking);
  const step = history.at(0);

  const place = `${step?.key.slice(0, ID_LENGTH)}${messageCount}`;
  const firstPlace = loopState.said.find(([message]) => message === step?.message)?.[1];
  if (step?.message !== undefined && firstPlace === undefined) {
    const said = [[step.message, place] as const, ...loopState.said.slice(0, MESSAGES_KEPT - 1)];
    return { loopState: { ...loopState, said }, chainId: undefined, added: [] };
  }
  const dead = withDeadEndsInChain(loopState, limit, digest);
  if (!step && dead.added.length === 0) return withCompaction(loopState, request, limit, digest);
  if (!step || firstPlace === place) return { ...dead, chainId: undefined };
  const own = withNewest(dead.loopState, { request, history, step, answer }, limit, digest);
  return { ...own, added: [...dead.added, ...own.added] };
}

/** Adds the steps of a recorded request, which were found when it was live. */
export function withRecordedSteps(loopState: LoopState, added: readonly StepRecord[], limit: LoopLimit): Advance {
  let next = loopState;
  for (const { run: id, ...step } of added) {
    const chain = next.chains.find((each) => each.id === id);
    next = withChain(next, { ...chain, id, steps: [...(chain?.steps ?? []), { ...step, key: '' }] }, limit);
  }
  return { loopState: next, chainId: added.at(-1)?.run, added };
}

function withDeadEndsInChain(loopState: LoopState, limit: LoopLimit, digest: Digest): Advance {
  if (loopState.deadEnds.length === 0) return { loopState, chainId: undefined, added: [] };
  const chainId = loopState.deadEndRun ?? digest(`${Math.random()}`).slice(0, ID_LENGTH);
  const added = loopState.deadEnds.toReversed().map((step) => ({ ...step, run: chainId }));
  return withRecordedSteps({ ...loopState, deadEnds: [], deadEndRun: chainId }, added, limit);
}

/**
 * Counts a request that holds nothing but a summary as a step, if the work before it left no step to go on from.
 * Otherwise an agent that repeats one call after every compaction would start a new chain each time.
 */
function withCompaction(loopState: LoopState, request: RequestFacts, limit: LoopLimit, digest: Digest): Advance {
  const { chains, pendingCalls, answer } = loopState;
  const [[chain], [latest]] = [chains, pendingCalls];
  const { text, end, isCompacted } = messagesAt(request, 0);
  // A message that only has the heading "Summary" may be the next task.
  const isPlainSummary = (turn: Turn | undefined): boolean => turn?.role === 'person' && isSummary(turn.text, false);
  const hasSummary = isCompacted && Array.from({ length: end }, (_, age) => request.turn(age)).some(isPlainSummary);
  const goesOn = chain && chain.id !== answer?.run && chain.id === latest?.run && !chain.steps.at(-1)?.form;
  if (!hasSummary || !latest || goesOn) {
    return { loopState, chainId: undefined, added: [] };
  }
  const step: StepRecord = {
    run: chain?.id ?? digest(`${latest.at}`).slice(0, ID_LENGTH),
    form: 'talk',
    digest: digestOfAll([text, ...latest.calls.map(effectiveDigest)], digest),
    tools: [],
    waited: Date.now() - Math.max(latest.at, answer?.at ?? 0) > WAITING_AFTER_MS,
  };
  return withRecordedSteps(loopState, [step], limit);
}

function withChain(loopState: LoopState, { id, steps, vocabulary }: StepChain, limit: LoopLimit): LoopState {
  const others = loopState.chains.filter((other) => other.id !== id).slice(0, CHAINS_KEPT - 1);
  return { ...loopState, chains: [{ id, steps: steps.slice(-stepsRemembered(limit)), vocabulary }, ...others] };
}

/** A request that ends in a step. */
interface RequestWithStep {
  readonly request: RequestFacts;
  readonly history: StepReader;
  readonly step: SeenStep;
  /** The reply that the request names as its previous reply. */
  readonly answer: PlainReply | undefined;
}

/** Usually one step is new. After a restart, or behind a balancer, the history fills in those that were missed. */
function withNewest(loopState: LoopState, carrying: RequestWithStep, limit: LoopLimit, digest: Digest): Advance {
  const { request, history, step } = carrying;
  const position = request.messageCount;
  const seenIn = chainWith(loopState, step);
  // After a history is compacted, the same positions occur again.
  const isResent = seenIn?.steps.some(
    (seen) =>
      seen.key === step.key &&
      seen.position === position &&
      (seen === seenIn.steps.at(-1) || !history.opensWithSummary),
  );
  if (isResent) return { loopState, chainId: seenIn?.id, added: [] };

  const now = Date.now();
  const tookMs = now - (replyBefore(loopState, step)?.at ?? now);
  const { base, missed } = stepsBefore(loopState, carrying, limit);
  const kept = base ? confirmed(base.steps, history, missed.length + 1) : [];
  const goesOn = base !== undefined && kept.length === base.steps.length;
  const vocabulary = new Vocabulary(goesOn ? base.vocabulary : undefined, digest);
  const taken = [...missed, step].map((seen): ChainedStep => {
    const { phrases, waitsAfterMs, ...marked } = seen.inFull();
    const judged = { ...marked, familiar: vocabulary.learn(phrases) };
    return seen === step ? { ...judged, position, waited: marked.waited || tookMs > waitsAfterMs } : judged;
  });
  const steps = [...kept, ...taken];

  const chainId = goesOn ? base.id : digest(`${step.key}${position}${now}`).slice(0, ID_LENGTH);
  const added = (goesOn ? taken : steps).map(({ key, message, position, ...rest }) => ({ run: chainId, ...rest }));
  const chain = { id: chainId, steps, vocabulary: vocabulary.toString() };
  return { loopState: withChain(loopState, chain, limit), chainId, added };
}

/** Walks back from the newest step to one that a chain already has. Returns that chain, cut after that step. */
function stepsBefore(
  loopState: LoopState,
  carrying: RequestWithStep,
  limit: LoopLimit,
): { base?: StepChain; missed: SeenStep[] } {
  const { history, step } = carrying;
  const missed: SeenStep[] = [];
  let recurs = false;
  for (let age = 1; age < limit.window && (recurs || age <= longestCycle(limit)); age++) {
    const older = history.at(age);
    if (!older) return { base: chainBeyond(loopState, carrying, age), missed };
    const chain = chainWith(loopState, older);
    if (chain) {
      const end = chain.steps.findLastIndex(({ key }) => key === older.key) + 1;
      return { base: { ...chain, steps: chain.steps.slice(0, end) }, missed };
    }
    if (older.message !== undefined) break;
    missed.unshift(older);
    recurs ||= older.digest === step.digest;
  }
  return { missed };
}

/** Finds the chain that came before a history of `count` steps, where the client or the server has dropped the rest. */
function chainBeyond(loopState: LoopState, carrying: RequestWithStep, count: number): StepChain | undefined {
  const { request, history, step, answer } = carrying;
  const reply = count === 1 ? (replyAnswered(loopState, step) ?? answer) : undefined;
  if (reply?.run !== undefined) return loopState.chains.find(({ id }) => id === reply.run);
  // If the server keeps the history, it keeps a person's messages too, so a short history is no sign of truncation.
  const isCut = history.isCut && (request.previousReplyId === undefined || (!reply && step.calls.length > 0));
  const chain = isCut ? loopState.chains.find(({ id }) => id !== loopState.deadEndRun) : undefined;
  // After a chain has ended in an answer, what looks like a summary is the next task.
  return chain?.id === loopState.answer?.run && history.opensWithSummary ? undefined : chain;
}

/**
 * Returns the steps of a chain that the request's history confirms, from `age` back. Where call ids are reused or
 * absent, equal keys may come from another conversation in the session: five sub-agents that each run `ls` once look
 * like one that ran it five times. So a recurring step counts only with the earlier steps that its history shows or
 * summarises.
 */
function confirmed(steps: readonly ChainedStep[], history: StepReader, age: number): readonly ChainedStep[] {
  if (!steps.some(({ key }) => key === history.at(0)?.key) || history.opensWithSummary) return steps;
  const differs = steps.findLastIndex(({ key }, index) => key !== history.at(age + steps.length - 1 - index)?.key);
  return steps.slice(differs + 1);
}

/** The likeliest reply to have begun this step. */
function replyBefore(loopState: LoopState, step: SeenStep): PendingCalls | PlainReply | undefined {
  const { pendingCalls, answer } = loopState;
  const [call] = step.calls;
  if (!call) return answer;
  return (
    replyAnswered(loopState, step) ??
    pendingCalls.find(({ calls }) => calls[0]?.digest === call.digest) ??
    pendingCalls[0]
  );
}

function replyAnswered({ pendingCalls }: LoopState, { calls: [call] }: SeenStep): PendingCalls | undefined {
  if (!call?.id) return undefined;
  return pendingCalls.find(({ calls }) => calls.some(({ id, digest }) => id === call.id && digest === call.digest));
}

function chainWith({ chains }: LoopState, { key, message }: SeenStep): StepChain | undefined {
  const isSame = (step: KeyedStep): boolean => step.key === key && (message === undefined || step.message === message);
  return chains.find(({ steps }) => steps.some(isSame));
}
