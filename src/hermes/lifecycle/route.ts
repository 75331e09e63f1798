import type { FastifyInstance } from 'fastify';
import { Failure } from '../../base/failure.ts';
import { hasBearer, readOrCreateToken, tokenIfAny } from '../../operator/tokens.ts';
import { PLUGIN_ROUTE, PLUGIN_TOKEN_FILE } from '../paths.ts';
import { EVENT } from './event.ts';
import { HermesHost, type HostPort } from './host.ts';

/** Registers the plugin's only route. The plugin's token works only here, and no other token does. */
export function registerHermesRoute(app: FastifyInstance, listener: HostPort): void {
  const { home, limits } = listener.services.settings;
  const host = new HermesHost(listener);
  app.addHook('onClose', async () => host.close());
  app.post(PLUGIN_ROUTE, {
    bodyLimit: limits.bodyBytes,
    async onRequest({ headers }) {
      // Read each time, since the plugin may be installed while the proxy runs.
      const token = tokenIfAny(() => readOrCreateToken(home, PLUGIN_TOKEN_FILE));
      if (hasBearer(headers.authorization, token)) return;
      throw new Failure(
        401,
        'invalid_token',
        `This route is for the Hermes plugin. Send the token in ${PLUGIN_TOKEN_FILE}.`,
      );
    },
    handler({ body, headers }) {
      const { data } = EVENT.safeParse(body);
      if (!data) throw new Failure(400, 'bad_event', 'The body is not a Hermes event. Reinstall the plugin.');
      return host.answer(data, headers.host ?? '');
    },
  });
}
