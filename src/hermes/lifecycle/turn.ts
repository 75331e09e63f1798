import { hash, randomUUID } from 'node:crypto';
import { Lru } from '../../base/lru.ts';
import type { Refusal } from '../../policy/decision.ts';
import { bareRequest, type RequestFacts, type ToolCall, type ToolResult, type Turn } from '../../policy/facts.ts';
import { outcomeOf } from '../../policy/outcome.ts';
import type { StepRecord } from '../../store/types.ts';
import type { HermesEvent } from './event.ts';

const TURNS_KEPT = 3000;
export const CALLS_KEPT = 64;

/** One model request, and the tool calls that come of it. */
export interface Round {
  readonly id: string;
  readonly steps: readonly StepRecord[];
  /** The refusal that the request would have got on the wire. The round's tool calls are blocked with it instead. */
  refusal: Refusal | undefined;
  /**
   * Any refusal of the request, including a stop. `isAnswered` is set if Hermes got it instead of the model's reply.
   */
  readonly objection: Refusal | undefined;
  isAnswered?: true;
}

export function callIn({ tool_call_id: id, tool_name: name, args }: HermesEvent): ToolCall {
  return { id, name, arguments: args };
}

/** One turn, from a person's message to the final answer. It holds counts and digests, and no text. */
export class HermesTurn {
  readonly conversation: string;
  /** Whether the turn's model requests pass through this proxy, which then applies the policy on the wire. */
  isProxied = false;
  round: Round | undefined;
  /** The ids of the calls in the newest reply. */
  issued: readonly string[] = [];
  readonly #startedAt = Date.now();
  readonly #counts = { turn_tool_calls: 0, turn_tool_errors: 0, turn_tool_ms: 0 };
  /** The person's message, until a step has followed it. */
  #prompt: Turn[];
  #calls: ToolCall[] = [];
  #results: ToolResult[] = [];

  constructor({ event, conversation }: HermesEvent) {
    this.conversation = conversation;
    this.#prompt = event === 'pre_llm_call' ? [{ role: 'person', text: randomUUID() }] : [];
  }

  get counters(): Record<string, number> {
    return { ...this.#counts, turn_wall_ms: Date.now() - this.#startedAt };
  }

  noteTool(event: HermesEvent): void {
    this.#counts.turn_tool_calls++;
    this.#counts.turn_tool_ms += event.duration_ms;
    if (event.status === 'error') this.#counts.turn_tool_errors++;
    // A tool called from `execute_code` has no id, and counts as part of that script's step.
    if (this.isProxied || event.tool_call_id === '' || this.#calls.length >= CALLS_KEPT) return;
    const outcome = outcomeOf(callIn(event), event.result, (text) => hash('sha256', text, 'base64url'));
    // A model may reuse a call id, which would make a new step look like a retry. So each call gets a fresh id.
    const id = randomUUID();
    this.#calls.push({ id, name: event.tool_name, arguments: '' });
    this.#results.push({ callId: id, text: '', outcome });
  }

  /** Builds the next model request as the proxy would have seen it, with the step taken since the last request. */
  nextRequest(event: HermesEvent): RequestFacts {
    const says = [...this.#prompt];
    if (this.#calls.length > 0) {
      says.unshift({ role: 'tool', results: this.#results }, { role: 'assistant', text: '', calls: this.#calls });
      this.#prompt = [];
      this.#calls = [];
      this.#results = [];
    }
    return bareRequest(event.model, 0, says);
  }
}

/** The turns in progress. A background review runs beside its session's turn, so a session may have several. */
export class Turns {
  readonly #turns = new Lru<HermesTurn>(TURNS_KEPT);

  /** Undefined for an event that names no session, and no task that is known. */
  of(event: HermesEvent): HermesTurn | undefined {
    const { conversation, turn_id, task_id } = event;
    const byTask = `task ${event.process} ${task_id}`;
    if (conversation === '') return task_id === '' ? undefined : this.#turns.get(byTask);
    const byId = `turn ${conversation} ${turn_id}`;
    const known = event.event === 'pre_llm_call' ? undefined : this.#turns.get(byId);
    const turn = known ?? new HermesTurn(event);
    for (const key of [byId, byTask, `turn ${conversation} `]) this.#turns.set(key, turn);
    return turn;
  }
}
