import { expect, it } from 'vitest';
import { Vocabulary } from '../../src/governor/loops/vocabulary.ts';
import { keyedDigest } from '../../src/governor/sessions/digest.ts';
import { phrasesIn } from '../../src/policy/phrases.ts';

const digestWith = (key: string) => (text: string) => keyedDigest(key, text);
const LONG = 'one two three four five '.repeat(200);

function knowing(text: string, key = 'key') {
  const vocabulary = new Vocabulary(undefined, digestWith(key));
  vocabulary.learn(phrasesIn('call', text));
  return vocabulary;
}

it.each([
  ['other spacing', 'git log -n 5', 'git  log\n-n 5', 'wholly'],
  ['another number', 'git log -n 5', 'git log -n 61', 'words'],
  ['other punctuation', 'if a < b', 'if a <= b', 'words'],
  ['another word', 'git log -n 5', 'git show -n 5', undefined],
  ['its long passages in another order', `${LONG} six ${LONG} ten ${LONG}`, `${LONG} ten ${LONG} six ${LONG}`, 'words'],
  ['another word in Russian', 'открой файл один', 'открой файл два', undefined],
  ['another word at the end of a long text', `${LONG} six`, `${LONG} seven`, undefined],
])('tells how familiar a text with %s is', (_what, known, next, familiar) => {
  expect(knowing(known).learn(phrasesIn('call', next))).toBe(familiar);
});

it('takes a call that quotes a result for new', () => {
  expect(knowing('a b c').learn(phrasesIn('result', 'a b c'))).toBeUndefined();
});

it('is of use only with the key that wrote it', () => {
  const stored = knowing('git log').toString();
  const learn = (key: string) => new Vocabulary(stored, digestWith(key)).learn(phrasesIn('call', 'git log'));
  expect([learn('key'), learn('other')]).toEqual(['wholly', undefined]);
});

it('stays bounded, and forgets what was used longest ago', () => {
  const vocabulary = knowing('used once');
  for (let step = 0; step < 100; step++) {
    vocabulary.learn(phrasesIn('call', Array.from({ length: 200 }, (_, n) => `${step}-${n}`).join(' ')));
    vocabulary.learn(phrasesIn('call', 'used often'));
  }
  expect(vocabulary.toString().length).toBeLessThan(22_000);
  expect(vocabulary.learn(phrasesIn('call', 'used often'))).toBe('wholly');
  expect(vocabulary.learn(phrasesIn('call', 'used once'))).toBeUndefined();
});
