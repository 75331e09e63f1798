import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { Agent, type AgentOptions, type Answer, answering, call } from '../support/agent.ts';
import { MAIN, spawnUhaa, uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';

const DAY_MS = 86_400_000;
const ENV = {
  TEAM_KEY: 'team-0123456789abcdef',
  BATCH_KEY: 'batch-0123456789abcdef',
  UHAA_TOKEN: 'op-0123456789abcdef',
};
const CONFIG = {
  port: 0,
  policy: { loop: { repeats: 5 }, budget: { tokens: 1000 } },
  prices: { tiny: { input: 2, output: 8 } },
  clients: [
    { name: 'team', key_env: 'TEAM_KEY' },
    { name: 'batch', key_env: 'BATCH_KEY', daily: { tokens: 1000 } },
  ],
};

/** The model's replies. No call is ever run. */
const REPLIES = {
  text: (number: number) => ({ text: `Reply ${number}, in words that no other reply has.` }),
  repeat: () => ({ calls: [call('bash', { command: 'make' })] }),
  destroy: () => ({ calls: [call('bash', { command: 'git reset --hard' })] }),
  costly: () => ({ usage: { input: 100, output: 500 } }),
} satisfies Record<string, (number: number) => Answer>;

interface Place {
  readonly home: string;
  readonly store?: string;
}

/** The release's program fills a ledger through traffic and orders. Today's must report the same, and act on it. */
export async function expectUpgrade(releasedMain: string, place: Place) {
  // Daily spend starts afresh at midnight UTC.
  const untilMidnight = DAY_MS - (Date.now() % DAY_MS);
  if (untilMidnight < 60_000) await sleep(untilMidnight);

  const team = await startTeam(place);
  const [released, today] = [programAt(releasedMain, place), programAt(MAIN, place)];
  const stepsToStop = await fillLedger(released, team);

  const before = await released.report();
  const stops = Object.fromEntries(before.fleet.map(({ name, stop }) => [name, stop?.code]));
  expect(stops).toMatchObject({ killed: 'manual_kill', child: 'manual_kill', looped: 'loop', spent: 'token_runaway' });
  expect(before.fleet.flatMap(({ grants }) => grants)).toHaveLength(1);
  expect(before.logs.decisions.map(({ effect }) => effect)).toEqual(
    expect.arrayContaining(['stopped', 'would_stop', 'refused', 'granted', 'revoked', 'resumed']),
  );
  // A later version may add fields, but every row must be there.
  expect(await today.report()).toMatchObject(before);

  const spentBy = (rows: { usd: number }[]) => rows.reduce((sum, { usd }) => sum + usd, 0);
  const usage = await today.json('usage', '--by', 'day', '--since', '400d');
  expect(spentBy(usage)).toBeCloseTo(spentBy(before.logs.requests as { usd: number }[]), 9);
  expect(spentBy(usage)).toBeGreaterThan(0);

  const proxy = await today.serve('enforce', team);
  const { traffic } = await proxy.api('overview');
  const charted = traffic.reduce((sum: number, { requests }: { requests: number }) => sum + requests, 0);
  expect(charted).toBe(before.logs.requests.length);
  await expectStateToHold(team, stepsToStop);
  await proxy.stop();

  const unnamed = (fleet: Session[]) => fleet.filter(({ name }) => name === null);
  expect(unnamed(await today.json('fleet'))).toMatchObject([{ id: unnamed(before.fleet)[0]?.id, requests: 3 }]);
}

/** Format 5 copies the table of usage, and binds a one-call grant to its call, which format 4 did not record. */
export async function expectFormat4Upgrade(releasedMain: string, place: Place) {
  const team = await startTeam(place);
  const [released, today] = [programAt(releasedMain, place), programAt(MAIN, place)];
  const proxy = await released.serve('enforce', team);
  await team.say('guarded', 'destroy');
  await team.say('batch-1', 'costly');
  await proxy.stop();
  await released.json('grant', 'guarded', '--guards', 'git-hard-reset', '--once');
  const { grant } = await released.json('grant', 'guarded', '--guards', 'db-drop');
  const usage = ['usage', '--by', 'client,model,agent,upstream,day', '--since', '2020-01-01'];
  const before = await released.json(...usage);

  expect(before).toHaveLength(2);
  expect(await today.json(...usage)).toEqual(before);
  expect((await today.json('logs', 'guarded')).session.grants).toEqual([grant]);
}

/** Returns how many calls a looping agent got before it was stopped. */
async function fillLedger(program: Program, team: Team) {
  const observing = await program.serve('observe', team);
  await team.say('watched', 'repeat', 7);
  await observing.stop();

  const enforcing = await program.serve('enforce', team);
  for (const name of ['killed', 'child', 'resumed', 'granted', 'revoked', 'unnamed', 'unnamed']) await team.say(name);
  await team.say('looped', 'repeat');
  await team.say('halfway', 'repeat', 3);
  // Hands in the last result now. After the upgrade it would look like a slow tool's, which the loop rule excuses.
  await team.agent('halfway').resend();
  await team.say('guarded', 'destroy');
  for (const name of ['spent', 'spent', 'spent', 'batch-1']) await team.say(name, 'costly');
  await enforcing.stop();

  const terms = ['--symptoms', 'loop', '--duration', '1h', '--reason', 'polling a build'];
  await Promise.all([
    program.json('kill', 'killed', '--reason', 'enough'),
    program.json('kill', 'resumed', '--reason', 'a mistake').then(() => program.json('resume', 'resumed')),
    program.json('grant', 'granted', ...terms),
    program.json('grant', 'revoked', ...terms).then(({ grant }) => program.json('revoke', grant.id)),
  ]);
  return team.agent('looped').calls.length;
}

async function expectStateToHold(team: Team, stepsToStop: number) {
  const refusal = (code: string) => expect.stringMatching(new RegExp(`^\\[uhaa\\] .*\\(${code}, `, 's'));

  expect(await team.say('killed')).toEqual(refusal('manual_kill'));
  expect(await team.say('child')).toEqual(refusal('manual_kill'));
  expect(await team.say('spent')).toEqual(refusal('token_runaway'));
  expect(await team.say('resumed')).toMatch(/^Reply/);
  expect(await team.say('unnamed')).toMatch(/^Reply/);

  // A person's message would lift the stop, and start the count afresh.
  expect(await team.goOn('looped', 'text')).toEqual(refusal('loop'));
  expect(await team.goOn('halfway', 'repeat')).toEqual(refusal('loop'));
  expect(team.agent('halfway').calls, 'the repeats before the upgrade count').toHaveLength(stepsToStop);

  await team.say('granted', 'repeat', stepsToStop + 3);
  expect(team.agent('granted').calls).toHaveLength(stepsToStop + 3);
  expect(await team.say('revoked', 'repeat')).toEqual(refusal('loop'));

  // The day's 1,000 tokens are spent by 600 before the upgrade and 600 after it.
  expect(await team.say('batch-2', 'costly')).toBe('Done.');
  expect(await team.say('batch-3')).toEqual(refusal('token_runaway'));
}

type Team = Awaited<ReturnType<typeof startTeam>>;

/** Agents, by the names of their sessions, and the model that they share. They outlive each proxy. */
async function startTeam({ home, store }: Place) {
  let reply: keyof typeof REPLIES = 'text';
  const model = await startModelServer(answering((number) => REPLIES[reply](number)));
  writeFileSync(join(home, 'config.yaml'), JSON.stringify({ ...CONFIG, store, upstream: model.url }));
  const agents = new Map<string, Agent>();

  const team = {
    url: '',
    agent(name: string) {
      const agent = agents.get(name) ?? new Agent(team.url, optionsFor(name));
      agents.set(name, agent);
      agent.url = team.url;
      return agent;
    },
    say(name: string, kind: typeof reply = 'text', mostSteps = 12) {
      reply = kind;
      return team.agent(name).say(`A task for ${name}.`, mostSteps);
    },
    /** Works on with no word from a person, and returns the last text. */
    async goOn(name: string, kind: typeof reply) {
      reply = kind;
      const agent = team.agent(name);
      // The refusal of its last request is not sent back.
      if (agent.turns.at(-1)?.role === 'assistant') agent.turns.pop();
      let answer = await agent.step();
      for (let steps = 1; answer.calls.length > 0 && steps < 12; steps++) answer = await agent.step();
      return answer.text;
    },
  };
  return team;
}

function optionsFor(name: string): AgentOptions {
  const headers = {
    authorization: `Bearer ${name.startsWith('batch') ? ENV.BATCH_KEY : ENV.TEAM_KEY}`,
    ...(name !== 'unnamed' && { 'x-session-id': name }),
    ...(name === 'child' && { 'x-parent-session-id': 'killed' }),
  };
  // These send only their task and their last step, so that only the ledger knows how often they have repeated it.
  const window: AgentOptions['window'] = (turns) => turns.filter((_, at) => at === 0 || at >= turns.length - 2);
  return name === 'looped' || name === 'halfway' ? { headers, window } : { headers };
}

type Program = ReturnType<typeof programAt>;

interface Session {
  readonly id: string;
  readonly name: string | null;
  readonly stop: { readonly code: string } | null;
  readonly grants: readonly object[];
}

function programAt(main: string, { home }: Place) {
  async function json(...args: string[]) {
    const { code, stdout, stderr } = await uhaa([...args, '--json'], { main, home, env: ENV });
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  }

  return {
    json,
    async report() {
      const [fleet, logs, ...certified] = await Promise.all([
        json('fleet'),
        json('logs'),
        json('logs', 'killed'),
        json('logs', 'looped'),
      ]);
      return {
        // Sessions in trouble come first, and what counts as trouble differs between releases.
        fleet: (fleet as Session[]).toSorted((one, other) => one.id.localeCompare(other.id)),
        logs: logs as { requests: object[]; decisions: { effect: string }[] },
        certified,
      };
    },
    async serve(mode: 'observe' | 'enforce', team: Team) {
      const proxy = spawnUhaa(['--mode', mode], { main, home, env: ENV });
      [team.url] = await proxy.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
      const headers = { authorization: `Bearer ${ENV.UHAA_TOKEN}` };
      const api = async (route: string) => (await fetch(`${team.url}/_uhaa/api/${route}`, { headers })).json();
      await expect.poll(() => api('status')).toMatchObject({ ledger: { state: 'ok' } });
      return { api, stop: async () => expect(await proxy.stop()).toMatchObject({ code: 0 }) };
    },
  };
}
