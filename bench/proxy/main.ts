import { fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Argument, Command } from 'commander';
import { describeError } from '../../src/base/errors.ts';
import type { Backends } from './backends.ts';
import { killChildren } from './child.ts';
import { fileAt, findPeers } from './contenders.ts';
import { comparisonTable, describeMachine, variantsTable } from './report.ts';
import { type Plan, type Row, type Variants, WORKLOADS } from './workloads.ts';

const FULL = { rounds: 5, runMs: 1500, warmUpMs: 25_000, ledgerRows: 1_000_000 };
const QUICK = { rounds: 3, runMs: 500, warmUpMs: 1000, ledgerRows: 50_000 };

/** Benchmarks of other parts, which print their own reports. They have no quick form. */
const PARTS = { guard: '../guard.js', hook: '../hook/main.mjs' };

const VARIABLES = `
Variables:
  UHAA_BENCH_PORTKEY     the folder of an installed @portkey-ai/gateway, to measure that too
  UHAA_TEST_POSTGRES     a PostgreSQL database in which "stores" may make schemas
  UHAA_BENCH_NODE_FLAGS  flags for the contenders that run on Node, such as --cpu-prof`;

const command = new Command('npm run bench --')
  .description('Measures uhaa-proxy beside other proxies, on loopback, and prints Markdown.')
  .addArgument(new Argument('[workloads...]', 'all by default').choices(Object.keys({ ...WORKLOADS, ...PARTS })))
  .option('--quick', 'short runs, which show that it works but are too rough to quote')
  .option('--no-peers', 'leave out nginx and Portkey')
  .addHelpText('after', VARIABLES)
  .parse();
const { quick, peers } = command.opts<{ quick?: true; peers: boolean }>();
const chosen = command.args.length > 0 ? command.args : Object.keys(quick ? WORKLOADS : { ...WORKLOADS, ...PARTS });
if (process.platform !== 'linux') command.error('error: the benchmark reads /proc, so it runs only on Linux');

const scratch = mkdtempSync(join(tmpdir(), 'uhaa-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const backends = fork(fileAt('backends.js'));
const [addresses] = (await once(backends, 'message')) as [Backends];
const plan: Plan = {
  ...addresses,
  ...(quick ? QUICK : FULL),
  scratch,
  peers: peers ? findPeers() : [],
  postgres: process.env.UHAA_TEST_POSTGRES || undefined,
};

const machine = describeMachine(plan);
const results: (Row | Variants)[] = [];
for (const [name, workload] of Object.entries(WORKLOADS)) {
  if (!chosen.includes(name)) continue;
  console.error(`measuring ${name}`);
  try {
    results.push(...(await workload(plan)));
  } catch (error) {
    console.error(`${name} is left out: ${describeError(error)}`);
    process.exitCode = 1;
    killChildren();
  }
}
backends.disconnect();

const rows = results.filter((result) => 'label' in result);
const tables = results.filter((result) => 'title' in result).map(variantsTable);
console.log([machine, ...(rows.length > 0 ? [comparisonTable(rows, plan)] : []), ...tables].join('\n\n'));

for (const [name, script] of Object.entries(PARTS)) {
  if (!chosen.includes(name)) continue;
  console.log(`\nThe ${name}:\n\n\`\`\`text`);
  if (spawnSync(process.execPath, [fileAt(script)], { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
  console.log('```');
}
