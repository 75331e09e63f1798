import { expect, test } from 'vitest';
import { storyOf } from '../../src/operator/console/story.ts';
import { decision, request, usage } from '../store/fixtures.ts';

/** One letter a step; `w` waits. */
function story(letters) {
  const requests = [...letters].map((digest, at) =>
    request('a', {
      at,
      calls: [{ name: 'bash', digest }],
      steps: [{ digest, tools: ['bash'], waited: digest === 'w', run: '' }],
    }),
  );
  return storyOf({ requests, decisions: [] });
}

test.each([
  ['abcd', '0000'],
  ['abb', '000'],
  ['abbbbbbc', '01234560'],
  ['xababab', '0112233'],
  ['aabaabaab', '111222333'],
  ['atbtctdt', '00000000'],
  ['awawawaw', '00000000'],
  ['aaabbb', '123123'],
])('the steps %s are in the rounds %s', (letters, rounds) => {
  expect(story(letters).steps.map(({ round }) => round)).toEqual([...rounds].map(Number));
});

test("a request's calls are matched with the step that the next request brings", () => {
  expect(story('abc').entries.map(({ step }) => step?.digest)).toEqual(['b', 'c', undefined]);
});

test('refusals in a row are one entry, until a decision comes between', () => {
  const refused = (at) => request('a', { at, outcome: 'refused', refusal: 'loop', usage: usage(0, 0) });
  const { entries } = storyOf({ requests: [1, 2, 3, 5].map(refused), decisions: [decision('a', { at: 4 })] });
  expect(entries.map((entry) => entry.count ?? 'decision')).toEqual([3, 'decision', 1]);
});
