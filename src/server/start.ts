import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { isLoopback } from '../base/addresses.ts';
import { loadSettings, type SettingSources } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { watchSettings } from '../config/watch.ts';
import { rulesInWords } from '../policy/describe.ts';
import { listen } from './listen.ts';
import { Runtime } from './runtime.ts';

export interface RunningProxy {
  readonly url: string;
  readonly runtime: Runtime;
  /** Drains open streams, then pending reports and rows. Calling it again waits for the same end. */
  close(): Promise<void>;
}

// Together under the ten seconds that Docker allows before it kills.
const DRAIN_MS = 7000;
export const FLUSH_MS = 2500;

/** What a running proxy takes from a changed file. The rest is built into its sockets and connections. */
const LIVE_SETTINGS = ['mode', 'refusal', 'policy', 'prices', 'clients', 'allow', 'router', 'hermes'] as const;

export async function start(sources: SettingSources, log: Logger): Promise<RunningProxy> {
  const runtime = new Runtime(await loadSettings(sources), log);
  const { settings } = runtime;
  const handle = await listen(runtime).catch(async (error: unknown) => {
    await runtime.close(0);
    throw error;
  });
  announce(settings, handle.url, log);

  const stopWatching = watchSettings(
    sources,
    settings,
    (next) => reload(runtime, next),
    (problem) => log.error(`keeping the old settings: ${problem}`),
  );
  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    stopWatching();
    await handle.close(DRAIN_MS);
    await runtime.close(FLUSH_MS);
  };
  return { url: handle.url, runtime, close: () => (closing ??= close()) };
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

function reload(runtime: Runtime, next: Settings): void {
  const live = Object.fromEntries(LIVE_SETTINGS.map((key) => [key, next[key]]));
  const keysRequired = runtime.settings.keysRequired || next.keysRequired;
  const settings = { ...runtime.settings, ...live, keysRequired };
  if (keysRequired && !next.keysRequired) {
    runtime.log.warn('no client is left, so every request gets 401. Add one, or restart to serve without keys.');
  }
  runtime.settings = settings;
  runtime.log.info(`settings reloaded: ${settings.mode} mode, ${rulesLine(settings)}`);
  const waiting = (Object.keys(next) as (keyof Settings)[]).filter(
    (key) => key !== 'keysRequired' && !isDeepStrictEqual(next[key], settings[key]),
  );
  if (waiting.length > 0) runtime.log.warn(`these changes need a restart: ${waiting.join(', ')}`);
}
