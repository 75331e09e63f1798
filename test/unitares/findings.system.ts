import { expect, it } from 'vitest';
import { Agent } from '../support/agent.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerNext, inTurn, RESET } from '../support/steering.ts';
import { governed } from './governed.ts';

it('a kill is filed once, by one of two proxies, though neither has seen the session', async () => {
  const { proxy, model, all, run, statuses } = await governed({}, () => ({}));
  await new Agent(proxy.url, { session: 'worker' }).say('go');
  await proxy.close();
  const again = () => startTestProxy({ upstream: model.url, mode: 'enforce', ...all }, { home: proxy.home });
  const proxies = [await again(), await again()];
  await run('kill', 'worker', '--reason', 'enough');
  await expect.poll(statuses).toEqual(['open']);
  await Promise.all(proxies.map((each) => each.close()));
  expect(statuses()).toEqual(['open']);
});

it.each([['resume'], ['grant', '--guards', 'git-hard-reset', '--once', '--reason', 'fine']])(
  'a withheld call is resolved by %s',
  async (order, ...terms) => {
    const { proxy, run, statuses } = await governed({}, inTurn(RESET, RESET));
    const agent = new Agent(proxy.url, { session: 'worker' });
    await agent.say('go', 1);
    await expect.poll(statuses).toEqual(['open']);
    await run(order, 'worker', ...terms);
    await expect.poll(statuses).toEqual(['resolved']);
    if (order === 'grant') await agent.say('again', 1);
    await proxy.close();
    expect(statuses()).toEqual(['resolved']);
  },
);

it('a resume with no proxy running resolves the finding when one starts', async () => {
  const { proxy, model, all, run, statuses } = await governed({}, () => ({}));
  await new Agent(proxy.url, { session: 'worker' }).say('go');
  await expect.poll(proxy.requests).toHaveLength(1);
  await run('kill', 'worker', '--reason', 'enough');
  await expect.poll(statuses).toEqual(['open']);
  await proxy.close();
  await run('resume', 'worker');
  await startTestProxy({ ...all, upstream: model.url }, { home: proxy.home });
  await expect.poll(statuses).toEqual(['resolved']);
});

it('an approval resolves its call, and a denial leaves one open', async () => {
  const { unitares, proxy, statuses } = await governed(
    { policy: 'supervised' },
    inTurn(`${RESET} private-a`, `${RESET} private-b`),
  );
  const agent = new Agent(proxy.url);
  const done = agent.say('go');
  await answerNext(proxy, 'approved');
  await expect.poll(() => agent.calls).toHaveLength(1);
  await answerNext(proxy, 'denied');
  await done;
  await expect.poll(statuses).toEqual(['resolved', 'open']);
  await expect.poll(() => unitares.outcomes.map(({ summary }) => summary)).toEqual(['tool_rejected', 'tool_rejected']);
  expect(JSON.stringify(unitares.calls)).not.toContain('private-');
});
