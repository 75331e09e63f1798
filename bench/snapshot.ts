// Times a step's snapshot of 20,000 files against `git status` on the same files. Exits 1 if it misses the target.
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Recorder } from '../src/journal/recorder.ts';
import { CLOCK_TICK_MS } from '../src/journal/scanner.ts';

const FILES = 20_000;
const WARM_UP = 3;
const ROUNDS = 40;
const TARGET = 1.5;
const TOTALS = { requests: 0, inputTokens: 0, outputTokens: 0, usd: 0, unpriced: 0, estimated: 0 };

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'uhaa-bench-')));
process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));
const folder = join(scratch, 'project');
const fileAt = (index: number): string => join(folder, `package${index % 20}`, `part${index % 1000}`, `${index}.ts`);
const git = (...args: string[]) => execFileSync('git', args, { cwd: folder, env: { PATH: process.env.PATH } });

async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

for (let index = 0; index < FILES; index++) {
  mkdirSync(dirname(fileAt(index)), { recursive: true });
  writeFileSync(fileAt(index), `export const value = ${index};\n`.repeat(110));
}
// Git and the journal both read a file again while it is this new.
await sleep(CLOCK_TICK_MS);
git('init', '--quiet', '--initial-branch=main');
git('add', '--all');
git('-c', 'gc.auto=0', '-c', 'user.name=bench', '-c', 'user.email=bench@example.com', 'commit', '--quiet', '-m', 'All');
git('gc', '--quiet');

const home = join(scratch, 'uhaa');
const names = { session: 'bench', name: 'bench' };
const recorder = new Recorder({ home, userHome: home, folder, ...names, snapshots: true, say: console.log });
const first = await timed(() => recorder.start());
await sleep(CLOCK_TICK_MS);

// In turn, so that a busy moment costs both alike. `git status` is kept from rewriting the index, which only slows it.
const times = { status: [] as number[], snapshot: [] as number[] };
for (let round = 0; round < WARM_UP + ROUNDS; round++) {
  appendFileSync(fileAt(round), '// edited\n');
  times.status.push(await timed(() => git('--no-optional-locks', 'status', '--porcelain')));
  times.snapshot.push(await timed(() => recorder.step([], undefined, TOTALS)));
}
const edits = recorder.journal?.moments.slice(1).map(({ changes }) => changes?.length);
if (edits?.length !== WARM_UP + ROUNDS || edits.some((count) => count !== 1)) throw new Error('an edit was missed');

const median = (all: number[]): number => all.slice(WARM_UP).sort((one, other) => one - other)[ROUNDS / 2] ?? 0;
const [status, snapshot] = [median(times.status), median(times.snapshot)];
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, ${FILES} files, ${ROUNDS} rounds`);
console.log(`first snapshot   ${(first / 1000).toFixed(1)} s`);
console.log(`git status       median ${status.toFixed(0)} ms`);
console.log(`step's snapshot  median ${snapshot.toFixed(0)} ms  ${(snapshot / status).toFixed(2)}x`);
if (snapshot > TARGET * status) process.exitCode = 1;
