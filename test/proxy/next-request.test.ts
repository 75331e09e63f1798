// Whatever the proxy answers in the model's place, the provider accepts the request that comes next.
import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { resumeSession } from '../../src/operator/orders.ts';
import { KeepingClient, WAYS, type Way } from '../support/history/client.ts';
import { StrictProvider, type Thinking } from '../support/history/provider.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { RESET, running } from '../support/steering.ts';

const sharedPair = shareProxies();
const ENDLESS = `${'I will look at all of this once again.'.replaceAll(' ', '-')}\n`.repeat(400);

async function setUp(way: Way, stream: boolean, onBlock: string, answers: Thinking[], isNamed = true) {
  const provider = new StrictProvider((number) => answers[number - 1] ?? {});
  const policy = { on_block: onBlock, budget: { tokens: 100_000 } };
  const { proxy } = await sharedPair({ mode: 'enforce', policy }, provider.script);
  const session = randomUUID();
  const client = new KeepingClient(proxy.url, way, { stream, headers: isNamed ? { 'x-uhaa-session': session } : {} });
  async function resume() {
    await expect.poll(() => proxy.services.governor.openContexts).toBe(0);
    await proxy.services.ledger.query((store) => resumeSession(store, session));
  }
  async function expectToGoOn() {
    const last = await client.say('go on');
    expect(provider.rejections).toEqual([]);
    expect(last).toBe('Done.');
    expect(client.calls.join()).not.toContain(RESET);
  }
  return { proxy, client, resume, expectToGoOn };
}

const CASES = Object.entries(WAYS).flatMap(([title, way]) => [true, false].map((stream) => ({ title, way, stream })));

describe.each(CASES)('$title, stream $stream', ({ way, stream }) => {
  const isReplayed = way.resends !== undefined;

  it('goes on after a spent budget is resumed', async () => {
    const dear = { ...running('ls'), usage: { input: 100_000, output: 1 } };
    const { client, resume, expectToGoOn } = await setUp(way, stream, 'end', [dear]);
    expect(await client.say('go')).toContain('(token_runaway');
    await resume();
    await expectToGoOn();
  });

  it('goes on after withheld calls', async () => {
    const answers = [running('ls'), running('pwd', RESET)];
    const { client, expectToGoOn } = await setUp(way, stream, 'end', answers);
    expect(await client.say('go')).toContain('(guard_block');
    await expectToGoOn();
  });

  it("goes on after a note for the first reply's call", async () => {
    const { client, expectToGoOn } = await setUp(way, stream, 'continue', [running(RESET)]);
    const hasNoPlace = 'conversation' in (way.members?.(undefined) ?? {});
    expect(await client.say('go')).toContain(hasNoPlace ? '(guard_block' : 'Done.');
    await expectToGoOn();
  });

  it.each([0, 1])('goes on after two calls that no one note may answer, %i steps in', async (steps) => {
    const answers = [...Array.from({ length: steps }, () => running('ls')), running('pwd', RESET)];
    const { client, expectToGoOn } = await setUp(way, stream, 'continue', answers);
    const waitsForEach = way.model === 'coding' || !isReplayed || (way.members !== undefined && steps === 0);
    expect(await client.say('go')).toContain(waitsForEach ? '(guard_block' : 'Done.');
    await expectToGoOn();
  });

  it('goes on after a loop, with a note where the history has a place for one', async () => {
    const answers = Array.from({ length: 5 }, () => running('ls'));
    const { client, resume, expectToGoOn } = await setUp(way, stream, 'continue', answers);
    const getsNote = isReplayed && !['searching', 'coding'].includes(way.model);
    expect(await client.say('go')).toContain(getsNote ? 'Done.' : '(loop');
    expect(client.calls.join().includes('you are in a loop')).toBe(getsNote);
    if (!getsNote) await resume();
    await expectToGoOn();
  });

  it.runIf(stream)('goes on after a reply is cut, in its reasoning if it has any', async () => {
    const answers = [running('ls'), { thought: ENDLESS, text: ENDLESS }];
    const { client, expectToGoOn } = await setUp(way, stream, 'end', answers);
    expect(await client.say('go')).toContain('(loop');
    await expectToGoOn();
  });
});

it.each(['Messages, in a thread', 'Responses, by previous_response_id'])(
  '%s is one session without being named, also across a note',
  async (title) => {
    const answers = [RESET, 'ls', 'pwd'].map((command) => ({ ...running(command), id: randomUUID() }));
    const { client, proxy } = await setUp(WAYS[title], true, 'continue', answers, false);
    expect(await client.say('go')).toBe('Done.');
    await expect.poll(proxy.requests).toHaveLength(4);
    expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
  },
);
