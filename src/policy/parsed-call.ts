import { actionsOf } from '../guard/actions/index.ts';
import type { Action, Toolbox } from '../guard/actions/types.ts';
import type { ToolCall } from './facts.ts';
import { CALLS_COMPARED, CALLS_KEPT, type CallMark, type Digest, markCall } from './marks.ts';

/** One tool call, read once. The guard judges its actions, and the loop rule and the ledger use their digests. */
export class ParsedCall {
  /** The call itself, and then each call that it makes as a script or a batch. */
  readonly actions: readonly Action[];
  readonly #marks = new Map<Action, CallMark>();

  /** Replay has no call text, so it passes the recorded action instead. */
  constructor(call: ToolCall | Action, toolbox: Toolbox) {
    this.actions = 'operations' in call ? [call] : actionsOf(call, toolbox);
  }

  /** The digests of one of its actions. `callsInStep` is the number of calls in the reply that made this one. */
  markOf(action: Action, callsInStep: number, digest: Digest): CallMark {
    const neighbours = action === this.actions[0] ? callsInStep : this.actions.length - 1;
    const mark = this.#marks.get(action) ?? markCall(action, neighbours, digest);
    this.#marks.set(action, mark);
    return mark;
  }

  /** The digests of the whole call, for the loop rule. */
  mark(callsInStep: number, digest: Digest): CallMark {
    return this.withInnerCalls(this.markOf(this.actions[0] as Action, callsInStep, digest), digest);
  }

  /** Adds the inner calls to the call's own mark. A script counts as the calls that it makes, however it is worded. */
  withInnerCalls(mark: CallMark, digest: Digest): CallMark {
    const [own, ...inner] = this.actions;
    const marks = inner.slice(0, CALLS_COMPARED).map((action) => this.markOf(action, 1, digest));
    if (marks.length === 0) return mark;
    const names = marks.slice(0, CALLS_KEPT).map(({ name }) => name);
    const polls = marks.some((each) => each.polls);
    if (own?.kind !== 'calls' || inner.length > marks.length || inner.some(({ doubt }) => doubt)) {
      return { ...mark, polls, inner: { names, digest: undefined } };
    }
    const exact = digest(marks.map((each) => each.digest).join());
    return { ...mark, polls, inner: { names, digest: exact } };
  }
}
