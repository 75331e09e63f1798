import type { ToolStatus } from '../adapter/types.ts';
import type { McpArguments } from '../transport/channel.ts';

export interface ToolOutcome {
  readonly tool: string;
  readonly status: ToolStatus;
  readonly count: number;
}

const MAX_KINDS = 16;

/** Tool outcomes not yet sent. They take tokens from the same bucket as check-ins, so like ones are sent as a count. */
export class ToolOutcomes {
  readonly #waiting = new Map<string, ToolOutcome>();

  get isEmpty(): boolean {
    return this.#waiting.size === 0;
  }

  add({ tool, status, count }: ToolOutcome): void {
    const name = this.#waiting.size < MAX_KINDS || this.#waiting.has(`${status} ${tool}`) ? tool : 'other tools';
    const key = `${status} ${name}`;
    this.#waiting.set(key, { tool: name, status, count: count + (this.#waiting.get(key)?.count ?? 0) });
  }

  take(): ToolOutcome | undefined {
    const [key = '', outcome] = this.#waiting.entries().next().value ?? [];
    this.#waiting.delete(key);
    return outcome;
  }
}

export function outcomeArguments({ tool, status, count }: ToolOutcome): McpArguments {
  return {
    outcome_type: status === 'ok' ? 'task_completed' : 'task_failed',
    detail: { tool_name: tool, status, count },
  };
}
