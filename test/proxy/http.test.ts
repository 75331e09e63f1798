import { describe, expect, it } from 'vitest';
import { startTestProxy } from '../support/proxy.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import {
  CHAT,
  chatBody,
  dial,
  LAST_EVENTS,
  PASSAGES,
  rawPost,
  SSE,
  STREAMED,
  sayOk,
  send,
  startManual,
  startRawServer,
  textEvent,
} from './support.ts';

const sharedPair = shareProxies();

const EVENTS = textEvent('a') + LAST_EVENTS;
/** Header values are bytes. Node shows each as one character. */
const UTF8_BYTES = Buffer.from('naïve 好').toString('latin1');

describe.each(PASSAGES)('$name', ({ mode, path }) => {
  const behindRaw = async (reply: string) => {
    const upstream = await startRawServer((socket) => socket.write(reply, 'latin1'));
    return startTestProxy({ mode, upstream: upstream.url });
  };

  it('forwards end-to-end headers and the query, and drops hop-by-hop headers', async () => {
    const { model, proxy } = await sharedPair({ mode }, sayOk);
    const kept = { authorization: 'Bearer k', 'x-odd': UTF8_BYTES, 'x-empty': '', cookie: 'a=1; b=2' };
    const dropped = {
      'keep-alive': 'timeout=5',
      te: 'trailers',
      'x-hop': '1',
      'proxy-authorization': 'x',
      'x-uhaa-session': 's',
    };
    const query = '?beta=true&a=%2f..%zz&a=[1]';
    await send(proxy.url, path + query, { body: chatBody(), headers: { ...kept, ...dropped, connection: 'X-Hop' } });
    expect(model.received).toMatchObject([
      { url: path + query, headers: { ...kept, host: `127.0.0.1:${model.port}` } },
    ]);
    expect(Object.keys(dropped).filter((name) => model.received[0]?.headers[name])).toEqual([]);
  });

  it('answers Expect itself, and serves a request that offers another protocol', async () => {
    const { model, proxy } = await sharedPair({ mode }, sayOk);
    const offers = [
      { expect: '100-continue' },
      { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABkAAQCAAAAAAIAAAAA' },
      { connection: 'Upgrade', upgrade: 'websocket' },
    ];
    for (const headers of offers) expect((await send(proxy.url, path, { body: chatBody(), headers })).text).toBe('{}');
    expect(
      model.received.map(({ method, body, headers }) => [method, String(body), headers.upgrade, headers.expect]),
    ).toEqual(offers.map(() => ['POST', chatBody(), undefined, undefined]));
  });

  it.each([
    ['a document', 'Content-Type: application/json\r\nContent-Length: 2', '{}'],
    [
      'a stream',
      'Content-Type: text/event-stream\r\nTransfer-Encoding: chunked',
      `${EVENTS.length.toString(16)}\r\n${EVENTS}\r\n0\r\n\r\n`,
    ],
  ])('relays odd and repeated headers of %s', async (_kind, framing, body) => {
    const disposition = `attachment; filename="${UTF8_BYTES}"`;
    const lines = [
      framing,
      'Set-Cookie: a=1',
      'Set-Cookie: b=2',
      `X-Odd: ${UTF8_BYTES}`,
      'X-Latin: \xe9',
      'X-Empty:',
      `Content-Disposition: ${disposition}`,
      'Connection: x-hop',
      'X-Hop: 1',
    ];
    const proxy = await behindRaw(`HTTP/1.1 200 OK\r\n${lines.join('\r\n')}\r\n\r\n${body}`);
    const { headers } = await send(proxy.url, path, { body: STREAMED });
    expect(headers).toMatchObject({
      'set-cookie': ['a=1', 'b=2'],
      'x-odd': UTF8_BYTES,
      'x-latin': '\xe9',
      'x-empty': '',
      'content-disposition': disposition,
    });
    expect(headers['x-hop']).toBeUndefined();
  });

  it.each([204, 304])('relays a %i, and the connection lives on', async (status) => {
    const proxy = await behindRaw(`HTTP/1.1 ${status} X\r\nETag: "1"\r\n\r\n`);
    const client = dial(proxy.url, rawPost(path, chatBody()).repeat(2));
    await expect.poll(() => client.text().match(/^HTTP\S+ \d+/gm)).toEqual(Array(2).fill(`HTTP/1.1 ${status}`));
    expect(proxy.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  });

  it('waits through informational replies for the final one', async () => {
    const early = 'HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n';
    const proxy = await behindRaw(`${early}HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}`);
    expect(await send(proxy.url, path, { body: chatBody() })).toMatchObject({ status: 200, text: '{}' });
  });

  it('relays a status that no standard names', async () => {
    const proxy = await behindRaw('HTTP/1.1 799 Odd\r\nContent-Length: 2\r\n\r\n{}');
    expect(await send(proxy.url, path, { body: chatBody() })).toMatchObject({ status: 799, text: '{}' });
  });

  it('streams to an HTTP/1.0 client without chunks', async () => {
    const { proxy } = await sharedPair({ mode }, (_received, response) => response.writeHead(200, SSE).end(EVENTS));
    const client = dial(proxy.url, rawPost(path, STREAMED, '1.0').replace('Host: localhost\r\n', ''));
    expect([await client.ended, client.text().split('\r\n\r\n')[1]]).toEqual(['cleanly', EVENTS]);
  });

  it('answers pipelined requests in order', async () => {
    const { proxy } = await sharedPair({ mode }, ({ url }, response) => {
      setTimeout(
        () => response.writeHead(200, SSE).end(textEvent(url.slice(-5)) + LAST_EVENTS),
        url.endsWith('1') ? 50 : 0,
      );
    });
    const client = dial(proxy.url, [1, 2, 3].map((turn) => rawPost(`${path}?turn${turn}`, STREAMED)).join(''));
    await expect.poll(() => client.text().match(/turn\d/g)).toEqual(['turn1', 'turn2', 'turn3']);
  });

  it('leaves nothing running for a pipelining client that hangs up', async () => {
    const { model, proxy, nextResponse } = await startManual({ mode });
    const client = dial(proxy.url, rawPost(path, STREAMED).repeat(3));
    (await nextResponse()).writeHead(200, SSE).write(textEvent('a'));
    await expect.poll(client.text).toContain('data:');
    client.socket.destroy();
    await proxy.close();
    expect(await Promise.all(model.received.map(({ cancelled }) => cancelled))).not.toContain(false);
    expect(proxy.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  });

  it('keeps a redirect within the upstream on the proxy', async () => {
    const { model, proxy } = await sharedPair({ mode }, (_received, response) =>
      response.writeHead(307, { location: `${model.url}/elsewhere?a=1` }).end(),
    );
    expect((await send(proxy.url, path, { body: chatBody() })).headers.location).toBe('/elsewhere?a=1');
  });
});

describe('other methods', () => {
  it('HEAD keeps the length and has no body', async () => {
    const { proxy } = await sharedPair({}, (_received, response) =>
      response.writeHead(200, { 'content-length': 17 }).end(),
    );
    expect(await send(proxy.url, '/', { method: 'HEAD' })).toMatchObject({
      status: 200,
      headers: { 'content-length': '17' },
      text: '',
    });
  });

  it('each is forwarded with its body, or with none', async () => {
    const { model, proxy } = await sharedPair({}, sayOk);
    for (const method of ['GET', 'DELETE', 'OPTIONS', 'POST', 'PUT', 'PATCH', 'PROPFIND', 'SEARCH']) {
      for (const body of ['{"a":1}', undefined]) {
        expect((await send(proxy.url, '/api/thing', { method, body })).text, method).toBe('{}');
        expect(model.received.at(-1)).toMatchObject({ method, body: Buffer.from(body ?? '') });
      }
    }
  });

  it('a GET on a generating route only reads, so it is passed through', async () => {
    const { proxy } = await sharedPair({ mode: 'enforce' }, sayOk);
    expect((await send(proxy.url, CHAT)).text).toBe('{}');
  });

  it('a GET that is answered 503 is sent once', async () => {
    const { model, proxy } = await sharedPair({}, (_received, response) => response.writeHead(503).end());
    expect((await send(proxy.url, '/health')).status).toBe(503);
    expect(model.received).toHaveLength(1);
  });

  it('CONNECT opens no tunnel', async () => {
    const { model, proxy } = await sharedPair({}, sayOk);
    const client = dial(proxy.url, `CONNECT 127.0.0.1:${model.port} HTTP/1.1\r\nHost: localhost\r\n\r\n`);
    await client.ended;
    expect([client.text(), model.received]).toEqual(['', []]);
  });
});
