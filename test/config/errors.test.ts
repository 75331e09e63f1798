import fc from 'fast-check';
import { expect, test } from 'vitest';
import { UsageError } from '../../src/base/errors.ts';
import { loadSettings } from '../../src/config/load.ts';
import { scratchHome } from '../support/cli.ts';
import { complaint, loadFile } from './support.ts';

test.each([
  ['# hi\nmdoe: enforce', 'line 2: mdoe is not a setting; did you mean "mode"?'],
  ['Mode: enforce', 'line 1: Mode is not a setting; did you mean "mode"?'],
  [
    'policy:\n  guards:\n    git-hard-rest: no',
    'line 3: policy.guards.git-hard-rest is not a setting; did you mean "git-hard-reset"?',
  ],
  ['upstreams:\n  - name: a\n    ulr: b', 'line 3: upstreams[0].ulr is not a setting; did you mean "url"?'],
  ['hermes: {zzz: 1}', 'line 1: hermes.zzz is not a setting; the keys here are gate, ambient, outcomes'],
  ['policy:\nbudget: {usd: 2}', 'line 2: budget is not a setting; it belongs under policy'],
  ['\nmode: enforcing', 'line 2: mode is "enforcing"; use observe or enforce'],
  ['mode: [enforce]', 'line 1: mode is a list; use observe or enforce'],
  ['limits:\n  body: 64', 'line 2: limits.body is "64"; use a size with its unit, such as 64MB'],
  ['limits: {timeout: 300}', 'limits.timeout is "300"; use a time with its unit'],
  ['limits: {timeout: 30d}', 'up to 24d, or off'],
  ['policy: {budget: {usd: 0}}', 'policy.budget.usd is "0"; use dollars above zero, such as 2.50, or off'],
  ['policy: {budget: {usd: 2,50}}', 'policy.budget.usd is "2,50"'],
  ['policy: {budget: 25}', 'policy.budget is "25"; use "key: value" pairs, such as usd, tokens, time'],
  [
    'policy: stirct',
    'line 1: policy.preset is "stirct"; use none, default, strict, coding-default, permissive, unattended or supervised',
  ],
  ['policy:\n  loop: {window: 3}', 'line 2: policy.loop.window is 3, too short for 5 repeats'],
  ['prices:\n  m: {input: 1}', 'line 2: prices.m.output is missing; use dollars per million tokens'],
  ['host: localhost:8080', 'use an address with no scheme or port'],
  ['upstream: ftp://a', 'upstream is "ftp://a"; use an http or https URL'],
  ['upstream: http:/a', 'use an http or https URL'],
  ['upstream: "11434"', 'upstream is "11434"; use an http or https URL'],
  ['upstream: a\nupstreams: [{name: b, url: b}]', 'line 1: upstream cannot be used with upstreams'],
  [
    'upstreams:\n- {name: a, url: a}\n- {name: A, url: b}',
    'line 3: upstreams[1].name gives the same value as upstreams[0]',
  ],
  ['clients:\n  - name: a\n    key_env: CI_KEY', 'line 3: clients[0].key_env names CI_KEY, which is not set'],
  ['upstreams: [{name: a, url: "api.example.com:8080", key_env: A}]', 'upstreams[0].url has no scheme'],
  ['port: 1\nport: 2', 'line 2: "port" is set twice'],
  ['mode:enforce', 'line 1: the configuration is "mode:enforce"; use "key: value" pairs'],
  ['policy:\n\tloop: off', 'line 2: the line is indented with a tab'],
  ['policy:\n  models: {allow: [*/*]}', 'line 2: a value that starts with * needs quotes'],
  ['port: 1\n---\nport: 2', 'line 2: a second document starts here'],
  ['port: 1\nallow: {hosts: [a', 'line 2: not valid YAML'],
  ['mode: "\\e[2Jx"', 'mode is "\ufffd[2Jx"'],
])('%j is refused with %j', async (text, expected) => {
  const message = await complaint(loadFile(text));
  expect(message).toMatch(/^config\.yaml, line \d+: /);
  expect(message).toContain(expected);
});

test('a bad flag or variable is named as it was typed', async () => {
  expect(await complaint(loadFile('', { flags: { port: '70000' } }))).toMatch(/^--port is "70000"; use a number/);
  expect(await complaint(loadFile('', { env: { UHAA_POLICY: 'x' } }))).toMatch(/^UHAA_POLICY is "x"; use none/);
  expect(await complaint(loadFile('', { config: { port: -1 } }))).toMatch(/^port is "-1"/);
});

test('two clients cannot share a key', async () => {
  const file = 'clients: [{name: a, key_env: A}, {name: b, key_env: B}]';
  const message = await complaint(loadFile(file, { env: { A: 'same', B: 'same' } }));
  expect(message).toContain('clients[1].key_env gives the same value as clients[0]');
});

test.each([
  ['upstream: https://user:s3cret@example.com', {}],
  ['upstream: user:s3cret@example.com', {}],
  ['upstream: https://example.com/v1?key=s3cret', {}],
  ['upstreams: https://example.com/s3cret', {}],
  ['store: mysql://user:s3cret@db', {}],
  ['store: "postgres://user:s3cret@db', {}],
  ['store: postgres://user:s3cret@db\n  port: 1', {}],
  ['store:postgres://user:s3cret@db\nport:', {}],
  ['unitares: {url:http://s3cret@gov}', {}],
  ['notify: htp://hooks.example.com/s3cret', {}],
  ['clients: [{name: a, key: s3cret}]', {}],
  ['clients: [{name: a, key_env: sk-s3cret}]', {}],
  ['clients: [{name: a, key_env: gsk_s3cret}]', {}],
  ['clients: [s3cret]', {}],
  ['', { UNITARES_MCP_URL: 'gov.example.com/mcp?token=s3cret' }],
  ['', { UHAA_TOKEN: 's3cret\nmore' }],
])('the error for %j %j does not show the secret', async (text, env) => {
  expect(await complaint(loadFile(text, { env }))).not.toContain('s3cret');
});

test('a file that was asked for must be a readable file of a sane size', async () => {
  const HOME = scratchHome();
  const load = (UHAA_CONFIG: string) => complaint(loadSettings({ env: { HOME, UHAA_CONFIG } }));
  expect(await load('~/typo.yaml')).toMatch(/^UHAA_CONFIG names typo.yaml, which does not exist/);
  expect(await load(HOME)).toContain('is a folder');
  expect(await complaint(loadFile('#'.repeat(2 ** 20 + 1)))).toContain('is over 1MB');
});

test('nesting and aliases that would never end are refused', async () => {
  const aliases = Array.from({ length: 12 }, (_, n) => `k${n + 1}: &a${n + 1} [${`*a${n}, `.repeat(9)}]`);
  for (const text of [`port: ${'['.repeat(20_000)}`, `k0: &a0 x\n${aliases.join('\n')}`, 'policy: &p {loop: *p}']) {
    expect(await complaint(loadFile(text))).toContain('config.yaml');
  }
});

test('whatever a setting holds, loading succeeds or explains itself', async () => {
  const keys = ['mode', 'port', 'host', 'upstream', 'allow', 'hosts', 'origins', 'policy', 'loop', 'budget', 'guards'];
  const key = fc.constantFrom(...keys, 'clients', 'upstreams', 'prices', 'name', 'key_env', 'unitares', '__proto__');
  const configs = fc.dictionary(key, fc.anything({ key, maxKeys: 2 }), { maxKeys: 2 });
  const HOME = scratchHome();
  const explains = (config: unknown) =>
    loadSettings({ env: { HOME }, config }).then(Boolean, (error) => error instanceof UsageError);
  await fc.assert(fc.asyncProperty(configs, explains), { seed: 1, numRuns: 500 });
});
