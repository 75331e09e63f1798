import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { loadSettings } from '../../src/config/load.ts';
import { agentOf } from '../../src/governor/sessions/names.ts';
import { coverageReport } from '../../src/operator/coverage.ts';
import { formatToolCoverage } from '../../src/operator/figures.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';

const ODD = 'do: it\u001b[2J';
const calls = () => [
  call('bash', { command: 'ls' }),
  call('frobnicate', { why: 'tidy', payload: 'git reset --hard' }),
  call('Glob', { pattern: '**/*.ts' }),
  call('TodoWrite', { todos: [{ content: 'tidy' }] }),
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
  expect(stdout).toMatch(/robot +tool +frobnicate +1 +not judged; its arguments: why, payload\n/);
  expect(stdout).toMatch(/Glob +1 +runs no command and changes no file\n/);
  expect(stdout).toMatch(/TodoWrite +1 +runs no command and changes no file\n/);
  expect(stdout).toMatch(/To have a route read/);
  expect(stdout).toMatch(/studio +route +POST \/api\/v1\/chat +1 +not read, 1 ungoverned\n/);
  expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}|sentence/u);
});

it('prints lines that a person must complete, and shows at once what each choice would read', async () => {
  const { proxy, answer } = await startUsed();
  expect(answer).not.toContain('guard_block');
  const { stdout } = await uhaa(['coverage'], { home: proxy.home });
  const pasted = parse(stdout.slice(stdout.indexOf('policy:\n')));
  const blank = { kind: 'KIND', argument: 'ARGUMENT' };
  expect(Object.values(pasted.policy.tool_map)).toEqual([blank, blank]);
  const settingsOf = (config: object) => loadSettings({ config, env: { UHAA_HOME: proxy.home } });
  await expect(settingsOf(pasted)).rejects.toThrow(/kind is "KIND"; use shell/);

  const mapping = (argument: string) => ({ policy: { tool_map: { frobnicate: { kind: 'shell', argument } } } });
  const shownWith = async (argument: string) => {
    const settings = await settingsOf(mapping(argument));
    const { agents } = await proxy.services.ledger.query((store) => coverageReport(store, settings, 0, 10));
    return formatToolCoverage(agents[0].tools.find(({ tool }) => tool === 'frobnicate'));
  };
  expect(await shownWith('payload')).toBe('tool_map reads payload as shell; not read: why');
  expect(await shownWith('why')).toBe('tool_map reads why as shell; not read: payload');
  expect(await shownWith('cmd')).toMatch(/^not judged, since its last call had no cmd/);
  expect((await startUsed(mapping('payload'))).answer).toContain('guard_block');
});

it("does not take a bundled SDK's shortened name for the agent's", () => {
  expect(['ls/JS 5.23.2', 'OpenAI/JS 6.1.0', 'pi/1.10'].map(agentOf)).toEqual(['JavaScript SDK', 'OpenAI', 'pi']);
});

it('says when it has read only the newest requests', async () => {
  const { ledger, settings } = (await startUsed()).proxy.services;
  const upTo = (most: number) => ledger.query((store) => coverageReport(store, settings, 0, most));
  expect(await upTo(1)).toMatchObject({ requests: 1, truncated: true, agents: [{ agent: 'studio' }] });
  expect(await upTo(2)).toMatchObject({ requests: 2, truncated: false });
});

it('has nothing to list before there is a ledger', async () => {
  const { code, stdout } = await uhaa(['coverage', '--json']);
  expect([code, JSON.parse(stdout).agents]).toEqual([0, []]);
});
