import type { Config } from '../config/schema.ts';

/** The keys of the configuration file, in place of that file. */
export type ProxyOptions = Config & {
  /** `process.env` by default. It gives `UHAA_HOME`, the keys, and any setting that the options leave out. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** Whether to log to stderr. Off by default. */
  readonly log?: boolean;
};

export interface RunningProxy {
  readonly url: string;
  /** Lets open replies end and sends pending reports, within a deadline. */
  close(): Promise<void>;
}

/**
 * Runs the proxy inside this process.
 *
 * @example
 * const proxy = await startProxy({ port: 0, upstream: 'localhost:11434', mode: 'enforce' });
 * const client = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: 'unused' });
 */
export async function startProxy({ env = process.env, log, ...config }: ProxyOptions = {}): Promise<RunningProxy> {
  // Loaded here, so that a host that wants only the adapter does not load a web server.
  const [{ start }, { createLogger }, { withoutOverrides }] = await Promise.all([
    import('./start.ts'),
    import('../base/log.ts'),
    import('../config/sources.ts'),
  ]);
  const logger = await createLogger({ level: log ? 'info' : 'silent' });
  const { url, close } = await start({ config, env: withoutOverrides(env, config) }, logger);
  return { url, close };
}
