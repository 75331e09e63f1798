import type { RequestFacts, ToolCall, ToolResult } from '../dialects/types.ts';
import { longestCycle, type Step } from '../policy/loop.ts';
import type { LoopLimit } from '../policy/policy.ts';
import { refusalIn } from '../policy/refusal.ts';
import { essenceOfCall, essenceOfResult, isPoll, WAITING_AFTER_MS } from '../policy/step.ts';
import type { StepRecord } from '../store/types.ts';
import { printable } from '../text.ts';
import type { Digest } from './digest.ts';

export type Conversation = Pick<
  RequestFacts,
  'turn' | 'messageCount' | 'offersTools' | 'toolNames' | 'previousReplyId'
>;

/** A call with its text reduced to a digest. */
export interface CallMark {
  readonly id: string;
  readonly name: string;
  readonly digest: string;
  readonly polls: boolean;
}

interface TrailStep extends Step {
  /** Covers the call ids too, so that it tells a step sent again from a step taken again. */
  readonly key: string;
}

/** The steps since one person's message. Side requests and unmarked sub-agents have runs of their own. */
interface Run {
  readonly id: string;
  /** The message count of the request that last added to it. */
  readonly position: number;
  readonly steps: readonly TrailStep[];
}

/** What a session remembers for the loop rule. Plain JSON, stored with the session. */
export interface Trail {
  /** The most recently used first. */
  readonly runs: readonly Run[];
  /** The newest replies that had calls, and when each ended. */
  readonly issued: readonly { readonly calls: readonly CallMark[]; readonly at: number }[];
  /** Marks of the latest messages from a person. */
  readonly prompts: readonly string[];
  /** The tools that were on offer when the session was stopped for a loop; null if none were. */
  readonly loopTools: string | null;
  /** The session's epoch when this was last added to. */
  readonly epoch: number;
}

export const EMPTY_TRAIL: Trail = { runs: [], issued: [], prompts: [], loopTools: null, epoch: 0 };

const RUNS_KEPT = 3;
const REPLIES_KEPT = 4;
const PROMPTS_KEPT = 8;
const CALLS_KEPT = 16;

export function markCalls(calls: readonly ToolCall[], digest: Digest): CallMark[] {
  return calls.map((call) => ({
    id: call.id && digest(call.id),
    name: printable(call.name, 64),
    digest: digest(essenceOfCall(call)),
    polls: isPoll(call),
  }));
}

export function withReply(trail: Trail, calls: readonly CallMark[], at: number): Trail {
  return { ...trail, issued: [{ calls: calls.slice(0, CALLS_KEPT), at }, ...trail.issued.slice(0, REPLIES_KEPT - 1)] };
}

/** Starts every count afresh. Each run keeps its last step, as a wait, so that its history is not counted again. */
export function withCountsReset(trail: Trail): Trail {
  const runs = trail.runs.map((run) => ({ ...run, steps: run.steps.slice(-1).map(asWait) }));
  return { ...trail, runs };
}

/**
 * Adds the steps that this request is the first to carry. Usually that is one, but after a restart, or behind
 * a balancer, the history fills in those that were missed.
 */
export function withSteps(
  trail: Trail,
  request: Conversation,
  { limit, digest, now }: { limit: LoopLimit; digest: Digest; now: number },
): { trail: Trail; added: StepRecord[] } {
  const newest = stepAt(trail, request, 0, digest);
  const isResent = (run: Run): boolean =>
    request.messageCount <= run.position && run.steps.some((step) => step.key === newest?.step.key);
  if (!newest || trail.runs.some(isResent)) return { trail, added: [] };

  const issued = trail.issued.find(({ calls }) => calls[0]?.digest === newest.calls[0]?.digest) ?? trail.issued[0];
  const fresh = [issued && now - issued.at > WAITING_AFTER_MS ? asWait(newest.step) : newest.step];
  let base: Run | undefined;
  for (let age = 2; fresh.length < limit.window; age += 2) {
    const older = stepAt(trail, request, age, digest)?.step;
    if (!older) {
      // With no person's message in sight, the server or the client has dropped the history, and the run goes on.
      if (request.turn(age) === undefined) base = trail.runs[0];
      break;
    }
    base = trail.runs.find((run) => run.steps.some((step) => step.key === older.key));
    if (base) {
      base = { ...base, steps: base.steps.slice(0, base.steps.findLastIndex((step) => step.key === older.key) + 1) };
      break;
    }
    fresh.unshift(older);
    const recurs = fresh.slice(0, -1).some((step) => step.digest === newest.step.digest);
    if (fresh.length > longestCycle(limit) && !recurs) break;
  }

  const id = base?.id ?? digest(`${newest.step.key}${now}`).slice(0, 8);
  const run = { id, position: request.messageCount, steps: [...(base?.steps ?? []), ...fresh].slice(-limit.window) };
  const others = trail.runs.filter((other) => other.id !== id).slice(0, RUNS_KEPT - 1);
  return {
    trail: { ...trail, runs: [run, ...others] },
    added: fresh.map(({ digest, tools, waited }) => ({ digest, tools, waited, run: id })),
  };
}

export function toolsOnOffer(request: Conversation, digest: Digest): string | null {
  return request.offersTools ? digest(request.toolNames().toSorted().join()) : null;
}

/** Notes a request that ends in a person's message. Undefined if that very message has been seen before. */
export function withPrompt(trail: Trail, request: Conversation, text: string, digest: Digest): Trail | undefined {
  const mark = digest(`${request.messageCount}\n${text.slice(-2000)}`);
  if (trail.prompts.includes(mark)) return undefined;
  return { ...trail, prompts: [mark, ...trail.prompts.slice(0, PROMPTS_KEPT - 1)] };
}

/** Tells a person going on with a looping conversation from a title, summary or memory request beside it. */
export function resumesConversation(trail: Trail, request: Conversation, digest: Digest): boolean {
  const tools = toolsOnOffer(request, digest);
  if (trail.loopTools !== null && tools === trail.loopTools) return true;
  if (trail.loopTools !== null && tools === null) return false;
  const before = request.turn(request.turn(1)?.role === 'person' ? 2 : 1);
  return before?.role === 'tool' || (before?.role === 'assistant' && refusalIn(before.text) !== undefined);
}

function stepAt(
  trail: Trail,
  request: Conversation,
  age: number,
  digest: Digest,
): { step: TrailStep; calls: readonly CallMark[] } | undefined {
  const answer = request.turn(age);
  if (answer?.role !== 'tool') return undefined;
  const asking = request.turn(age + 1);
  // Under `previous_response_id` the calls are not sent back, so they are those of the last reply.
  const remembered = age === 0 && request.previousReplyId !== undefined ? trail.issued[0]?.calls : undefined;
  const calls = asking?.role === 'assistant' ? markCalls(asking.calls, digest) : remembered;
  if (!calls?.length) return undefined;

  const resultOf = resultFinder(answer.results, digest);
  const pairs = calls.map((call, index) => call.digest + digest(essenceOfResult(resultOf(call, index))));
  const stepDigest = digest(pairs.sort().join());
  const step = {
    digest: stepDigest,
    key: digest(stepDigest + calls.map((call) => call.id).join() + (request.previousReplyId ?? '')),
    tools: calls.slice(0, CALLS_KEPT).map((call) => call.name),
    waited: calls.some((call) => call.polls),
  };
  return { step, calls };
}

/** Pairs by id where the ids tell the results apart, else by order. */
function resultFinder(results: readonly ToolResult[], digest: Digest): (call: CallMark, index: number) => string {
  if (results.length === 1) return () => results[0]?.text ?? '';
  const byId = new Map(results.map((result) => [digest(result.callId), result]));
  return (call, index) => ((byId.size === results.length && byId.get(call.id)) || results[index])?.text ?? '';
}

function asWait(step: TrailStep): TrailStep {
  return { ...step, waited: true };
}
