import { type SessionState, stateOf } from '../store/sql/read-fleet.ts';
import type { StoredDecision, StoredRequest } from '../store/sql/read-history.ts';
import type { SessionBlock, SessionRecord } from '../store/types.ts';
import type { OrderOutcome } from './orders.ts';

// What `--json` prints. These shapes are public, so they leave out what only the proxy needs.

type Shown = 'id' | 'name' | 'agent' | 'client' | 'parent' | 'model' | 'startedAt' | 'lastSeenAt' | 'activeMs';

export interface SessionView
  extends Pick<SessionRecord, Shown | 'budget' | 'spent' | 'stop' | 'wouldStop' | 'grants' | 'flagged' | 'failed'> {
  readonly user: string | null;
  readonly folder: string | null;
  readonly block: SessionBlock | null;
  readonly state: SessionState;
  readonly requests: number;
  readonly tokens: { readonly input: number; readonly output: number };
  readonly usd: number | null;
  /** How many requests had no price, and how many had their usage estimated. */
  readonly unpriced: number;
  readonly estimated: number;
}

export type RequestView = Omit<StoredRequest, 'seq' | 'ancestors' | 'steps' | 'repetition' | 'mark' | 'user'> & {
  readonly user: string | null;
};
export type DecisionView = Omit<StoredDecision, 'seq'>;

export function sessionView(session: SessionRecord): SessionView {
  const { id, name, agent, client, parent, model, startedAt, lastSeenAt, activeMs } = session;
  const { requests, inputTokens, outputTokens, unpriced, estimated } = session.totals;
  return {
    id,
    state: stateOf(session, Date.now()),
    requests,
    tokens: { input: inputTokens, output: outputTokens },
    usd: costView(session.totals),
    stop: session.stop,
    name,
    agent,
    client,
    user: session.user ?? null,
    parent,
    model,
    startedAt,
    lastSeenAt,
    activeMs,
    unpriced,
    estimated,
    budget: session.budget,
    spent: session.spent,
    wouldStop: session.wouldStop,
    grants: session.grants,
    flagged: session.flagged,
    failed: session.failed,
    folder: session.folder ?? null,
    block: session.block ?? null,
  };
}

/** Returns null if the only requests that could have cost anything had no known price. */
export function costView({ usd, unpriced }: SessionRecord['totals']): number | null {
  return usd === 0 && unpriced > 0 ? null : usd;
}

export function requestView({ seq, ancestors, steps, repetition, mark, user, ...view }: StoredRequest): RequestView {
  return { ...view, user: user?.name ?? null };
}

export function decisionView({ seq, ...view }: StoredDecision): DecisionView {
  return view;
}

/** The JSON answer to a kill, a resume or a grant. `more` holds the fields that only that command has. */
export function outcomeView({ session, descendants }: OrderOutcome, more: object): object {
  return { session: sessionView(session), descendants, ...more };
}
