import type { RequestFacts } from '../../policy/facts.ts';
import { longestCycle } from '../../policy/loop.ts';
import type { LoopLimit } from '../../policy/policy.ts';
import { WAITING_AFTER_MS } from '../../policy/step.ts';
import type { StepRecord } from '../../store/types.ts';
import type { Digest } from '../sessions/digest.ts';
import { CALLS_KEPT, type CallMark, type KeyedStep, StepReader } from './steps.ts';

interface ChainedStep extends KeyedStep {
  /** The message count of the request that ended in it, if that request was seen. */
  readonly position?: number;
}

/** The steps since one person's message. Side requests and unmarked sub-agents have runs of their own. */
interface StepChain {
  readonly id: string;
  readonly steps: readonly ChainedStep[];
}

/** A reply that had calls. */
interface PendingCalls {
  readonly calls: readonly CallMark[];
  /** When it ended. */
  readonly at: number;
  /** The run that it goes on with. Unset if it answered a person. */
  readonly run: string | undefined;
}

/** What a session remembers for the loop rule. Plain JSON, stored with the session. Lists have the newest first. */
export interface LoopState {
  readonly runs: readonly StepChain[];
  /** One for each run, so that a busy sub-agent cannot push out the reply whose tool another is waiting for. */
  readonly issued: readonly PendingCalls[];
  /** Marks of the latest messages from a person. */
  readonly prompts: readonly string[];
  /** The tools that were on offer when the session was stopped for a loop; null if none were. */
  readonly loopTools: string | null;
  /** The session's epoch when the counts last started afresh. */
  readonly epoch: number;
}

export interface Advance {
  readonly trail: LoopState;
  /** The run that the request belongs to, if it ends in a step. */
  readonly run: string | undefined;
  readonly added: readonly StepRecord[];
}

export const NO_LOOP_STATE: LoopState = { runs: [], issued: [], prompts: [], loopTools: null, epoch: 0 };

const RUNS_KEPT = 6;
const REPLIES_KEPT = 8;

export function withReply(trail: LoopState, { calls, at, run }: PendingCalls): LoopState {
  const others = trail.issued.filter((other) => run === undefined || other.run !== run);
  return { ...trail, issued: [{ calls: calls.slice(0, CALLS_KEPT), at, run }, ...others.slice(0, REPLIES_KEPT - 1)] };
}

/** Starts every count afresh. Each run keeps its last step, as a wait, so that its history is not counted again. */
export function withCountsReset(trail: LoopState): LoopState {
  const runs = trail.runs.map(({ id, steps }) => ({
    id,
    steps: steps.slice(-1).map((step) => ({ ...step, waited: true })),
  }));
  return { ...trail, runs };
}

/**
 * Adds the steps that this request is the first to carry. Usually that is one, but after a restart, or behind
 * a balancer, the history fills in those that were missed.
 */
export function withSteps(trail: LoopState, request: RequestFacts, limit: LoopLimit, digest: Digest): Advance {
  const issuedCalls = trail.issued.map(({ calls }) => calls);
  const history = new StepReader(request, issuedCalls, digest);
  const step = history.at(0);
  if (!step) return { trail, run: undefined, added: [] };
  const position = request.messageCount;
  const seenIn = runWith(trail, step.key);
  const isResent = seenIn?.steps.some((seen) => seen.key === step.key && seen.position === position);
  if (isResent) return { trail, run: seenIn?.id, added: [] };

  const now = Date.now();
  const newest = { ...step, position, waited: step.waited || timeInTool(trail, history, now) > WAITING_AFTER_MS };
  const { base, missed } = stepsBefore(trail, history, limit);
  const kept = base ? confirmed(base.steps, history, missed.length + 1) : [];
  const steps = [...kept, ...missed, newest];

  const goesOn = base !== undefined && kept.length === base.steps.length;
  const id = goesOn ? base.id : digest(`${step.key}${position}${now}`).slice(0, 8);
  const others = trail.runs.filter((other) => other.id !== id).slice(0, RUNS_KEPT - 1);
  return {
    trail: { ...trail, runs: [{ id, steps: steps.slice(-limit.window) }, ...others] },
    run: id,
    added: steps
      .slice(goesOn ? kept.length : 0)
      .map(({ digest, tools, waited }) => ({ digest, tools, waited, run: id })),
  };
}

/** The same for a recorded request, whose steps were found when it was live. */
export function withRecordedSteps(trail: LoopState, added: readonly StepRecord[], limit: LoopLimit): Advance {
  const id = added[0]?.run;
  if (id === undefined) return { trail, run: undefined, added };
  const before = trail.runs.find((run) => run.id === id)?.steps ?? [];
  const steps = [...before, ...added.map((step) => ({ ...step, key: '' }))].slice(-limit.window);
  const others = trail.runs.filter((other) => other.id !== id).slice(0, RUNS_KEPT - 1);
  return { trail: { ...trail, runs: [{ id, steps }, ...others] }, run: id, added };
}

/** Walks back from the newest step to one that a run knows, and gives that run as it was then. */
function stepsBefore(
  trail: LoopState,
  history: StepReader,
  limit: LoopLimit,
): { base?: StepChain; missed: KeyedStep[] } {
  const missed: KeyedStep[] = [];
  let recurs = false;
  for (let age = 1; age < limit.window && (recurs || age <= longestCycle(limit)); age++) {
    const older = history.at(age);
    if (!older) return { base: runBeyond(trail, history, age), missed };
    const run = runWith(trail, older.key);
    if (run) {
      const end = run.steps.findLastIndex(({ key }) => key === older.key) + 1;
      return { base: { id: run.id, steps: run.steps.slice(0, end) }, missed };
    }
    missed.unshift(older);
    recurs ||= older.digest === history.at(0)?.digest;
  }
  return { missed };
}

/** The run that came before a history of this many steps, where the client or the server has dropped the rest. */
function runBeyond(trail: LoopState, history: StepReader, count: number): StepChain | undefined {
  const issued = count === 1 ? replyAnswered(trail, history) : undefined;
  if (issued) return trail.runs.find(({ id }) => id === issued.run);
  return history.isCutAfter(count) ? trail.runs[0] : undefined;
}

/**
 * Where call ids are reused or absent, equal keys may come from another conversation in the session: five sub-agents
 * that each run `ls` once look like one that ran it five times. So a step that comes again counts only with those
 * before it that the history itself shows, from this age back.
 */
function confirmed(steps: readonly ChainedStep[], history: StepReader, age: number): readonly ChainedStep[] {
  if (!steps.some(({ key }) => key === history.at(0)?.key)) return steps;
  const differs = steps.findLastIndex(({ key }, index) => key !== history.at(age + steps.length - 1 - index)?.key);
  return steps.slice(differs + 1);
}

function timeInTool(trail: LoopState, history: StepReader, now: number): number {
  const { issued } = trail;
  const likeliest =
    replyAnswered(trail, history) ??
    issued.find(({ calls }) => calls[0]?.digest === history.calls[0]?.digest) ??
    issued[0];
  return likeliest ? now - likeliest.at : 0;
}

function replyAnswered({ issued }: LoopState, { calls: [call] }: StepReader): PendingCalls | undefined {
  if (!call?.id) return undefined;
  return issued.find(({ calls }) => calls.some(({ id, digest }) => id === call.id && digest === call.digest));
}

function runWith({ runs }: LoopState, key: string): StepChain | undefined {
  return runs.find(({ steps }) => steps.some((step) => step.key === key));
}
