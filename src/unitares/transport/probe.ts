import { printable } from '../../base/text.ts';
import type { UnitaresSettings } from '../../config/settings.ts';
import { systemClock } from '../clock.ts';
import { McpChannel, ONBOARDING_TOOLS } from './channel.ts';
import { Endpoint, Unreachable } from './endpoint.ts';

export interface ProbeResult {
  readonly check: 'reachable' | 'token' | 'host' | 'tools';
  readonly ok: boolean;
  readonly detail: string;
  /** Given with every failure. */
  readonly fix?: string;
}

/** Each tool that the proxy needs, with all the names that it may have. */
const REQUIRED_TOOLS = [ONBOARDING_TOOLS, ['sync_state']] as const;
const SHORTEST_TIMEOUT_MS = 5_000;

/** Tests the server without creating an identity. Checks that a failure prevents are left out of the result. */
export async function probeUnitares(settings: UnitaresSettings): Promise<ProbeResult[]> {
  const endpoint = new Endpoint(settings.url, settings.bearer);
  const reachable: ProbeResult = { check: 'reachable', ok: true, detail: `${endpoint.address} answers` };
  try {
    const timeoutMs = Math.max(SHORTEST_TIMEOUT_MS, settings.deadlineMs);
    const tools = await new McpChannel(endpoint, systemClock, timeoutMs).listTools();
    return [
      reachable,
      { check: 'token', ok: true, detail: settings.bearer ? 'the token is not refused' : 'no token is needed' },
      { check: 'host', ok: true, detail: `${new URL(settings.url).host} is an allowed Host` },
      checkTools(tools),
    ];
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    const failure = { ok: false, detail: printable(error.problem, 400), fix: error.fix };
    if (error.status === 401) return [reachable, { check: 'token', ...failure }];
    if (error.status === 421) return [reachable, { check: 'host', ...failure }];
    return [{ check: 'reachable', ...failure }];
  } finally {
    await endpoint.close();
  }
}

function checkTools(tools: readonly string[]): ProbeResult {
  const missing = REQUIRED_TOOLS.filter((names) => !names.some((name) => tools.includes(name)));
  if (missing.length === 0) return { check: 'tools', ok: true, detail: 'it has the tools to onboard and check in' };
  return {
    check: 'tools',
    ok: false,
    detail: `it does not list ${missing.flat().join(' or ')}`,
    fix: 'point UNITARES_MCP_URL, or `unitares` in the configuration, at a UNITARES server, version 2.19 or later',
  };
}
