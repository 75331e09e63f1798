import type { Policy } from '../policy/policy.ts';

export const COST_CLASSES = ['free', 'cheap', 'standard', 'premium'] as const;

export interface UpstreamSettings {
  readonly name: string;
  /** An http or https URL with no trailing slash. It may have a path, with or without `/v1`. */
  readonly url: string;
  /** The upstream's own key, read from `key_env`. */
  readonly key?: string | undefined;
  /**
   * Whether the client's credentials and other headers are forwarded. By default, only if this is the sole upstream.
   */
  readonly trusted?: boolean | undefined;
  /** Case-insensitive globs. The default is `['*']`. */
  readonly models: readonly string[];
  readonly costClass?: (typeof COST_CLASSES)[number] | undefined;
  readonly context?: number | undefined;
  readonly tools?: boolean | undefined;
  /** The name of the upstream that gets the request when this one fails. */
  readonly fallback?: string | undefined;
}

/** `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. */
export interface OutboundProxy {
  readonly httpProxy: string;
  readonly httpsProxy: string;
  readonly noProxy: string;
}

/** Caps for a UTC day and a UTC month. */
export type Caps = Readonly<Record<'daily' | 'monthly', { readonly usd?: number; readonly tokens?: number }>>;

export const NO_CAPS: Caps = { daily: {}, monthly: {} };

/** A client that the file lists. Its `daily` and `monthly` caps count all of its sessions together. */
export interface ClientSettings extends Caps {
  readonly name: string;
  readonly key: string;
  /** The caps for each person behind the key. */
  readonly perUser: Caps;
  /** Whether the client may pull, create and delete models. */
  readonly manage: boolean;
  /** The proxy's policy, unless the client's entry changes it. */
  readonly policy: Policy;
}

/** The holder of a client key. When no keys are in use, every caller is one client with an empty name. */
export interface Client extends Omit<ClientSettings, 'key'> {
  /** The hash of the key that the request came with. */
  readonly keyHash?: string;
  /** The key was issued by `uhaa keys add`, and is not listed in the file. */
  readonly isIssued?: boolean;
}

/** A name that is not listed has the proxy's own policy, and no caps of its own. */
export function clientNamed({ clients, policy }: Pick<Settings, 'clients' | 'policy'>, name = ''): Client {
  return clients.find((client) => client.name === name) ?? { name, ...NO_CAPS, perUser: NO_CAPS, manage: true, policy };
}

export interface UnitaresSettings {
  readonly url: string;
  readonly bearer?: string | undefined;
  readonly identity: 'process' | 'session';
  readonly deadlineMs: number;
  readonly onError: 'open' | 'closed';
  /** Whether stops and flagged calls are filed as findings in UNITARES. */
  readonly findings?: boolean;
}

/** USD per million tokens. Cached input costs the full price unless `cached` is given. */
export interface Price {
  readonly input: number;
  readonly output: number;
  readonly cached?: number | undefined;
}

export interface RunSettings {
  readonly snapshots: boolean;
  /** `auto` confines the agent under the preset `unattended`, if the machine can. `on` fails if it cannot. */
  readonly sandbox: 'auto' | 'on' | 'off';
  /** Absolute paths that a confined agent may write, besides the usual ones. */
  readonly writable: readonly string[];
}

/** Flags, environment and file, merged and checked. */
export interface Settings {
  readonly mode: 'observe' | 'enforce';
  readonly refusal: 'message' | 'error';
  readonly host: string;
  readonly port: number;
  /** An absolute path. */
  readonly home: string;
  /** An absolute path. The default file need not exist. */
  readonly configFile: string;
  /** One sentence for each setting of the file that a flag or a variable overrides. */
  readonly overridden: readonly string[];
  /** `UHAA_TOKEN`. */
  readonly token?: string | undefined;
  /** A timeout of 0 waits for ever. */
  readonly limits: { readonly bodyBytes: number; readonly timeoutMs: number };
  readonly allow: {
    /** Lower-case; `*` is a wildcard. Hosts have no port, and origins no path. */
    readonly hosts: readonly string[];
    readonly origins: readonly string[];
    /** Callers with no client key may spend an upstream's key, even when the proxy listens beyond loopback. */
    readonly anonymous: boolean;
  };
  readonly unitares?: UnitaresSettings | undefined;
  readonly policy: Policy;
  readonly prices: Readonly<Record<string, Price>>;
  /** Never empty, except for `uhaa run`. */
  readonly upstreams: readonly UpstreamSettings[];
  readonly clients: readonly ClientSettings[];
  /** True if the file has a `clients` key, even one with no entries. */
  readonly keysRequired: boolean;
  /** A PostgreSQL URL. Without one the ledger is SQLite in `home`. */
  readonly store?: string | undefined;
  readonly retentionMs: number;
  /** The model that recommends among the candidates for `model: "auto"`. */
  readonly router?:
    | { readonly classifier: string; readonly confidence: number; readonly deadlineMs: number }
    | undefined;
  readonly run: RunSettings;
  readonly hermes: { readonly gate: boolean; readonly ambient: boolean; readonly outcomes: boolean };
  /** A webhook URL. */
  readonly notify?: string | undefined;
  /** The base URL for links to the console, if people do not reach the proxy at its host and port. */
  readonly consoleUrl?: string | undefined;
  readonly tracing?: boolean | undefined;
  readonly outboundProxy?: OutboundProxy | undefined;
}
