import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Backends } from './backends.ts';
import type { Command } from './child.ts';
import { assertRecorded } from './ledger.ts';

export interface Place extends Backends {
  readonly port: number;
  /** A scratch folder of the contender's own. */
  readonly folder: string;
}

export interface Contender {
  readonly name: string;
  /** Writes its configuration into the folder, and says how to start it. */
  prepare(place: Place): Command;
  headers?(place: Place): Record<string, string>;
  /** It rebuilds replies, so they cannot be compared byte for byte. */
  readonly rewrites?: boolean;
  /** It must withhold a destructive call. */
  readonly guards?: boolean;
  /** Throws unless it has recorded every request since a time. Called once it has stopped. */
  audit?(place: Place, since: number, requests: number): Promise<void>;
}

export interface UhaaOptions {
  readonly name?: string;
  readonly mode?: 'observe' | 'enforce';
  /** In place of an empty one. */
  readonly home?: string;
  readonly store?: string;
  readonly hasBudget?: boolean;
}

/** Relative to bench/.built, where this runs. */
export function fileAt(path: string): string {
  return fileURLToPath(new URL(path, import.meta.url));
}

export function versionIn(packageFolder: string): string {
  return JSON.parse(readFileSync(join(packageFolder, 'package.json'), 'utf8')).version;
}

function node(...args: string[]): Command['argv'] {
  // Flags such as --cpu-prof reach the contenders, which is how to profile them.
  return [process.execPath, ...(process.env.UHAA_BENCH_NODE_FLAGS?.split(' ') ?? []), ...args];
}

export const BARE: Contender = {
  name: 'bare http-proxy',
  prepare: ({ port, upstream }) => ({ argv: node(fileAt('bare-proxy.js'), String(port), upstream) }),
};

/** The built program with the default policy, its log going to a file. */
export function uhaa({ name = 'uhaa-proxy', mode = 'enforce', home, store, hasBudget }: UhaaOptions = {}): Contender {
  return {
    name,
    guards: mode === 'enforce',
    prepare({ port, folder, upstream, unitares }) {
      const env = {
        UHAA_HOME: home ?? folder,
        UNITARES_MCP_URL: unitares,
        UNITARES_PROXY_UPSTREAM: upstream,
        UNITARES_PROXY_MODE: mode,
        UNITARES_PROXY_PORT: String(port),
      };
      const config = { store, policy: hasBudget ? { budget: { tokens: 1e12 } } : undefined };
      if (store || hasBudget) writeFileSync(join(env.UHAA_HOME, 'config.yaml'), JSON.stringify(config));
      return { argv: node(fileAt('../../bin/uhaa.js')), env };
    },
    audit: ({ folder }, since, requests) => assertRecorded({ home: home ?? folder, store }, since, requests),
  };
}

/** Those that are installed, each with its version in its name. */
export function findPeers(): Contender[] {
  const folders = [...(process.env.PATH?.split(delimiter) ?? []), '/usr/sbin'];
  const program = folders.map((folder) => join(folder, 'nginx')).find(existsSync);
  const gateway = process.env.UHAA_BENCH_PORTKEY;
  return [...(program ? [nginx(program)] : []), ...(gateway ? [portkey(gateway)] : [])];
}

function nginx(program: string): Contender {
  const version = /[\d.]+/.exec(spawnSync(program, ['-v'], { encoding: 'utf8' }).stderr)?.[0];
  return {
    name: `nginx ${version}`,
    prepare({ port, folder, upstream }) {
      const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
      const config = `daemon off; master_process off; pid pid; error_log stderr; events { worker_connections 4096; }
        http {
          access_log off; client_max_body_size 0; keepalive_requests 1000000; ${temporary.join(' ')}
          upstream models { server ${new URL(upstream).host}; keepalive 64; keepalive_requests 1000000; }
          server {
            listen 127.0.0.1:${port};
            location / {
              proxy_pass http://models; proxy_http_version 1.1; proxy_set_header Connection "";
              proxy_buffering off; proxy_request_buffering off;
            }
          }
        }`;
      writeFileSync(join(folder, 'nginx.conf'), config);
      return { argv: [program, '-e', 'stderr', '-p', folder, '-c', 'nginx.conf'] };
    },
  };
}

function portkey(packageFolder: string): Contender {
  const server = join(packageFolder, 'build/start-server.js');
  if (!existsSync(server)) {
    throw new Error(`${server} does not exist; set UHAA_BENCH_PORTKEY to the folder of @portkey-ai/gateway`);
  }
  return {
    name: `Portkey ${versionIn(packageFolder)}`,
    rewrites: true,
    prepare: ({ port, folder }) => ({
      argv: node('--import', fileAt('loopback-only.js'), server, `--port=${port}`, '--headless'),
      env: { HOME: folder, NODE_ENV: 'production', TRUSTED_CUSTOM_HOSTS: '127.0.0.1' },
    }),
    headers: ({ upstream }) => ({ 'x-portkey-provider': 'openai', 'x-portkey-custom-host': `${upstream}/v1` }),
  };
}
