import { isatty } from 'node:tty';
import { printable } from '../base/text.ts';
import type { RequestDetails } from '../governor/events.ts';
import { type Decision, type Fate, fateOf, type RefusalCode } from '../policy/decision.ts';
import type { Evidence } from '../policy/objection.ts';
import type { RequestRecord, SessionRecord } from '../store/types.ts';

const WARNINGS_KEPT = 10;

/** Counts what a run has done. The counts are kept in memory, so that they are available even if the ledger is down. */
export class RunTally {
  totals: SessionRecord['totals'] = { requests: 0, inputTokens: 0, outputTokens: 0, usd: 0, unpriced: 0, estimated: 0 };
  /** Why the last reply was a refusal, if it was. */
  refusal: RefusalCode | null = null;
  readonly flagged: Record<Fate, number> = { withheld: 0, replaced: 0, approved: 0, delivered: 0 };
  /** How many credentials of each kind were kept from the model. */
  readonly masked: Record<string, number> = {};
  /** The evidence against the last call that ended a turn. */
  withheld: Evidence | undefined;
  /** At least one request came on a route that the proxy can read. */
  hasGoverned = false;
  /** An upstream answered 401 or 403. */
  wasDenied = false;
  /** Warnings that wait until the agent has given the terminal back. */
  readonly held = new Set<string>();
  #lastAt = 0;
  #toolsRefused = 0;

  add(record: RequestRecord, more?: RequestDetails): void {
    const { at, usage, usd, status } = record;
    const { totals } = this;
    this.totals = {
      requests: totals.requests + 1,
      inputTokens: totals.inputTokens + usage.input,
      outputTokens: totals.outputTokens + usage.output,
      usd: totals.usd + (usd ?? 0),
      unpriced: totals.unpriced + Number(usd === null),
      estimated: totals.estimated + Number(usage.estimated),
    };
    this.hasGoverned ||= record.dialect !== 'unread';
    this.wasDenied ||= status === 401 || status === 403;
    // A side request, such as for a title, may begin before the last one and end after it.
    if (at < this.#lastAt) return;
    const refusal = record.refusal ?? more?.relayedRefusal() ?? null;
    const tools = refusal || this.refusal ? (more?.toolNames().length ?? 0) : 0;
    // After a turn, Qwen Code writes up memories in a side request that offers a few of its tools.
    if (!refusal && tools > 0 && tools < this.#toolsRefused) return;
    this.#toolsRefused = tools;
    this.#lastAt = at;
    this.refusal = refusal;
  }

  note(decision: Decision): void {
    const { effect, evidence } = decision;
    for (const [kind, count] of effect === 'masked' ? Object.entries(evidence) : []) {
      this.masked[kind] = (this.masked[kind] ?? 0) + Number(count);
    }
    const fate = fateOf(decision);
    if (fate) this.flagged[fate]++;
    if (fate === 'withheld') this.withheld = evidence;
    // Show this at once, even over the agent's screen, because otherwise the agent just seems to hang.
    if (effect === 'asked')
      process.stderr.write(
        `uhaa: a call waits for approval (${evidence.guard}). Run \`uhaa pending\` in another terminal.\n`,
      );
  }

  /** Receives the logger's JSON lines, and shows each as a warning. */
  write(line: string): void {
    this.warn(JSON.parse(line).msg);
  }

  warn(words: string): void {
    const warning = printable(words, 500);
    if (!isatty(2)) process.stderr.write(`uhaa: ${warning}\n`);
    else if (this.held.size < WARNINGS_KEPT) this.held.add(warning);
  }
}
