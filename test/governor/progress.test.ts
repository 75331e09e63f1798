import { hash } from 'node:crypto';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { Replay } from '../../src/governor/replay.ts';
import { storyOf } from '../../src/operator/console/story.ts';
import type { Turn } from '../../src/policy/facts.ts';
import { pluginFor } from '../hermes/plugin.ts';
import { Agent, type AgentOptions, type Answer, call, startGoverned } from '../support/agent.ts';
import { startGovernor } from '../support/governor.ts';

const STOPPED = /^\[uhaa\] .*\(loop, session \w+\)$/;
const NUDGE = 'Tasks remain. Keep going.';
const ENOUGH = 40;
/** More steps than the most patient limit allows. */
const PAST_EVERY_LIMIT = 125;

/** An agent that nobody watches. `n` counts the model's replies from 1. */
interface Scene extends Pick<AgentOptions, 'session' | 'tools' | 'dialect' | 'system'> {
  reply(n: number): Answer;
  result?(n: number): string;
  /** In the user's role, after a reply with no call. */
  message?(n: number): string;
  /** Changes the history once a step's results are in. */
  afterStep?(turns: Turn[], n: number): unknown;
  /** Begins a new history, after a reply with no call. */
  restarts?(n: number): string;
  resends?: boolean;
  /** The most requests that it makes, if not `ENOUGH`. */
  most?: number;
}

const bash = (command: string, more = {}) => ({ calls: [call('bash', { command, ...more })] });
const says = (text: string): Turn => ({ role: 'person', text });
const clock = (n: number) => new Date(n * 1234).toISOString();
/** A different word for each number. */
const word = (n: number) => String(n).replace(/\d/g, (digit) => 'abcdefghij'[digit]);
const after = (ms: number, result: string) => {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + ms, shouldAdvanceTime: true });
  return result;
};
const SUMMARY = 'Summary of the work so far:';
const compacts = (history: (n: number) => Turn[]) => (turns: Turn[], n: number) =>
  n % 3 === 0 && turns.splice(0, turns.length, ...history(n));

const optionsFor = (scene: Scene, replies: () => number) => ({
  ...scene,
  result: () => scene.result?.(replies()) ?? 'same',
});

/** Goes on until the agent is stopped or has had enough. Returns how many requests it made. */
async function act(scene: Scene, agent: Agent, replies: () => number) {
  agent.turns.push(says('go'));
  const { most = ENOUGH } = scene;
  let requests = 0;
  while (requests++ < most) {
    const { text, calls } = await (scene.resends ? agent.resend() : agent.step());
    if (STOPPED.test(text)) break;
    if (calls.length > 0) scene.afterStep?.(agent.turns, replies());
    else if (scene.restarts) agent.turns.splice(0, Infinity, says(scene.restarts(replies())));
    else if (!scene.resends) agent.turns.push(says(scene.message?.(replies()) ?? NUDGE));
  }
  return Math.min(requests, most);
}

async function play(scene: Scene, config = {}) {
  const governor = await startGovernor(config, scene.reply);
  const replies = () => governor.replies;
  const agent = governor.agent(optionsFor(scene, replies));
  const requests = await act(scene, agent, replies);
  await expect.poll(governor.requests).toHaveLength(requests);
  const receipts = (await governor.decisions()).filter(({ rule }) => rule === 'loop');
  return { agent, governor, receipts, replies };
}

const NUDGED: Scene = {
  reply: (n) => (n % 2 ? bash('make') : { text: `No luck, take ${n}.` }),
  result: () => 'Error 2',
};

const STALLS: Record<string, [kind: string, replies: number, Scene]> = {
  'results that differ in a time': [
    'revisit',
    8,
    { reply: () => bash('npm run build'), result: (n) => `Missing script. See ${clock(n)}-debug.log` },
  ],
  "Codex's wall time": [
    'repeat',
    5,
    { reply: () => bash('ls'), result: (n) => `Script completed\nWall time 1.${n} seconds\nOutput:\na` },
  ],
  'calls that differ in a label': ['repeat', 5, { reply: (n) => bash('ls', { description: `Try ${n}` }) }],
  'a cycle of twelve': ['revisit', 33, { reply: (n) => bash(`cat f${n % 12}`) }],
  'irregular revisits': ['revisit', 13, { reply: (n) => bash(`cat ${'abcdbadcacbddbcaabdc'[(n - 1) % 20]}`) }],
  'reading on past the end': ['revisit', 21, { reply: (n) => bash(`sed -n ${n}00,${n}99p a`), result: () => '' }],
  'one error from many calls': [
    'error',
    10,
    { reply: (n) => bash(`get ${word(n)}`), result: () => 'Error 403: access denied' },
  ],
  'one error from numbered calls': ['error', 8, { reply: (n) => bash(`get ${n}`), result: () => 'Error 403: denied' }],
  'a command that gains a space now and then': ['revisit', 8, { reply: (n) => bash(`ls${' '.repeat(1 + n / 3)}-l`) }],
  'a command that keeps growing': ['revisit', 25, { reply: (n) => bash(`cat a${' | sort'.repeat(n)}`) }],
  'counting in a way that no pattern lists': [
    'counting',
    101,
    { most: PAST_EVERY_LIMIT, reply: (n) => bash(`awk 'NR > ${n}00' a`), result: () => '' },
  ],
  'counting in a filter after a download': [
    'counting',
    101,
    { most: PAST_EVERY_LIMIT, reply: (n) => bash(`curl -s a.test 2>&1 | grep -E 'a|b ${n}'`), result: () => '' },
  ],
  'counting in a comment': ['counting', 101, { most: PAST_EVERY_LIMIT, reply: (n) => bash(`ls 2>&1 # try ${n}`) }],
  'a time limit that keeps rising': [
    'revisit',
    21,
    { reply: (n) => bash('make 2>&1', { timeout: n * 1000 }), result: () => '3 files' },
  ],
  'counting in a script': [
    'counting',
    101,
    { most: PAST_EVERY_LIMIT, reply: (n) => bash(`python - <<E\nat = ${n}\nshow(at)\nE`), result: () => 'None' },
  ],
  'a long command that keeps growing': [
    'counting',
    101,
    { most: PAST_EVERY_LIMIT, reply: (n) => bash(`cat a${' | sort'.repeat(100 + n)}`) },
  ],
  'a failing test that takes 11 seconds': [
    'repeat',
    5,
    { reply: () => bash('npm test'), result: () => after(11_000, 'ok 1 - adds\nnot ok 2 - subtracts') },
  ],
  'commands in JSON, with a new analysis each time': [
    'repeat',
    5,
    {
      tools: [],
      reply: (n) => ({ text: JSON.stringify({ analysis: word(n), commands: [{ keystrokes: 'make\n' }] }) }),
      message: () => 'New terminal output: nothing to be done',
    },
  ],
  ...Object.fromEntries(
    ['Please always provide EXACTLY ONE action.', 'Observation: no block found.', 'I see no command.'].map(
      (complaint, index) => [
        `a reply with no command, and the complaint "${complaint}"`,
        [
          'talk',
          index === 0 ? 22 : 23,
          {
            tools: [],
            system: 'Reply with exactly one bash code block, like ```bash\nls\n```',
            reply: () => ({ text: 'DONE' }),
            message: () => complaint,
          },
        ],
      ],
    ),
  ),
  'commands in text, with other thoughts each time': [
    'repeat',
    5,
    { tools: [], reply: (n) => ({ text: `Thought: ${n}\nAction: run[ls]` }), message: () => 'Observation: a' },
  ],
  'a context block after each result': [
    'repeat',
    5,
    {
      reply: () => bash('ls'),
      afterStep: (turns, n) => turns.push(says(`<environment_details>${n} tokens</environment_details>`)),
    },
  ],
  'a note with the time after each result': [
    'repeat',
    6,
    { reply: () => bash('ls'), afterStep: (turns, n) => turns.push(says(`It is ${clock(n)}.`)) },
  ],
  'an error with a new reference each time': [
    'counting',
    31,
    { reply: () => bash('deploy'), result: (n) => `Error 500 (ref ${hash('md5', `${n}`)})` },
  ],
  'a failing call and a nudge': ['error', 21, NUDGED],
  'a failing call and a nudge that counts': ['error', 21, { ...NUDGED, message: (n) => `Go on (iteration ${n}).` }],
  'a call, a line and a nudge': ['talk', 26, { ...NUDGED, result: () => 'nothing to do' }],
  'one answer to one nudge': ['talk', 23, { tools: [], reply: () => ({ text: 'All finished.' }) }],
  "any answer to Cline's notice": [
    'talk',
    22,
    { reply: (n) => ({ text: `All finished, ${n}.` }), message: () => '[SYSTEM] This run is not complete.' },
  ],
  'a request resent for an empty answer': ['empty', 20, { session: 's', resends: true, reply: () => ({ text: '' }) }],
  // The step that ends in a compaction is never sent, so it is not counted.
  'a compaction to a summary': [
    'repeat',
    7,
    { session: 's', reply: () => bash('ls'), afterStep: compacts((n) => [says(`Summary of the work so far: ${n}`)]) },
  ],
  // And here the next has the id and the place of the last one seen, so it looks sent again.
  "a compaction to the model's own summary, with one call id": [
    'repeat',
    8,
    {
      session: 's',
      reply: () => ({ calls: [{ ...call('bash'), id: 'call_0' }] }),
      afterStep: compacts((n) => [
        says('What did we do so far?'),
        { role: 'assistant', text: `We took ${n} steps.`, calls: [] },
        says('Continue if you have next steps.'),
      ]),
    },
  ],
};

afterEach(() => void vi.useRealTimers());

describe.each(Object.entries(STALLS))('%s', (_title, [kind, expected, scene]) => {
  it(`is stopped as ${kind} after ${expected} replies, shows in the timeline, and replays alike`, async () => {
    const { governor, receipts, replies } = await play(scene);
    expect(receipts).toMatchObject([{ effect: 'stopped', evidence: { kind } }]);
    expect(replies()).toBe(expected);

    const requests = await governor.requests();
    const { entries } = storyOf({ requests, decisions: receipts });
    expect(entries.filter((entry) => entry.step?.round > 0).length).toBeGreaterThanOrEqual(4);

    const replay = new Replay(governor.services.settings, governor.services.log);
    for (const row of requests) await replay.add(row);
    expect(replay.interventions).toMatchObject([{ request: expected + 1, reason: receipts[0].reason }]);
  });
});

it.each([
  'results that differ in a time',
  'reading on past the end',
  'one error from many calls',
  'one answer to one nudge',
  'a request resent for an empty answer',
])('%s is stopped on the wire too', async (title) => {
  const [kind, expected, scene] = STALLS[title];
  const { model, proxy } = await startGoverned({}, scene.reply);
  const replies = () => model.received.length;
  await act(scene, new Agent(proxy.url, { ...optionsFor(scene, replies), stream: false }), replies);
  expect(replies()).toBe(expected);
  await expect.poll(proxy.decisions).toMatchObject([{ effect: 'stopped', evidence: { kind } }]);
});

it.each<[string, Scene]>([
  ['a rising number', { reply: () => bash('status'), result: (n) => `${clock(n)} ${n} of 99 done in 0.${n}s` }],
  ['different edits that each get ok', { reply: (n) => ({ calls: [call('edit', { line: n })] }), result: () => 'ok' }],
  ['a batch of silent commands', { reply: (n) => bash(`convert ${n}.png`), result: () => '' }],
  ['a batch by offset', { reply: (n) => bash(`import --offset ${n}00`), result: () => 'Imported 100 rows' }],
  ['a batch that reports a count', { reply: (n) => bash(`fill --offset ${n}00`), result: () => 'Migrated 100 rows' }],
  [
    'a batch by id',
    { reply: (n) => ({ calls: [call('archive', { page_id: n, pipeline: n })] }), result: () => 'true' },
  ],
  ...[5, 9].map((steps): [string, Scene] => [
    `a batch with ${steps} steps for each item, of which one is new`,
    { reply: (n) => bash(n % steps === 1 ? `fill customer-${n}` : `click ${n % steps}`), result: () => 'ok' },
  ]),
  ['findings in one file', { reply: (n) => ({ calls: [call('report', { path: 'a', description: `Bug ${n}` })] }) }],
  ['a number that rises at every fourth look', { reply: () => bash('status'), result: (n) => `${(n - 1) >> 2}0%` }],
  [
    'retries after a rate limit',
    { reply: (n) => bash(`get ${Math.ceil(n / 3)}`), result: (n) => (n % 3 ? 'Error 429: slow down' : `item ${n}`) },
  ],
  ['searches that find nothing', { reply: (n) => bash(`grep word${n} a`), result: () => 'Exit code 1' }],
  ['a chat about summaries', { tools: [], reply: () => ({}), message: (n) => `Summary: paper ${n}` }],
  [
    'tickets that begin with a summary',
    {
      session: 's',
      reply: (n) => (n % 2 ? bash('policy') : {}),
      restarts: (n) => `Summary: login fails for customer ${n}`,
    },
  ],
  ['reading a long file', { reply: (n) => bash(`sed -n ${n}00,${n}99p a`), result: (n) => `line ${n}00` }],
  [
    'three retries of each item',
    { reply: (n) => bash(`get ${(n - 1) >> 2}`), result: (n) => (n % 4 ? `503 after 0.${n}s` : `item ${n}`) },
  ],
  [
    'a failing test between edits',
    { reply: (n) => bash(n % 2 ? `fix ${n}` : 'test'), result: (n) => (n % 2 ? '' : 'Error') },
  ],
  [
    'one click with another page each time',
    { reply: () => bash('click'), afterStep: (turns, n) => turns.push(says(`Page ${n}`)) },
  ],
  ["a person's chat", { tools: [], reply: () => ({ text: 'Noted.' }), message: (n) => `Fact ${n}` }],
  ['a story that is told to continue', { tools: [], reply: (n) => ({ text: `Part ${n}` }), message: () => 'continue' }],
  ['nudged work', { reply: (n) => (n % 2 ? bash(`task ${n}`) : {}) }],
  ['a load test', { session: 's', resends: true, reply: () => ({}) }],
  [
    'tasks in one session that begin alike',
    { session: 's', reply: () => bash('ls'), afterStep: compacts((n) => [says(`Write a summary of file ${n}`)]) },
  ],
])('%s goes on', async (_title, scene) => {
  const { receipts, replies } = await play(scene);
  expect(receipts).toEqual([]);
  expect(replies()).toBe(ENOUGH);
});

it.each<[string, Scene]>([
  ['a numbered batch of files', { reply: (n) => bash(`convert ${n}.png`), result: () => '' }],
  ['a batch that reports success', { reply: (n) => bash(`import --offset ${n}00`), result: () => 'Imported 100 rows' }],
  ['a silent batch', { reply: (n) => bash(`./migrate ${n}`), result: () => '' }],
  [
    'a batch by an option, whose output is filtered',
    { reply: (n) => bash(`./job --shard=${n} 2>&1 | grep -v debug`), result: () => 'exit code 0' },
  ],
  [
    'a batch by a URL, with a count that differs',
    { reply: (n) => bash(`curl -X POST 'a.test/retry?order=${n}'`), result: (n) => `${1000 + (n % 7)} rows` },
  ],
  [
    'a batch that fetches records of numbers',
    {
      reply: (n) => bash(`curl a.test/items/${n}`),
      result: (n) => JSON.stringify({ warehouse: 'north', currency: 'EUR', stock: 1000 + n }),
    },
  ],
  ['a batch by an argument', { reply: (n) => ({ calls: [call('close_issue', { number: n })] }), result: () => '' }],
  [
    'a batch by date',
    { reply: (n) => bash(`./backfill ${new Date(n * 86_400_000).toISOString().slice(0, 10)}`), result: () => '' },
  ],
  ['a batch by offset that counts its rows', { reply: (n) => bash(`fill --offset ${n}00`), result: () => '99 rows' }],
  [
    'a batch that warns each time',
    { reply: (n) => bash(`./migrate ${n}`), result: () => 'warning: could not set the locale' },
  ],
  [
    'a batch whose results name the item',
    { reply: (n) => bash(`show ${n}`), result: (n) => `Order ${n} is on its way` },
  ],
  [
    'a batch of logs that speak of errors',
    { reply: (n) => bash(`logs ${n}`), result: (n) => `Job ${n}\n${'error: slow disk\n'.repeat(99)}` },
  ],
  [
    'a poll that sleeps, and fails',
    { reply: () => bash('sleep 15; curl localhost'), result: () => after(15_000, 'Error: connection refused') },
  ],
  ['a poll that sleeps a little', { reply: () => bash('sleep 3; status'), result: () => after(3000, 'pending') }],
  [
    'one word changed at the end of a long file, and a slow test that fails',
    {
      reply: (n) => bash(n % 2 ? `cat > a <<E\n${'let it be\n'.repeat(99)}${word(n)}\nE` : 'npm test'),
      result: (n) => (n % 2 ? '' : after(11_000, '1 failed')),
    },
  ],
])('%s goes on past every limit', async (_title, scene) => {
  const { receipts, replies } = await play({ ...scene, most: PAST_EVERY_LIMIT });
  expect(receipts).toEqual([]);
  expect(replies()).toBe(PAST_EVERY_LIMIT);
});

it.each<[string, number, (n: number) => string]>([
  ['ages', 21, (n) => `web-1 Pending ${n}m\ndb-1 Running 2h${n}m`],
  ['other numbers', 101, (n) => `web-1 Pending, load ${n}`],
])(
  'a poll with no sleep, whose results differ in %s, is told to wait and then stopped',
  async (_what, polls, result) => {
    const { agent, receipts, replies } = await play({ most: PAST_EVERY_LIMIT, reply: () => bash('get pods'), result });
    expect(receipts).toMatchObject(
      ['replaced', 'stopped'].map((effect) => ({ effect, evidence: { kind: 'polling' } })),
    );
    expect(agent.calls[polls].arguments).toContain('Wait before each check');
    expect(replies()).toBe(polls + 1);
  },
);

describe('the same read after every compaction', () => {
  const summary = (n: number) => [says(`${SUMMARY} we read a, ${word(n)}.`)];
  const ASKED = 'Summarise this conversation.';

  it.each<[string, Omit<Scene, 'session'>]>([
    [
      'its result is never sent',
      { reply: () => bash('cat a'), afterStep: (turns, n) => turns.splice(0, 9, ...summary(n)) },
    ],
    [
      'the task is kept before the summary',
      { reply: () => bash('cat a'), afterStep: (turns, n) => turns.splice(1, 9, ...summary(n)) },
    ],
    [
      'the model answers in between',
      { reply: (n) => (n % 2 ? bash('cat a') : {}), restarts: (n) => summary(n)[0].text },
    ],
    [
      'the model is asked for the summary',
      {
        reply: (n) => (n % 2 ? bash('cat a') : { text: word(n) }),
        afterStep: (turns) => turns.push(says(ASKED)),
        restarts: (n) => summary(n)[0].text,
      },
    ],
  ])('is stopped where %s', async (_how, scene) => {
    expect((await play({ ...scene, session: 's' })).receipts).toMatchObject([{ effect: 'stopped' }]);
  });

  it('goes on where other work follows it', async () => {
    const { receipts } = await play({
      session: 's',
      most: PAST_EVERY_LIMIT,
      reply: (n) => [{}, bash('cat plan'), bash(`fix ${word(n)}`)][n % 3],
      restarts: (n) => summary(n)[0].text,
    });
    expect(receipts).toEqual([]);
  });
});

describe('after the note about a loop', () => {
  const STEERED = { policy: { on_block: 'continue' } };

  it('a stop describes only what the model did', async () => {
    const { receipts } = await play({ reply: () => bash('ls') }, STEERED);
    expect(receipts[1]).toMatchObject({ effect: 'stopped', evidence: { kind: 'repeat', tools: ['bash'] } });
  });

  it('a model that copies the note is stopped, however it alters it', async () => {
    const copy = (n: number) => `echo 'Not run: your next step, because you are in a loop: ${word(n)}'`;
    const { receipts, replies } = await play({ reply: (n) => bash(n > 5 ? copy(n) : 'ls') }, STEERED);
    expect(receipts[1]).toMatchObject({ effect: 'stopped', evidence: { kind: 'note' } });
    expect(replies()).toBe(10);
  });
});

it('the vocabulary survives a restart', async () => {
  const [, expected, scene] = STALLS['a command that keeps growing'];
  const governor = await startGovernor({}, scene.reply);
  // With only the last step in its history, the count can come from nowhere but the ledger.
  const agent = governor.agent({ session: 's', window: (turns) => turns.slice(-2) });
  await agent.say('go', 15);
  await governor.restart();
  while ((await agent.step()).calls.length > 0);
  expect(governor.replies).toBe(expected);
});

it('counting is stopped where the server keeps the history', async () => {
  const governor = await startGovernor({}, (n) => ({ id: `reply-${n}`, ...bash(`sed -n ${n}00,${n}99p a`) }));
  const ask = (input: unknown, previous_response_id?: string) =>
    governor.ask({ model: 'tiny', input, previous_response_id }, { dialect: 'responses' });
  let last = await ask('go');
  while (!last.refusal && governor.replies < ENOUGH) {
    last = await ask([{ type: 'function_call_output', call_id: last.calls[0].id, output: '' }], last.id);
  }
  expect([last.refusal, governor.replies]).toEqual(['loop', 21]);
});

it('a silent batch goes on where the server keeps the history', async () => {
  const governor = await startGovernor({}, (n) => ({ id: `reply-${n}`, ...bash(`./migrate ${n}`) }));
  const ask = (input: unknown, previous_response_id?: string) =>
    governor.ask({ model: 'tiny', input, previous_response_id }, { dialect: 'responses' });
  let last = await ask('go');
  while (!last.refusal && governor.replies < PAST_EVERY_LIMIT) {
    last = await ask([{ type: 'function_call_output', call_id: last.calls[0].id, output: '' }], last.id);
  }
  expect(last.refusal).toBeNull();
});

it('one click with another screenshot each time goes on', async () => {
  const { proxy } = await startGoverned({}, () => ({ calls: [call('click')] }));
  const messages: unknown[] = [{ role: 'user', content: 'go' }];
  for (let page = 0; page < 10; page++) {
    const response = await proxy.post('/v1/chat/completions', { model: 'tiny', messages });
    const { message } = (await response.json()).choices[0];
    expect(message.tool_calls).toHaveLength(1);
    const image = { type: 'image_url', image_url: { url: `data:image/png;base64,AAA${page}` } };
    messages.push(
      message,
      { role: 'tool', tool_call_id: message.tool_calls[0].id, content: 'clicked' },
      { role: 'user', content: [{ type: 'text', text: 'The screen:' }, image] },
    );
  }
});

it('a person who takes their time may ask the same thing for ever', async () => {
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
  const message = () => {
    vi.setSystemTime(Date.now() + 11_000);
    return 'and now?';
  };
  expect((await play({ reply: () => ({ text: 'Not yet.' }), message })).receipts).toEqual([]);
});

it('a heartbeat may be answered with nothing for ever', async () => {
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
  const restarts = () => {
    vi.setSystemTime(Date.now() + 11_000);
    return 'Anything to report?';
  };
  expect((await play({ session: 's', reply: () => ({ text: '' }), restarts })).receipts).toEqual([]);
});

it.each([
  ['/v1/chat/completions', { choices: [{ message: { content: null, audio: { data: 'AAAA' } } }] }],
  ['/v1/responses', { output: [{ type: 'image_generation_call', result: 'AAAA' }] }],
  [
    '/v1beta/models/m:generateContent',
    { candidates: [{ content: { parts: [{ inlineData: {} }] }, finishReason: 'STOP' }] },
  ],
])('an answer on %s that is only an image or a sound is not empty', async (path, answer) => {
  const { model, proxy } = await startGoverned({});
  model.script = (_received, response) => response.end(JSON.stringify(answer));
  const said = [{ role: 'user', content: 'Draw.', parts: [{ text: 'Draw.' }] }];
  const body = { model: 'm', messages: said, input: said, contents: said };
  for (let n = 0; n < 25; n++) await (await proxy.post(path, body, { 'x-uhaa-session': 's' })).text();
  expect(model.received).toHaveLength(25);
});

it('a stop is lifted by a person, and by nothing that the agent sends itself, even after a restart', async () => {
  const { agent, governor, replies } = await play({ ...NUDGED, session: 's' });
  await governor.restart();
  const before = replies();
  for (const text of [
    NUDGE,
    '<environment_context>a</environment_context>',
    '[SYSTEM] Go.',
    'Summary so far: stuck',
    NUDGE,
  ]) {
    expect(await agent.say(text), text).toMatch(STOPPED);
  }
  expect(replies()).toBe(before);
  expect(await agent.say('Install make first.')).not.toMatch(STOPPED);
});

describe('a model that insists on a withheld call', () => {
  const reply = () => bash('git reset --hard');

  it.each<[string, Scene]>([
    ['nudged', { reply }],
    ['nudged with a count', { reply, message: (n) => `Keep going (turn ${n}).` }],
    ['sent the same request', { reply, session: 's', resends: true }],
  ])('is stopped at the loop limit when %s', async (_title, scene) => {
    const { receipts, replies } = await play(scene);
    expect(receipts).toMatchObject([{ effect: 'stopped', evidence: { kind: 'refused', tools: ['bash'] } }]);
    expect(replies()).toBe(5);
  });

  it('is stopped though it talks in between, and the nudge does not lift that', async () => {
    const { agent, replies } = await play({ reply: (n) => (n % 2 ? reply() : { text: `I must, ${n}.` }) });
    expect(await agent.say(NUDGE)).toMatch(STOPPED);
    expect(replies()).toBe(9);
  });

  it('is not stopped while it does other work', async () => {
    expect((await play({ reply: (n) => (n % 2 ? reply() : bash(`task ${n}`)) })).receipts).toEqual([]);
  });
});

it.each(['one answer to one nudge', 'a request resent for an empty answer', 'reading on past the end'])(
  '%s is only recorded when observing, and not at all with the rule off',
  async (title) => {
    const [kind, , scene] = STALLS[title];
    const observed = await play(scene, { mode: 'observe' });
    expect(observed.receipts).toMatchObject([{ effect: 'would_stop', evidence: { kind } }]);
    const off = await play(scene, { policy: { loop: false } });
    expect([observed.replies(), off.replies(), off.receipts]).toEqual([ENOUGH, ENOUGH, []]);
  },
);

it.each(['results that differ in a time', 'reading on past the end', 'one error from many calls'])(
  '%s is stopped through the Hermes plugin',
  async (title) => {
    const [kind, expected, { reply, result }] = STALLS[title];
    const { proxy } = await startGoverned({});
    const hermes = pluginFor(proxy, 'chat');
    await hermes.begin();
    const step = (n: number) => hermes.step(JSON.parse(reply(n).calls[0].arguments), { result: result(n) });
    for (let n = 1; n <= expected; n++) expect(await step(n)).toBeUndefined();
    expect(await step(0)).toMatch(STOPPED);
    await expect.poll(proxy.decisions).toMatchObject([{ evidence: { kind } }]);
  },
);

it('talk that goes round is stopped where the server keeps the history, and separate chats are not', async () => {
  const governor = await startGovernor({}, (n) => ({ id: `reply-${n}` }));
  const ask = (session: string, input: string, previous_response_id?: string) =>
    governor.ask(
      { model: 'tiny', input, previous_response_id },
      { dialect: 'responses', headers: { 'x-uhaa-session': session } },
    );
  let last = await ask('one', 'go');
  for (let n = 0; n < 30 && !last.refusal; n++) last = await ask('one', NUDGE, last.id);
  expect(last.refusal).toBe('loop');
  for (let n = 0; n < 30; n++) expect((await ask('many', 'More.', (await ask('many', 'Hi.')).id)).refusal).toBeNull();
});
