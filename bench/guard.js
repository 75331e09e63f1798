// Times the guard's verdicts in this process. The commands are data, and are never run.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { actionsOf } from '../dist/guard/actions/index.js';
import { examineWithin, judgeCall, lengthOf } from '../dist/guard/index.js';
import { stepsFor, WorkMeter } from '../dist/guard/meter.js';
import { CORE_GUARDS, STRICT_GUARDS } from '../dist/guard/types.js';
import { LONG_CALLS } from '../test/guard/long-calls.js';

const SETTINGS = { guards: [...CORE_GUARDS, ...STRICT_GUARDS], toolMap: {} };
const ROUNDS = 30;
const TARGETS = { p99: 1, hostile: 50 };

const commands = ['everyday', 'lookalikes', 'blocked']
  .flatMap((name) => readFileSync(new URL(`../test/guard/commands/${name}.txt`, import.meta.url), 'utf8').split('\n'))
  .filter((line) => !/^(?:$|#|\[\w.*\]$)/.test(line))
  .map((line) => line.replaceAll('⏎', '\n'));

/** Each is a start, a unit that is repeated to each of the sizes, and an end. */
const SIZES = [100, 1000, 4000, 30_000, 65_000];
const COLD_SIZES = [2000, 65_000];
const LARGEST = 4_000_000;
const SYNTAX = [
  'a;',
  'a ',
  'a|',
  'a&&',
  '$(',
  '"$(',
  '$(a)',
  '<(',
  '$((',
  '(',
  '{ ',
  '${a:-',
  '$[',
  '`',
  '{a,',
  '[',
  '@(',
];
const HOSTILE = [
  ...[
    ...SYNTAX,
    '<<a ',
    '<<a\n',
    'if ',
    '\\',
    '"',
    "'a' ",
    '#\n',
    'a=$a$a.;',
    'a=(',
    'a &',
    'a&&b>c$((i++))||',
    'while a;do b>c;',
    'f(){ f;f; };f;',
  ].map((unit) => ['', unit, '']),
  ...['{a,b}', '*a', '$a', '~/', '-'].map((unit) => ['cat ', unit, '']),
  ...['/*', '../', '* ', '/tmp/a ', '-rf ', '~/.*/[a-z]* '].map((unit) => ['rm -rf ', unit, '']),
  ...['text $a\n', '$(a)\n', '\\$', 'é\n'].map((unit) => ['cat > a <<E\n', unit, '\nE\nsh a']),
  ...['a(', 'a.', 'a=f(b)\n', '"a"+', '"\\x41"', 'a=a+a+"b";', 'open("a");'].map((unit) => ["python3 -c '", unit, "'"]),
  ...['sudo ', 'eval ', 'xargs ', 'ln -s a b;', 'git push +a ', 'curl -d@a b ', 'nice -a b ', 'trap a 0;'].map(
    (unit) => ['', unit, 'ls'],
  ),
  ['echo $((', '1+', '1))'],
  ["printf '", '%s\\n', "' a b | xargs rm"],
  ["psql -c '", '; ', "'"],
  ["echo '", 'a', "' | xargs echo | sh"],
  ...['(', '"$(', "'a',", '$a=$a,$a;', '$a="$a$a";', 'a|', '<#', '@"\n', 'iex '].map((unit) => ['Get-Date;', unit, '']),
  ...['(', 'del ', '%a', 'if a==b ', 'set a=%a%%a%&', '^'].map((unit) => ['cd /d a&', unit, '']),
];

/** The clock also counts other processes' turns, and processor time the runtime's other threads, so the less is nearer. */
function time(work) {
  const usage = process.cpuUsage();
  const start = performance.now();
  work();
  const elapsed = performance.now() - start;
  const { user, system } = process.cpuUsage(usage);
  return Math.min(elapsed, (user + system) / 1000);
}

/** What the proxy does on its event loop. A call that needs more is judged again on a thread. */
const inline = (json) =>
  examineWithin(new WorkMeter(), actionsOf({ name: 'bash', arguments: json }, SETTINGS)[0], SETTINGS);
const inFull = (json) => judgeCall({ name: 'bash', arguments: json }, SETTINGS);
const timeOf = (judge, json) => time(() => judge(json));

const asJson = (command) => JSON.stringify({ command });
const hostileJson = ([start, unit, end], size) => asJson(start + unit.repeat(size / unit.length) + end);

// Given a shape and a size, this is a fresh process that times its first verdict.
if (process.argv[2]) {
  const json = hostileJson(HOSTILE[process.argv[2]], process.argv[3]);
  // The compiler's threads are busy now too. Linux can tell this thread's time from theirs.
  const stats = '/proc/thread-self/schedstat';
  const own = () => (existsSync(stats) ? Number.parseInt(readFileSync(stats, 'utf8'), 10) / 1e6 : performance.now());
  const start = own();
  inline(json);
  console.log(own() - start);
  process.exit();
}

const rounds = Array.from({ length: ROUNDS + 5 }, () => commands.map((command) => timeOf(inline, asJson(command))));
const times = rounds
  .slice(-ROUNDS)
  .flat()
  .sort((a, b) => a - b);
const quantile = (share) => times[Math.floor(times.length * share)];

/** The slowest inputs first, each by the median of its tries. */
function slowest(sizes, run, tries = 3) {
  const results = HOSTILE.flatMap(([start, unit], shape) =>
    sizes.map((size) => ({
      input: `${JSON.stringify(start + unit)} to ${size} characters`,
      ms: Array.from({ length: tries }, () => run(shape, size)).sort((a, b) => a - b)[tries >> 1],
    })),
  );
  return results.sort((a, b) => b.ms - a.ms);
}

const hostile = {
  warm: slowest(SIZES, (shape, size) => timeOf(inline, hostileJson(HOSTILE[shape], size))),
  'as the first verdict of a process': slowest(COLD_SIZES, (shape, size) =>
    Number(execFileSync(process.execPath, [fileURLToPath(import.meta.url), shape, size])),
  ),
};

const offLoop = Object.fromEntries(
  [1000, LARGEST].map((length) => [
    `in full, at ${length} characters`,
    slowest([length], (shape, size) => timeOf(inFull, hostileJson(HOSTILE[shape], size)), 1),
  ]),
);

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}`);
console.log(
  `${commands.length} commands, ${ROUNDS} rounds: median ${quantile(0.5).toFixed(3)} ms, p99 ${quantile(0.99).toFixed(3)} ms`,
);
for (const [state, results] of Object.entries({ ...hostile, ...offLoop })) {
  console.log(`The slowest of ${results.length} hostile inputs, ${state}:`);
  for (const { input, ms } of results.slice(0, 5)) console.log(`  ${ms.toFixed(1)} ms  ${input}`);
}
console.log('Long calls, at a quarter, a half and the whole of their length:');
for (const [name, { lines, call }] of Object.entries(LONG_CALLS)) {
  const costs = [lines / 4, lines / 2, lines].map(call).map((made) => {
    const [action] = actionsOf(made, SETTINGS);
    const meter = new WorkMeter(stepsFor(lengthOf(action)));
    const ms = time(() => examineWithin(meter, action, SETTINGS));
    if (meter.shortfall) process.exitCode = 1;
    return `${Math.round(meter.spent)} steps in ${ms.toFixed(0)} ms${meter.shortfall ? ', given up' : ''}`;
  });
  console.log(`  ${name}, ${lines} lines: ${costs.join('; ')}`);
}
if (quantile(0.99) > TARGETS.p99 || Object.values(hostile).some(([{ ms }]) => ms > TARGETS.hostile)) {
  console.error(
    `Over target: p99 must be under ${TARGETS.p99} ms, and every input on the event loop under ${TARGETS.hostile} ms.`,
  );
  process.exitCode = 1;
}
