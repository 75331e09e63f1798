import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { request } from '../store/fixtures.ts';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { startUnitares } from '../support/unitares.ts';

function fetchMetrics(proxy, file = 'metrics.token') {
  const token = readFileSync(join(proxy.home, file), 'utf8').trim();
  return fetch(`${proxy.url}/_uhaa/metrics`, { headers: { authorization: `Bearer ${token}` } });
}

async function scrape(proxy) {
  const lines = (await (await fetchMetrics(proxy)).text()).split('\n').filter((line) => /^\w/.test(line));
  return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
}

test('either token reads the metrics, and nothing else does', async () => {
  const { proxy } = await startGoverned({});
  expect((await fetchMetrics(proxy)).headers.get('content-type')).toBe('text/plain; version=0.0.4; charset=utf-8');
  expect((await fetchMetrics(proxy, 'token')).status).toBe(200);
  expect((await fetch(`${proxy.url}/_uhaa/metrics`)).status).toBe(401);
});

test('everything from before the first scrape is counted, and a scrape resets nothing', async () => {
  const { proxy } = await startGoverned({});
  for (const fields of [{ firstByteMs: 50 }, { firstByteMs: 700, usd: null }, { firstByteMs: 1e6 }]) {
    proxy.services.events.emit('request', request('a', fields));
  }
  await (await proxy.post('/api/v1/chat', { model: 'unread', input: 'hi' })).text();
  const labels = 'client="",upstream="local",model="qwen3:8b"';
  const first = await scrape(proxy);
  expect(first).toMatchObject({
    [`uhaa_requests_total{${labels},outcome="completed"}`]: 3,
    [`uhaa_tokens_total{${labels},direction="input"}`]: 300,
    [`uhaa_tokens_total{${labels},direction="output"}`]: 60,
    [`uhaa_cost_usd_total{${labels}}`]: 0.5,
    [`uhaa_unpriced_requests_total{${labels}}`]: 1,
    [`uhaa_first_byte_seconds_bucket{${labels},le="0.05"}`]: 1,
    [`uhaa_first_byte_seconds_bucket{${labels},le="1"}`]: 2,
    [`uhaa_first_byte_seconds_bucket{${labels},le="120"}`]: 2,
    [`uhaa_first_byte_seconds_bucket{${labels},le="+Inf"}`]: 3,
    [`uhaa_first_byte_seconds_sum{${labels}}`]: 1000.75,
    [`uhaa_first_byte_seconds_count{${labels}}`]: 3,
    uhaa_ungoverned_requests_total: 1,
  });
  expect(await scrape(proxy)).toEqual(first);
});

test('a stopped loop shows in decisions, refusals and check-ins', async () => {
  const unitares = await startUnitares();
  const { proxy } = await startGoverned({ unitares: { url: unitares.url, deadline: '20s' } }, () => ({
    calls: [call('bash')],
  }));
  await new Agent(proxy.url).say('go');
  await expect
    .poll(() => scrape(proxy))
    .toMatchObject({
      'uhaa_decisions_total{code="loop",effect="stopped"}': 1,
      'uhaa_refusals_total{code="loop"}': 1,
      'uhaa_checkins_total{outcome="proceed"}': unitares.checkins.length,
    });
});

test('a stream counts as open until it ends', async () => {
  let finish = (_) => {};
  const finished = new Promise((resolve) => {
    finish = resolve;
  });
  const { proxy } = await startGoverned({}, () => finished);
  const said = new Agent(proxy.url).say('hi');
  await expect.poll(() => scrape(proxy)).toMatchObject({ uhaa_open_streams: 1 });
  finish({});
  await said;
  await expect.poll(() => scrape(proxy)).toMatchObject({ uhaa_open_streams: 0 });
});

test('model names cannot grow the label set or break the format', async () => {
  const { proxy } = await startGoverned({});
  const count = (fields) => proxy.services.events.emit('request', request('a', fields));
  count({ model: 'never-served', outcome: 'failed' });
  count({ model: 'a"} 1\\' });
  for (let n = 0; n < 1000; n++) count({ model: `model-${n}` });
  const requests = Object.entries(await scrape(proxy)).filter(([name]) => name.startsWith('uhaa_requests_total'));
  const names = requests.map(([name]) => name).join('\n');
  expect(requests).toHaveLength(100 * 5);
  expect(requests.reduce((sum, [, value]) => sum + value, 0)).toBe(1002);
  expect(names).toContain(String.raw`model="a\"} 1\\"`);
  expect(names).not.toContain('never-served');
});
