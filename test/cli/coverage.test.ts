import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { coverageReport } from '../../src/operator/coverage.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';

const ODD = 'do: it\u001b[2J';
const calls = () => [
  call('bash', { command: 'ls' }),
  call('frobnicate', { why: 'tidy', payload: 'git reset --hard' }),
  call(ODD, { 'a sentence that the model wrote': 'x' }),
];

async function startUsed(config = {}, options = {}) {
  const { proxy } = await startGoverned(config, () => ({ calls: calls() }), options);
  const agent = new Agent(proxy.url, { headers: { 'user-agent': 'robot/1.0' } });
  const answer = await agent.say('Tidy up.', 1);
  await proxy.post('/api/v1/chat', { model: 'm', input: 'Hello' }, { 'user-agent': 'studio/2' });
  await expect.poll(async () => (await proxy.requests()).at(-1)?.dialect).toBe('unread');
  return { proxy, answer };
}

it('lists the tools and routes of each agent, and which were judged', async () => {
  const { proxy } = await startUsed();
  const { stdout } = await uhaa(['coverage'], { home: proxy.home });
  expect(stdout).toMatch(/robot +route +chat +1 +judged\n/);
  expect(stdout).toMatch(/robot +tool +bash +1 +judged as shell\n/);
  expect(stdout).toMatch(/robot +tool +frobnicate +1 +not judged\n/);
  expect(stdout).toMatch(/studio +route +POST \/api\/v1\/chat +1 +not read, 1 ungoverned\n/);
  expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}|sentence/u);
});

it('prints lines that, pasted into the configuration, have the tool judged', async () => {
  const { proxy, answer } = await startUsed();
  expect(answer).not.toContain('guard_block');
  const { stdout } = await uhaa(['coverage'], { home: proxy.home });
  const config = parse(stdout.slice(stdout.indexOf('policy:')));
  expect(Object.values(config.policy.tool_map)).toEqual([
    { kind: 'shell', argument: 'payload' },
    { kind: 'shell', argument: 'ARGUMENT' },
  ]);
  await proxy.close();

  const mapped = await startUsed(config, { home: proxy.home });
  expect(mapped.answer).toContain('guard_block');
  await expect.poll(async () => (await mapped.proxy.requests()).length).toBe(4);
  const { agents } = JSON.parse((await uhaa(['coverage', '--json'], { home: proxy.home })).stdout);
  expect(agents[0].tools).toContainEqual({
    tool: 'frobnicate',
    calls: 2,
    judgedAs: ['shell'],
    unjudged: 1,
    toolMap: null,
  });
});

it('says when it has read only the newest requests', async () => {
  const { ledger } = (await startUsed()).proxy.services;
  const upTo = (most: number) => ledger.query((store) => coverageReport(store, 0, most));
  expect(await upTo(1)).toMatchObject({ requests: 1, truncated: true, agents: [{ agent: 'studio' }] });
  expect(await upTo(2)).toMatchObject({ requests: 2, truncated: false });
});

it('has nothing to list before there is a ledger', async () => {
  const { code, stdout } = await uhaa(['coverage', '--json']);
  expect([code, JSON.parse(stdout).agents]).toEqual([0, []]);
});
