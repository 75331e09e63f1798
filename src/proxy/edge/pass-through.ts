import { METHODS } from 'node:http';
import { type Readable, Transform } from 'node:stream';
import httpProxy from '@fastify/http-proxy';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Dispatcher } from 'undici';
import { asFailure, Failure, tooLarge } from '../../base/failure.ts';
import { readModelRequest } from '../../dialects/index.ts';
import type { DialectRequest } from '../../dialects/request/request.ts';
import { isQuietRoute, readUnknownGet, readUnknownPost, routeName } from '../../dialects/unread.ts';
import type { RequestFacts } from '../../policy/facts.ts';
import type { ReceivedBody } from '../body/body.ts';
import type { Incoming, Listener } from '../exchange.ts';
import { unread } from '../kinds/unread.ts';
import { govern } from '../pipeline.ts';
import { addressTo, type Headers, headersForClient } from '../upstream/headers.ts';
import { type Upstream, upstreamFor } from '../upstream/upstream.ts';
import type { HaltGate } from './halts.ts';
import { sendModelList } from './model-list.ts';
import { isModelList, READS_ONLY } from './target.ts';

/** These routes name a model but generate nothing, so the proxy does not add the upstream's key to them. */
const ABOUT_A_MODEL = /\/(?:api\/show|count_tokens|input_tokens|rerank)$|:(?:count|compute)tokens$/;
const GEMINIS_MODELS = /^\/v1(?:alpha|beta)\/models$/;
/** Ollama takes whole model files here. They are streamed, so their size costs us nothing. */
const MODEL_UPLOAD = /^\/api\/blobs\//;
const FILE_TYPE = /^(?:multipart|audio|image|video)\//i;

/** `@fastify/http-proxy` passes only the headers to our dispatcher, so the other options are attached to them under this key. */
const EXTRAS = Symbol('extras');
type UpstreamResponse = { statusCode: number; headers: Headers; stream: Readable };
type Extras = Pick<Dispatcher.RequestOptions, 'signal' | 'body' | 'path'>;

/** Routes that no dialect reads go through `@fastify/http-proxy`. */
export function registerPassThrough(
  app: FastifyInstance,
  listener: Listener,
  halts: HaltGate,
  url: string,
  incomingOf: (request: FastifyRequest) => Incoming,
): void {
  const request = (
    options: Dispatcher.RequestOptions,
    done: (error: Error | null, data: Dispatcher.ResponseData) => void,
  ): void => listener.dispatcher.request({ ...options, ...(options.headers as { [EXTRAS]?: Extras })[EXTRAS] }, done);
  for (const method of METHODS) if (!app.supportedMethods.includes(method)) app.addHttpMethod(method);
  app.register(httpProxy, {
    upstream: '',
    routes: [url],
    httpMethods: METHODS,
    replyOptions: { getUpstream: () => listener.upstreams[0].origin },
    undici: { request } as Dispatcher,
    // Otherwise a GET that is answered 503 is sent eleven times.
    retryMethods: [],
    proxyPayloads: false,
    disableRequestLogging: true,
    handler: (request, reply) => passOn(incomingOf(request), reply, halts),
  });
}

async function passOn(incoming: Incoming, fastifyReply: FastifyReply, halts: HaltGate): Promise<FastifyReply> {
  const { listener, raw, target, reply } = incoming;
  const listsModels = raw.method === 'GET' && isModelList(target.route);
  if (listsModels && listener.upstreams.length > 1) {
    await sendModelList(incoming);
    return fastifyReply.hijack();
  }

  const namesModel = raw.method === 'POST' && ABOUT_A_MODEL.test(target.route);
  // A POST that might ask a model for something is read whole, to see whether it does.
  const mayGenerate = raw.method === 'POST' && !namesModel && !isQuiet(incoming);
  const received = namesModel || mayGenerate ? await listener.bodies.read(raw, reply.raw) : undefined;
  const generation = namesModel ? undefined : generationIn(incoming, received);
  if (generation) {
    fastifyReply.hijack();
    await govern({ ...incoming, body: received }, unread(generation, routeName(raw.method ?? '', target.route)));
    return fastifyReply;
  }

  const aboutModel = namesModel ? readModelRequest(target, received?.decoded ?? Buffer.alloc(0)) : undefined;
  const upstream = upstreamFor(listener.upstreams, aboutModel?.routingModel ?? '');
  const masked = aboutModel && (await maskedBody(incoming, aboutModel));
  const body = masked ?? received?.raw ?? streamed(incoming);
  if (reply.isOver) return fastifyReply.hijack();
  const clientGone = new AbortController();
  reply.raw.once('close', () => clientGone.abort());
  if (!READS_ONLY.has(raw.method)) halts.admit(incoming);
  const lendKey = listsModels || (raw.method === 'GET' && GEMINIS_MODELS.test(target.route));
  const { path, headers } = addressTo(upstream, incoming, { lendKey });
  if (masked) {
    headers['content-length'] = String(masked.length);
    delete headers['content-encoding'];
  }
  const extras: Extras = { signal: clientGone.signal, body, path };

  return fastifyReply.from('/', {
    getUpstream: () => upstream.origin,
    rewriteRequestHeaders: () => ({ ...headers, [EXTRAS]: extras }),
    onResponse: (_request, _reply, answer) => {
      fastifyReply.hijack();
      upstream.answered(answer.statusCode);
      const failure = lendKey ? undefined : upstream.missedKey(answer.statusCode);
      const response = answer as unknown as UpstreamResponse;
      if (!failure) return relay(incoming, upstream, response);
      response.stream.on('error', () => {}).destroy();
      reply.fail(failure);
    },
    onError: (_reply, { error: { cause } }) => {
      fastifyReply.hijack();
      // An error with no cause only means that the status is unusual. The plugin still calls `onResponse`.
      if (cause && !reply.isOver) reply.fail(cause instanceof Failure ? cause : upstream.failed(cause));
    },
  });
}

/** Masks the body, since a request to count tokens holds the whole conversation. Undefined if there is nothing to mask. */
async function maskedBody({ listener, client }: Incoming, request: DialectRequest): Promise<Buffer | undefined> {
  const { settings, governor } = listener.services;
  if (settings.mode !== 'enforce' || !client.policy.mask) return undefined;
  return request.edited(await request.maskingEdits(governor.masker.masksFor(client.name)));
}

function relay(
  { listener, reply }: Incoming,
  upstream: Upstream,
  { statusCode, headers, stream }: UpstreamResponse,
): void {
  const { settings, log } = listener.services;
  stream.on('error', () => reply.breakOff()).on('end', () => reply.end());
  // A client that stops reading is given as long as an upstream that stops writing.
  stream.once('pause', () => reply.isOver || reply.raw.setTimeout(settings.limits.timeoutMs));
  try {
    reply.start(statusCode, headersForClient(headers, upstream));
    stream.pipe(reply.raw, { end: false });
  } catch (error) {
    reply.fail(asFailure(error, log));
  }
}

function isQuiet({ raw, target }: Incoming): boolean {
  return isQuietRoute(target.route) || FILE_TYPE.test(raw.headers['content-type'] ?? '');
}

/** Undefined unless the request looks like generation. */
function generationIn({ raw, target }: Incoming, body: ReceivedBody | undefined): RequestFacts | undefined {
  if (body) return readUnknownPost(target, target.route, body.decoded ?? body.raw);
  return raw.method === 'GET' ? readUnknownGet(target) : undefined;
}

function streamed({ listener, raw, target }: Incoming): Readable | null {
  const declared = Number(raw.headers['content-length'] ?? 0);
  if (declared === 0 && raw.headers['transfer-encoding'] === undefined) return null;

  const limit = MODEL_UPLOAD.test(target.route)
    ? Number.POSITIVE_INFINITY
    : listener.services.settings.limits.bodyBytes;
  if (declared > limit) throw tooLarge(limit);
  let size = 0;
  const body = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      size += chunk.length;
      done(size > limit ? tooLarge(limit) : null, chunk);
    },
  });
  // Not `pipeline`, which would close the client's socket before it had the error.
  return raw.pipe(body);
}
