// Seeded fuzzing of the small parsers. The others are fuzzed beside their own tests.
import { validateHeaderValue } from 'node:http';
import fc from 'fast-check';
import { pino } from 'pino';
import { describe, expect, it } from 'vitest';
import { UserError } from '../src/base/errors.ts';
import { printable } from '../src/base/text.ts';
import { formatBytes, parseBytes, parseCount, parseDuration, parseNumber, parseUsd } from '../src/base/units.ts';
import * as addresses from '../src/config/addresses.ts';
import type { UpstreamSettings } from '../src/config/settings.ts';
import { parseYaml } from '../src/config/yaml.ts';
import { Framer } from '../src/dialects/reply/framer.ts';
import { TextScanner } from '../src/dialects/text/scanner.ts';
import { tagged } from '../src/dialects/text/tags.ts';
import { agentOf, sessionNames } from '../src/governor/sessions/names.ts';
import { essenceOfCall, essenceOfResult } from '../src/policy/step.ts';
import { inflateZstd } from '../src/proxy/body/zstd.ts';
import { readTarget } from '../src/proxy/edge/target.ts';
import { headersForClient, headersForUpstream } from '../src/proxy/upstream/headers.ts';
import { Upstream } from '../src/proxy/upstream/upstream.ts';
import { cuts } from './dialects/reading.ts';

const SEEDED = { seed: 1, numRuns: 1000 };

/** Text made of the pieces that a parser cares about, which random characters would seldom spell. */
const madeOf = (pieces: string[]) =>
  fc.array(fc.constantFrom(...pieces), { maxLength: 12, size: 'max' }).map((some) => some.join(''));
const words = (text: string) => text.split(' ');

describe('any URL', () => {
  const noise = madeOf(words('/ / // \\ . .. %2e %2F %5c %25 %3f %23 %3b %00 %ff %c3%a9 % ; ;x é v1 %41 x'));
  const route = fc.constantFrom('/v1/chat/completions', '/api/chat', '/V1/Messages', '/v1/models', '/_uhaa');
  const url = fc.tuple(noise, route, noise, fc.constantFrom('', '?a=/../%', '#x')).map((parts) => `/${parts.join('')}`);

  it('is forwarded as a path that stays inside the upstream, and is classed alike when read again', () => {
    const property = fc.property(url, (text) => {
      const target = readTarget(text);
      if (!target) return;
      expect(target.path).toMatch(/^\/(?!\/)[^\\?#]*$/);
      expect(new URL(`http://upstream/base${target.path}`).pathname).toMatch(/^\/base\//);
      expect(readTarget(target.path + target.query)?.dialect).toBe(target.dialect);
    });
    fc.assert(property, SEEDED);
  });
});

describe('any headers', () => {
  const hopByHop = words('connection keep-alive te transfer-encoding upgrade proxy-authorization');
  const credentials = words('authorization x-api-key cookie');
  const value = madeOf([
    'x-a',
    'X-B',
    'via',
    'authorization',
    ',',
    ' ',
    '\t',
    '/',
    '\\',
    'é',
    'http://127.0.0.1:1',
    '/v1',
  ]);
  const names = fc.constantFrom(...hopByHop, ...credentials, ...words('x-a x-b via location constructor host'));
  const headers = fc.dictionary(names, value, { noNullPrototype: true });
  const settings = { name: 'u', url: 'http://127.0.0.1:1/v1', key: 'ours', models: [] } as unknown as UpstreamSettings;
  const upstream = new Upstream(settings, 1000, pino({ enabled: false }));

  it("go on valid, without hop-by-hop ones or the client's credentials", () => {
    const property = fc.property(headers, (from) => {
      const up = headersForUpstream(from, upstream, { via: '1.1 us', lendKey: false });
      const down = headersForClient(from, upstream);
      const named = (from.connection ?? '').split(',').map((name) => name.trim().toLowerCase());
      const dropped = [...hopByHop, ...named.filter((name) => name !== 'via')];
      expect(Object.keys(up).filter((name) => [...dropped, ...credentials, 'host'].includes(name))).toEqual([]);
      expect(Object.keys(down).filter((name) => dropped.includes(name))).toEqual([]);
      expect(up.via).toMatch(/1\.1 us$/);
      for (const [name, text] of [...Object.entries(up), ...Object.entries(down)]) validateHeaderValue(name, `${text}`);
    });
    fc.assert(property, SEEDED);
  });

  it('do not turn a redirect within the upstream into one to another host', () => {
    const property = fc.property(madeOf(words('/ / \\ /v1 x . ? @').concat('\t')), (path) => {
      const location = upstream.locationForClient(`http://127.0.0.1:1/${path}`);
      expect(['http://proxy', 'http://127.0.0.1:1']).toContain(new URL(location, 'http://proxy').origin);
    });
    fc.assert(property, SEEDED);
  });

  it('name a session by a chain with no gap and no cycle, and an agent printably', () => {
    const name = fc.constantFrom(
      ...words(
        'x-uhaa-session x-claude-code-session-id x-claude-code-agent-id x-claude-code-parent-agent-id thread-id',
      ),
      ...words('x-codex-parent-thread-id x-openai-subagent session-id x-session-id x-parent-session-id'),
    );
    const text = fc.oneof(fc.constantFrom('', 'a', 'b', 'a/b'), fc.string({ unit: 'binary' }));
    const property = fc.property(fc.dictionary(name, text), text, (from, agent) => {
      const chain = sessionNames(from, undefined);
      expect(chain).not.toContain('');
      expect(new Set(chain).size).toBe(chain.length);
      if (from['x-uhaa-session']) expect(chain).toEqual([from['x-uhaa-session']]);
      expect(agentOf(agent) ?? '').toBe(printable(agentOf(agent) ?? '', 40));
    });
    fc.assert(property, SEEDED);
  });
});

describe('zstd', () => {
  const LIMIT = 1024 * 1024;
  const TEXT = Array.from({ length: 30 }, (_, at) => `{"role":"user","content":"message ${at}"}`).join();
  // TEXT, as `zstd -19` writes it.
  const FRAME = Buffer.from(
    'KLUv/QRoNQMAYsQOEpDPAVIuhuZ4d88OG0IKhO8OmDmo7u7u7u7///9fJXRMIX2RwwDusVpdDCtY6aycLYhAXb1hBQcnDTgdqBDw+/8GUDOSHhD+/x8R+AHrvYlH7OGGLpTQgxZ84IAFCP0eJ8BSxRVaYg==',
    'base64',
  );

  const inflate = (input: Buffer) => inflateZstd(input, LIMIT);

  it('gives the content of any run of frames', async () => {
    const repeated = fc.tuple(fc.integer({ min: 1, max: 1024 }), fc.nat(255)).map(([size, byte]) => {
      const header = (size << 3) | 0b011;
      const frame = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, 0, header, header >> 8, header >> 16, byte);
      return { frame, content: Buffer.alloc(size, byte) };
    });
    const frames = fc.array(fc.oneof(repeated, fc.constant({ frame: FRAME, content: Buffer.from(TEXT) })), {
      minLength: 1,
    });
    const property = fc.asyncProperty(frames, async (some) => {
      const inflated = await inflate(Buffer.concat(some.map(({ frame }) => frame)));
      return inflated.equals(Buffer.concat(some.map(({ content }) => content)));
    });
    await fc.assert(property, { ...SEEDED, numRuns: 20 });
  });

  it('gives up on a block of ten bytes that asks for gigabytes of copying', async () => {
    await expect(inflate(Buffer.from('28b52ffd005855000000ff001054000034ffff', 'hex'))).rejects.toThrow('damaged');
  });

  it('gives the true content or fails, whatever is damaged in a frame', async () => {
    const damage = fc.array(fc.tuple(fc.integer({ min: 4, max: FRAME.length - 1 }), fc.nat(255)), { maxLength: 3 });
    const endings = new Set<string>();
    const property = fc.asyncProperty(damage, fc.nat(3), async (changes, lost) => {
      const damaged = Buffer.from(FRAME.subarray(0, FRAME.length - lost));
      for (const [at, byte] of changes) damaged[at] = byte;
      const given = await inflate(Buffer.concat([FRAME, damaged])).catch(() => undefined);
      if (given) expect(String(given)).toBe(TEXT + TEXT);
      if (changes.length === 0) expect(!given, 'only a frame that is cut short fails').toBe(lost > 0);
      endings.add(given ? 'read' : 'failed');
    });
    await fc.assert(property, { ...SEEDED, numRuns: 100 });
    expect([...endings].sort()).toEqual(['failed', 'read']);
  });
});

describe('any reply', () => {
  it('is framed without losing a byte, into the same events however it is cut', () => {
    const frame = (chunks: Buffer[]) => {
      const read = { bytes: '', events: [] as unknown[] };
      const framer = new Framer(({ bytes, events }) => {
        read.bytes += bytes.toString('latin1');
        read.events.push(...events);
      });
      for (const chunk of chunks) framer.push(chunk);
      framer.end();
      return read;
    };
    const text = madeOf([
      'data: ',
      'data:{"a":"é"}',
      '{"b":1}',
      '[DONE]',
      ':',
      '{',
      '}',
      '\n',
      '\n\n',
      '\r',
      '\r\n',
      '\uFEFF',
    ]);
    const property = fc.property(text.chain(cuts), (chunks) => {
      const whole = Buffer.concat(chunks);
      expect(frame(chunks)).toEqual({ bytes: whole.toString('latin1'), events: frame([whole]).events });
    });
    fc.assert(property, SEEDED);
  });

  it('gives the same markup calls, with JSON arguments, however it is cut', () => {
    const callsIn = (pieces: Iterable<string>) => {
      const markup = new TextScanner([tagged(['invoke'])]);
      for (const piece of pieces) markup.add(piece);
      return markup.calls();
    };
    const noise = madeOf([
      '<',
      '<inv',
      '<invoke',
      '\n',
      ' ',
      '"',
      '{"a":1}',
      '[',
      '&lt;',
      '\\',
      '</parameter>',
      '<parameter name="q">',
    ]);
    const property = fc.property(noise, noise, noise, (before, inside, after) => {
      const text = `${before}<invoke \n name="bash"><parameter name='p'>${inside}</parameter></invoke>${after}`;
      const calls = callsIn([text]);
      expect(calls.map((call) => [call.name, 'p' in JSON.parse(call.arguments)])).toEqual([['bash', true]]);
      expect(callsIn(text)).toEqual(calls);
    });
    fc.assert(property, SEEDED);
  });
});

describe("a step's essence", () => {
  const essence = (text: string) => essenceOfCall({ id: '', name: 'f', arguments: text });
  const object = fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 4 });
  const reversed = (_key: string, value: unknown) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;

  it('ignores key order and spacing, and nothing else', () => {
    const property = fc.property(object, (value) => {
      const [plain, shuffled] = [JSON.stringify(value), JSON.stringify(value, reversed, 2)];
      expect([essence(shuffled), essenceOfResult(shuffled)]).toEqual([essence(plain), essenceOfResult(plain)]);
      expect(essence(JSON.stringify({ ...value, added: [value] }))).not.toBe(essence(plain));
    });
    fc.assert(property, { ...SEEDED, numRuns: 300 });
  });

  it('is the text itself where that is too large or too deep to sort', () => {
    const wide = `{"b":"${'x'.repeat(1000)}","a":1}`;
    const deep = '['.repeat(50_000) + ']'.repeat(50_000);
    expect([essenceOfResult(wide, 200), essenceOfResult(deep)]).toEqual([wide, deep]);
    expect(essenceOfResult(wide)).not.toBe(wide);
  });
});

describe('any setting', () => {
  const isAmount = (amount: number) => Number.isFinite(amount) && amount >= 0;

  it.each([
    { parse: parseNumber, unit: '', times: 1 },
    { parse: parseCount, unit: 'k', times: 1000 },
    { parse: parseUsd, unit: ' usd', times: 1 },
    { parse: parseDuration, unit: 'h', times: 3_600_000 },
    { parse: parseBytes, unit: 'KB', times: 1024 },
  ])('is read by $parse.name as written, and noise as a finite amount or not at all', ({ parse, unit, times }) => {
    const noise = madeOf([' ', ...words("0 1 5 999 000 . , _ ' - + e e99 k M $ usd ms h d B KB gb Infinity")]);
    const property = fc.property(fc.nat(), fc.constantFrom('', ',', '_'), noise, (amount, separator, typed) => {
      const written = amount.toLocaleString('en-US').replaceAll(',', separator);
      expect(parse(written + unit)).toBe(amount * times);
      for (const text of [typed, typed + unit]) expect(parse(text) ?? 0).toSatisfy(isAmount);
    });
    fc.assert(property, { ...SEEDED, numRuns: 2000 });
  });

  it('is read as a size near the one that was printed', () => {
    const property = fc.property(
      fc.integer({ min: 1 }),
      (bytes) => Math.abs(Number(parseBytes(formatBytes(bytes))) / bytes - 1) <= 0.05,
    );
    fc.assert(property, SEEDED);
  });

  it('is read as a server address without credentials, or not at all', () => {
    const text = madeOf(
      words('http:// https:// HTTP: / / \\ : @ user:secret@ a.com localhost [::1] 80 ? # * % . é v1'),
    );
    const property = fc.property(text, (typed) => {
      for (const read of Object.values(addresses)) read(typed);
      for (const url of [addresses.readUpstreamUrl(typed), addresses.readMcpUrl(typed)]) {
        if (url) expect(new URL(url)).toMatchObject({ username: '', password: '', search: '', hash: '' });
      }
    });
    fc.assert(property, SEEDED);
  });

  it('is read from YAML, or refused with a message for the user', () => {
    const text = madeOf([
      '\n',
      '\n  ',
      '\t',
      ' ',
      'a: ',
      '- ',
      '? ',
      ...words('b &x *x <<: [ ] { } , " | !!x --- # 1 __proto__:'),
    ]);
    const property = fc.property(text, (typed) => {
      try {
        parseYaml(typed, 'config.yaml');
      } catch (error) {
        expect(error).toBeInstanceOf(UserError);
      }
    });
    fc.assert(property, SEEDED);
  });
});
