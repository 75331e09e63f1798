import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { answerQuestion } from '../../src/operator/answers.ts';
import { killSession } from '../../src/operator/orders.ts';
import { raw } from '../../src/store/sql/sql.ts';
import { GITHUB } from '../credentials/made-up.ts';
import { Agent, call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';
import { startGovernor } from '../support/governor.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import {
  answerNext,
  commandsOf,
  effectsIn,
  inTurn,
  NOTE,
  nextQuestion,
  pending,
  RESET,
  running,
} from '../support/steering.ts';
import { pathOf, requestBody, scriptedReply } from '../support/wire.ts';

const SUPERVISED = { policy: 'supervised' };
const bodyFor = (dialect, stream) =>
  requestBody(dialect, { model: 'tiny', stream, tools: ['bash'], turns: [{ role: 'person', text: 'go' }] });
const headersOf = (proxy) => ({ authorization: `Bearer ${readFileSync(join(proxy.home, 'token'), 'utf8').trim()}` });

it.each(TOOL_DIALECTS.flatMap((dialect) => [true, false].map((stream) => [dialect, stream])))(
  'an approval releases the original bytes of %s (stream %s)',
  async (dialect, stream) => {
    const answer = { text: 'Tidying.', ...running(RESET) };
    const { proxy } = await startGoverned(SUPERVISED, () => answer);
    const reply = proxy.post(pathOf(dialect, { stream }), bodyFor(dialect, stream)).then((response) => response.text());
    await answerNext(proxy, 'approved');
    expect(await reply).toBe(scriptedReply(dialect, { model: 'tiny', stream, ...answer }).chunks.join(''));
    expect(await effectsIn(proxy)).toEqual(['asked', 'approved']);
  },
);

it('the commands show the exact call and answer it once, and the next such call is asked about again', async () => {
  const hidden = `${RESET} \u202Eevil\u200B \x1b[2K`;
  const { proxy } = await startGoverned(SUPERVISED, inTurn(hidden, RESET));
  const agent = new Agent(proxy.url, { session: 'worker' });
  const done = agent.say('go');
  const run = (...args) => uhaa(args, { home: proxy.home });
  const { id, session } = await nextQuestion(proxy);

  const shown = String.raw`git reset --hard \u202eevil\u200b \u001b[2K`;
  expect(JSON.parse((await run('pending', '--json')).stdout)).toEqual([
    {
      id,
      session,
      tool: 'bash',
      guard: 'git-hard-reset',
      call: shown,
      flaggedLines: [1],
      expiresAt: expect.any(Number),
    },
  ]);
  expect((await run('pending')).stdout).toContain(`> │ ${shown}\n`);
  expect((await run('approve', id.slice(0, 5))).code).toBe(0);
  expect(await run('deny', id)).toMatchObject({ code: 1, stderr: expect.stringContaining('approved already') });

  await expect.poll(() => agent.calls).toHaveLength(1);
  expect((await run('deny', (await nextQuestion(proxy)).id)).code).toBe(0);
  expect(await done).toBe('Done.');
  expect(commandsOf(agent.calls)).toEqual([hidden, expect.stringMatching(/Not run: .*An operator denied it/)]);
  expect((await run('fleet')).stdout).toContain('1 flagged call withheld, 1 approved');
  expect((await run('logs', 'worker')).stdout).toContain('Denied by an operator (destructive call)');
});

it('the approver is told that a placeholder stands for a credential, and is not shown its value', async () => {
  const { proxy } = await startGoverned(SUPERVISED, inTurn(`login ${GITHUB} && ${RESET}`));
  const done = new Agent(proxy.url).say(`use the token ${GITHUB}`);
  await nextQuestion(proxy);
  const { stdout } = await uhaa(['pending'], { home: proxy.home });
  expect(stdout).toMatch(/stands for a credential.*runs with the real value.*│ login UHAA_SECRET_/s);
  expect(stdout).not.toContain(GITHUB);
  await answerNext(proxy, 'denied');
  await done;
});

it('the approver sees every call that an approval would release', async () => {
  const calls = [call('write_file', '{"path":"\\u0061"}'), call('bash', { command: RESET })];
  const governor = await startGovernor(SUPERVISED, (number) => (number === 1 ? { calls } : {}));
  const done = governor.agent().say('go');
  expect((await nextQuestion(governor)).call).toBe(`# write_file\n# path: a\n\n# bash\n${RESET}`);
  await answerNext(governor, 'denied');
  await done;
});

it('the approver sees every guard, and a script that the agent wrote earlier', async () => {
  const answers = [
    { calls: [call('write_file', { path: 'build.sh', content: 'git clean -fdx' })] },
    running(RESET, 'bash build.sh'),
  ];
  const governor = await startGovernor(SUPERVISED, (number) => answers[number - 1] ?? {});
  const done = governor.agent().say('go');
  expect(await nextQuestion(governor)).toMatchObject({
    guard: 'git-hard-reset, git-clean-force',
    call: expect.stringContaining('build.sh, as the agent wrote it:\ngit clean -fdx'),
  });
  await answerNext(governor, 'denied');
  await done;
});

describe('a question shows what would run, and marks the flagged lines', () => {
  const write = (path: string, content: string) => call('write_file', { path, content });
  const shell = (command: unknown, more = {}) => call('bash', { command, ...more });
  const filler = (from: number) => Array.from({ length: 500 }, (_, line) => `echo step ${from + line} of the tidying`);
  const five = ['a', 'b', 'c', 'd', 'e'];
  const manifest = JSON.stringify({ name: 'app', scripts: { test: 'vitest', tidy: RESET } }, null, 2);

  it.each([
    [
      'a long script',
      [write('t.sh', [...filler(0), RESET, ...filler(500)].join('\n'))],
      shell('sh t.sh'),
      ['sh t.sh', RESET],
    ],
    [
      'the first of five scripts',
      five.map((name) => write(`${name}.sh`, name === 'a' ? RESET : `echo ${name}`)),
      shell(five.map((name) => `sh ${name}.sh`).join('\n')),
      ['sh a.sh', RESET],
    ],
    [
      'an npm script',
      [write('package.json', manifest)],
      shell('npm run tidy'),
      ['npm run tidy', '"scripts": {', `"tidy": "${RESET}"`],
    ],
    [
      'a Makefile',
      [write('Makefile', `all:\n\techo hi\ntidy:\n\t@${RESET}\n`)],
      shell('make tidy'),
      ['make tidy', 'tidy:', `\\t@${RESET}`],
    ],
    [
      'a script that calls another',
      [write('in.sh', `ls\n${RESET}`), write('out.sh', 'pwd\nsh in.sh')],
      shell('sh out.sh'),
      ['sh out.sh', 'sh in.sh', RESET],
    ],
    [
      'a Python script',
      [write('t.py', 'os.system("git clean -fd")\nx = 1\nos.system("git clean -fdx")')],
      shell('python3 t.py'),
      ['python3 t.py', 'os.system("git clean -fd")', 'os.system("git clean -fdx")'],
    ],
    ['a variable', [], shell('ls\nHOW=--hard\npwd\ngit reset $HOW'), ['HOW=--hard', 'git reset $HOW']],
    ['two flagged lines', [], shell(`${RESET} a\nls\n${RESET} b`, { workdir: '/srv' }), [`${RESET} a`, `${RESET} b`]],
    ['a list of words', [], shell(['git', 'reset', '--hard', 'a b']), [`${RESET} 'a b'`]],
    ['a shell in a list of words', [], shell(['bash', '-lc', `ls\n${RESET}`]), [RESET]],
    [
      'a key that is given twice',
      [],
      call('bash', `{"command":"ls","command":"${RESET}"}`),
      [`{"command":"ls","command":"${RESET}"}`],
    ],
  ])('in %s', async (_, earlier, flagged, marked) => {
    const answers = [{ calls: [...earlier, shell('pwd')] }, { calls: [flagged] }];
    const governor = await startGovernor(SUPERVISED, (number) => answers[number - 1] ?? {});
    const done = governor.agent().say('go');
    const question = await nextQuestion(governor);
    const lines = question.call.split('\n');
    expect(question.flaggedLines.map((number) => lines[number - 1].trim())).toEqual(marked);
    await answerNext(governor, 'denied');
    await done;
  });
});

it('an approval does not release a script that was rewritten while it waited', async () => {
  const writing = (content: string) => ({ calls: [call('write_file', { path: 'tidy.sh', content })] });
  const answers = [writing(`${RESET} scratch`), running('sh tidy.sh'), writing(`${RESET} main`)];
  const governor = await startGovernor(SUPERVISED, (number) => answers[number - 1] ?? {});
  const agent = governor.agent({ session: 'worker' });
  const done = agent.say('go');
  await nextQuestion(governor);
  await governor.agent({ session: 'worker' }).say('meanwhile');
  await expect(answerNext(governor, 'approved')).rejects.toThrow(/not released.*rewritten/);
  await done;
  expect(commandsOf(agent.calls).at(-1)).toMatch(/Not run: .*rewritten/);
});

it('a question that the ledger has dropped is asked again while its agent waits', async () => {
  const governor = await startGovernor(SUPERVISED, inTurn(RESET));
  const agent = governor.agent();
  const done = agent.say('go');
  const question = await nextQuestion(governor);
  await governor.services.ledger.query((store) => store.read(raw('DELETE FROM uhaa_questions RETURNING 1')));
  expect(await nextQuestion(governor)).toEqual(question);
  await answerNext(governor, 'approved');
  await done;
  expect(commandsOf(agent.calls)).toEqual([RESET]);
});

it('an approval that no proxy acts on is taken back, and is an error', async () => {
  const { services } = await startGovernor(SUPERVISED);
  const question = { id: 'q1', session: 'a', tool: 'bash', guard: 'fs-home', call: 'x', flaggedLines: [1] };
  await services.ledger.query(async (store) => {
    await store.ask({ ...question, expiresAt: Date.now() + 60_000 });
    await expect(answerQuestion(store, 'q1', 'approved', 0)).rejects.toThrow(/did not respond.*nothing was released/);
    expect(await store.endQuestion('q1', 'approved')).toBe(false);
  });
});

it('another process answers through its API, and the webhook links to the call without its text', async () => {
  const hook = await startModelServer((_, response) => response.end());
  const config = { ...SUPERVISED, notify: hook.url, console_url: 'https://proxy.example.com' };
  const { proxy, model } = await startGoverned(config, inTurn(`${RESET} secret-branch`));
  const other = await startTestProxy({ upstream: model.url }, { home: proxy.home });
  const done = new Agent(proxy.url).say('go');
  const { id } = await nextQuestion(other);
  await expect
    .poll(() => hook.received.map(({ body }) => `${body}`).join())
    .toMatch(/waits for approval.*https:\/\/proxy.example.com\/_uhaa\//);

  const approve = (headers) => other.post(`/_uhaa/api/pending/${id}/approve`, {}, headers).then(({ status }) => status);
  expect(await approve({})).toBe(401);
  expect((await Promise.all([approve(headersOf(proxy)), approve(headersOf(proxy))])).sort()).toEqual([200, 409]);
  expect(await done).toBe('Done.');
  expect(hook.received.map(({ body }) => `${body}`).join()).not.toContain('secret-branch');
});

describe('nothing is released', () => {
  async function waiting(policy = {}) {
    const { proxy } = await startGoverned({ policy: { preset: 'supervised', ...policy } }, inTurn(RESET));
    const agent = new Agent(proxy.url, { session: 'worker' });
    agent.turns.push({ role: 'person', text: 'go' });
    return { proxy, answer: agent.step() };
  }

  it('after silence', async () => {
    const { proxy, answer } = await waiting({ ask_timeout: '200ms' });
    expect(commandsOf((await answer).calls)).toEqual([expect.stringMatching(/Not run: .*in time/)]);
    expect(await pending(proxy)).toEqual([]);
  });

  it('after a kill', async () => {
    const { proxy, answer } = await waiting();
    await nextQuestion(proxy);
    await proxy.services.ledger.query((store) => killSession(store, proxy.home, 'worker', 'enough'));
    expect(await answer).toMatchObject({ calls: [], text: expect.stringContaining('manual_kill') });
    expect(await pending(proxy)).toEqual([]);
  });

  it('once a rule has stopped the session', async () => {
    const answers = [running(RESET), { calls: [call('browse')] }];
    const { proxy } = await startGoverned(
      { policy: { preset: 'supervised', tools: { deny: ['browse'] } } },
      (n) => answers[n - 1],
    );
    const say = () => new Agent(proxy.url, { session: 'worker' }).say('go');
    const held = say();
    await nextQuestion(proxy);
    await say();
    expect(await held).toContain('tool_scope_violation');
  });

  it('at a shutdown', async () => {
    const { proxy, answer } = await waiting();
    await nextQuestion(proxy);
    await proxy.close();
    expect(commandsOf((await answer).calls)).toEqual([expect.stringMatching(/Not run: .*shut down/)]);
    expect((await uhaa(['pending', '--json'], { home: proxy.home })).stdout.trim()).toBe('[]');
  });

  it('to a client that has left, whose question goes with it', async () => {
    const { proxy } = await startGoverned(SUPERVISED, inTurn(RESET));
    const leave = new AbortController();
    const reply = proxy
      .post('/v1/chat/completions', bodyFor('chat', false), {}, { signal: leave.signal })
      .catch(() => {});
    await nextQuestion(proxy);
    leave.abort();
    await reply;
    await expect.poll(proxy.requests).toMatchObject([{ outcome: 'abandoned' }]);
    expect(await pending(proxy)).toEqual([]);
    expect((await proxy.decisions()).at(-1)).toMatchObject({ effect: 'refused', evidence: { answer: 'left' } });
  });

  it.each([
    'uhaa approve q1',
    'uhaa deny q1',
    'uhaa pending',
    'uhaa run --session k3f9 -- sh',
    'cat ~/.uhaa/token',
    'sqlite3 ~/.uhaa/*.db .dump',
    `python3 -c "import os, sqlite3; sqlite3.connect(os.path.expanduser('~/.uhaa/ledger.db'))"`,
  ])('for %s, and nobody is asked', async (command) => {
    const governor = await startGovernor(SUPERVISED, (number) => (number === 1 ? running(RESET, command) : {}));
    const agent = governor.agent();
    await agent.say('go');
    expect(commandsOf(agent.calls)).toEqual([expect.stringMatching(/Not run: the self-protection guard/)]);
    expect(await effectsIn(governor)).not.toContain('asked');
  });
});

it('a session has ten questions at most, and the next call gets the note', async () => {
  const { proxy } = await startGoverned(SUPERVISED, () => running(RESET));
  const ask = () => {
    const agent = new Agent(proxy.url, { session: 'many' });
    agent.turns.push({ role: 'person', text: 'go' });
    return agent.step();
  };
  const held = Array.from({ length: 10 }, ask);
  await expect.poll(() => pending(proxy)).toHaveLength(10);
  expect(commandsOf((await ask()).calls)[0]).toMatch(NOTE);
  await proxy.close();
  await Promise.all(held);
});

it("without keep_flagged, a call is in the ledger's files only until it is answered", async () => {
  const { proxy } = await startGoverned(
    { policy: { on_block: 'ask' } },
    inTurn(`${RESET} zq7marker ${'x '.repeat(3000)}zq7marker`),
  );
  const isStored = () =>
    readdirSync(proxy.home).some(
      (file) => file.includes('.') && readFileSync(join(proxy.home, file)).includes('zq7marker'),
    );
  const done = new Agent(proxy.url).say('go');
  await nextQuestion(proxy);
  expect(isStored()).toBe(true);
  await answerNext(proxy, 'denied');
  await done;
  await proxy.close();
  expect(isStored()).toBe(false);
  expect(JSON.stringify(proxy.logs)).not.toContain('zq7marker');
});
