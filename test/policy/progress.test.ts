import { describe, expect, it } from 'vitest';
import { commandIn } from '../../src/dialects/text/command.ts';
import { checkLoop, type Step } from '../../src/policy/loop.ts';
import { isSummary, personsPart } from '../../src/policy/message.ts';
import {
  asksToWait,
  essenceOfCall,
  mentionsFailure,
  verdictOf,
  withoutPositions,
  withoutTimes,
} from '../../src/policy/step.ts';

const essence = (args: unknown, name = 'bash') => essenceOfCall({ id: '', name, arguments: JSON.stringify(args) });
const withNumber = (text: string, number: number) => text.replaceAll('§', String(number));

describe('a result', () => {
  const isNoise = (text: string) => withoutTimes(withNumber(text, 41)) === withoutTimes(withNumber(text, 52));

  it.each([
    'npm error A complete log of this run can be found in: /home/a/.npm/_logs/2026-01-02T03_04_§_6§Z-debug-0.log',
    '✖ adds (1.§ms)',
    '1 failed, 3 passed in 0.§s',
    'BUILD FAILED in §s',
    '[10:20:§] connection refused',
    'Fri Jan  2 03:04:§ UTC 2026',
  ])('says nothing new with another number in %j', (text) => expect(isNoise(text)).toBe(true));

  it.each([
    '§%',
    '§ of 100 done in 1.5s',
    '§ failed, 3 passed in 0.2s',
    'running for § s',
    'epoch §, loss 0.31',
    'loss 0.§',
    'Process 1§ of 500',
    'No meetings on 2026-01-§',
    '{"id":"5f3c§aa-0000-4000-8000-000000000000"}',
    'attempt § of 60',
    'rendered 00:00:§.5 of 01:30:00',
    'encoded §.5s / 600.0s',
  ])('says something new with another number in %j', (text) => expect(isNoise(text)).toBe(false));

  it.each([
    ['Error 403: access denied', 'failed'],
    ['TypeError: x is not a function', 'failed'],
    ['{"ok":false,"error":"quota"}', 'failed'],
    ['The file could not be created', 'failed'],
    ['<returncode>2</returncode>', 'failed'],
    ['ok', 'done'],
    ['The file src/error.ts has been updated', 'done'],
    ['Edit applied. Error on line 3 remains', 'done'],
    ['{"output":"","exit_code":0,"error":null}', undefined],
    ['{"is_error": false}', undefined],
    ['12 passed, 0 failed, no errors', undefined],
    ["{'error': None, 'status': 'ok'}", 'done'],
    ['{"failed":[],"success":true}', 'done'],
    ['100 valid, 0 invalid', undefined],
    ['Finished without error', undefined],
    ['Failed 3 tests', 'failed'],
    ['', undefined],
  ])('%j has the verdict %s', (text, verdict) => expect(verdictOf(text)).toBe(verdict));
});

describe('a call', () => {
  it('is the same under another label, unless the label is all that it says', () => {
    expect(essence({ command: 'ls', description: 'a' })).toBe(essence({ command: 'ls', description: 'b' }));
    expect(essence({ list: 'x', description: 'a' })).not.toBe(essence({ list: 'x', description: 'b' }));
    const nested = (description: string) => essence({ path: 'a', fields: { description } });
    expect(nested('a')).not.toBe(nested('b'));
  });

  it.each([
    ['read', '{"path":"a","offset":§00}', true],
    ['bash', '{"command":"sed -n §,§9p a"}', true],
    ['bash', '{"command":"curl x.test/?page=§"}', true],
    ['python', '{"code":"print(text[§000:§999])"}', true],
    ['bash', '{"command":"convert page_§.png out"}', false],
    ['bash', '{"command":"./migrate §"}', false],
    ['read', '{"path":"a","startLine":§00}', true],
    ['bash', '{"command":"./notify send §"}', false],
    ['close_ticket', '{"id":§}', false],
    ['edit', '{"path":"a","line":§,"text":"x"}', false],
  ])('%s %s only looks in another place: %s', (name, args, isPosition) => {
    const [one, other] = [1, 2].map((n) => withoutPositions(essence(JSON.parse(withNumber(args, n)), name)));
    expect(one === other).toBe(isPosition);
  });
});

it.each([
  ['sleep 30 && kubectl get pods', true],
  ['cd app\nsleep 5\ncurl localhost', true],
  ['gh run watch 7', true],
  ['Start-Sleep 5', true],
  ['timeout 60 npm test -- --watch=false', false],
  ['node -e "await run()"', false],
])('%j asks to wait: %s', (command, asks) => expect(asksToWait(essence({ command }))).toBe(asks));

it.each([
  [`ok 1 - adds\n${'ok 2 - more\n'.repeat(90)}1 failing`, true],
  ['ok 1 - adds\nnot ok 2 - subtracts', true],
  ['Exit code 1', true],
  ['12 passed, 0 failed', false],
  ['pending', false],
])('result %# mentions a failure or not', (text, fails) => expect(mentionsFailure(text)).toBe(fails));

describe('a message', () => {
  it.each([
    ['<environment_context>\n<cwd>/a</cwd>\n</environment_context>', ''],
    ['[SYSTEM] This run is not complete.', ''],
    ['Tool call error:\n\n<error>No tool calls found</error>', ''],
    ['Format error messages better', 'Format error messages better'],
    ['go on\n<environment_details>Cost: $0.12</environment_details>', 'go on'],
    ['<user_input>go on</user_input>', '<user_input>go on</user_input>'],
  ])('%j has %j from a person', (text, own) => expect(personsPart(text)).toBe(own));

  it.each([
    ['This session is being continued from a previous conversation.', true],
    ['The conversation history before this point was compacted into this:', true],
    ['<state_snapshot>', true],
    ['Summary of the work so far: tests fail', true],
    ['Give me a summary of the work so far', false],
    ['Summarise the conversation', false],
    ['Summary of the bug: it crashes', false],
  ])('%j is a summary: %s', (text, is) => expect(isSummary(text)).toBe(is));

  it.each([
    ['Let me look.\n```bash\nls\n```\nThen more.', '```bash\nls\n```'],
    ['Thought 2: look\nAction 2: execute[ls]', 'Action 2: execute[ls]'],
    ['{"plan":"Look.","command":"ls"}', 'bash {"command":"ls"}'],
    ['```json\n{"plan":"Look.","commands":[{"keystrokes":"ls"}]}\n```', 'bash {"command":"ls"}'],
    ['I will look. {"name":"read","args":{"path":"a"}}', 'read {"path":"a"}'],
    ['{"move":"north"}', '{"move":"north"}'],
    ['All finished.', undefined],
  ])('%j holds the command %j', (text, command) => expect(commandIn(text)).toBe(command));
});

describe('the limits', () => {
  const KINDS: Record<string, (n: number) => Partial<Step>> = {
    'one gist': (n) => ({ digest: `${n}`, gist: 'a' }),
    'a cycle of six': (n) => ({ digest: `${n % 6}` }),
    'no new phrase': (n) => ({ digest: `${n}`, familiar: 'wholly' }),
    'new numbers in a failure': (n) => ({ digest: `${n}`, familiar: 'words', error: `${n}` }),
    'new numbers': (n) => ({ digest: `${n}`, familiar: 'words' }),
    'copies of our note': (n) => ({ digest: `${n}`, form: 'note' }),
    'one error': (n) => ({ digest: `${n}`, error: 'e' }),
    talk: () => ({ form: 'talk' }),
    refused: () => ({ form: 'refused' }),
    empty: () => ({ form: 'empty' }),
  };

  function stopsAt(step: (n: number) => Partial<Step>, repeats: number) {
    const steps: Step[] = [];
    while (steps.length < 210) {
      steps.push({ digest: 'a', tools: [], waited: false, ...step(steps.length) });
      if (checkLoop({ repeats, window: 4 * repeats }, steps)) return steps.length;
    }
    return undefined;
  }

  it.each([
    ['one gist', 6, 8, 16],
    ['a cycle of six', 18, 18, 30],
    ['no new phrase', 12, 20, 40],
    ['new numbers in a failure', 18, 30, 60],
    ['new numbers', 60, 100, 200],
    ['copies of our note', 4, 6, 11],
    ['one error', 6, 10, 20],
    ['talk', 14, 22, 42],
    ['refused', 3, 5, 10],
    ['empty', 12, 20, 40],
  ])('for %s are %i, %i and %i steps at 3, 5 and 10 repeats, and none with a wait now and then', (kind, ...steps) => {
    expect([3, 5, 10].map((repeats) => stopsAt(KINDS[kind], repeats))).toEqual(steps);
    expect(stopsAt((n) => ({ ...KINDS[kind](n), waited: n % 5 === 0 }), 5)).toBeUndefined();
  });

  it.each([1, 2, 3, 4])('leave an exact cycle of %i its five rounds', (length) => {
    expect(stopsAt((n) => ({ digest: `${n % length}` }), 5)).toBe(5 * length);
  });

  it.each([12, 50])('let an agent read %i files a second time', (files) => {
    const step = (n: number): Partial<Step> =>
      n >= files && n < 2 * files ? { digest: `${n - files}`, familiar: 'wholly' } : { digest: `${n}` };
    expect(stopsAt(step, 5)).toBeUndefined();
  });
});
