import { describe, expect, it } from 'vitest';
import { usageCsv } from '../../src/operator/usage.ts';
import { emptyTotals } from '../../src/store/sql/totals.ts';
import { startGoverned } from '../support/agent.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { answerOf, bearer, CHAT, commandsAt, HELLO } from './support.ts';

const chat = (usage: object, more = {}) => ({
  choices: [{ message: { content: 'ok' }, finish_reason: 'stop' }],
  usage,
  ...more,
});
const message = (usage: object) => ({ type: 'message', content: [{ type: 'text', text: 'ok' }], usage });
const counts = (prompt_tokens: number, completion_tokens: number, more = {}) => ({
  prompt_tokens,
  completion_tokens,
  ...more,
});
const reasoning = (reasoning_tokens: number, more = {}) => ({
  completion_tokens_details: { reasoning_tokens },
  ...more,
});

/** A loopback server that counts as hosted, unless told otherwise. */
async function billing(
  reply: object,
  { headers = {}, upstream = { cost_class: 'standard' } as object, config = {}, env = {} } = {},
) {
  const model = await startModelServer((_, response) =>
    response.writeHead(200, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(reply)),
  );
  const proxy = await startTestProxy(
    { mode: 'enforce', upstreams: [{ name: 'a', url: model.url, ...upstream }], ...config },
    { env },
  );
  const charge = async (name: string, path = CHAT) => {
    await answerOf(proxy.url, {}, { ...HELLO, model: name }, path);
    await expect.poll(proxy.requests).not.toEqual([]);
    return (await proxy.requests())[0];
  };
  return { proxy, model, charge };
}

const MESSAGES = '/v1/messages';
const SONNET = 'claude-sonnet-4-6';

it.each<[string, string, string, object, number]>([
  ['reasoning counted apart', 'grok-4', CHAT, chat(counts(1000, 100, reasoning(20_000))), 0.3045],
  [
    'less reasoning than output, by the total',
    'grok-4',
    CHAT,
    chat(counts(1000, 1000, reasoning(500, { total_tokens: 2500 }))),
    0.0255,
  ],
  [
    'reasoning counted within',
    'gpt-5.4',
    CHAT,
    chat(counts(1000, 1000, reasoning(500, { total_tokens: 2000 }))),
    0.0175,
  ],
  [
    'a compaction',
    SONNET,
    MESSAGES,
    message({
      input_tokens: 20_000,
      output_tokens: 1000,
      iterations: [
        { type: 'compaction', input_tokens: 180_000, output_tokens: 4000 },
        { type: 'message', input_tokens: 20_000, output_tokens: 1000 },
      ],
    }),
    0.675,
  ],
  [
    'an advisor, at its own price',
    SONNET,
    MESSAGES,
    message({
      input_tokens: 1000,
      output_tokens: 1000,
      iterations: [{ type: 'advisor_message', model: 'claude-opus-4-6', input_tokens: 1000, output_tokens: 1000 }],
    }),
    0.048,
  ],
  [
    "an hour's cache",
    SONNET,
    MESSAGES,
    message({
      input_tokens: 0,
      output_tokens: 1,
      cache_creation_input_tokens: 100_000,
      cache_creation: { ephemeral_1h_input_tokens: 100_000 },
    }),
    0.600015,
  ],
  [
    "Anthropic's searches",
    SONNET,
    MESSAGES,
    message({ input_tokens: 1000, output_tokens: 1000, server_tool_use: { web_search_requests: 5 } }),
    0.068,
  ],
  ['fast mode', 'claude-opus-4-6', MESSAGES, message({ input_tokens: 1000, output_tokens: 1000, speed: 'fast' }), 0.18],
  ['the flex tier', 'gpt-5.4', CHAT, chat(counts(100_000, 1000), { service_tier: 'flex' }), 0.1325],
  ['the priority tier', 'gpt-5.4', CHAT, chat(counts(100_000, 1000), { service_tier: 'priority' }), 0.53],
  [
    "OpenAI's searches",
    'gpt-5.4',
    '/v1/responses',
    {
      output: [{ type: 'web_search_call' }, { type: 'web_search_call', action: { type: 'open_page' } }],
      usage: { input_tokens: 1000, output_tokens: 1000 },
    },
    0.0275,
  ],
  ['audio', 'gpt-audio', CHAT, chat(counts(1000, 1000, { completion_tokens_details: { audio_tokens: 1000 } })), 0.0665],
  ["OpenRouter's word", 'unlisted', CHAT, chat(counts(10, 10, { cost: 0.95 })), 0.95],
  ["xAI's word", 'grok-4', CHAT, chat(counts(10, 10, { cost_in_usd_ticks: 5e9 })), 0.5],
  [
    'embeddings',
    'text-embedding-3-large',
    '/v1/embeddings',
    { data: [{ embedding: Array(9000).fill(0.5) }], usage: { prompt_tokens: 1e6 } },
    0.13,
  ],
])('the bill has %s', async (_, model, path, reply, usd) => {
  const row = await (await billing(reply)).charge(model, path);
  expect(row.usd).toBeCloseTo(usd, 6);
  expect(row.usage.estimated).toBe(false);
});

it('`prices` wins over what the upstream states', async () => {
  const { charge } = await billing(chat(counts(1e6, 1, { cost: 0.95 })), {
    config: { prices: { mine: { input: 2, output: 0 } } },
  });
  expect((await charge('mine')).usd).toBe(2);
});

it("SGLang's counts are read", async () => {
  const { charge } = await billing({
    text: 'ok',
    meta_info: { prompt_tokens: 6, completion_tokens: 4000, finish_reason: { type: 'stop' } },
  });
  expect((await charge('m', '/generate')).usage).toMatchObject({ input: 6, output: 4000 });
});

describe('a local address', () => {
  it.each([
    [{}, { usd: 7.5, usage: { estimated: true } }],
    [{ cost_class: 'free' }, { usd: 0, usage: { estimated: false } }],
  ])('with %j charges a hosted model %j', async (upstream, row) => {
    const { charge } = await billing(chat(counts(1e6, 1e5)), { upstream });
    expect(await charge('claude-opus-4-5')).toMatchObject(row);
  });

  it("has a gateway's stated cost", async () => {
    const { charge } = await billing(chat(counts(10, 10)), {
      upstream: {},
      headers: { 'x-litellm-response-cost': '0.8' },
    });
    expect((await charge('any')).usd).toBe(0.8);
  });

  it.each([
    ['gpt-oss:120b-cloud', {}],
    ['renamed', { remote_host: 'https://ollama.com:443' }],
  ])('does not make %s free', async (model, more) => {
    const reply = { message: { content: 'ok' }, done: true, prompt_eval_count: 1000, eval_count: 1000, ...more };
    const { charge } = await billing(reply, { upstream: {}, config: { policy: 'strict' } });
    expect((await charge(model, '/api/chat')).usd).toBeGreaterThan(0);
  });
});

it.each([
  ['gpt-6.3-astra', 1.5],
  ['claude-opus-5-9', 0.75],
  ['us.anthropic.claude-opus-9', 0.75],
  ['nobody-sells-this', 0.75],
])('under a dollar cap %s is charged an estimate, which says so', async (model, usd) => {
  const { proxy, charge } = await billing(chat(counts(100_000, 10_000)), { config: { policy: 'strict' } });
  expect(await charge(model)).toMatchObject({ usd: expect.closeTo(usd), usage: { estimated: true } });
  const ask = () =>
    proxy.post(CHAT, { ...HELLO, model }, { 'x-uhaa-session': 's' }).then((response) => response.text());
  for (let spent = 0; spent < 2; spent += usd) expect(await ask()).toContain('"ok"');
  expect(await ask()).toMatch(/budget of \$2 is spent \(\$[\d.]+, estimated\)/);
  expect((await commandsAt(proxy).run('usage')).stdout).toMatch(/~\$.*~ estimated/s);
});

it('each of `n` replies is reserved for', async () => {
  const { proxy, model } = await billing(chat(counts(10, 1000)), { config: { policy: { budget: { tokens: 1000 } } } });
  const ask = () => answerOf(proxy.url, { 'x-uhaa-session': 's' }, { ...HELLO, n: 10, max_tokens: 100 });
  await Promise.all(Array.from({ length: 8 }, ask));
  expect(model.received).toHaveLength(1);
});

it('a server that refuses `stream_options` is asked without, from then on', async () => {
  const { proxy, model } = await startGoverned({ policy: 'strict' }, () => ({ usage: null }));
  const { script } = model;
  model.script = (received, response, raw) =>
    received.body.includes('stream_options') ? response.writeHead(400).end('{}') : script(received, response, raw);
  for (let count = 0; count < 2; count++) expect(await answerOf(proxy.url, {}, { ...HELLO, stream: true })).toBe(200);
  expect(model.received).toHaveLength(3);
  await expect.poll(proxy.requests).toMatchObject([{ usage: { estimated: true } }, {}]);
  expect(await answerOf(proxy.url, {}, { ...HELLO, stream: true, stream_options: { include_usage: true } })).toBe(400);
});

it.each(['daily', 'monthly'])(
  'a client whose %s dollars are spent may still ask a free model, but not its paid fallback',
  async (period) => {
    const reply = (_: unknown, response) =>
      response.setHeader('content-type', 'application/json').end(JSON.stringify(chat(counts(1e6, 1))));
    const [local, hosted] = [await startModelServer(reply), await startModelServer(reply)];
    const upstreams = [
      { name: 'local', url: local.url, models: ['tiny'], fallback: 'hosted' },
      { name: 'hosted', url: hosted.url, cost_class: 'premium' },
    ];
    const clients = [{ name: 'dev', key_env: 'KEY', [period]: { usd: 1 } }];
    const proxy = await startTestProxy({ mode: 'enforce', upstreams, clients }, { env: { KEY: 'k' } });
    const ask = (model: string, path?: string) => answerOf(proxy.url, bearer('k'), { ...HELLO, model }, path);
    expect([await ask('gpt-4o'), await ask('gpt-4o'), await ask('tiny')]).toEqual([200, 'token_runaway', 200]);
    expect(await ask('text-embedding-3-small', '/v1/embeddings')).toBe('token_runaway');
    await local.close();
    expect([await ask('tiny'), hosted.received.length]).toEqual([502, 1]);
  },
);

it('processes that share a SQLite file keep a cap together', async () => {
  const config = { clients: [{ name: 'dev', key_env: 'KEY', daily: { tokens: 2000 } }] };
  const usage = { input: 90, output: 10 };
  const { proxy, model } = await startGoverned(config, () => ({ usage }), { env: { KEY: 'k' } });
  const other = await startTestProxy(
    { mode: 'enforce', upstream: model.url, ...config },
    { home: proxy.home, env: { KEY: 'k' } },
  );
  const ask = (_: unknown, index: number) =>
    answerOf([proxy, other][index % 2].url, bearer('k'), { ...HELLO, max_tokens: 100 });
  await Promise.all(Array.from({ length: 80 }, ask));
  expect([20, 21, 22]).toContain(model.received.length);
});

it('`uhaa usage` says who spent what, and names stay text in CSV', async () => {
  const clients = ['ann', 'bob'].map((name) => ({ name, key_env: name.toUpperCase() }));
  const { proxy } = await billing(chat(counts(100, 20, { cost: 0.25 })), {
    config: { clients },
    env: { ANN: 'a', BOB: 'b', UHAA_TOKEN: 't' },
  });
  for (const [key, model] of [
    ['a', 'big'],
    ['a', 'big'],
    ['b', '=cmd|"x",1'],
  ])
    await answerOf(proxy.url, bearer(key), { ...HELLO, model });
  await expect.poll(proxy.requests).toHaveLength(3);
  const { run, json } = commandsAt(proxy);
  const rows = await json('usage', '--by', 'client,model', '--since', '1h');
  expect(rows).toMatchObject([
    { client: 'ann', model: 'big', requests: 2, tokens: 240, usd: 0.5 },
    { client: 'bob', requests: 1 },
  ]);
  expect(await (await fetch(`${proxy.url}/_uhaa/api/usage?by=client,model`, { headers: bearer('t') })).json()).toEqual(
    rows,
  );
  expect((await run('usage', '--by', 'model', '--csv')).stdout.split('\n')[2]).toMatch(/^"'=cmd\|""x"",1",1,120,0.25,/);
  expect(await json('usage', '--since', '2020-01-01', '--until', '2020-12-31')).toEqual([]);
  expect(await run('usage', '--by', 'colour')).toMatchObject({ code: 2, stderr: expect.stringContaining('upstream') });
  expect((await json('logs', '--client', 'Bob')).requests).toHaveLength(1);
  expect(await json('fleet', '--client', 'ann', '--since', '1h')).toHaveLength(2);
  expect([await json('fleet', '--since', '1ms'), (await json('logs', '--since', '1ms')).requests]).toEqual([[], []]);
});

it('a burst of embeddings keeps to a daily cap, and a kill stops them', async () => {
  const config = { clients: [{ name: 'dev', key_env: 'KEY', daily: { tokens: 2000 } }] };
  const { proxy, model } = await billing({ usage: { prompt_tokens: 1000 } }, { config, env: { KEY: 'k' } });
  const embed = () => answerOf(proxy.url, bearer('k'), { model: 'e', input: 'word'.repeat(1000) }, '/v1/embeddings');
  await Promise.all(Array.from({ length: 20 }, embed));
  expect(model.received).toHaveLength(2);
  const other = await billing({ usage: { prompt_tokens: 1 } });
  await other.charge('e', '/v1/embeddings');
  await commandsAt(other.proxy).run('kill', 'embeddings', '--reason', 'enough');
  await expect.poll(() => answerOf(other.proxy.url, {}, { model: 'e' }, '/v1/embeddings')).toBe('manual_kill');
});

it.each([
  ['ultrafast', 9, true],
  ['default', 1.5, false],
  ['yet-to-be-invented', 1.5, true],
])('the tier %s costs $%d, and is marked if that is an estimate', async (service_tier, usd, estimated) => {
  const { charge } = await billing(chat(counts(100_000, 10_000), { service_tier }));
  expect(await charge('gpt-6-astra')).toMatchObject({ usd: expect.closeTo(usd), usage: { estimated } });
});

it("Ollama's cached input has the cached price", async () => {
  const reply = { message: { content: 'ok' }, done: true, prompt_eval_count: 1e6, prompt_eval_cached_count: 900_000 };
  const { charge } = await billing(reply, { config: { prices: { mine: { input: 1, cached: 0.1, output: 0 } } } });
  expect((await charge('mine', '/api/chat')).usd).toBeCloseTo(0.19);
});

it.each([
  ['Ann;"=1+1', `"Ann;'""=1+1"`],
  ['＝1+1', "'＝1+1"],
  ['Ann-Marie', 'Ann-Marie'],
])('the name %s stays text in a spreadsheet', (user, cell) => {
  expect(usageCsv(['user'], [{ user, tokens: 0, ...emptyTotals() }])).toContain(`\n${cell},0,`);
});
