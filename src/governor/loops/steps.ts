import { recordedName } from '../../base/text.ts';
import type { RequestFacts, ToolCall, ToolResult } from '../../policy/facts.ts';
import type { Step } from '../../policy/loop.ts';
import { essenceOfCall, essenceOfResult, isPoll } from '../../policy/step.ts';
import type { Digest } from '../sessions/digest.ts';

/** A call with its text reduced to a digest. */
export interface CallMark {
  /** Empty where the wire has none. */
  readonly id: string;
  readonly name: string;
  readonly digest: string;
  readonly polls: boolean;
}

export interface KeyedStep extends Step {
  /** Covers the call ids too, so where those are unique it tells a step sent again from a step taken again. */
  readonly key: string;
}

export const CALLS_KEPT = 16;
/** Of one step. A request can claim a hundred thousand, and each costs several digests. */
const CALLS_COMPARED = 256;

export function markCalls(calls: readonly ToolCall[], digest: Digest): CallMark[] {
  return calls.slice(0, CALLS_COMPARED).map((call) => ({
    id: call.id && digest(call.id),
    name: recordedName(call.name),
    digest: digest(essenceOfCall(call, calls.length)),
    polls: isPoll(call),
  }));
}

/** The unbroken steps that a request's history ends in, the newest first. Each is read once, when it is asked for. */
export class StepReader {
  /** Those of the newest step. */
  readonly calls: readonly CallMark[];
  readonly #request: RequestFacts;
  readonly #digest: Digest;
  readonly #steps: (KeyedStep | undefined)[];

  /** Under `previous_response_id` the calls are not sent back, so they are taken from the replies `issued` lately. */
  constructor(request: RequestFacts, issued: readonly (readonly CallMark[])[], digest: Digest) {
    this.#request = request;
    this.#digest = digest;
    this.calls = this.#callsAt(0) ?? this.#callsAnswered(issued);
    this.#steps = [this.#read(0, this.calls)];
  }

  at(age: number): KeyedStep | undefined {
    for (let next = this.#steps.length; next <= age && this.#steps.at(-1); next++) {
      this.#steps.push(this.#read(next, this.#callsAt(next) ?? []));
    }
    return this.#steps[age];
  }

  /** Nothing comes before this many steps, not even a person's message: the history was dropped. */
  isCutAfter(count: number): boolean {
    return this.#request.turn(2 * count) === undefined;
  }

  #resultsAt(age: number): readonly ToolResult[] {
    const turn = this.#request.turn(2 * age);
    return turn?.role === 'tool' ? turn.results : [];
  }

  #callsAt(age: number): CallMark[] | undefined {
    const turn = this.#resultsAt(age).length > 0 ? this.#request.turn(2 * age + 1) : undefined;
    return turn?.role === 'assistant' ? markCalls(turn.calls, this.#digest) : undefined;
  }

  #callsAnswered(issued: readonly (readonly CallMark[])[]): readonly CallMark[] {
    const [result] = this.#resultsAt(0);
    if (!result || this.#request.previousReplyId === undefined) return [];
    const id = this.#digest(result.callId);
    return issued.find((calls) => calls.some((call) => call.id === id)) ?? issued[0] ?? [];
  }

  #read(age: number, calls: readonly CallMark[]): KeyedStep | undefined {
    if (calls.length === 0) return undefined;
    const digest = this.#digest;
    const resultOf = resultFinder(this.#resultsAt(age).slice(0, CALLS_COMPARED), digest);
    const pairs = calls.map(
      (call, index) => call.digest + digest(essenceOfResult(resultOf(call, index), calls.length)),
    );
    const stepDigest = digest(pairs.sort().join());
    return {
      digest: stepDigest,
      key: digest(stepDigest + (this.#request.previousReplyId ?? calls.map((call) => call.id).join())),
      tools: calls.slice(0, CALLS_KEPT).map((call) => call.name),
      waited: calls.some((call) => call.polls),
    };
  }
}

/** Pairs by id where the ids tell the results apart, else by order. */
function resultFinder(results: readonly ToolResult[], digest: Digest): (call: CallMark, index: number) => string {
  if (results.length === 1) return () => results[0]?.text ?? '';
  const byId = new Map(results.map((result) => [digest(result.callId), result]));
  return (call, index) => ((byId.size === results.length && byId.get(call.id)) || results[index])?.text ?? '';
}
