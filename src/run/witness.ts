import type { Recorder } from '../journal/recorder.ts';
import { IDLE_GAP_MS } from '../policy/budget.ts';
import type { Refusal } from '../policy/decision.ts';
import type { ReplyFacts, RequestFacts } from '../policy/facts.ts';
import { causeIn } from '../policy/refusal.ts';
import type { ReplyWitness } from '../proxy/exchange.ts';
import type { RunTally } from './tally.ts';

/** Passes each reply to the journal, and tracks whether the agent is working or has given its answer. */
export class RunWitness implements ReplyWitness {
  readonly #recorder: Recorder;
  readonly #tally: RunTally;
  #mostTools = 0;
  /** When the agent last answered with no call. Unset while its commands may be running. */
  #answeredAt: number | undefined = Date.now();

  constructor(recorder: Recorder, tally: RunTally) {
    this.#recorder = recorder;
    this.#tally = tally;
  }

  /** The agent gave its answer a while ago, so it is probably waiting for a person. */
  get isIdle(): boolean {
    return this.#answeredAt !== undefined && Date.now() - this.#answeredAt > IDLE_GAP_MS;
  }

  async beforeRelease(request: RequestFacts, { text, calls }: ReplyFacts, refusal: Refusal | undefined): Promise<void> {
    // A side request, such as for a title or a memory, offers few of the agent's tools or none.
    const tools = request.toolNames().length;
    this.#mostTools = Math.max(this.#mostTools, tools);
    if (tools >= this.#mostTools / 2) {
      this.#answeredAt = calls.length > 0 ? undefined : Date.now();
      if (text.trim() && !refusal) this.#recorder.noteAnswer(text);
    }
    if (calls.length > 0) await this.#recorder.step(calls, refusal && causeIn(refusal), this.#tally.totals);
  }
}
