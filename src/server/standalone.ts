import type { AddressInfo } from 'node:net';
import Fastify from 'fastify';
import type { Logger } from '../base/log.ts';
import { loadSettings } from '../config/load.ts';
import type { SettingSources } from '../config/sources.ts';
import { registerHermesRoute } from '../hermes/lifecycle/route.ts';
import { loadSdk } from '../unitares/transport/channel.ts';
import { followSettings } from './follow-settings.ts';
import { RunningServices } from './services.ts';
import { FLUSH_MS } from './start.ts';

/** Starts an enforcing governor for one Hermes process. It serves only the plugin's route, and uses no upstream key. */
export async function startStandalone(
  given: SettingSources,
  log: Logger,
): Promise<{ port: number; close(): Promise<void> }> {
  const sources = { ...given, flags: { ...given.flags, mode: 'enforce' }, keys: 'none' } as const;
  const services = new RunningServices(await loadSettings(sources), log);
  await services.startTracing();
  const stopWatching = followSettings(sources, services);
  const app = Fastify({ forceCloseConnections: true });
  registerHermesRoute(app, {
    services,
    sessionName: undefined,
    place: { uhaaHome: services.settings.home, configFile: services.settings.configFile },
  });
  await app.listen({ host: '127.0.0.1', port: 0 });
  // Load the MCP SDK in advance: the plugin waits only 1.5 s for an answer, and loading takes much of that.
  if (services.unitares) await loadSdk();
  return {
    port: (app.server.address() as AddressInfo).port,
    async close() {
      stopWatching();
      await app.close();
      await services.close(FLUSH_MS);
    },
  };
}
