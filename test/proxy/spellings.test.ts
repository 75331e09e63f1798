import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { shareProxies } from '../support/shared-proxy.ts';
import { CHAT, chatBody, MODES, sayOk, send } from './support.ts';

const sharedPair = shareProxies();

const BARRING = { mode: 'enforce', policy: { models: { allow: ['other'] } } };
const body = chatBody();

/** A zstd frame with a 128 KB window, of raw blocks and runs of spaces. */
function zstd(...blocks: (string | number)[]) {
  const parts = blocks.map((block, index) => {
    const isRun = typeof block === 'number';
    const header = Buffer.alloc(3);
    header.writeUIntLE((isRun ? block * 8 + 2 : block.length * 8) + Number(index === blocks.length - 1), 0, 3);
    return Buffer.concat([header, Buffer.from(isRun ? ' ' : block)]);
  });
  return Buffer.concat([Buffer.from('28b52ffd0038', 'hex'), ...parts]);
}

const SPELLINGS = [
  '/v1/./chat/completions',
  '/v1/%2e/chat/completions',
  '/v1/x/../chat/completions',
  '/v1/x/%2E%2e/chat/completions',
  '/../v1/chat/completions',
  '/_uhaa/../v1/chat/completions',
  '/v1\\chat\\completions',
  '/v1%5cchat%5Ccompletions',
  '/v1//chat/completions',
  '//v1/chat/completions',
  '/v1/chat/completions/',
  '/v1/chat/completions/.',
  '/v1/chat/%63ompletions',
  '/v1/chat%2fcompletions',
  '/v1/chat/completions;a',
  '/v1;a=b/chat/completions',
  '/v1/chat/completions#a',
  'http://localhost/v1/chat/completions',
];

describe('paths', () => {
  it('every spelling of a generating route is judged', async () => {
    const { model, proxy } = await sharedPair(BARRING, sayOk);
    const others = [
      '/V1/Chat/COMPLETIONS',
      '/chat/completions',
      `/openai${CHAT}?a`,
      '/responses',
      '/API/chat/',
      '/completion',
      '/infill',
    ];
    for (const path of [...SPELLINGS, ...others]) {
      for (const method of ['POST', 'PUT']) {
        expect((await send(proxy.url, path, { method, body })).headers['x-uhaa-refusal'], path).toBe(
          'model_not_allowed',
        );
      }
    }
    expect(model.received).toEqual([]);
  });

  it.each(MODES)('the path that was judged is the one forwarded in %s mode', async (mode) => {
    const { model, proxy } = await sharedPair({ mode }, sayOk);
    for (const path of SPELLINGS) await send(proxy.url, path, { body });
    expect(model.received.map(({ url }) => url)).toEqual(SPELLINGS.map(() => CHAT));
  });

  it('other routes keep their case, their escapes and their trailing slash', async () => {
    const { model, proxy } = await sharedPair({}, sayOk);
    const paths = ['/', '/v1/models/Org%2FModel:8b', '/docs/', '/a%20b;c', '/proxied', '/_uhaaa'];
    for (const path of paths) await send(proxy.url, path);
    expect(model.received.map(({ url }) => url)).toEqual(paths);
  });

  it('a path that cannot be decoded gets 400', async () => {
    const { model, proxy } = await sharedPair({}, sayOk);
    for (const path of [`${CHAT}%`, '/%ff', '/_uhaa/%zz', '*']) {
      expect((await send(proxy.url, path, { body })).json().error.code, path).toBe('bad_path');
    }
    expect(model.received).toEqual([]);
  });

  it('nothing under /_uhaa is forwarded, and an unknown path there says so', async () => {
    const { model, proxy } = await sharedPair({}, sayOk);
    for (const path of [
      '/_uhaa/nope',
      `/_uhaa${CHAT}`,
      '/_UHAA/nope',
      '//_uhaa/nope',
      '/%5fuhaa/nope',
      '/v1/../_uhaa/nope',
      '/_uhaa%2fnope',
    ]) {
      for (const sending of [{}, { body }, { body: '{', headers: { 'content-type': 'application/json' } }]) {
        const answer = await send(proxy.url, path, sending);
        expect([answer.status, answer.json().error.message], path).toEqual([
          404,
          expect.stringMatching(/no route .*\/_uhaa/i),
        ]);
      }
    }
    expect(model.received).toEqual([]);
    expect(proxy.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  });
});

describe('bodies', () => {
  const PACKED = Object.entries({
    gzip: gzipSync(body),
    'X-GZip': gzipSync(body),
    deflate: deflateSync(body),
    br: brotliCompressSync(body),
    zstd: Buffer.concat([zstd(body.slice(0, 9), body.slice(9)), zstd(100)]),
  });
  const UNREADABLE = [
    { body: '{"model":"tiny","messages":[' },
    { body: 'model=tiny' },
    { body: '[]' },
    { body: '', method: 'POST' },
    ...['gzip', 'br', 'zstd', 'lzma', 'gzip, br'].map((encoding) => ({
      body,
      headers: { 'content-encoding': encoding },
    })),
  ];
  const AMBIGUOUS = ['{"model":"tiny","Model":"big","messages":[]}', '{"model":"tiny","model":"big","messages":[]}'];

  it('are judged under any content type or compression', async () => {
    const { proxy } = await sharedPair(BARRING, sayOk);
    const typed = ['text/plain', 'multipart/form-data', 'json'].map((type) => ({
      body,
      headers: { 'content-type': type },
    }));
    const packed = PACKED.map(([encoding, body]) => ({ body, headers: { 'content-encoding': encoding } }));
    for (const sending of [...typed, ...packed]) {
      expect((await send(proxy.url, CHAT, sending)).headers['x-uhaa-refusal']).toBe('model_not_allowed');
    }
  });

  it.each(MODES)('go on compressed as they came in %s mode', async (mode) => {
    const { model, proxy } = await sharedPair({ mode }, sayOk);
    for (const [encoding, body] of PACKED)
      await send(proxy.url, CHAT, { body, headers: { 'content-encoding': encoding } });
    expect(model.received.map(({ headers, body }) => [headers['content-encoding'], body])).toEqual(PACKED);
    await expect.poll(proxy.requests).toMatchObject(PACKED.map(() => ({ model: 'tiny' })));
  });

  it.each(MODES)('that inflate past the limit get 413 in %s mode', async (mode) => {
    const { model, proxy } = await sharedPair({ mode, limits: { body: '1MB' } }, sayOk);
    const huge = Buffer.alloc(4 * 1024 * 1024);
    const bombs = {
      gzip: gzipSync(huge),
      deflate: deflateSync(huge),
      br: brotliCompressSync(huge),
      zstd: zstd(...Array(50_000).fill(128 * 1024)),
    };
    for (const [encoding, body] of Object.entries(bombs)) {
      expect((await send(proxy.url, CHAT, { body, headers: { 'content-encoding': encoding } })).status, encoding).toBe(
        413,
      );
    }
    expect(model.received).toEqual([]);
  });

  it('that are unreadable or ambiguous go on as they came when observing', async () => {
    const { model, proxy } = await sharedPair({}, sayOk);
    const all = [...UNREADABLE, ...AMBIGUOUS.map((body) => ({ body }))];
    for (const sending of all) expect((await send(proxy.url, CHAT, sending)).text).toBe('{}');
    expect(model.received.map(({ body }) => String(body))).toEqual(all.map(({ body }) => body));
    await expect
      .poll(proxy.decisions)
      .toMatchObject(all.map(() => ({ rule: 'ambiguous_request', effect: 'would_refuse' })));
  });

  it('that are unreadable get 400 when enforcing, and ambiguous ones a refusal', async () => {
    const { model, proxy } = await sharedPair({ mode: 'enforce' }, sayOk);
    for (const sending of UNREADABLE) {
      const answer = await send(proxy.url, CHAT, sending);
      expect([answer.status, answer.json().error.code, answer.headers['x-should-retry']]).toEqual([
        400,
        'ambiguous_request',
        'false',
      ]);
    }
    for (const body of AMBIGUOUS) {
      expect(await send(proxy.url, CHAT, { body })).toMatchObject({
        status: 200,
        headers: { 'x-uhaa-refusal': 'ambiguous_request' },
      });
    }
    expect(model.received).toEqual([]);
  });
});
