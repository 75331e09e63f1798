import { UserError } from '../../base/errors.ts';
import type { UnitaresSettings } from '../../config/settings.ts';
import { systemClock } from '../clock.ts';
import { Identities } from '../identities.ts';
import { ServerHealth } from '../transport/server-health.ts';
import type { GovernanceEvent } from '../types.ts';
import { adapterFor, labelOf } from './adapter.ts';
import type { Adapter } from './types.ts';

export interface AdapterOptions {
  /** The server's MCP endpoint, such as `http://127.0.0.1:8767/mcp/`. */
  readonly url: string;
  readonly bearer?: string | undefined;
  /** What sessions are called in UNITARES. */
  readonly name?: string | undefined;
  /** The longest that any method waits for the server. The default is 2,000. */
  readonly deadlineMs?: number | undefined;
  /** Whether `gate` lets a tool run when no verdict can be had. The default is `open`: it does. */
  readonly onError?: 'open' | 'closed' | undefined;
  readonly onEvent?: ((event: GovernanceEvent) => void) | undefined;
}

/**
 * ```ts
 * const adapter = createAdapter({ url: 'http://127.0.0.1:8767/mcp/', name: 'My Agent' });
 * const refusal = await adapter.gate('session-1', 'bash');
 * ```
 */
export function createAdapter(options: AdapterOptions): Adapter {
  const { url, bearer, name = 'uhaa-adapter', deadlineMs = 2_000, onError = 'open', onEvent = ignore } = options;
  if (!/^https?:$/.test(URL.parse(url)?.protocol ?? '')) {
    throw new UserError('url must be the http or https address of UNITARES, such as http://127.0.0.1:8767/mcp/');
  }
  if (!(deadlineMs > 0 && deadlineMs <= 3_600_000)) {
    throw new UserError('deadlineMs must be a number of milliseconds above 0 and at most 3600000');
  }
  if (onError !== 'open' && onError !== 'closed') throw new UserError('onError must be "open" or "closed"');
  const settings: UnitaresSettings = { url, bearer, deadlineMs, onError, identity: 'session' };
  const server = new ServerHealth(settings, { info: ignore, warn: ignore }, onEvent, systemClock);
  return adapterFor(new Identities(server, labelOf(name)), server, name, onError);
}

function ignore(): void {}
