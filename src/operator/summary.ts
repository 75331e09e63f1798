import { latestCalls, notableDecisions } from '../store/sql/read-history.ts';
import type { Store } from '../store/store.ts';
import { type DecisionView, decisionView } from './views.ts';
import { type WithheldCall, withheldCalls } from './withheld.ts';

const REQUESTS_READ = 5000;
const TOOLS_LISTED = 12;
const DECISIONS_LISTED = 100;

/** What happened in a whole session, whichever page of its requests is shown. This shape is public. */
export interface SessionSummary {
  /** How many of its newest requests `tools` was counted from. */
  readonly requests: number;
  /** The most used first. */
  readonly tools: readonly { readonly name: string; readonly calls: number }[];
  /** Its newest decisions other than routing, newest first. */
  readonly decisions: readonly DecisionView[];
  readonly moreDecisions: boolean;
  /** What a one-call grant could let through. */
  readonly withheld: readonly WithheldCall[];
}

export async function summaryOf(store: Store, session: string): Promise<SessionSummary> {
  const replies = await latestCalls(store, session, REQUESTS_READ);
  const counts = new Map<string, number>();
  for (const { name } of replies.flat()) counts.set(name, (counts.get(name) ?? 0) + 1);
  const tools = [...counts].map(([name, calls]) => ({ name, calls })).sort((one, other) => other.calls - one.calls);
  const decisions = await notableDecisions(store, session, DECISIONS_LISTED + 1);
  return {
    requests: replies.length,
    tools: tools.slice(0, TOOLS_LISTED),
    decisions: decisions.slice(0, DECISIONS_LISTED).map(decisionView),
    moreDecisions: decisions.length > DECISIONS_LISTED,
    withheld: await withheldCalls(store, session),
  };
}
