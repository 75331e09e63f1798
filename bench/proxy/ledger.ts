import { hash, randomBytes } from 'node:crypto';
import pg from 'pg';
import type { StoreSettings } from '../../src/store/home.ts';
import { openStore } from '../../src/store/open.ts';
import { requestsSince } from '../../src/store/sql/read-history.ts';
import type { RequestRecord, SessionUpdate } from '../../src/store/types.ts';

const BATCH_ROWS = 5000;
const REQUESTS_PER_SESSION = 10;
const WEEK_MS = 7 * 86_400_000;

/** Throws unless the ledger has exactly this many requests since a time, none of which passed ungoverned. */
export async function assertRecorded(settings: StoreSettings, since: number, requests: number): Promise<void> {
  const store = await openStore(settings);
  let governed = 0;
  let ungoverned = 0;
  for await (const row of requestsSince(store, since)) row.ungoverned ? ungoverned++ : governed++;
  await store.close();
  if (governed === requests && ungoverned === 0) return;
  const hint = ungoverned > 0 ? '; on a machine this busy, the proxy fails open' : '';
  throw new Error(`of ${requests} requests, the ledger has ${governed} governed and ${ungoverned} ungoverned${hint}`);
}

/** Writes a past week's traffic, as the proxy would have. */
export async function fillLedger(home: string, rows: number): Promise<void> {
  const store = await openStore({ home, store: undefined }, 'proxy');
  const start = Date.now() - WEEK_MS;
  for (let first = 0; first < rows; first += BATCH_ROWS) {
    const requests = Array.from({ length: BATCH_ROWS }, (_, index) =>
      pastRequest(first + index, Math.floor(start + (WEEK_MS * (first + index)) / rows)),
    );
    const sessions = requests.filter((_, index) => index % REQUESTS_PER_SESSION === 0).map(pastSession);
    await store.write('benchmark', first + 1, { sessions, requests, decisions: [] });
  }
  await store.close();
}

/** Lends a URL that leads to a new, empty schema, which is dropped afterwards. */
export async function withSchema<Result>(server: string, use: (url: string) => Promise<Result>): Promise<Result> {
  const schema = `uhaa_bench_${randomBytes(6).toString('hex')}`;
  const url = new URL(server);
  url.searchParams.set('options', `-c search_path=${schema}`);
  const client = new pg.Client(server);
  await client.connect();
  try {
    await client.query(`CREATE SCHEMA ${schema}`);
    return await use(url.href);
  } finally {
    await client.query(`DROP SCHEMA IF EXISTS ${schema} CASCADE`).finally(() => client.end());
  }
}

function pastRequest(serial: number, at: number): RequestRecord {
  const digest = hash('sha256', String(serial), 'base64url');
  return {
    at,
    session: hash('sha256', String(Math.floor(serial / REQUESTS_PER_SESSION))).slice(0, 12),
    ancestors: [],
    client: '',
    dialect: 'chat',
    route: null,
    upstream: 'default',
    model: 'qwen3:8b',
    servedModel: 'qwen3:8b',
    messageCount: 2,
    usage: { input: 240, cachedInput: 0, cacheWrite: 0, output: 60, estimated: false },
    usd: 0,
    firstByteMs: 200,
    durationMs: 900,
    status: 200,
    outcome: 'completed',
    refusal: null,
    ungoverned: false,
    calls: [],
    steps: [],
    mark: { reply: digest.slice(0, 16), context: `${digest.slice(16, 32)}..2` },
    repetition: 0,
  };
}

function pastSession({ session, model, at }: RequestRecord): SessionUpdate {
  const unknown = { name: null, agent: null, parent: null, loopState: null };
  return {
    id: session,
    client: '',
    model,
    startedAt: at,
    lastSeenAt: at,
    budget: {},
    epoch: 0,
    activeMs: 0,
    ...unknown,
  };
}
