import { once } from 'node:events';
import { type IncomingMessage, type OutgoingHttpHeaders, request, type ServerResponse } from 'node:http';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { answering, call } from '../support/agent.ts';
import { type CliOptions, spawnUhaa } from '../support/cli.ts';
import { type Script, startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';
import { scriptedReply } from '../support/wire.ts';

export const CHAT = '/v1/chat/completions';
export const SSE = { 'content-type': 'text/event-stream' };
export const MODES = ['observe', 'enforce'] as const;

/** The three ways by which a reply reaches the client: copied, held back where need be, and unread. */
export const PASSAGES = [
  { name: 'observing', mode: 'observe', path: CHAT },
  { name: 'enforcing', mode: 'enforce', path: CHAT },
  { name: 'passing through', mode: 'enforce', path: '/api/pull' },
] as const;
export const GOVERNED = PASSAGES.filter(({ path }) => path === CHAT);

export const chatBody = (more = {}) =>
  JSON.stringify({ model: 'tiny', messages: [{ role: 'user', content: 'hi' }], ...more });
export const STREAMED = chatBody({ stream: true });
export const textEvent = (content: string) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content } }] })}\n\n`;
export const LAST_EVENTS = 'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n';

export const sayOk: Script = (_received, response) => response.end('{}');

export async function startPair(config: Record<string, unknown> = {}, script: Script = answering(() => ({}))) {
  const model = await startModelServer(script);
  return { model, proxy: await startTestProxy({ upstream: model.url, ...config }) };
}

/** The test writes this upstream's replies itself: `nextResponse` gives each as its request arrives. */
export async function startManualServer() {
  const arrived: ServerResponse[] = [];
  let wake = () => {};
  const model = await startModelServer((_received, response) => {
    arrived.push(response);
    wake();
  });
  async function nextResponse() {
    while (arrived.length === 0) await new Promise<void>((resolve) => (wake = resolve));
    return arrived.shift() as ServerResponse;
  }
  return { model, nextResponse };
}

export async function startManual(config: Record<string, unknown> = {}) {
  const manual = await startManualServer();
  return { ...manual, proxy: await startTestProxy({ upstream: manual.model.url, ...config }) };
}

export interface Sending {
  method?: string;
  headers?: OutgoingHttpHeaders;
  body?: string | Buffer;
}

/** Unlike `fetch`, this sends the path and the headers as they are given, and decodes nothing. */
export function begin(url: string, path: string, { body, method = body ? 'POST' : 'GET', headers }: Sending = {}) {
  const length = body && !headers?.['transfer-encoding'] && { 'content-length': Buffer.byteLength(body) };
  const outgoing = request(url, { path, method, headers: { ...length, ...headers }, agent: false });
  const response = new Promise<IncomingMessage>((resolve, reject) =>
    outgoing.on('response', resolve).on('error', reject),
  );
  response.catch(() => {});
  outgoing.end(body && Buffer.from(body));
  return { response, leave: () => void outgoing.destroy() };
}

export async function send(url: string, path: string, sending: Sending = {}) {
  const response = await begin(url, path, sending).response;
  const bytes = Buffer.concat(await response.toArray());
  const text = bytes.toString();
  return { status: response.statusCode, headers: response.headers, bytes, text, json: () => JSON.parse(text) };
}

/** Reads a stream in the background. `ended` is `broken` unless the transfer ended cleanly. */
export function follow(stream: IncomingMessage | Socket) {
  const chunks: Buffer[] = [];
  stream.on('data', (chunk) => chunks.push(chunk));
  const ended = new Promise<string>((resolve) => {
    stream.on('end', () => resolve('cleanly')).on('error', () => resolve('broken'));
  });
  return { text: (encoding?: BufferEncoding) => Buffer.concat(chunks).toString(encoding), ended };
}

/** A bare connection, for what no HTTP client would send. */
export function dial(url: string, bytes: string) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  onTestFinished(() => void socket.destroy());
  socket.write(bytes, 'latin1');
  return { socket, ...follow(socket) };
}

export const rawPost = (path: string, body: string, version = '1.1') =>
  `POST ${path} HTTP/${version}\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`;

/** A bare upstream, for what no HTTP server would send. It calls `answer` at the start of each request. */
export async function startRawServer(answer: (socket: Socket) => unknown) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => {
    sockets.push(socket);
    socket.on('error', () => {}).on('data', (bytes) => /^[A-Z]+ \//.test(String(bytes)) && answer(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, sockets };
}

/** The address of a server that has just stopped. */
export async function deadServer() {
  const model = await startModelServer(sayOk);
  await model.close();
  return model;
}

/** The built program, serving on a spare port. */
export async function startProgram(upstream: string, args: string[] = [], options: CliOptions = {}) {
  const program = spawnUhaa(['--port', '0', '--upstream', upstream, ...args], options);
  const [, url = ''] = await program.waitFor(/listening on (\S+)/);
  return { ...program, url };
}

export const replyWith = (command: string, model = 'tiny') =>
  scriptedReply('chat', { model, stream: true, text: 'One two three.', calls: [call('bash', { command })] }).chunks;

/** A stream whose head has reached the client. The test writes the rest. */
export async function startStream(config: Record<string, unknown>, headers = {}) {
  const { proxy, nextResponse } = await startManual(config);
  const { response, leave } = begin(proxy.url, CHAT, { body: STREAMED });
  const upstream = (await nextResponse()).writeHead(200, { ...SSE, ...headers });
  upstream.flushHeaders();
  return { proxy, upstream, client: follow(await response), leave };
}
