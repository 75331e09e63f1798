import type { McpArguments, Tool } from '../transport/channel.ts';
import type { GovernanceEvent } from '../types.ts';

/** One call to UNITARES that waits in an identity's outbox. */
export interface Message {
  readonly tool: Tool;
  /** Messages with the same topic are duplicates, so they are always folded (merged) into one. */
  readonly topic?: string;
  /** Whether a request is waiting for the answer to this call. */
  readonly isAwaited?: boolean;
  /** Takes over the content of a later message for the same tool, so that one call carries both. */
  fold(later: Message): void;
  toArguments(): McpArguments;
  /** The event to emit once the server has answered. `id` is the id in its answer, if there is one. */
  toEvent?(id: string | undefined): GovernanceEvent | undefined;
}
