import type { FastifyError, FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { UserError } from '../../base/errors.ts';
import { asFailure, Failure } from '../../base/failure.ts';
import type { Listener } from '../../proxy/exchange.ts';
import { isPagesHost } from '../../proxy/reply/pages.ts';
import { StoreError } from '../../store/sql/sql.ts';
import { NoLongerWaiting } from '../answers.ts';
import { healthOf } from '../health.ts';
import type { Metrics } from '../sinks/metrics.ts';
import { Access } from './access.ts';
import { registerApi } from './api.ts';
import { type ConsolePage, loadConsolePage } from './page.ts';

const MAX_BODY_BYTES = 16 * 1024;
const PRIVATE_HEADERS = {
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** Registers the routes for health, the console, the metrics and the API. */
export function registerOperatorRoutes(app: FastifyInstance, listener: Listener, metrics: Metrics): void {
  app.get('/_uhaa/health', () => healthOf(listener));
  app.register(async (operator) => registerPrivateRoutes(operator, listener, metrics), { prefix: '/_uhaa' });
}

function registerPrivateRoutes(app: FastifyInstance, listener: Listener, metrics: Metrics): void {
  const { services } = listener;
  const access = new Access(services);
  let page: ConsolePage | undefined;

  app.addHook('onRequest', async ({ headers }, reply) => {
    reply.headers(PRIVATE_HEADERS);
    if (!isPagesHost(headers.host)) return;
    const message = "This host name is for the model server's own pages. Run `uhaa console` to open the console.";
    throw new Failure(403, 'host_not_allowed', message);
  });
  // The bearer token keeps other sites out, so every body can be read as JSON, whatever content type `curl -d` sends.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string', bodyLimit: MAX_BODY_BYTES }, async (_: unknown, body: string) =>
    parseBody(body),
  );
  app.setErrorHandler<FastifyError>((error, _request, reply) => {
    const { status, code, message } = failureOf(error, services.log);
    if (status === 401) reply.header('www-authenticate', 'Bearer');
    return reply.code(status).send({ error: { code, message } });
  });

  app.get('/', async (request, reply) => {
    // The page's addresses are relative, so that it works under another proxy's path too.
    if (!/^[^?]*\/(?:\?|$)/.test(request.url)) return reply.redirect('_uhaa/');
    page ??= await loadConsolePage();
    return reply.type('text/html; charset=utf-8').header('content-security-policy', page.policy).send(page.html);
  });
  app.get('/metrics', async ({ headers }, reply) => {
    await access.requireReader(headers);
    const { contentType, text } = await metrics.render();
    return reply.type(contentType).send(text);
  });
  app.post('/api/sign-in', async ({ headers }) => ({ pass: await access.signIn(headers) }));
  app.register(
    async (api) => {
      api.addHook('onRequest', async ({ headers }) => access.requireOperator(headers));
      api.post('/sign-out', async ({ headers }) => access.signOut(headers).then(() => ({})));
      registerApi(api, listener);
    },
    { prefix: '/api' },
  );
}

function parseBody(body: string): unknown {
  try {
    return JSON.parse(body.trim() || '{}');
  } catch {
    throw new Failure(400, 'invalid_request', 'The body is not JSON. Send an object, such as {"reason": "why"}.');
  }
}

function failureOf(error: FastifyError, log: Logger): Failure {
  const { statusCode = 500, message } = error;
  if (error instanceof StoreError) return new Failure(503, 'ledger_unavailable', message);
  if (error instanceof NoLongerWaiting) return new Failure(409, 'not_waiting', message);
  if (error instanceof UserError) return new Failure(400, 'invalid_request', message);
  if (statusCode < 500) return new Failure(statusCode, 'invalid_request', `${message}. Send JSON of at most 16 KB.`);
  return asFailure(error, log);
}
