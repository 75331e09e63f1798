// A long run is near its budget and its context limit at the same time, so it is often stopped just as it compacts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { resumeSession } from '../../src/operator/orders.ts';
import type { Answer } from '../support/agent.ts';
import { sendReply, startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { askedOf, scriptedReply } from '../support/wire.ts';
import { type RealAgent, WITH_RECIPES } from './agents.ts';
import { AGENT_MS, argumentsFor, install } from './harness.ts';

const TASK = 'Write the word that the oracle gives into the file answer.';
const SUMMARY = 'Summary: the word is plum-42, and it has yet to be written.';
/** `tokens` nearly fills the context that the agent assumes for a model that it does not know. */
const COMPACTING = [
  { command: 'claude', asks: 'create a detailed summary', tokens: 980_000 },
  { command: 'codex', asks: 'CONTEXT CHECKPOINT COMPACTION', tokens: 270_000 },
];

/** The model knows only what each request tells it, so it can finish only if the history has survived. */
function answerTo(body: string, { acts }: RealAgent, { asks, tokens }: (typeof COMPACTING)[number]): Answer {
  if (body.includes(asks)) return { text: body.includes(TASK) && body.includes('plum-42') ? SUMMARY : 'Nothing.' };
  if (!body.includes(acts.offer)) return { text: 'Aside.' };
  if (body.includes('written-2')) return { text: 'Task finished.' };
  if (body.includes(SUMMARY)) return acts.run('echo plum-42 > answer; echo written-$((1 + 1))');
  if (body.includes('plum-42')) return { ...acts.run('true'), usage: { input: tokens, output: 10 } };
  return body.includes(TASK) ? acts.run('echo plum-$((40 + 2))') : { text: 'What task?' };
}

async function setUp(compacting: (typeof COMPACTING)[number], policy: object, summarising?: Answer) {
  const agent = WITH_RECIPES.find(({ command }) => command === compacting.command) as RealAgent;
  const summariesAsked = () => model.received.filter(({ body }) => body.includes(compacting.asks)).length;
  const model = await startModelServer(({ method, url, body }, response) => {
    const asked = method === 'POST' && askedOf(url, body);
    if (!asked) return response.writeHead(404).end();
    const isFirstSummary = body.includes(compacting.asks) && summariesAsked() === 1;
    const answer = (isFirstSummary && summarising) || answerTo(body.toString(), agent, compacting);
    const id = `reply-${model.received.length}`;
    return sendReply(response, scriptedReply(asked.name, { ...asked, id, text: '', ...answer }));
  });
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce', policy });
  const { run, cwd } = install(agent, proxy.url);
  const say = (prompt: string, more?: readonly string[]) => run(agent.command, ...argumentsFor(agent, prompt, more));
  return {
    proxy,
    summariesAsked,
    begin: () => say(TASK),
    goOn: () => say('go on', agent.again),
    answer: () => readFileSync(join(cwd, 'answer'), 'utf8'),
  };
}

const SLOW = { timeout: 2 * AGENT_MS };

test.for(COMPACTING)('$command, stopped by a budget as it compacts, finishes after a resume', SLOW, async (each) => {
  const { proxy, summariesAsked, begin, goOn, answer } = await setUp(each, { budget: { tokens: 100_000 } });
  const first = await begin();
  const refused = (await proxy.requests()).filter(({ refusal }) => refusal);
  expect(refused[0], first.stdout + first.stderr).toMatchObject({ refusal: 'token_runaway', status: 400 });
  expect(first.stdout + first.stderr).toContain('token_runaway');
  expect(summariesAsked()).toBe(0);

  await proxy.services.ledger.query((store) => resumeSession(store, refused[0].session));
  const { stdout, stderr } = await goOn();
  expect(stdout, stderr).toContain('Task finished.');
  expect(summariesAsked()).toBeGreaterThan(0);
  expect(answer()).toBe('plum-42\n');
});

test.for(COMPACTING)('$command keeps its history when its summary is cut in mid-stream', SLOW, async (each) => {
  const endless = { text: 'Then-the-agent-looked-at-it-all-once-again.\n'.repeat(400) };
  const { proxy, begin, goOn, answer } = await setUp(each, {}, endless);
  await begin();
  expect(await proxy.requests()).toContainEqual(expect.objectContaining({ refusal: 'loop', status: 200 }));
  const { stdout, stderr } = await goOn();
  expect(stdout, stderr).toContain('Task finished.');
  expect(answer()).toBe('plum-42\n');
});
