import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { isLoopback } from '../base/addresses.ts';
import { loadSettings, type SettingSources } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { watchSettings } from '../config/watch.ts';
import { rulesInWords } from '../policy/rules/index.ts';
import { listen } from './listen.ts';
import { RunningServices } from './services.ts';

export interface RunningProxy {
  readonly url: string;
  readonly services: RunningServices;
  /** Drains open streams, then pending reports and rows. Calling it again waits for the same end. */
  close(): Promise<void>;
}

// Together under the ten seconds that Docker allows before it kills.
const DRAIN_MS = 7000;
export const FLUSH_MS = 2500;

/** What a running proxy takes from a changed file. The rest is built into its sockets and connections. */
const LIVE_SETTINGS = ['mode', 'refusal', 'policy', 'prices', 'clients', 'allow', 'router', 'hermes'] as const;

export async function start(sources: SettingSources, log: Logger): Promise<RunningProxy> {
  const services = new RunningServices(await loadSettings(sources), log);
  const { settings } = services;
  const handle = await listen(services).catch(async (error: unknown) => {
    await services.close(0);
    throw error;
  });
  services.url = handle.url;
  announce(settings, handle.url, log);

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

/** Applies each save of the file, until the function returned is called. */
export function followSettings(sources: SettingSources, services: RunningServices): () => void {
  return watchSettings(
    sources,
    services.settings,
    (next) => reload(services, next),
    (problem) => services.log.error(`keeping the old settings: ${problem}`),
  );
}

function announce(settings: Settings, url: string, log: Logger): void {
  const { mode, upstreams, unitares, host, keysRequired } = settings;
  log.info(`listening on ${url} in ${mode} mode, in front of ${upstreams.map((upstream) => upstream.url).join(', ')}`);
  log.info(`base URL for OpenAI clients: ${url}/v1; for Anthropic and Ollama clients: ${url}`);
  log.info(rulesLine(settings));
  if (unitares) log.info(`reporting to UNITARES at ${new URL(unitares.url).origin}`);
  else log.info('UNITARES_MCP_URL is not set, so nothing is reported to UNITARES');
  if (!isLoopback(host) && !keysRequired) {
    log.warn(
      `OPEN TO THE NETWORK: anyone who can reach ${host} can use the models and keys behind it. Set \`clients\` to require a key.`,
    );
  }
}

function rulesLine({ mode, policy }: Settings): string {
  const rules = rulesInWords(policy);
  return `policy ${policy.preset}: ${rules}${mode === 'observe' ? ' (recorded only; nothing is refused)' : ''}`;
}

function reload(services: RunningServices, next: Settings): void {
  const live = Object.fromEntries(LIVE_SETTINGS.map((key) => [key, next[key]]));
  const keysRequired = services.settings.keysRequired || next.keysRequired;
  const settings = { ...services.settings, ...live, keysRequired };
  if (keysRequired && !next.keysRequired) {
    services.log.warn('no client is left, so every request gets 401. Add one, or restart to serve without keys.');
  }
  services.settings = settings;
  services.log.info(`settings reloaded: ${settings.mode} mode, ${rulesLine(settings)}`);
  const waiting = (Object.keys(next) as (keyof Settings)[]).filter(
    (key) => key !== 'keysRequired' && !isDeepStrictEqual(next[key], settings[key]),
  );
  if (waiting.length > 0) services.log.warn(`these changes need a restart: ${waiting.join(', ')}`);
}
