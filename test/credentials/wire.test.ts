import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { Agent, answering, call, startGoverned, TOOL_DIALECTS } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';
import { sendReply, startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { DIALECTS, scriptedReply } from '../support/wire.ts';
import { DOTENV, GITHUB, KEY_LINES, PASSWORD, PRIVATE_KEY, placeholdersIn, random } from './made-up.ts';

const shared = shareProxies();
const CHAT = '/v1/chat/completions';
const LEAK = new RegExp(`${GITHUB}|${PASSWORD}`);
const saying = (content: unknown, more = {}) => ({ model: 'tiny', messages: [{ role: 'user', content }], ...more });
const sentTo = ({ received }) => received.map(({ body }) => String(body)).join('\n');

/** The model answers with what it has been sent. */
async function enforcing(answer: (placeholders: string[], number: number) => object = () => ({})) {
  const pair = await shared(
    { mode: 'enforce' },
    answering((number) => answer(placeholdersIn(pair.model.received.at(-1).body), number)),
  );
  return pair;
}

it.each(TOOL_DIALECTS.flatMap((dialect) => [true, false].map((stream) => ({ dialect, stream }))))(
  '$dialect (stream: $stream): an agent reads .env and uses its values, which the model never sees',
  async ({ dialect, stream }) => {
    const { model, proxy } = await enforcing(([token, password], number) => {
      if (number === 1) return { calls: [call('bash', { command: 'cat .env' })] };
      return number === 2
        ? { calls: [call('bash', { command: `login ${token} "${password}"` })] }
        : { text: `Used ${password}.` };
    });
    const agent = new Agent(proxy.url, { dialect, stream, result: () => (agent.calls.length === 1 ? DOTENV : 'ok') });
    expect(await agent.say(`log in by ${dialect} ${stream}`)).toBe(`Used ${PASSWORD}.`);
    expect(JSON.parse(agent.calls[1].arguments).command).toBe(`login ${GITHUB} "${PASSWORD}"`);
    await agent.say('thanks');

    expect(sentTo(model)).not.toMatch(LEAK);
    expect([...new Set(placeholdersIn(sentTo(model)))]).toEqual([
      expect.stringContaining('GITHUB_TOKEN'),
      expect.stringContaining('PASSWORD'),
    ]);
    await expect.poll(async () => (await proxy.requests()).length).toBe(4);
    expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
    expect(await proxy.decisions()).toMatchObject([{ effect: 'masked', evidence: { github_token: 1, password: 1 } }]);
  },
);

it.each(DIALECTS.filter(({ tools }) => !tools))(
  '$name: a prompt is masked, and its answer restored',
  async ({ name }) => {
    const { model, proxy } = await enforcing(([token]) => ({ text: `It is ${token}.` }));
    expect(await new Agent(proxy.url, { dialect: name }).say(DOTENV)).toBe(`It is ${GITHUB}.`);
    expect(sentTo(model)).not.toMatch(LEAK);
  },
);

describe('a request', () => {
  it.each([
    ['/v1/embeddings', { model: 'tiny', input: ['a', DOTENV] }],
    ['/v1/messages/count_tokens', saying(DOTENV)],
    ['/v1/responses/input_tokens', { model: 'tiny', input: DOTENV }],
    ['/v1beta/models/tiny:countTokens', { contents: [{ parts: [{ text: DOTENV }] }] }],
    [
      '/v1/messages',
      saying([{ type: 'newer_block', input: { password: PASSWORD, data: PASSWORD }, deep: [[DOTENV]] }]),
    ],
    [CHAT, saying('hi', { tools: [{ type: 'function', function: { name: 'a', description: DOTENV } }] })],
  ])('to %s is masked, also when compressed', async (path, body) => {
    const { model, proxy } = await enforcing();
    await proxy.post(path, body);
    await proxy.post(path, gzipSync(JSON.stringify(body)), { 'content-encoding': 'gzip' });
    const [plain, compressed] = model.received;
    expect([String(compressed.body), compressed.headers['content-encoding']]).toEqual([String(plain.body), undefined]);
    expect(placeholdersIn(plain.body).length).toBeGreaterThan(1);
    expect(sentTo(model)).not.toMatch(LEAK);
  });

  it('keeps its media, signatures, signed reasoning and what is meant for the provider, byte for byte', async () => {
    const { model, proxy } = await enforcing();
    const base64 = `${random(300)}/AKIA${random(16).toUpperCase()}+`;
    const content = [
      { type: 'image', source: { type: 'base64', data: base64 } },
      { type: 'image', source: { type: 'url', url: `https://files.example.com/a.png?token=${PASSWORD}` } },
      { type: 'image_url', image_url: { url: `data:image/png;base64,${base64}` } },
      { type: 'thinking', thinking: DOTENV, signature: base64 },
    ];
    const tools = [{ type: 'mcp', authorization: GITHUB, headers: { 'x-key': GITHUB } }];
    const body = JSON.stringify(
      saying(content, { tools, mcp_servers: [{ authorization_token: GITHUB }], api_key: GITHUB }),
      null,
      1,
    );
    await proxy.post('/v1/messages', body);
    expect(sentTo(model)).toBe(body);
  });

  it.each([`${PRIVATE_KEY}\n`, String.raw`DB_PASSWORD='a"b1\cd-${PASSWORD}'`, JSON.stringify({ key: PRIVATE_KEY })])(
    'with line breaks, quotes or backslashes in a credential is written back as it was',
    async (file) => {
      const { model, proxy } = await enforcing(() => {
        const content = JSON.parse(sentTo(model)).messages[0].content;
        return { calls: [call('write', { path: 'copy', content })] };
      });
      const agent = new Agent(proxy.url);
      await agent.say(file, 1);
      expect(JSON.parse(agent.calls[0].arguments).content).toBe(file);
      for (const secret of [PASSWORD, ...KEY_LINES]) expect(sentTo(model)).not.toContain(secret);
    },
  );

  it('is masked on every turn of a long history, wherever the credential lies', async () => {
    const { model, proxy } = await enforcing();
    const filler = (length: number) => ({ role: 'user', content: 'some words '.repeat(length / 11) });
    const messages = [filler(70_000)];
    const edge = { role: 'user', content: `${filler(128 * 1024 - 20).content} ${GITHUB} more` };
    for (const next of [filler(600), { role: 'user', content: DOTENV }, filler(90_000), filler(600), edge]) {
      messages.push(next);
      await proxy.post(CHAT, { model: 'tiny', messages });
    }
    expect(model.received.map(({ body }) => placeholdersIn(body).length)).toEqual([0, 2, 2, 2, 3]);
    expect(sentTo(model)).not.toMatch(LEAK);
  });

  it('is masked when a list that was searched as a whole comes again as a list of objects', async () => {
    const { model, proxy } = await enforcing();
    const input = [{ text: DOTENV }, { text: 'some words '.repeat(7000) }];
    await proxy.post('/v1/embeddings', { model: 'tiny', input: [...input, 'a plain text'] });
    await proxy.post('/v1/embeddings', { model: 'tiny', input });
    expect(model.received.map(({ body }) => placeholdersIn(body).length)).toEqual([2, 2]);
  });

  it("is masked for the router's classifier and for a fallback", async () => {
    const model = await startModelServer(answering(() => ({})));
    const down = await startModelServer((_received, response) => response.writeHead(503).end());
    const upstreams = [
      { name: 'down', url: down.url, models: ['small'], cost_class: 'free', fallback: 'up' },
      { name: 'up', url: model.url, models: ['big', 'judge'] },
    ];
    const proxy = await startTestProxy({
      mode: 'enforce',
      upstreams,
      router: { classifier: 'judge', deadline: '20s' },
    });
    await proxy.post(CHAT, saying(DOTENV, { model: 'auto' }));
    expect(model.received.map(({ body }) => [JSON.parse(String(body)).model, placeholdersIn(body).length])).toEqual([
      ['judge', 2],
      ['small', 2],
    ]);
  });
});

it('a reply that is compressed, or has no content type, is restored too', async () => {
  const { model, proxy } = await enforcing();
  for (const stream of [true, false]) {
    model.script = ({ body }, response) => {
      const { chunks } = scriptedReply('chat', { model: 'tiny', stream, text: placeholdersIn(body)[0] });
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(chunks.join('')));
    };
    expect(await (await proxy.post(CHAT, saying(DOTENV, { stream }))).text()).toContain(`"content":"${GITHUB}"`);
  }
});

describe('a value', () => {
  it('is not given to a request that did not hold it, and a call with its placeholder is withheld', async () => {
    let taken = '';
    const { model, proxy } = await enforcing(([, password], number) => {
      taken ||= password;
      const content = number === 4 ? taken.slice(0, -3) : taken;
      return number === 1 ? {} : { calls: [call('write', { path: '.env', content })] };
    });
    await new Agent(proxy.url, { session: 'owner' }).say(DOTENV);
    for (const [session, text] of [
      ['other', 'hi'],
      ['owner', 'a new history'],
      ['shortened', DOTENV],
    ]) {
      const agent = new Agent(proxy.url, { session });
      expect([await agent.say(text), agent.calls]).toEqual([
        expect.stringMatching(/holds a placeholder.*Read the file/),
        [],
      ]);
    }
    await new Agent(proxy.url, { session: 'owner' }).say(`A summary: we log in with ${PASSWORD}`, 1);
    expect(sentTo(model)).not.toMatch(LEAK);
  });

  it('comes from the session where the server keeps the history', async () => {
    const { model, proxy } = await enforcing();
    model.script = (_received, response) => {
      const [text] = placeholdersIn(sentTo(model));
      sendReply(
        response,
        scriptedReply('responses', { id: `resp_${model.received.length}`, model: 'tiny', stream: false, text }),
      );
    };
    await proxy.post('/v1/responses', { model: 'tiny', input: DOTENV });
    const next = await proxy.post('/v1/responses', { model: 'tiny', input: 'again', previous_response_id: 'resp_1' });
    expect(await next.text()).toContain(GITHUB);
  });

  it('is judged by the guard, counted, and stored nowhere; its placeholder outlasts a restart', async () => {
    const config = { policy: { keep_flagged: true } };
    const { model, proxy } = await startGoverned(config, () => {
      const [token, password] = placeholdersIn(model.received[0].body);
      return { calls: [call('bash', { command: `login ${token} ${password}; git reset --hard` })] };
    });
    expect(await new Agent(proxy.url, { session: 'kept' }).say(DOTENV)).toContain('git-hard-reset');
    expect((await proxy.services.metrics.render()).text).toContain(
      'uhaa_credentials_total{kind="password",effect="masked"} 1',
    );
    await proxy.close();
    const { home } = proxy;
    const counted = '2 credentials (github token: 1, password: 1)';
    expect((await uhaa(['logs', 'kept'], { home, env: { COLUMNS: '400' } })).stdout).toContain(counted);
    expect(JSON.stringify(proxy.logs)).toContain(counted);
    const files = readdirSync(home, { withFileTypes: true }).filter((entry) => entry.isFile());
    expect(
      files.map(({ name }) => readFileSync(join(home, name), 'latin1')).join() + JSON.stringify(proxy.logs),
    ).not.toMatch(LEAK);

    const restarted = await startTestProxy({ upstream: model.url, mode: 'enforce' }, { home });
    await new Agent(restarted.url).say(DOTENV);
    expect(placeholdersIn(model.received[1].body)).toEqual(placeholdersIn(model.received[0].body));
  });
});

it.each([
  [{ mode: 'observe' }, ['would_mask']],
  [{ mode: 'enforce', policy: { mask: 'off' } }, ['refused', 'refused']],
  [{ mode: 'enforce', policy: 'none' }, []],
])('with %j nothing is masked, and reading secrets is up to `secrets-env`', async (config, effects) => {
  const files = ['.env', '.dev.vars'];
  const { model, proxy } = await startGoverned(config, (number) => ({
    calls: [call('bash', { command: `cat ${files[number - 1]}` })],
  }));
  const body = JSON.stringify(saying(DOTENV));
  for (const _ of files) await (await proxy.post(CHAT, body, { 'x-uhaa-session': 'one' })).text();
  expect(sentTo(model)).toBe(`${body}\n${body}`);
  await expect.poll(async () => (await proxy.requests()).length).toBe(2);
  expect((await proxy.decisions()).map(({ effect }) => effect)).toEqual(effects);
});

it("one proxy leaves another's placeholders to it", async () => {
  const { proxy: serving } = await enforcing(([token]) => ({ calls: [call('bash', { command: `login ${token}` })] }));
  const agent = new Agent((await startTestProxy({ upstream: serving.url, mode: 'enforce' })).url);
  await agent.say(DOTENV, 1);
  expect(agent.calls).toMatchObject([{ arguments: `{"command":"login ${GITHUB}"}` }]);
});

it('a password that is a plain word is masked as a whole word, from where it was found', async () => {
  const { model, proxy } = await enforcing();
  const messages = ['It is winter.', 'DB_PASSWORD=winter', 'login -pwinter, then winter; not winterize'];
  await proxy.post(CHAT, { model: 'tiny', messages: messages.map((content) => ({ role: 'user', content })) });
  const seen = JSON.parse(sentTo(model).replace(/UHAA_\w+/g, '*')).messages.map(({ content }) => content);
  expect(seen).toEqual(['It is winter.', 'DB_PASSWORD=*', 'login -p*, then *; not winterize']);
});
