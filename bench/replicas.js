// Replicas on one PostgreSQL server of this machine, which UHAA_TEST_POSTGRES names: the rate, the server's CPU, and
// how far a burst passes a cap.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { Agent, request } from 'undici';

const [WARM_MS, LEAD_IN_MS, ROUND_MS, ROUNDS] = [8000, 1000, 3000, 11];
const BODY = JSON.stringify({ model: 'm', max_tokens: 500, messages: [{ role: 'user', content: 'x'.repeat(1000) }] });
const REPLY = JSON.stringify({
  choices: [{ message: { content: 'ok' }, finish_reason: 'stop' }],
  usage: { prompt_tokens: 250, completion_tokens: 250 },
});
const SESSIONS = 16;
/** Requests a second for each replica. Flat out, three replicas only share what two cores can serve. */
const PACES = [200, Infinity];

if (!process.env.UHAA_TEST_POSTGRES)
  throw new Error('Set UHAA_TEST_POSTGRES to a database in which schemas may be made.');
const admin = new pg.Client({ connectionString: process.env.UHAA_TEST_POSTGRES });
await admin.connect();
const dispatcher = new Agent();
let served = 0;
const model = createServer((incoming, response) => {
  served++;
  incoming.resume().on('end', () => response.setHeader('content-type', 'application/json').end(REPLY));
});
await once(model.listen(0, '127.0.0.1'), 'listening');

async function startReplica(schema, config) {
  const home = mkdtempSync(join(tmpdir(), 'uhaa-bench-'));
  const store = new URL(process.env.UHAA_TEST_POSTGRES);
  store.searchParams.set('options', `-c search_path=${schema}`);
  store.searchParams.set('application_name', schema);
  const upstream = `http://127.0.0.1:${model.address().port}`;
  writeFileSync(join(home, 'config.yaml'), JSON.stringify({ mode: 'enforce', port: 0, store, upstream, ...config }));
  const child = spawn(process.execPath, ['dist/cli/main.js'], { env: { UHAA_HOME: home, KEY: 'key' } });
  const [line] = await once(child.stderr, 'data');
  const stop = async () => {
    child.kill();
    await once(child, 'exit');
    rmSync(home, { recursive: true });
  };
  child.stderr.resume();
  return { url: /http:[\w/.:]+/.exec(line)[0], stop };
}

let schemas = 0;

async function startReplicas(count, config) {
  const schema = `uhaa_bench_${process.pid}_${schemas++}`;
  await admin.query(`CREATE SCHEMA ${schema}`);
  const replicas = await Promise.all(Array.from({ length: count }, () => startReplica(schema, config)));
  let turn = 0;
  const send = async (session) => {
    const headers = { authorization: 'Bearer key', 'x-uhaa-session': `s${session}` };
    const { url } = replicas[turn++ % count];
    const answer = await request(`${url}/v1/chat/completions`, { method: 'POST', headers, body: BODY, dispatcher });
    await answer.body.dump();
    return answer.statusCode === 200 && !answer.headers['x-uhaa-refusal'];
  };
  const stop = async () => {
    await Promise.all(replicas.map((replica) => replica.stop()));
    await admin.query(`DROP SCHEMA ${schema} CASCADE`);
  };
  return { schema, send, stop };
}

/** Of these replicas' connections, and of the server's own processes. */
async function serverMicroseconds(schema) {
  const { rows } = await admin.query(
    "SELECT pid FROM pg_stat_activity WHERE application_name = $1 OR backend_type !~ 'client|autovacuum worker'",
    [schema],
  );
  return rows.reduce(
    (sum, { pid }) => sum + Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10) / 1000,
    0,
  );
}

/** The middle of a spell of load, when leases have been taken and as many rows are landing as are being made. */
async function load({ schema, send, count: replicas }, ms, pace = Infinity) {
  const [start, gapMs] = [Date.now(), 1000 / (pace * replicas)];
  let isOver = false;
  const session = async (_, name) => {
    for (let turn = name; !isOver; turn += SESSIONS) {
      if (gapMs > 0) await sleep(Math.max(0, start + turn * gapMs - Date.now()));
      if (!(await send(name))) throw new Error('a request was refused');
    }
  };
  const sample = async (afterMs) => {
    await sleep(afterMs);
    return { cpu: await serverMicroseconds(schema), served, at: performance.now() };
  };
  const measure = async () => {
    const [first, last] = [await sample(LEAD_IN_MS), await sample(ms)];
    isOver = true;
    const count = last.served - first.served;
    return { rate: (1000 * count) / (last.at - first.at), cpu: (last.cpu - first.cpu) / count };
  };
  const [figures] = await Promise.all([measure(), ...Array.from({ length: SESSIONS }, session)]);
  return figures;
}

const client = (daily) => ({ clients: [{ name: 'team', key_env: 'KEY', daily }] });

function quartiles(rounds, key) {
  const sorted = rounds.map((round) => Math.round(round[key])).sort((a, b) => a - b);
  return [1, 2, 3].map((quarter) => sorted[Math.floor((quarter * ROUNDS) / 4)]);
}

const BUDGETS = {
  none: client({}),
  'session and daily': { ...client({ tokens: 1e9 }), policy: { budget: { tokens: 1e9 } } },
};
const setUps = [];
try {
  for (const count of [1, 3]) {
    for (const [name, config] of Object.entries(BUDGETS)) {
      setUps.push({ count, name, rounds: PACES.map(() => []), ...(await startReplicas(count, config)) });
    }
  }
  for (const setUp of setUps) await load(setUp, WARM_MS * setUp.count);
  // In turns, so that a change in the machine's speed falls on all alike.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, pace] of PACES.entries()) {
      for (const setUp of setUps) setUp.rounds[index].push(await load(setUp, ROUND_MS, pace));
    }
  }
} finally {
  for (const { stop } of setUps) await stop();
}
console.log("| Load | Replicas | Budget | Requests a second | PostgreSQL's CPU per request (quartiles) |");
console.log('|---|--:|---|--:|--:|');
for (const [index, pace] of PACES.entries()) {
  const label = pace === Infinity ? 'Flat out' : `${pace} a second each`;
  for (const { count, name, rounds } of setUps) {
    const [[, rate], [low, cpu, high]] = ['rate', 'cpu'].map((key) => quartiles(rounds[index], key));
    console.log(`| ${label} | ${count} | ${name} | ${rate} | ${cpu} µs (${low} to ${high}) |`);
  }
}

for (const count of [2, 3]) {
  served = 0;
  const { send, stop } = await startReplicas(count, client({ tokens: 200 * 500 }));
  await sleep(500);
  await Promise.all(Array.from({ length: 400 }, (_, name) => send(name))).finally(stop);
  console.log(`\n400 clients at once on ${count} replicas, under a cap worth 200 requests: ${served} were served.`);
}
model.close().closeAllConnections();
await Promise.all([admin.end(), dispatcher.close()]);
