import { randomUUID } from 'node:crypto';
import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import type { Clock } from '../clock.ts';
import { type Endpoint, NO_ANSWER, Unreachable } from './endpoint.ts';

/** Two names for the tool that creates an identity, the preferred one first. A server may list either. */
export const ONBOARDING_TOOLS = ['start_session', 'onboard'] as const;

export type Tool =
  (typeof ONBOARDING_TOOLS)[number] | 'sync_state' | 'record_result' | 'store_finding' | 'update_finding' | 'agent';
export type McpArguments = Record<string, unknown>;

const MAX_TOOL_PAGES = 20;
/** A client takes several kilobytes, and most sessions never make another call, so few idle clients are kept. */
export const MAX_IDLE_CLIENTS = 100;
/** Disables the SDK's timeout, because the channel has its own. */
const NO_TIMEOUT = { timeout: 2 ** 31 - 1 };

let sdk: Promise<typeof import('./sdk.ts')> | undefined;

export function loadSdk(): Promise<typeof import('./sdk.ts')> {
  sdk ??= import('./sdk.ts');
  return sdk;
}

/** One MCP client, for one call at a time. Its methods reject with `Unreachable`. */
export class McpChannel {
  /** The channels that have a client and no call in progress, the longest idle first. */
  static readonly #idle = new Set<McpChannel>();
  // Each channel has its own User-Agent. If the server loses a binding, it attributes the check-in to any identity with
  // the same address and User-Agent.
  readonly #userAgent = `uhaa-proxy (${randomUUID()})`;
  readonly #endpoint: Endpoint;
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  #client: Client | undefined;

  constructor(endpoint: Endpoint, clock: Clock, timeoutMs: number) {
    this.#endpoint = endpoint;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
  }

  call(tool: Tool, args: McpArguments): Promise<unknown> {
    return this.#use((client) => callTool(client, tool, args));
  }

  listTools(): Promise<string[]> {
    return this.#use(async (client) => {
      const { ListToolsResultSchema } = await loadSdk();
      const names: string[] = [];
      let cursor: string | undefined;
      for (let page = 0; page === 0 || (cursor && page < MAX_TOOL_PAGES); page++) {
        // `client.listTools` would also make the SDK check every later reply against the listed schemas.
        const request = { method: 'tools/list', params: { cursor } } as const;
        const { tools, nextCursor } = await client.request(request, ListToolsResultSchema, NO_TIMEOUT);
        names.push(...tools.map((tool) => tool.name));
        cursor = nextCursor;
      }
      return names;
    });
  }

  async #use<Result>(work: (client: Client) => Promise<Result>): Promise<Result> {
    const { createClient, createTransport } = await loadSdk();
    McpChannel.#idle.delete(this);
    const client = this.#client ?? createClient();
    let silent = false;
    const cancel = this.#clock.after(this.#timeoutMs, () => {
      silent = true;
      void client.close();
    });
    try {
      if (!this.#client) await client.connect(createTransport(this.#endpoint, this.#userAgent), NO_TIMEOUT);
      this.#client = client;
      return await work(client);
    } catch (error) {
      // The next call starts afresh, in case the server has forgotten this client.
      this.#client = undefined;
      void client.close();
      const { address } = this.#endpoint;
      if (silent) throw new Unreachable(`${address} did not answer in ${this.#timeoutMs / 1000} s`);
      throw error instanceof Unreachable ? error : new Unreachable(`${address} does not answer as an MCP server`);
    } finally {
      cancel();
      if (this.#client) this.#markIdle();
    }
  }

  #markIdle(): void {
    const [longestIdle] = McpChannel.#idle.add(this);
    if (!longestIdle || McpChannel.#idle.size <= MAX_IDLE_CLIENTS) return;
    McpChannel.#idle.delete(longestIdle);
    void longestIdle.#client?.close();
    longestIdle.#client = undefined;
  }
}

/** A protocol error is an answer from a live server, so it is returned in the shape of a tool's error. */
async function callTool(client: Client, name: string, args: McpArguments): Promise<unknown> {
  const { McpError } = await loadSdk();
  try {
    return await client.callTool({ name, arguments: args }, undefined, NO_TIMEOUT);
  } catch (error) {
    if (!(error instanceof McpError) || error.code === NO_ANSWER) throw error;
    return { isError: true, content: [{ type: 'text', text: error.message }] };
  }
}
