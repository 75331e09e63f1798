import { VERSION } from '../base/version.ts';
import { RULES as GUARD_RULES } from '../guard/rules/index.ts';
import { describeRules } from '../policy/rules/index.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { requiresKeys } from '../proxy/edge/access.ts';
import type { Listener } from '../proxy/exchange.ts';
import { pendingQuestions, waitingSessions } from '../store/sql/questions.ts';
import {
  type FleetFilter,
  type FleetSummary,
  flaggedIds,
  fleetIds,
  fleetSummary,
  fleetTree,
} from '../store/sql/read-fleet.ts';
import {
  decisionPage,
  latestRefusals,
  latestTrafficAt,
  requestPage,
  type TrafficBucket,
  trafficBuckets,
} from '../store/sql/read-history.ts';
import { familyOf, sessionsById } from '../store/sql/read-sessions.ts';
import { DAY_MS, MINUTE_MS } from '../store/sql/totals.ts';
import type { Store } from '../store/store.ts';
import type { Question, SessionRecord, StepRecord } from '../store/types.ts';
import { type Certificate, certificateFor } from './certificate.ts';
import { type Health, healthOf } from './health.ts';
import { type Inherited, labelsOf, titleOf, withInherited } from './standing.ts';
import { type SessionSummary, summaryOf } from './summary.ts';
import {
  type DecisionView,
  decisionView,
  type RequestView,
  requestView,
  type SessionView,
  sessionView,
} from './views.ts';

// What the API's GET routes answer. These shapes are public.

const HOUR_MS = 60 * MINUTE_MS;
const PAGE_ROWS = 200;
const RELATIVES_SHOWN = 50;
const REFUSALS_SHOWN = 5;
const SESSIONS_SHOWN = { inTrouble: 20, others: 3, least: 8 };

const RANGES = {
  '1h': { buckets: 60, bucketMs: MINUTE_MS },
  '24h': { buckets: 48, bucketMs: HOUR_MS / 2 },
  '7d': { buckets: 56, bucketMs: 3 * HOUR_MS },
  '30d': { buckets: 60, bucketMs: DAY_MS / 2 },
} as const;

const SHOWN_KINDS = {
  all: undefined,
  flagged: ['flagged'],
  unflagged: ['ordinary', 'brief'],
} as const satisfies Record<string, FleetFilter['kinds']>;

export type Range = keyof typeof RANGES;
export type Show = keyof typeof SHOWN_KINDS;

export interface StatusReport extends Health {
  readonly version: string;
  readonly halts: readonly Halt[];
  readonly keysRequired: boolean;
  readonly overridden: readonly string[];
  readonly policy: { readonly preset: string; readonly rules: readonly string[] };
}

export interface OverviewReport {
  readonly range: Range;
  readonly fleet: FleetSummary;
  readonly bucketMs: number;
  readonly traffic: readonly TrafficBucket[];
  /** The latest refusal of each session in the range, newest first, with that session's title. */
  readonly refusals: readonly (DecisionView & { readonly title: string })[];
  /** The sessions in trouble, and then the most recent of the rest. */
  readonly sessions: readonly FleetRow[];
}

/** `depth` is 0 for a session that is listed under no parent. `isWaiting` says that a call of its waits for approval. */
export type FleetRow = SessionView & Inherited & { readonly depth: number; readonly isWaiting: boolean };

/** `labels` are the session's client, agent, model and folder. */
interface Titled {
  readonly title: string;
  readonly labels: string;
}

/** The questions, with what the inbox shows beside each. */
export interface PendingReport {
  readonly questions: readonly (Question & Titled & { readonly reason: string })[];
}

export interface FleetReport {
  readonly sessions: readonly FleetRow[];
  readonly more: boolean;
}

export interface SessionReport {
  readonly session: Omit<FleetRow, 'depth'>;
  readonly summary: SessionSummary;
  /** Its ancestors, itself and its first sub-agents. */
  readonly family: readonly FleetRow[];
  readonly certificate: Certificate | null;
  /** The requests and the decisions are both listed oldest first. */
  readonly requests: readonly (RequestView & { readonly steps: readonly StepRecord[] })[];
  readonly decisions: readonly DecisionView[];
  /** The `before` that gives the page before this one. */
  readonly earlier: number | null;
  /** No request comes after this page. */
  readonly isLatest: boolean;
}

export async function statusReport(listener: Listener): Promise<StatusReport> {
  const { policy, overridden } = listener.services.settings;
  return {
    ...(await healthOf(listener)),
    version: VERSION,
    halts: listener.services.ledger.controls.halts,
    keysRequired: requiresKeys(listener),
    overridden,
    policy: { preset: policy.preset, rules: describeRules(policy) },
  };
}

export async function overviewReport(store: Store, wanted: Range | 'auto'): Promise<OverviewReport> {
  const range = wanted === 'auto' ? await rangeWithTraffic(store) : wanted;
  const { buckets, bucketMs } = RANGES[range];
  const now = Date.now();
  const since = now - (buckets - 1) * bucketMs;
  const flagged = await flaggedIds(store, SESSIONS_SHOWN.inTrouble);
  const limit = Math.max(SESSIONS_SHOWN.others, SESSIONS_SHOWN.least - flagged.length);
  const others = await fleetIds(store, { kinds: SHOWN_KINDS.unflagged, limit });
  return {
    range,
    fleet: await fleetSummary(store),
    bucketMs,
    traffic: await trafficBuckets(store, since, now, bucketMs),
    refusals: await withTitles(store, (await latestRefusals(store, since, REFUSALS_SHOWN)).map(decisionView)),
    sessions: await rowsOf(store, [...flagged, ...others]),
  };
}

/** Chooses 24 hours, or a longer range if the latest request is older than that. */
async function rangeWithTraffic(store: Store): Promise<Range> {
  const age = Date.now() - ((await latestTrafficAt(store)) ?? Date.now());
  const covers = (range: Range): boolean => age < (RANGES[range].buckets - 1) * RANGES[range].bucketMs;
  return (['24h', '7d'] as const).find(covers) ?? '30d';
}

export async function pendingReport(store: Store): Promise<PendingReport> {
  const questions = await withTitles(store, await pendingQuestions(store));
  const reasons = new Map(Object.entries(GUARD_RULES).map(([guard, { reason }]) => [guard, reason]));
  const reasonOf = (guards: string): string =>
    guards
      .split(', ')
      .map((guard) => reasons.get(guard) ?? 'It could not be analysed.')
      .join(' ');
  return { questions: questions.map((each) => ({ ...each, reason: reasonOf(each.guard) })) };
}

async function withTitles<Row extends { readonly session: string }>(
  store: Store,
  rows: readonly Row[],
): Promise<(Row & Titled)[]> {
  const sessions = await sessionsById(
    store,
    rows.map(({ session }) => session),
  );
  const titles = new Map(
    sessions.map((session) => [session.id, { title: titleOf(session), labels: labelsOf(session) }]),
  );
  return rows.map((row) => ({ ...row, ...(titles.get(row.session) ?? { title: row.session, labels: '' }) }));
}

export async function fleetReport(
  store: Store,
  { search, show, limit, offset }: { search: string; show: Show; limit: number; offset: number },
): Promise<FleetReport> {
  const ids = await fleetIds(store, { search, kinds: SHOWN_KINDS[show], limit: limit + 1, offset });
  return { sessions: await rowsOf(store, ids.slice(0, limit)), more: ids.length > limit };
}

/** `around` is a time, and asks for the page that has it in the middle. */
export async function sessionReport(
  store: Store,
  session: SessionRecord,
  page: { readonly before?: number | undefined; readonly around?: number | undefined } = {},
): Promise<SessionReport> {
  const { id } = session;
  const following =
    page.around === undefined
      ? []
      : await requestPage(store, { session: id, since: page.around, after: 0, limit: PAGE_ROWS / 2 + 1 });
  const before = page.before ?? following[PAGE_ROWS / 2]?.seq;
  const found = await requestPage(store, { session: id, limit: PAGE_ROWS + 1, before });
  const requests = found.slice(-PAGE_ROWS);
  const first = found.length > PAGE_ROWS ? requests[0] : undefined;
  // A page has the decisions from its first request up to the next page's.
  const [next] = before === undefined ? [] : await requestPage(store, { session: id, limit: 1, after: before - 1 });
  const decisions = await decisionPage(store, { session: id, limit: 2 * PAGE_ROWS, until: next && next.at - 1 });
  const family = await rowsOf(store, (await familyOf(store, id)).slice(0, RELATIVES_SHOWN + 1));
  const {
    heldBy = null,
    inheritedGrants = [],
    block = null,
    isWaiting = false,
  } = family.find((row) => row.id === id) ?? {};
  return {
    session: { ...sessionView(session), heldBy, inheritedGrants, block, isWaiting },
    summary: await summaryOf(store, id),
    family,
    certificate: (await certificateFor(store, session)) ?? null,
    requests: requests.map((request) => ({ ...requestView(request), steps: request.steps })),
    decisions: decisions.filter(({ at }) => at >= (first?.at ?? 0)).map(decisionView),
    earlier: first?.seq ?? null,
    isLatest: next === undefined,
  };
}

async function rowsOf(store: Store, ids: readonly string[]): Promise<FleetRow[]> {
  const waiting = await waitingSessions(store);
  return withInherited(await fleetTree(store, ids)).map(({ session, ...place }) => ({
    ...sessionView(session),
    ...place,
    isWaiting: waiting.has(session.id),
  }));
}
