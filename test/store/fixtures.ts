import { join } from 'node:path';
import { pino } from 'pino';
import { expect, onTestFinished } from 'vitest';
import type { Decision } from '../../src/policy/decision.ts';
import type { StoreSettings } from '../../src/store/home.ts';
import { openStore } from '../../src/store/open.ts';
import { openLedger } from '../../src/store/queued-ledger.ts';
import { trafficBuckets } from '../../src/store/sql/read-history.ts';
import type { Store, WriteBatch } from '../../src/store/store.ts';
import type { Claim, RequestRecord, SessionUpdate, Slice } from '../../src/store/types.ts';
import { scratchHome } from '../support/cli.ts';

export const MINUTE = 60_000;
export const DAY = 86_400_000;

/** A place for a ledger that does not exist yet. */
export type NewPlace = () => Promise<StoreSettings>;

export function newHome() {
  return join(scratchHome(), 'home');
}

export const newSqlitePlace: NewPlace = async () => ({ home: newHome() });

export async function storeAt(place: StoreSettings) {
  const store = await openStore(place, 'proxy');
  onTestFinished(() => store.close());
  return store;
}

export function ledgerAt(place: StoreSettings, retentionMs = 30 * DAY) {
  const logged: string[] = [];
  const ledger = openLedger({ ...place, retentionMs }, pino({}, { write: (line) => logged.push(line) }));
  onTestFinished(() => ledger.close(500));
  return Object.assign(ledger, { logged });
}

export async function openedLedger(...args: Parameters<typeof ledgerAt>) {
  const ledger = ledgerAt(...args);
  await expect.poll(() => ledger.health().state).toBe('ok');
  return ledger;
}

let sequence = 0;

export function write(store: Store, rows: Partial<WriteBatch>, writer = 'test') {
  return store.write(writer, ++sequence, batch(rows));
}

export function batch(rows: Partial<WriteBatch>): WriteBatch {
  return { sessions: [], requests: [], decisions: [], ...rows };
}

export function session(id: string, fields: Partial<SessionUpdate> = {}): SessionUpdate {
  const now = Date.now();
  return {
    id,
    client: '',
    name: null,
    agent: 'opencode',
    parent: null,
    model: 'qwen3:8b',
    startedAt: now,
    lastSeenAt: now,
    budget: {},
    epoch: 0,
    activeMs: 0,
    loopState: null,
    ...fields,
  };
}

export function usage(input: number, output: number, estimated = false) {
  return { input, cachedInput: 0, cacheWrite: 0, output, estimated };
}

/** 120 tokens and a quarter of a dollar. */
export function request(id: string, fields: Partial<RequestRecord> = {}): RequestRecord {
  return {
    at: Date.now(),
    session: id,
    ancestors: [],
    client: '',
    dialect: 'chat',
    route: null,
    upstream: 'local',
    model: 'qwen3:8b',
    servedModel: null,
    messageCount: 1,
    usage: usage(100, 20),
    usd: 0.25,
    firstByteMs: 12.5,
    durationMs: 40,
    status: 200,
    outcome: 'completed',
    refusal: null,
    ungoverned: false,
    calls: [],
    steps: [],
    mark: null,
    repetition: 0,
    ...fields,
  };
}

/** A loop stop. */
export function decision(id: string, fields: Partial<Decision> = {}): Decision {
  return {
    at: Date.now(),
    session: id,
    rule: 'loop',
    effect: 'stopped',
    reason: 'the same call had the same result 5 times',
    evidence: { repeats: 5, tools: ['bash'] },
    by: 'policy',
    applied: true,
    inputsDigest: 'inputs-digest',
    policyDigest: 'policy-digest',
    ...fields,
  };
}

/** For a slice of a session's budget, in tokens. Without `wanted` it keeps only what is held. */
export function claim(wanted: number | undefined, cap: number, { key = 'a', held = 0 } = {}): Claim[] {
  const tokens = (count: number) => ({ tokens: count, usd: 0 });
  return [
    { scope: 'session', key, cap: { tokens: cap }, held: tokens(held), wanted: wanted ? tokens(wanted) : undefined },
  ];
}

export async function tokensIn(leased: Promise<readonly Slice[] | undefined>) {
  return (await leased)?.[0]?.amount.tokens;
}

/** All the requests that the sums by the minute count. */
export async function chartedRequests(store: Store) {
  const buckets = await trafficBuckets(store, 0, Date.now() + DAY, 10_000 * DAY);
  return buckets.reduce((sum, { requests }) => sum + requests, 0);
}
