import { Agent } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import Database from 'libsql';
import { startUnitares } from '../support/unitares.ts';
import { pathOf } from '../support/wire/routes.ts';
import { conductOf, post } from './client.ts';
import { Dice } from './dice.ts';
import { Findings } from './findings.ts';
import { CHECKS, type Due, judge } from './judge.ts';
import { answerQuestions } from './operator.ts';
import { plague } from './outages.ts';
import { conversations, type Plan } from './plan.ts';
import { Subject } from './subject.ts';
import { misbehave, serve } from './upstream.ts';

const CLIENTS = 64;
const ROUNDS = 4;
/**
 * The proxy's caches are bounded. Sessions and replies fill theirs quickly. Stopped sessions and long histories are
 * rare in this traffic, so theirs take longer.
 */
const CACHES = [
  { mb: 24, fullAt: 12_000 },
  { mb: 2.5, fullAt: 45_000 },
];
const DRIFT_MB = 3;

/** Mixed traffic while the upstream, UNITARES and the clients all misbehave. Tells whether every check held. */
export async function soakInFaults(seed: number, count: number): Promise<boolean> {
  const findings = new Findings(Object.values(CHECKS));
  const open = new Map<number, { plan: Plan; arrivals: Buffer[] }>();
  const due = new Map<number, Due>();
  const upstream = await serve(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    const exchange = open.get(Number(request.headers['x-soak']));
    // With none, the client has left already. The proxy has to hang up by itself.
    if (!body || !exchange) return;
    exchange.arrivals.push(body);
    await misbehave(exchange.plan, body, response);
  });
  const unitares = await startUnitares();
  const subject = new Subject({ upstream, unitares: unitares.url });
  const port = await subject.listening;

  const remaining = conversations(seed, count);
  const converse = async (agent: Agent, until: number) => {
    while (due.size < until && subject.isRunning) {
      const { value: plans, done } = remaining.next();
      if (done) return;
      for (const plan of plans) {
        const arrivals: Buffer[] = [];
        open.set(plan.number, { plan, arrivals });
        const seen = await post(
          { port, path: pathOf(plan.dialect.name, plan.reply), headers: plan.headers, agent },
          conductOf(plan),
        );
        open.delete(plan.number);
        due.set(plan.number, judge(plan, seen, arrivals, findings));
      }
    }
  };

  const began = Date.now();
  let outages = 0;
  let first: { liveMb: number; requests: number } | undefined;
  for (let round = 1; round <= ROUNDS && subject.isRunning; round++) {
    const agent = new Agent({ keepAlive: true });
    let isOver = false;
    const plagued = plague(unitares, new Dice(seed, `outages ${round}`), outages, () => isOver);
    const answered = answerQuestions(port, () => isOver);
    await Promise.all(Array.from({ length: CLIENTS }, () => converse(agent, (count * round) / ROUNDS)));
    isOver = true;
    agent.destroy();
    outages += await plagued;
    await answered;

    // With UNITARES away, any connection that is left is a leak.
    await unitares.stop();
    const sockets = await subject.lastingConnections();
    const reading = await subject.measure();
    await unitares.start();
    if (!reading) break;
    const { liveMb, residentMb } = reading;
    console.log(
      `${due.size} requests, ${Math.round((Date.now() - began) / 1000)} s: ${liveMb.toFixed(1)} MB live, ${residentMb.toFixed(0)} MB resident, ${sockets} connections left`,
    );
    findings.check(CHECKS.sockets, sockets === 0, () => `${sockets} after ${due.size} requests`);
    first ??= { liveMb, requests: due.size };
    const most = first.liveMb + DRIFT_MB + cachedMb(due.size) - cachedMb(first.requests);
    if (round > 1)
      findings.check(CHECKS.memory, liveMb <= most, () => `${liveMb.toFixed(1)} MB, over ${most.toFixed(1)}`);
  }

  const exit = await subject.stop();
  const survived = exit === 0 && due.size === count && subject.complaints.length === 0;
  findings.check(CHECKS.survives, survived, () => `exit ${exit}\n${subject.complaints.slice(0, 20).join('\n')}`);
  checkLedger(join(subject.home, 'ledger.db'), due, findings);
  console.log(
    `UNITARES: ${outages} outages, ${unitares.requests.length} requests, ${unitares.checkins.length} check-ins`,
  );
  return findings.report();
}

function cachedMb(requests: number): number {
  return CACHES.reduce((sum, { mb, fullAt }) => sum + mb * Math.min(1, requests / fullAt), 0);
}

function checkLedger(file: string, due: ReadonlyMap<number, Due>, findings: Findings): void {
  const ledger = new Database(file);
  const query = 'SELECT model, count(*) AS count, max(outcome) AS outcome FROM uhaa_requests GROUP BY model';
  const rows = ledger.prepare(query).all() as { model: string; count: number; outcome: string }[];
  const sums = 'SELECT count(*) AS sessions, sum(requests) AS charged FROM uhaa_sessions';
  const { sessions, charged } = ledger.prepare(sums).get() as { sessions: number; charged: number };
  ledger.close();

  const byModel = new Map(rows.map((row) => [row.model, row]));
  // A body that never arrived whole names no model, and has a row if the proxy had begun to read it.
  const unnamed = byModel.get('');
  const halfSent = [...due.values()].filter(({ rows: counts }) => !counts.includes(1)).length;
  let total = unnamed?.count ?? 0;
  findings.check(
    CHECKS.ledger,
    total <= halfSent && (unnamed?.outcome ?? 'abandoned') === 'abandoned',
    () => `${JSON.stringify(unnamed)} for ${halfSent} uploads that broke off`,
  );
  for (const [number, { rows: counts, outcome }] of due) {
    const row = byModel.get(`soak-${number}`);
    total += row?.count ?? 0;
    const holds = counts.includes(row?.count ?? 0) && (!outcome || row?.outcome === outcome);
    findings.check(
      CHECKS.ledger,
      holds,
      () => `request ${number}: ${JSON.stringify(row)}, not ${counts} ${outcome ?? ''}`,
    );
  }
  findings.check(CHECKS.ledger, charged === total, () => `sessions were charged for ${charged} of ${total} requests`);
  console.log(`ledger: ${total} requests in ${sessions} sessions`);
}
