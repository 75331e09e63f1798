import type { z } from 'zod';
import { parseBytes, parseCount, parseDuration, parseNumber, parseUsd } from '../base/units.ts';
import { GUARD_NAMES, type GuardName, TOOL_KINDS } from '../guard/types.ts';
import { PRESET_NAMES } from '../policy/policy.ts';
import {
  readAllowedHost,
  readAllowedOrigin,
  readBindHost,
  readMcpUrl,
  readPostgresUrl,
  readUpstreamUrl,
  readWebhookUrl,
} from './addresses.ts';
import { COST_CLASSES } from './settings.ts';
import {
  autoOrToggle,
  bounded,
  choice,
  group,
  jsonSchemaOf,
  list,
  name,
  optional,
  optionalList,
  orJust,
  orOff,
  path,
  scalar,
  table,
  toggle,
} from './values.ts';

const NO_MAX = Number.MAX_SAFE_INTEGER;
/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 24 * 86_400_000;
/** A body must fit in one of V8's strings. */
const LARGEST_BODY = 500 * 1024 ** 2;

const onError = choice(['open', 'closed']);
const deadline = bounded(parseDuration, [1, LONGEST_TIMER_MS], 'a time with its unit, such as 2s or 500ms');
const price = bounded(parseUsd, [0, NO_MAX], 'dollars per million tokens, such as 2.50');
// Zero is rejected, because it could mean either "spend nothing" or "no cap".
const usdCap = orOff(bounded(parseUsd, [Number.MIN_VALUE, NO_MAX], 'dollars above zero, such as 2.50, or off'));
const tokenCap = orOff(bounded(parseCount, [1, NO_MAX], 'a whole number above zero, such as 5000000, or off'));
const timeCap = orOff(bounded(parseDuration, [1, NO_MAX], 'a time with its unit, such as 30m or 1h30m, or off'));

const upstreamUrl = scalar(
  readUpstreamUrl,
  'an http or https URL such as http://localhost:11434, with no password or query (a key goes in key_env)',
);
const keyVariable = scalar(
  (text) => /^\$?\{?([a-z_]\w*)\}?$/i.exec(text)?.[1],
  'the name of the environment variable that holds the key, not the key itself',
  { secret: true },
);

const guardSwitches = Object.fromEntries(GUARD_NAMES.map((guard) => [guard, optional(toggle)]));

const policy = orJust(
  'preset',
  group({
    preset: optional(choice(PRESET_NAMES)),
    on_error: optional(onError),
    on_block: optional(choice(['end', 'continue', 'ask'])),
    ask_timeout: optional(bounded(parseDuration, [1, 86_400_000], 'a time with its unit, such as 5m, up to 24h')),
    keep_flagged: optional(toggle),
    mask: optional(toggle),
    loop: optional(
      orOff(
        group({
          repeats: optional(bounded(parseCount, [2, 100], 'a whole number from 2 to 100')),
          window: optional(bounded(parseCount, [2, 400], 'a whole number from 2 to 400')),
        }),
      ),
    ),
    budget: optional(orOff(group({ usd: optional(usdCap), tokens: optional(tokenCap), time: optional(timeCap) }))),
    tools: optional(group({ allow: optionalList(name), deny: optionalList(name) })),
    models: optional(
      group({
        allow: optionalList(name),
        attest: optional(toggle),
        aliases: optional(table(list(name), 'gpt-4o: ["gpt-4o-2024-*"]')),
      }),
    ),
    guards: optional(orOff(group(guardSwitches as Record<GuardName, (typeof guardSwitches)[string]>))),
    text_calls: optional(choice(['auto', 'on', 'off'])),
    tool_map: optional(
      table(group({ kind: choice(TOOL_KINDS), argument: name }), 'my_shell: {kind: shell, argument: cmd}'),
    ),
  }),
);

const unitares = group({
  url: optional(
    scalar(
      readMcpUrl,
      'an http or https URL such as http://127.0.0.1:8767/mcp/, with no password or query (a token goes in UNITARES_BEARER)',
    ),
  ),
  identity: optional(choice(['process', 'session'])),
  deadline: optional(deadline),
  on_error: optional(onError),
  findings: optional(toggle),
});

const upstream = group({
  name,
  url: upstreamUrl,
  key_env: optional(keyVariable),
  trusted: optional(toggle),
  models: optionalList(name),
  cost_class: optional(choice(COST_CLASSES)),
  context: optional(bounded(parseCount, [1, NO_MAX], 'a number of tokens, such as 32768')),
  tools: optional(toggle),
  fallback: optional(name),
});

const caps = group({ usd: optional(usdCap), tokens: optional(tokenCap) });
const periods = { daily: optional(caps), monthly: optional(caps) };

const client = group({
  name,
  key_env: keyVariable,
  ...periods,
  per_user: optional(group(periods)),
  manage: optional(toggle),
  policy: optional(policy),
});

const router = group({
  classifier: name,
  confidence: optional(bounded(parseNumber, [0, 1], 'a number from 0 to 1, such as 0.7')),
  deadline: optional(deadline),
});

/** Every key is optional, so the same schema reads the file, a flag and a variable. `resolve.ts` has the defaults. */
export const configSchema = group({
  mode: optional(choice(['observe', 'enforce'])),
  refusal: optional(choice(['message', 'error'])),
  host: optional(scalar(readBindHost, 'an address with no scheme or port, such as 127.0.0.1 or 0.0.0.0')),
  port: optional(bounded(parseCount, [0, 65_535], 'a number from 1 to 65535, or 0 for a spare port')),
  upstream: optional(upstreamUrl),
  limits: optional(
    group({
      body: optional(bounded(parseBytes, [1, LARGEST_BODY], 'a size with its unit, such as 64MB, up to 500MB')),
      timeout: optional(
        orOff(bounded(parseDuration, [0, LONGEST_TIMER_MS], 'a time with its unit, such as 30m, up to 24d, or off')),
      ),
    }),
  ),
  allow: optional(
    group({
      hosts: optionalList(scalar(readAllowedHost, 'a host name, such as proxy.example.com')),
      origins: optionalList(scalar(readAllowedOrigin, 'an origin, such as https://chat.example.com')),
      anonymous: optional(toggle),
    }),
  ),
  unitares: optional(orJust('url', unitares)),
  policy: optional(policy),
  prices: optional(
    table(group({ input: price, output: price, cached: optional(price) }), 'my-model: {input: 1, output: 4}'),
  ),
  upstreams: optionalList(upstream),
  clients: optionalList(client),
  store: optional(scalar(readPostgresUrl, 'a postgres:// URL, or leave it out for SQLite', { secret: true })),
  retention: optional(bounded(parseDuration, [3_600_000, NO_MAX], 'a time with its unit, from 1h up, such as 30d')),
  router: optional(orJust('classifier', router)),
  run: optional(
    group({
      snapshots: optional(toggle),
      sandbox: optional(autoOrToggle),
      writable: optionalList(path),
    }),
  ),
  hermes: optional(group({ gate: optional(toggle), ambient: optional(toggle), outcomes: optional(toggle) })),
  tracing: optional(toggle),
  console_url: optional(scalar(readUpstreamUrl, 'an http or https URL such as https://proxy.example.com')),
  notify: optional(orOff(scalar(readWebhookUrl, 'an http or https URL with no password', { secret: true }))),
});

export function configJsonSchema(): object {
  return { $schema: 'http://json-schema.org/draft-07/schema#', title: 'uhaa-proxy', ...jsonSchemaOf(configSchema) };
}

/** The settings of a key, as given to `uhaa keys add`, `uhaa keys edit` or the API. */
export const keyTermsSchema = group({
  name: scalar(
    (text) => (/^[\p{L}\p{N}][\p{L}\p{N}\p{M}_.@ +-]{0,63}$/u.test(text) ? text.normalize() : undefined),
    'up to 64 letters, digits, spaces or _.@+-, such as alice',
  ),
  policy: optional(choice(PRESET_NAMES)),
  ...periods,
  perUser: optional(group(periods)),
});

/** The configuration file's shape. */
export type Config = z.input<typeof configSchema>;

/** The configuration after checking, with times in milliseconds, sizes in bytes, and null for `off`. */
export type CheckedConfig = z.output<typeof configSchema>;

export type CapKeys = Pick<z.output<typeof client>, 'daily' | 'monthly'>;

export type PolicyKeys = z.output<typeof policy>;
