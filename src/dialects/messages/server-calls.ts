import { asList, asObject, asString, type Json } from '../../base/json.ts';
import type { List } from '../request/body.ts';

const MOST_OPEN = 128;

/**
 * Tracks calls of the server's own tools that have no result yet. Such a call waits while a client's call is pending,
 * and its result begins a later reply. Anthropic rejects a history in which a turn ends without that result.
 */
export class ServerCalls {
  readonly #open = new Set<string>();
  /** Results of calls that an earlier reply made. */
  readonly #late = new Set<string>();

  add(block: Json): void {
    const answered = asString(block.tool_use_id);
    if (answered && !this.#open.delete(answered) && this.#late.size < MOST_OPEN) this.#late.add(answered);
    if (asString(block.type).endsWith('_tool_use') && this.#open.size < MOST_OPEN) this.#open.add(asString(block.id));
  }

  /** Whether any call in the history or in this reply still lacks a result, counting the `further` blocks. */
  areOpen(history: List, further: readonly Json[]): boolean {
    const blocksWith = (text: string): Json[] =>
      history.holding(text).flatMap(({ content }) => asList(content).map(asObject));
    const uses = blocksWith('_tool_use"').filter(({ type }) => asString(type).endsWith('_tool_use'));
    const results = [...blocksWith('_tool_result"'), ...further].map((block) => block.tool_use_id);
    const answered = new Set([...results, ...this.#late]);
    return this.#open.size > 0 || uses.some(({ id }) => !answered.has(id));
  }
}
