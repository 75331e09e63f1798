// Times the Hermes hook from spawn to exit, against a Node that does nothing. Exits 1 if it misses the target.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const WARM_UP = 5;
const ROUNDS = 60;
const TARGET = 2.5;
const ORDINARY = 'cd src && grep -rn TODO . | sort | head -20 && npm test 2>&1 | tee /tmp/test.log';

const uhaa = fileURLToPath(new URL('../../bin/uhaa.js', import.meta.url));
const home = mkdtempSync(join(tmpdir(), 'uhaa-bench-'));
process.once('exit', () => rmSync(home, { recursive: true, force: true }));
const env = { PATH: process.env.PATH, HOME: home };

execFileSync(process.execPath, [uhaa, 'hook', 'hermes', 'install'], { env });
const hooks = join(home, '.uhaa', 'hermes');
const installed = join(hooks, readdirSync(hooks)[0], 'uhaa-hook.cjs');

const cases = [
  { name: 'node -e 0', args: ['-e', '0'], command: ORDINARY, reply: /^$/ },
  { name: 'installed hook, passing', args: [installed], command: ORDINARY, reply: /^\{\}$/ },
  { name: 'installed hook, blocking', args: [installed], command: 'git reset --hard', reply: /git-hard-reset/ },
  { name: 'uhaa hook hermes run', args: [uhaa, 'hook', 'hermes', 'run'], command: ORDINARY, reply: /^\{\}$/ },
].map((each) => ({ ...each, times: [] }));

// In turn, so that a busy moment costs every case alike.
for (let round = -WARM_UP; round < ROUNDS; round++) {
  for (const { name, args, command, reply, times } of cases) {
    const call = { hook_event_name: 'pre_tool_call', tool_name: 'terminal', tool_input: { command }, cwd: home };
    const start = performance.now();
    const { status, stdout } = spawnSync(process.execPath, args, {
      env,
      input: JSON.stringify(call),
      encoding: 'utf8',
    });
    if (round >= 0) times.push(performance.now() - start);
    if (status !== 0 || !reply.test(stdout.trim())) throw new Error(`${name} exited ${status} and printed ${stdout}`);
  }
}

const quantile = (times, share) => times.toSorted((one, other) => one - other)[Math.floor(times.length * share)];
const bare = quantile(cases[0].times, 0.5);
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, ${ROUNDS} runs each`);
for (const { name, times } of cases) {
  const [median, p90] = [0.5, 0.9].map((share) => quantile(times, share));
  const ratio = median / bare;
  console.log(`${name.padEnd(26)} median ${median.toFixed(1)} ms  p90 ${p90.toFixed(1)} ms  ${ratio.toFixed(2)}x`);
  if (ratio > TARGET) process.exitCode = 1;
}
