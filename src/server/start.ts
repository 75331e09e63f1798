import type { Logger } from 'pino';
import { isLoopback } from '../base/addresses.ts';
import { UsageError } from '../base/errors.ts';
import { loadSettings, type SettingSources } from '../config/load.ts';
import { inheritedBlockInWords } from '../operator/standing.ts';
import { liftHalt } from '../policy/rules/outside.ts';
import { keyExposure } from '../proxy/edge/access.ts';
import { followSettings, rulesLine } from './follow-settings.ts';
import { listen } from './listen.ts';
import { RunningServices } from './services.ts';

export interface StartedServer {
  readonly url: string;
  readonly services: RunningServices;
  /** Waits for open streams, then flushes pending reports and rows. Later calls return the same promise. */
  close(): Promise<void>;
}

// Together these stay under the ten seconds that Docker waits before it kills a container.
const DRAIN_MS = 7000;
export const FLUSH_MS = 2500;

export async function start(sources: SettingSources, log: Logger): Promise<StartedServer> {
  const services = new RunningServices(await loadSettings(sources), log);
  // Read the keys before serving, so that a key revoked while the proxy was down never works.
  await services.ledger.refreshControls();
  const { settings, ledger } = services;
  const isKeyless = !settings.keysRequired && !ledger.controls.keysOn && (ledger.controls.isRead || !ledger.shared);
  const exposure = isKeyless ? keyExposure(settings) : undefined;
  if (exposure) {
    await services.close(0);
    throw new UsageError(exposure);
  }
  await services.startTracing();
  const handle = await listen(services).catch(async (error: unknown) => {
    await services.close(0);
    throw error;
  });
  services.url = handle.url;
  announce(services, handle.url);

  const stopWatching = followSettings(sources, services);
  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    stopWatching();
    services.governor.endQuestions();
    await handle.close(DRAIN_MS);
    await services.close(FLUSH_MS);
  };
  return { url: handle.url, services, close: () => (closing ??= close()) };
}

function announce({ settings, ledger: { controls }, log }: RunningServices, url: string): void {
  const { mode, upstreams, unitares, host } = settings;
  const keysRequired = settings.keysRequired || controls.keysOn;
  log.info(`listening on ${url} in ${mode} mode, in front of ${upstreams.map((upstream) => upstream.url).join(', ')}`);
  log.info(`base URL for OpenAI clients: ${url}/v1; for Anthropic and Ollama clients: ${url}`);
  log.info(rulesLine(settings));
  if (unitares) log.info(`reporting to UNITARES at ${new URL(unitares.url).origin}`);
  else log.info('UNITARES_MCP_URL is not set, so nothing is reported to UNITARES');
  for (const block of controls.blocks) log.warn(inheritedBlockInWords(block));
  for (const { client, reason } of controls.halts) {
    log.warn(`an emergency stop is in force (${reason}); \`${liftHalt(client)}\` lifts it`);
  }
  const lending = upstreams.filter(({ key }) => key !== undefined).map(({ name }) => name);
  if (lending.length > 0 && !keysRequired) {
    log.warn(
      `NO CLIENT KEYS: anyone who can reach this port can spend the API key of ${lending.join(', ')}. To require a client key, run \`uhaa keys add NAME\`.`,
    );
  }
  if (!isLoopback(host) && !keysRequired) {
    log.warn(
      `OPEN TO THE NETWORK: anyone who can reach ${host} can use the models and keys behind it. Set \`clients\` to require a key.`,
    );
  }
}
