import type { IncomingMessage, ServerResponse } from 'node:http';
import Fastify, { type FastifyError, type FastifyInstance, type FastifyRequest } from 'fastify';
import { asFailure, Failure } from '../base/failure.ts';
import { printable } from '../base/text.ts';
import { clientNamed } from '../config/settings.ts';
import { registerHermesRoute } from '../hermes/lifecycle/route.ts';
import { PLUGIN_ROUTE } from '../hermes/paths.ts';
import { registerOperatorRoutes } from '../operator/api/routes.ts';
import type { Metrics } from '../operator/sinks/metrics.ts';
import {
  checkHost,
  checkKeyless,
  checkManaging,
  checkOrigin,
  corsHeaders,
  isOllamaHeartbeat,
  preflightHeaders,
  requiresKeys,
  takeClientKey,
  withKeyInQuery,
} from '../proxy/edge/access.ts';
import { HaltGate } from '../proxy/edge/halts.ts';
import { registerPassThrough } from '../proxy/edge/pass-through.ts';
import { missingRunSecret, takeSecret } from '../proxy/edge/run-secret.ts';
import { isEmbedding, READS_ONLY, readTarget, type Target } from '../proxy/edge/target.ts';
import { isWebSocket, ProxyMessage, routeUpgrades, tunnel } from '../proxy/edge/websocket.ts';
import type { Incoming, Listener } from '../proxy/exchange.ts';
import { completion } from '../proxy/kinds/completion.ts';
import { embedding } from '../proxy/kinds/embedding.ts';
import { govern } from '../proxy/pipeline.ts';
import { ClientReply } from '../proxy/reply/client-reply.ts';

/** Every request outside `/_uhaa` is rewritten to this path, so an odd spelling of a URL cannot confuse Fastify's router. */
const PROXIED = '/proxied';
const OWN = /^\/_uhaa(?:\/|$)/;
/** Node would give a client that trickles its headers up to 90 seconds. */
const HEAD_WITHIN_MS = 10_000;
/** The statuses that the proxy uses to shed load. */
const SHED_WITH = new Set([408, 413, 503]);

/** Builds the app. It sorts requests into the proxy's own routes, completions, embeddings, WebSockets and pass-through. */
export function createApp(
  listener: Listener,
  metrics: Metrics,
  onResponse: (response: ServerResponse) => void,
): FastifyInstance {
  const { services } = listener;
  const halts = new HaltGate(services);
  const targets = new WeakMap<IncomingMessage, Target | undefined>();
  const passing = new WeakMap<FastifyRequest, Incoming>();

  const replyTo = (raw: ServerResponse): ClientReply =>
    new ClientReply(raw, targets.get(raw.req)?.route ?? '/', (failure) => {
      if (SHED_WITH.has(failure.status)) services.events.emit('rejected', failure);
    });

  const app = Fastify({
    http: { IncomingMessage: ProxyMessage, headersTimeout: HEAD_WITHIN_MS, connectionsCheckingInterval: 1000 },
    // `listen.ts` closes the connections itself, after open replies have ended.
    forceCloseConnections: false,
    return503OnClosing: false,
    // Otherwise Fastify loads its own schema compilers, a hundred modules that no route uses.
    schemaController: { compilersFactory: { buildValidator: noSchemas, buildSerializer: noSchemas } },
    rewriteUrl(raw) {
      // The Hermes plugin has a token of its own, and does not know a run's secret.
      if (raw.url === PLUGIN_ROUTE) return PLUGIN_ROUTE;
      const url =
        listener.secret === undefined ? withKeyInQuery(raw.url ?? '', listener) : takeSecret(raw, listener.secret);
      if (url === undefined) return PROXIED;
      const target = readTarget(url);
      targets.set(raw, target);
      return target && OWN.test(target.route) ? target.path + target.query : PROXIED;
    },
  });
  routeUpgrades(app);

  app.setErrorHandler((error: FastifyError, request, reply) => {
    const answer = passing.get(request)?.reply ?? replyTo(reply.raw);
    reply.hijack();
    // Fastify raises its own 4xx errors on our routes, for example for broken JSON.
    const { statusCode = 500, message } = error;
    answer.fail(
      statusCode < 500
        ? new Failure(statusCode, 'bad_request', printable(message, 200))
        : asFailure(error, services.log),
    );
  });
  app.addHook('onRequest', (request, reply, next) => {
    if (request.is404) next(noSuchRoute(request));
    // Delay a pipelined request until it has the socket. Before that, Node would not report a client's disconnect.
    else if (reply.raw.socket) next();
    else reply.raw.once('socket', () => next());
  });

  app.register(async (own) => {
    own.addHook('onRequest', async ({ headers }) => {
      checkHost(headers.host, listener);
      if (headers.origin?.replace(/^https?:\/\//, '') !== headers.host) checkOrigin(headers.origin, services.settings);
    });
    // Only the agent uses a run's ports, and it must not reach the operator's routes.
    if (listener.sessionName === undefined) registerOperatorRoutes(own, listener, metrics);
    registerHermesRoute(own, listener);
  });

  app.register(async (proxied) => {
    // This hook handles everything except pass-through, before Fastify can reject the body's type or size.
    proxied.addHook('onRequest', (request, reply, next) => {
      onResponse(reply.raw);
      const target = targets.get(request.raw);
      const answer = replyTo(reply.raw);
      const failed = (error: unknown): void => answer.fail(asFailure(error, services.log));
      try {
        if (!app.server.listening)
          throw new Failure(503, 'proxy_stopping', 'The proxy is shutting down. Try again shortly.');
        if (!targets.has(request.raw)) throw missingRunSecret();
        const incoming = checkAccess(listener, request.raw, target, answer);
        const dialect = READS_ONLY.has(request.method) ? undefined : incoming?.target.dialect;
        const embeds = incoming && request.method === 'POST' && isEmbedding(incoming.target.route);
        if (incoming && isWebSocket(request.raw)) {
          halts.admit(incoming);
          tunnel(incoming).catch(failed);
        } else if (incoming && dialect) govern(incoming, completion(dialect)).catch(failed);
        else if (incoming && embeds) govern(incoming, embedding).catch(failed);
        else if (incoming) {
          passing.set(request, incoming);
          request.headers = { 'content-type': 'application/octet-stream' };
          next();
          return;
        }
      } catch (error) {
        failed(error);
      }
      reply.hijack();
    });
    proxied.addContentTypeParser('application/octet-stream', (_request, _body, done) => done(null));
    registerPassThrough(proxied, listener, halts, PROXIED, (request) => passing.get(request) as Incoming);
  });
  return app;
}

function noSchemas(): never {
  throw new Error('routes check their input with zod, and take no Fastify schema');
}

function noSuchRoute({ method, url }: FastifyRequest): Failure {
  const route = `${method} ${printable(url.replace(/\?.*/, ''))}`;
  return new Failure(404, 'not_found', `The proxy has no route ${route}, and nothing under /_uhaa/ is forwarded.`);
}

/** Checks the host, origin and key. Returns undefined after answering a browser's preflight or Ollama's heartbeat. */
function checkAccess(
  listener: Listener,
  raw: IncomingMessage,
  target: Target | undefined,
  reply: ClientReply,
): Incoming | undefined {
  const { settings } = listener.services;
  const { headers } = raw;
  checkHost(headers.host, listener);
  checkOrigin(headers.origin, settings);
  if (headers.origin !== undefined) {
    Object.assign(reply.headers, corsHeaders(headers.origin));
    if (raw.method === 'OPTIONS' && headers['access-control-request-method'] !== undefined) {
      reply.raw.writeHead(204, { ...reply.headers, ...preflightHeaders(headers) }).end();
      return undefined;
    }
  }
  if (!target) throw new Failure(400, 'bad_path', 'The path is not a valid URL. Check the base URL in the client.');
  if (headers.via?.includes(listener.via)) {
    throw new Failure(
      508,
      'proxy_loop',
      'The upstream leads back to this proxy. Point UNITARES_PROXY_UPSTREAM at the model server.',
    );
  }
  if (!requiresKeys(listener)) {
    checkKeyless(listener);
    return { listener, raw, target, client: clientNamed(settings), reply };
  }
  // Ollama's command line begins with this check. An answer to HEAD has no body, so it could not show our reason.
  if (isOllamaHeartbeat(raw, target)) {
    reply.raw.writeHead(200, reply.headers).end();
    return undefined;
  }
  const { client, query } = takeClientKey(headers, target.query, listener.services);
  checkManaging(client, raw.method, target.route);
  return { listener, raw, target: { ...target, query }, client, reply };
}
