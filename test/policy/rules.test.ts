import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { matchesGlob } from '../../src/base/glob.ts';
import { checkSpend, dollars } from '../../src/policy/budget.ts';
import { checkLoop } from '../../src/policy/loop.ts';
import { isAllowedModel, isSameModel } from '../../src/policy/models.ts';
import { presetPolicy } from '../../src/policy/presets.ts';
import { fixedWording, refusalFor, refusalIn } from '../../src/policy/refusal.ts';
import { toolScope } from '../../src/policy/rules/calls.ts';
import { REFUSAL_CODES, RULES, ruleThatStops } from '../../src/policy/rules/index.ts';
import { essenceOfCall, essenceOfResult } from '../../src/policy/step.ts';

const SEEDED = { seed: 20_261_225, numRuns: 2000 };

describe('a glob', () => {
  it('agrees with the regular expression that it stands for', () => {
    const text = (letters: string) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
    fc.assert(
      fc.property(text('aB*'), text('Ab'), (glob, name) => {
        expect(matchesGlob(glob, name)).toBe(new RegExp(`^${glob.replaceAll('*', '.*')}$`, 'i').test(name));
      }),
      SEEDED,
    );
  });
});

describe('the loop rule', () => {
  /** A letter is a step, and a capital one that waited. */
  const loops = (letters: string, limit = { repeats: 3, window: 9 }) =>
    checkLoop(
      limit,
      [...letters].map((letter) => ({ digest: letter.toLowerCase(), tools: [], waited: letter < 'a' })),
    ) !== undefined;

  it.each(['aaa', 'xyaaa', 'ababab', 'abcabcabc', 'aabaabaab', 'Aaaa'])('finds one in %s', (steps) => {
    expect(loops(steps)).toBe(true);
  });

  it.each(['', 'aa', 'aaab', 'ababa', 'atbtctdt', 'abcdabcdabcd', 'aAa', 'aBaBaB'])('finds none in "%s"', (steps) => {
    expect(loops(steps)).toBe(false);
  });
});

describe('a step', () => {
  const essence = (text: string) => essenceOfCall({ id: '', name: 'get', arguments: text });

  it('is the same in any key order, at any depth', () => {
    expect(essence('{"a":{"x":1,"y":[2]},"b":0}')).toBe(essence('{"b":0, "a":{"y":[2],"x":1}}'));
  });

  it('differs by an id too long for a double', () => {
    expect(essence('{"id":12345678901234567890}')).not.toBe(essence('{"id":12345678901234567891}'));
  });

  it("ignores a runtime's stamps but not a time that the tool itself reports", () => {
    const stamped = (seconds: number) => JSON.stringify({ output: 'x', metadata: { duration_seconds: seconds } });
    expect(essenceOfResult(stamped(1))).toBe(essenceOfResult(stamped(2)));
    expect(essenceOfResult('running for 3 s')).not.toBe(essenceOfResult('running for 4 s'));
    expect(essenceOfResult('{"elapsed":3}')).not.toBe(essenceOfResult('{"elapsed":4}'));
  });

  it('ignores the reminders that end a result, but not what lies between two', () => {
    const reminder = (text: string) => `<system-reminder>${text}</system-reminder>\n`;
    expect(essenceOfResult(`10%\n${reminder('a')}${reminder('b')}`)).toBe(essenceOfResult('10%'));
    const between = (text: string) => essenceOfResult(reminder('a') + text + reminder('b'));
    expect(between('10%')).not.toBe(between('20%'));
  });

  it('can be made of anything that a model or a tool writes', () => {
    for (const text of ['{"cut', '['.repeat(100_000), `${'['.repeat(20_000)}${']'.repeat(20_000)}`]) {
      expect(essence(text)).toContain(text.slice(0, 5));
    }
  });
});

describe('model names', () => {
  const aliases = { 'gpt-4o': ['gpt-4o-2024-*'] };
  const allows = (glob: string, model: string) => isAllowedModel({ allow: [glob], attest: false, aliases }, model);
  const attests = (asked: string, served: string) => isSameModel({ allow: null, attest: true, aliases }, asked, served);

  it.each([
    ['llama3', 'LLaMA3:latest'],
    ['llama3:latest', 'llama3'],
    ['gpt-4o', 'openai/GPT-4o'],
    ['openai/gpt-4o', 'gpt-4o'],
    ['gpt-4o', 'gpt-4o-2024-08-06'],
  ])('%s and %s are one model', (one, other) => {
    expect([allows(one, other), attests(one, other)]).toEqual([true, true]);
  });

  it.each([
    ['llama3', 'llama3:70b'],
    ['openai/gpt-4o', 'azure/gpt-4o'],
    ['gpt-4o', 'gpt-4o-mini'],
    ['openai/*', 'llama3'],
  ])('%s and %s are two', (one, other) => {
    expect([allows(one, other), attests(one, other)]).toEqual([false, false]);
  });

  it('a star in the name asked for attests nothing', () => {
    expect(attests('*', 'anything')).toBe(false);
  });

  it('a request that names no model is not on a list', () => {
    expect(allows('tiny', '')).toBe(false);
  });
});

describe('tool scope', () => {
  it('lets a denial beat an allowance, in any letter case', () => {
    const policy = { ...presetPolicy('none'), tools: { allow: ['read*'], deny: ['read_secret'] } };
    const outside = (name: string) =>
      toolScope.check({ actions: [{ name }], unreadable: undefined }, policy) !== undefined;
    expect(['READ_file', 'Read_Secret', 'bash'].map(outside)).toEqual([false, true, true]);
  });
});

describe('a budget', () => {
  it('is written as people write money', () => {
    expect([0, 2, 2.1, 0.5, 0.046, 100].map(dollars)).toEqual(['$0', '$2', '$2.10', '$0.50', '$0.046', '$100']);
  });

  it('of a dollar is spent by ten charges of ten cents', () => {
    const usd = Array.from({ length: 10 }, () => 0.1).reduce((sum, charge) => sum + charge);
    expect(checkSpend({ usd: 1 }, { usd, tokens: 0 })?.reason).toContain('is spent');
    expect(checkSpend({ usd: 1 }, { usd: 0.99, tokens: 0 })).toBeUndefined();
  });
});

it.each([false, true])("a kill's refusal says that an operator ordered it (in a run: %s)", (isRun) => {
  const kill = { code: 'manual_kill', reason: 'wrong branch', evidence: {} } as const;
  const { text } = refusalFor(kill, { id: 'abc', loopStops: 0, isRun });
  expect(text).toContain('] wrong branch. An operator stopped the session');
  expect(text).toContain(isRun ? 'The run ends here' : '`uhaa resume abc`');
});

it('the table keeps the rules of a phase together, and a standing stop finds its rule by its code', () => {
  const phases = RULES.map(({ phase }) => phase).filter((phase, index, all) => phase !== all[index - 1]);
  expect(phases).toEqual([...new Set(phases)]);
  const stops = RULES.filter(({ effect }) => effect === 'stop');
  expect(stops.map(({ code }) => ruleThatStops(code))).toEqual(stops);
});

describe.each(REFUSAL_CODES)('the refusal %s', (code) => {
  it('is known again when a client sends it back after other text', () => {
    const { text } = refusalFor(
      { code, reason: code === 'manual_kill' ? 'Why' : 'why', evidence: {} },
      { id: 'abc', loopStops: 0 },
    );
    expect(text).toMatch(code === 'unitares_block' ? /^\[UNITARES\] Why\./ : /^\[uhaa\] Why\./);
    expect(refusalIn(`Some words.\n\n${text}`)).toEqual({ code, text });
  });
});

describe.each(RULES)('the $code rule of the $phase phase', (rule) => {
  it('has an error form with nothing in it that makes an agent retry', () => {
    expect(fixedWording(rule.code, rule.fixedWording)).not.toMatch(
      /\d|time.?out|token limit|too many|rate.?limit|overload|context|service.?unavailable/i,
    );
  });
});
