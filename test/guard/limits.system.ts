import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { examineWithin, judgeCall, judgeCommand, verdictOn } from '../../src/guard/index.ts';
import { stepsFor, WorkMeter } from '../../src/guard/meter.ts';
import { LONG_CALLS } from './long-calls.js';
import { ALL_GUARDS, actionOf, commandsIn, outcome } from './support.ts';

const RESET = 'git reset --hard';
const judge = (command) => outcome(judgeCommand(command, ALL_GUARDS));
const PROSE = `It's "text" with $VARIABLES, (brackets, <<marks and ${RESET} in it.\n`.repeat(3400);

describe.each([
  ['a quoted here-document', `cat > a.md <<'EOF'\n${PROSE}$(${RESET})\nEOF`],
  ['a plain here-document', `cat > a.md <<-EOF\n${PROSE}$(date) \\$(${RESET})\n${PROSE.slice(0, 9000)}\n\tEOF`],
  ['a here-document in a substitution', `git commit -m "$(cat <<'EOF'\n${PROSE}EOF\n)"`],
  ['a single-quoted string', `echo '${PROSE.replaceAll("'", '')}' > a.md`],
  ['a double-quoted string', `echo "${PROSE.replaceAll('"', '')}" > a.md`],
])('a quarter of a megabyte in %s', (_, command) => {
  test('passes', () => expect(judge(command)).toBe('pass'));
  test('hides no command after it', () => expect(judge(`${command}\n${RESET}`)).toBe('git-hard-reset'));
});

test('a substitution deep in a large here-document is followed', () => {
  expect(judge(`cat <<EOF\n${PROSE}$(${RESET})\nEOF`)).toBe('git-hard-reset');
});

test('a large file is judged by its path, even past the size limit', () => {
  const write = (path, content) =>
    outcome(judgeCall({ name: 'write', arguments: JSON.stringify({ path, content }) }, ALL_GUARDS));
  expect(write('a.md', PROSE)).toBe('pass');
  expect(write('~/.ssh/id_rsa', PROSE.repeat(20))).toBe('secrets-keys');
});

describe.each([
  ['deep nesting', `${'( '.repeat(100)}ls${' )'.repeat(100)}`],
  ['a value that doubles', `a=b${'; a=$a$a'.repeat(40)}; unset a`],
  ['braces that multiply', `echo ${'{a,b}'.repeat(40)}`],
  ['loops that multiply', `${'for a in 1 2 3 4 5 6; do '.repeat(12)}ls${'; done'.repeat(12)}`],
  [
    'a script that is run again and again',
    `echo '${'ls -l;'.repeat(50)}' > a.sh; for a in ${'1 '.repeat(99)}; do sh a.sh; done`,
  ],
])('%s', (_, command) => {
  test('is reported as not analysed', () => expect(judge(command)).toBe('unanalysed'));
  test('hides no command before it', () => expect(judge(`${RESET}\n${command}`)).toBe('git-hard-reset'));
  test('hides no command after it', () => expect(judge(`${command}\n${RESET}`)).toBe('git-hard-reset'));
});

test.each([
  ['too many commands', 'ls\n'.repeat(700_000)],
  ['too many characters', `echo '${'a'.repeat(2 ** 22)}'`],
  ['substitutions that never close', '$('.repeat(5000)],
])('with %s, the start is judged and the rest is reported', (_, command) => {
  expect(judge(command)).toBe('unanalysed');
  expect(judge(`${RESET}\n${command}`)).toBe('git-hard-reset');
});

describe.each(Object.entries(LONG_CALLS))('%s', (_, { lines, call }) => {
  const run = (count) => {
    const made = call(count);
    const meter = new WorkMeter(stepsFor(JSON.stringify(made.arguments).length));
    return { guard: outcome(verdictOn(examineWithin(meter, actionOf(made), ALL_GUARDS))), meter };
  };

  test(`of ${lines} lines is judged to its end, in steps that grow with its length`, () => {
    const [quarter, whole] = [run(lines / 4), run(lines)];
    expect(whole.guard).toBe('secrets-keys');
    expect(whole.meter.shortfall).toBeUndefined();
    expect(whole.meter.spent / quarter.meter.spent).toBeLessThan(5);
  });
});

test('a command at the end of a long chain may not be reached, and neither may an exit there', () => {
  expect(judge(`${'make && '.repeat(20)}false && ${RESET}`)).toBe('pass');
  expect(judge(`${'make && '.repeat(20)}false || ${RESET}`)).toBe('git-hard-reset');
  expect(judge(`${'make && '.repeat(20)}exit; ${RESET}`)).toBe('git-hard-reset');
});

test('a rule that looks at input after the steps have run out does not throw', () => {
  const call = { name: 'bash', arguments: { command: 'psql < a.sql' } };
  for (let steps = 0; steps < 200; steps++) {
    expect(['pass', 'unanalysed']).toContain(
      verdictOn(examineWithin(new WorkMeter(steps), actionOf(call), ALL_GUARDS)).verdict,
    );
  }
});

test('work that is given up leaves steps for what follows, until none are left', () => {
  const meter = new WorkMeter();
  const shares = [];
  const exhaust = () => {
    shares.push(0);
    for (;;) {
      meter.spend(1);
      shares[shares.length - 1]++;
    }
  };
  expect(() => {
    for (;;) meter.attempt(exhaust);
  }).toThrow('too large');
  expect(shares[1]).toBeGreaterThan(500);
  expect(shares.reduce((sum, share) => sum + share)).toBeLessThanOrEqual(10_000);
});

describe('no input makes the analysis fail', () => {
  const commands = ['blocked', 'lookalikes', 'everyday', 'powershell', 'cmd']
    .flatMap(commandsIn)
    .map(({ command }) => command);
  const syntax = [
    '$(',
    '${',
    '((',
    ')',
    '}',
    '`',
    '"',
    "'",
    '\\',
    '<<E\n',
    '\nE\n',
    '|',
    '&',
    ';',
    '\ufdd1',
    '\ufffe',
    '\0',
  ];
  const piece = fc.oneof(
    fc.constantFrom(...syntax),
    fc.constantFrom(...commands),
    fc
      .tuple(fc.constantFrom(...commands), fc.nat(60), fc.nat(60))
      .map(([text, from, to]) => text.slice(from, from + to)),
    fc.string({ unit: 'binary', maxLength: 4 }),
  );
  const text = fc.tuple(fc.array(piece, { maxLength: 8 }), fc.constantFrom('', ' '), fc.constantFrom(1, 1, 1, 30));
  const mangled = text.map(([pieces, separator, times]) => pieces.join(separator).repeat(times));
  const tools = fc.constantFrom('bash', 'read', 'write', 'apply_patch', 'grep', 'execute_code', 'js_repl', 'tool_call');
  // Each limit has its own wording. This is the wording for anything else that was thrown.
  const failure = { verdict: 'unanalysed', reason: 'The call could not be analysed.' };

  test('of mangled commands', () => {
    const holds = fc.property(
      mangled,
      (command) => void expect(judgeCommand(command, ALL_GUARDS)).not.toEqual(failure),
    );
    fc.assert(holds, { seed: 1, numRuns: 1500 });
  });

  test('of any arguments to any tool', () => {
    const args = fc.oneof(
      fc.anything(),
      fc.json(),
      mangled,
      mangled.map((each) => `{"command":"${each}`),
    );
    const holds = fc.property(tools, args, (name, value) => {
      expect(judgeCall({ name, arguments: value }, ALL_GUARDS)).not.toEqual(failure);
    });
    fc.assert(holds, { seed: 1, numRuns: 1000 });
  });

  test('and a fault that does happen is reported in those words', () => {
    const args = {
      get command() {
        throw new TypeError('unreadable');
      },
    };
    expect(judgeCall({ name: 'bash', arguments: args }, ALL_GUARDS)).toEqual(failure);
  });
});
