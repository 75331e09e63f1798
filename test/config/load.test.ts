import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import type { Config } from '../../src/config/schema.ts';
import { presetPolicy } from '../../src/policy/presets.ts';
import { scratchHome } from '../support/cli.ts';
import { complaint, loadFile } from './support.ts';

test('a flag or a variable that beats the file is named', async () => {
  const config = { mode: 'enforce', port: 1, policy: 'strict' };
  const env = { HOME: scratchHome(), UHAA_POLICY: 'none' };
  expect((await loadSettings({ config, env, flags: { mode: 'observe', port: 1, host: '::1' } })).overridden).toEqual([
    '`--mode` overrides `mode` in the file.',
    '`UHAA_POLICY` overrides `policy` in the file.',
  ]);
});

test('with nothing set, it observes a local Ollama and reports to nobody', async () => {
  const HOME = scratchHome();
  expect(await loadSettings({ env: { HOME } })).toEqual({
    mode: 'observe',
    refusal: 'message',
    host: '127.0.0.1',
    port: 11435,
    home: join(HOME, '.uhaa'),
    configFile: join(HOME, '.uhaa/config.yaml'),
    overridden: [],
    limits: { bodyBytes: 64 * 1024 * 1024, timeoutMs: 1_800_000 },
    allow: { hosts: [], origins: [], anonymous: false },
    policy: presetPolicy('default'),
    prices: {},
    upstreams: [{ name: 'default', url: 'http://localhost:11434', models: ['*'] }],
    clients: [],
    keysRequired: false,
    retentionMs: 30 * 86_400_000,
    run: { snapshots: true, sandbox: 'auto', writable: [] },
    hermes: { gate: false, ambient: false, outcomes: false },
  });
});

test("the manual's full example loads as it says", async () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(readFileSync('docs/configuration.md', 'utf8')) ?? [];
  const env = { OPENROUTER_API_KEY: 'upstream-key', CI_KEY: 'client-key', UNITARES_BEARER: 'bearer' };
  expect(await loadFile(example, { env })).toMatchObject({
    mode: 'enforce',
    refusal: 'error',
    limits: { bodyBytes: 16 * 1024 * 1024, timeoutMs: 600_000 },
    allow: { hosts: ['llm.example.com'], origins: ['https://chat.example.com'], anonymous: false },
    unitares: { url: 'http://127.0.0.1:8767/mcp/', bearer: 'bearer', identity: 'session', deadlineMs: 1000 },
    policy: {
      preset: 'coding-default',
      loop: { repeats: 4, window: 20 },
      budget: { usd: 10, tokens: 2_000_000, timeMs: 5_400_000 },
      tools: { allow: null, deny: ['send_email', 'deploy_*'] },
      models: { allow: ['qwen3*', 'openai/*'], attest: true, aliases: { 'openai/gpt-4o': ['openai/gpt-4o-2024-*'] } },
      toolMap: { my_shell: { kind: 'shell', argument: 'cmd' } },
    },
    prices: { 'qwen3:32b': { input: 0.1, output: 0.4, cached: 0.02 } },
    upstreams: [
      { name: 'local', url: 'http://localhost:11434', costClass: 'free', context: 32768, tools: true },
      { name: 'hosted', url: 'https://openrouter.ai/api/v1', key: 'upstream-key', models: ['*/*'] },
    ],
    clients: [{ name: 'ci', key: 'client-key', daily: { usd: 10, tokens: 20_000_000 }, policy: { preset: 'strict' } }],
    store: 'postgres://uhaa@db.example.com/uhaa',
    retentionMs: 90 * 86_400_000,
    router: { classifier: 'qwen3:4b', confidence: 0.7, deadlineMs: 2000 },
    hermes: { gate: true, ambient: false, outcomes: false },
    notify: 'https://hooks.example.com/uhaa',
  });
});

describe('sources', () => {
  test('flags come before variables, and variables before the file; an empty one is skipped', async () => {
    const settings = await loadFile('port: 1\nhost: 127.0.0.2\nmode: enforce\nupstream: a:1', {
      flags: { port: 0, host: '' },
      env: { UNITARES_PROXY_PORT: '2', UNITARES_PROXY_HOST: '::1', UNITARES_PROXY_MODE: ' ', UHAA_CONFIG: '""' },
    });
    expect(settings).toMatchObject({ port: 0, host: '::1', mode: 'enforce', upstreams: [{ url: 'http://a:1' }] });
  });

  test("the variable's server takes the file's other UNITARES keys", async () => {
    const { unitares } = await loadFile('unitares: {on_error: closed}', { env: { UNITARES_MCP_URL: 'gov:1' } });
    expect(unitares).toEqual({ url: 'http://gov:1/mcp/', identity: 'process', deadlineMs: 2000, onError: 'closed' });
  });

  test('a list of upstreams replaces the variable, and the flag replaces the list', async () => {
    const file = 'upstreams: [{name: listed, url: "a:1"}]';
    const env = { UNITARES_PROXY_UPSTREAM: 'b:2' };
    expect((await loadFile(file, { env })).upstreams).toEqual([{ name: 'listed', url: 'http://a:1', models: ['*'] }]);
    expect((await loadFile(file, { env, flags: { upstream: 'c:3' } })).upstreams).toMatchObject([
      { url: 'http://c:3' },
    ]);
  });

  test('an object stands in for the file, which is then not read', async () => {
    const config: Config = { port: 0, policy: { loop: false, budget: { usd: 0.0000001 } }, hermes: { gate: true } };
    expect(await loadFile('not: [valid', { config })).toMatchObject({
      port: 0,
      policy: { loop: null, budget: { usd: 0.0000001 } },
      hermes: { gate: true },
    });
  });

  test('~ is the home folder, and config.yml is found too', async () => {
    const HOME = scratchHome();
    writeFileSync(join(HOME, 'config.yml'), 'port: 7');
    expect(await loadSettings({ env: { HOME, UHAA_HOME: ' "~/" ' } })).toMatchObject({ home: HOME, port: 7 });
    expect(await loadSettings({ env: { HOME }, flags: { config: '~/config.yml' } })).toMatchObject({ port: 7 });
  });

  test('a command that needs no keys loads without them, and no client is left with an empty key', async () => {
    const file = 'upstreams: [{name: a, url: "a:1", key_env: A_KEY}]\nclients: [{name: b, key_env: B_KEY}]';
    const { upstreams, clients } = await loadFile(file, { keys: 'none' });
    expect(upstreams[0].key).toBeUndefined();
    expect(clients[0].key.length).toBeGreaterThan(30);
    await expect(loadFile(file, { keys: 'upstreams' })).rejects.toThrow('A_KEY');
    expect((await loadFile(file, { keys: 'upstreams', env: { A_KEY: 'a' } })).upstreams[0].key).toBe('a');
  });
});

describe('as people type and save it', () => {
  const TEXT = '# réglages\nmode: enforce\npolicy:\n  tools:\n    deny: café\n';

  test.each([
    ['a BOM and CRLF', Buffer.from(`\ufeff${TEXT.replaceAll('\n', '\r\n')}`)],
    ['CR alone', Buffer.from(TEXT.replaceAll('\n', '\r'))],
    ['a no-break space in a comment', Buffer.from(`# note\u00a0: rien\n${TEXT}`)],
  ])('a file with %s', async (_, bytes) => {
    expect(await loadFile(bytes)).toMatchObject({ mode: 'enforce', policy: { tools: { deny: ['café'] } } });
  });

  test.each([
    ['UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le'), 'is not UTF-8 text'],
    ['UTF-16 and no BOM', Buffer.from('# note\nmode: enforce', 'utf16le'), 'save the file as UTF-8'],
    ['one Latin-1 byte', Buffer.concat([Buffer.from('# é\n', 'latin1'), Buffer.from(TEXT)]), 'is not UTF-8 text'],
    ['a no-break space', 'policy:\n  tools:\n    deny: rm\u00a0# risky', 'line 3: has a no-break space'],
    ['a zero-width space', 'policy: {tools: {deny: [\u200brm]}}', '(U+200B)'],
    ['a code fence', `\`\`\`yaml\n${TEXT}\`\`\`\n`, 'line 1: '],
  ])('a file with %s is refused with the cause', async (_, content, cause) => {
    expect(await complaint(loadFile(content))).toContain(cause);
  });

  test.each(['', '# nothing yet\n', '---\n', 'mode:\npolicy:\n  # loop: off\nupstreams: []'])(
    '%j leaves the defaults',
    async (text) => {
      expect(await loadFile(text)).toMatchObject({ mode: 'observe', policy: presetPolicy('default'), clients: [] });
    },
  );

  test.each(['', '\n      # - tiny', '[]', '~', '""'])('a list written as %j is empty', async (blank) => {
    const lists = `policy:\n  tools:\n    allow: ${blank}\n  models:\n    allow: ${blank}\nclients: ${blank}`;
    expect(await loadFile(`${lists}\nupstreams:\n  - name: a\n    url: a\n    models: ${blank}`)).toMatchObject({
      policy: { tools: { allow: [] }, models: { allow: [] } },
      upstreams: [{ models: [] }],
      clients: [],
      keysRequired: true,
    });
  });

  test("a client's blank allow list does not inherit the proxy's", async () => {
    const file = 'policy: {models: {allow: tiny}}\nclients: [{name: a, key_env: A, policy: {models: {allow: }}}]';
    expect((await loadFile(file, { env: { A: 'a' } })).clients[0].policy.models.allow).toEqual([]);
  });

  test('case, spaces and quotes make no difference', async () => {
    const env = { UNITARES_PROXY_MODE: ' "Enforce"\r', UHAA_POLICY: 'CODING_DEFAULT', UHAA_TOKEN: ' Bearer abc\n' };
    expect(await loadFile('refusal: “Error”', { env })).toMatchObject({
      mode: 'enforce',
      refusal: 'error',
      token: 'abc',
      policy: { preset: 'coding-default' },
    });
  });

  test('amounts keep their signs and commas, even between braces', async () => {
    const { policy } = await loadFile('policy: {budget: {tokens: 5,000,000, usd: $1,200.50, time: 1h30m}}');
    expect(policy.budget).toEqual({ tokens: 5_000_000, usd: 1200.5, timeMs: 5_400_000 });
  });

  test('a name that looks like a number or a boolean stays as typed', async () => {
    const { policy } = await loadFile('policy:\n  models: {allow: [3.10, no, 007]}\n  tools:\n    deny: a, b');
    expect([policy.models.allow, policy.tools.deny]).toEqual([
      ['3.10', 'no', '007'],
      ['a', 'b'],
    ]);
  });

  test('a name may have the joiners that its script needs', async () => {
    expect((await loadFile('policy: {tools: {deny: [پاک\u200cکن]}}')).policy.tools.deny).toEqual(['پاک\u200cکن']);
  });

  test('anchors and merge keys work', async () => {
    const file = 'prices:\n  a: &a {input: 1, output: 2}\n  b: {<<: *a, output: 3}';
    expect((await loadFile(file)).prices.b).toEqual({ input: 1, output: 3 });
  });

  test.each(['off', '0'])('a timeout of %s waits for ever', async (text) => {
    expect((await loadFile(`limits: {timeout: ${text}}`)).limits.timeoutMs).toBe(0);
  });

  test.each([
    ['localhost:11434', 'http://localhost:11434'],
    ['HTTP://Box.local:8080/v1/', 'http://box.local:8080/v1'],
    ['192.168.1.5', 'http://192.168.1.5'],
    ['[::1]:11434', 'http://[::1]:11434'],
    ['gpu.example.com:8000', 'http://gpu.example.com:8000'],
    ['openrouter.ai/api/v1', 'https://openrouter.ai/api/v1'],
    ['https://api.example.com/v1/chat/completions', 'https://api.example.com/v1'],
  ])('the upstream %s is %s', async (typed, url) => {
    expect((await loadFile('', { flags: { upstream: typed } })).upstreams[0].url).toBe(url);
  });

  test.each(['http://gpu.example.com:8000', '10.0.0.5:8000'])('a key may go to %s over http', async (url) => {
    const { upstreams } = await loadFile(`upstreams: [{name: a, url: "${url}", key_env: A}]`, { env: { A: 'a' } });
    expect(upstreams).toMatchObject([{ url: expect.stringMatching(/^http:/), key: 'a' }]);
  });

  test.each(['127.0.0.1:8767', '127.0.0.1:8767/mcp', 'http://127.0.0.1:8767/mcp//'])(
    'UNITARES at %s is asked at /mcp/',
    async (typed) => {
      expect((await loadFile(`unitares: ${typed}`)).unitares?.url).toBe('http://127.0.0.1:8767/mcp/');
    },
  );

  test('allowed hosts and origins are cut down to what a header holds', async () => {
    const allow = {
      hosts: ['https://Proxy.Example.com:8443/v1', '*.example.org', '*', 'bücher.example'],
      origins: ['HTTPS://Chat.example.com:443/c/1', 'chat.example.org', 'http://box:*', 'chrome-extension://*', '*'],
    };
    expect((await loadFile('', { config: { allow } })).allow).toEqual({
      hosts: ['proxy.example.com', '*.example.org', '*', 'xn--bcher-kva.example'],
      origins: ['https://chat.example.com', 'https://chat.example.org', 'http://box:*', 'chrome-extension://*', '*'],
      anonymous: false,
    });
  });

  test('a webhook keeps its query', async () => {
    expect((await loadFile('notify: hooks.example.com/a?sig=b')).notify).toBe('https://hooks.example.com/a?sig=b');
  });
});

test('a secret is not sent unencrypted because a scheme was left out', async () => {
  const load = (env: object, config = {}) => loadSettings({ env: { UNITARES_BEARER: 'secret', ...env }, config });
  await expect(load({ UNITARES_MCP_URL: 'gov.example.com:8767' })).rejects.toThrow('has no scheme');
  await expect(load({}, { unitares: { url: 'gov.example.com:8767' } })).rejects.toThrow('has no scheme');
  for (const url of ['http://gov.example.com:8767', 'localhost:8767'])
    expect((await load({}, { unitares: url })).unitares?.bearer).toBe('secret');
  expect((await load({}, { upstream: 'api.example.com:8443' })).upstreams[0].url).toBe('https://api.example.com:8443');
});
