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

const SCHEMA = `uhaa_bench_${process.pid}`;
const [WARM_MS, ROUND_MS, ROUNDS] = [6000, 3000, 3];
const BODY = JSON.stringify({ model: 'm', max_tokens: 500, messages: [{ role: 'user', content: 'x'.repeat(1000) }] });
const REPLY = JSON.stringify({
  choices: [{ message: { content: 'ok' }, finish_reason: 'stop' }],
  usage: { prompt_tokens: 250, completion_tokens: 250 },
});
const MS_PER_TICK = 10;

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

async function startReplica(config) {
  const home = mkdtempSync(join(tmpdir(), 'uhaa-bench-'));
  const store = new URL(process.env.UHAA_TEST_POSTGRES);
  store.searchParams.set('options', `-c search_path=${SCHEMA}`);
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

async function withReplicas(count, config, use) {
  await admin.query(`CREATE SCHEMA ${SCHEMA}`);
  const replicas = await Promise.all(Array.from({ length: count }, () => startReplica(config)));
  let turn = 0;
  const send = async (session) => {
    const headers = { authorization: 'Bearer key', 'x-uhaa-session': `s${session}` };
    const { url } = replicas[turn++ % count];
    const answer = await request(`${url}/v1/chat/completions`, { method: 'POST', headers, body: BODY, dispatcher });
    await answer.body.dump();
    return answer.statusCode === 200 && !answer.headers['x-uhaa-refusal'];
  };
  try {
    return await use(send);
  } finally {
    await Promise.all(replicas.map(({ stop }) => stop()));
    await admin.query(`DROP SCHEMA ${SCHEMA} CASCADE`);
  }
}

async function serverTicks() {
  const { rows } = await admin.query('SELECT pid FROM pg_stat_activity');
  const ticksOf = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return rows.flatMap(({ pid }) => ticksOf(pid)).reduce((sum, ticks) => sum + Number(ticks), 0);
}

async function load(send, ms) {
  const [before, ticks, until] = [served, await serverTicks(), Date.now() + ms];
  const session = async (_, name) => {
    while (Date.now() < until) if (!(await send(name))) throw new Error('a request was refused');
  };
  await Promise.all(Array.from({ length: 16 }, session));
  const count = served - before;
  return { rate: (1000 * count) / ms, cpu: (1000 * MS_PER_TICK * ((await serverTicks()) - ticks)) / count };
}

const client = (daily) => ({ clients: [{ name: 'team', key_env: 'KEY', daily }] });
const median = (rounds, key) => Math.round(rounds.map((round) => round[key]).sort((a, b) => a - b)[ROUNDS >> 1]);

console.log("| Replicas | Budget | Requests a second | PostgreSQL's CPU per request |\n|--:|---|--:|--:|");
for (const count of [1, 3]) {
  for (const [name, config] of [
    ['none', client({})],
    ['session and daily', { ...client({ tokens: 1e9 }), policy: { budget: { tokens: 1e9 } } }],
  ]) {
    const rounds = [];
    await withReplicas(count, config, async (send) => {
      await load(send, WARM_MS);
      while (rounds.length < ROUNDS) rounds.push(await load(send, ROUND_MS));
    });
    console.log(`| ${count} | ${name} | ${median(rounds, 'rate')} | ${median(rounds, 'cpu')} µs |`);
  }
}
for (const count of [2, 3]) {
  served = 0;
  await withReplicas(count, client({ tokens: 200 * 500 }), async (send) => {
    await sleep(500);
    await Promise.all(Array.from({ length: 400 }, (_, name) => send(name)));
  });
  console.log(`\n400 clients at once on ${count} replicas, under a cap worth 200 requests: ${served} were served.`);
}
model.close().closeAllConnections();
await Promise.all([admin.end(), dispatcher.close()]);
