import { hash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { Repetition } from '../../src/dialects/reply/repetition.ts';
import { Replay } from '../../src/governor/replay.ts';
import { Agent, startGoverned } from '../support/agent.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { DIALECTS } from '../support/wire.ts';

const LINE = 'I-should-check-the-file-again-before-I-answer.\n';
const CUT = /\[uhaa\] The model's reply repeated itself .*\(loop, session \w+\)$/;
const DEFAULT_LIMIT = 10_000;

const coin = (n: number) => hash('sha1', `${n}`) < '8';
const rows = (row: (n: number) => string) => Array.from({ length: 6000 }, (_, n) => row(n)).join('\n');

describe.each(DIALECTS)('on $name', ({ name: dialect }) => {
  it('a stream that repeats a line ends with the refusal, and its session goes on', async () => {
    const { proxy } = await startGoverned({}, (n) => ({ text: n === 1 ? LINE.repeat(600) : 'Sorry.' }));
    const agent = new Agent(proxy.url, { dialect, session: 's' });
    const text = await agent.say('Explain.');
    expect(text).toMatch(CUT);
    expect(text.length).toBeLessThan(15_000);
    expect(await agent.say('Again.')).toBe('Sorry.');
  });
});

it.each([
  ['text', { content: LINE }],
  ['reasoning', { reasoning_content: LINE }],
  ["OpenRouter's reasoning", { reasoning_details: [{ type: 'reasoning.text', text: LINE }] }],
  ["Mistral's reasoning", { content: [{ type: 'thinking', thinking: [{ type: 'text', text: LINE }] }] }],
  ["a call's arguments", { tool_calls: [{ index: 0, function: { arguments: LINE } }] }],
  ['one character', { content: '!'.repeat(40) }],
  ['blank lines', { content: '\n'.repeat(40) }],
])('hangs up on an upstream that repeats %s for ever', async (_what, delta) => {
  const event = `data: ${JSON.stringify({ choices: [{ index: 0, delta }] })}\n\n`;
  const model = await startModelServer((_received, response) => {
    const timer = setInterval(() => response.write(event.repeat(50)), 1);
    response.on('close', () => clearInterval(timer));
  });
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce' });
  expect(await new Agent(proxy.url).say('Explain.')).toMatch(CUT);
  expect(await model.received[0]?.cancelled).toBe(true);
  await expect.poll(proxy.decisions).toMatchObject([{ effect: 'refused', evidence: { kind: 'endless_reply' } }]);
});

it.each([
  ['observing', { mode: 'observe' }, ['would_refuse']],
  ['the rule is off', { policy: { loop: false } }, []],
  ['the limit is raised', { policy: { loop: { repeats: 20, window: 40 } } }, []],
])('passes whole when %s, and replay can try the default on it', async (_when, config, effects) => {
  const { proxy } = await startGoverned(config, () => ({ text: LINE.repeat(600) }));
  expect(await new Agent(proxy.url).say('Explain.')).toBe(LINE.repeat(600));
  await expect.poll(proxy.requests).toHaveLength(1);
  expect((await proxy.decisions()).map(({ effect }) => effect)).toEqual(effects);

  const { settings, log } = (await startGoverned({})).proxy.services;
  const replay = new Replay(settings, log);
  for (const row of await proxy.requests()) await replay.add(row);
  expect(replay.interventions).toMatchObject([{ effect: 'refused', code: 'loop' }]);
});

function longest(text: string) {
  const repetition = new Repetition();
  repetition.add(text);
  return repetition.longest;
}

describe.each([10, 50, 400])('with about one repeat in %i misspelt', (every) => {
  const die = (n: number, sides: number) => hash('sha1', `${n}`, 'buffer').readUInt32LE() % sides;
  function misspelt(word: string, n: number) {
    if (die(n, every) > 0) return word;
    const [at, letter] = [die(-n, word.length), String.fromCharCode(97 + die(n + 0.5, 26))];
    return word.slice(0, at) + [letter, '', letter + word[at]][n % 3] + word.slice(at + 1);
  }

  it.each<[string, (n: number) => string]>([
    ['one word', (n) => `${misspelt('development', n)} `],
    ['a short word on each line', (n) => `${misspelt('wait', n)}\n`],
    ['a sentence', (n) => `I should ${misspelt('check', n)} the file again. `],
  ])('%s reaches the limit', (_what, repeat) => {
    const text = Array.from({ length: 10_000 }, (_, n) => repeat(n)).join('');
    expect(longest(text.slice(0, 3 * DEFAULT_LIMIT))).toBeGreaterThan(DEFAULT_LIMIT);
  });
});

describe('honest output stays under the limit', () => {
  const root = new URL('../../', import.meta.url);

  it.each([
    ['a table of different rows', rows((n) => `| ${n} | pending | the same remark in every row of the table |`)],
    ['like records', rows((n) => JSON.stringify({ id: n, status: 'active', tags: ['a', 'b'] }, null, 2))],
    ['a column of two labels', rows((n) => (coin(n) ? 'positive' : 'negative'))],
    ['a column of two labels that look alike', rows((n) => (coin(n) ? 'valid' : 'invalid'))],
    ['a column with one rare label', rows((n) => (hash('sha1', `${n}`) < '1' ? 'true' : 'false'))],
    ['records of two flags', rows((n) => JSON.stringify({ spam: coin(n), urgent: coin(-n) }))],
    ['a grid of zeros', `${'0, '.repeat(100)}\n`.repeat(100)],
    ['a lock file', readFileSync(new URL('package-lock.json', root), 'utf8')],
    ['an image in base64', readFileSync(new URL('docs/console.png', root), 'base64')],
    ['a file that is drafted and then written', readFileSync(new URL('LICENSE', root), 'utf8').repeat(2)],
  ])('%s', (_what, text) => expect(longest(text)).toBeLessThan(DEFAULT_LIMIT));

  it("each of this project's source files, as text and as a call's argument", () => {
    const files = readdirSync(new URL('src', root), { recursive: true }).filter((file) => /\.(?:tsx?|css)$/.test(file));
    const texts = files.map((file) => readFileSync(new URL(`src/${file}`, root), 'utf8'));
    expect(texts.length).toBeGreaterThan(100);
    expect(Math.max(...texts.flatMap((text) => [longest(text), longest(JSON.stringify(text))]))).toBeLessThan(1000);
  });
});
