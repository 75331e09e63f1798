import type { Settings } from '../config/settings.ts';
import type { Listener } from '../proxy/exchange.ts';
import type { UpstreamHealth } from '../proxy/upstream/upstream.ts';
import type { LedgerHealth } from '../store/ledger.ts';
import type { GovernanceHealth } from '../unitares/types.ts';

export interface Health {
  /** The proxy serves either way, so the HTTP status is 200 for both. */
  readonly status: 'ok' | 'degraded';
  readonly mode: Settings['mode'];
  readonly upstreams: readonly UpstreamHealth[];
  readonly governance: GovernanceHealth | { readonly state: 'off' };
  readonly ledger: LedgerHealth;
  /** `not_applied`: the file on disk is not what is in force. */
  readonly configuration: { readonly state: 'ok' | 'not_applied'; readonly detail: string | null };
  /** How many emergency stops and UNITARES blocks are in force. */
  readonly halted: number;
  /** Requests since start-up that passed without a check that they should have had. */
  readonly ungoverned: number;
}

export async function healthOf({ services, upstreams }: Listener): Promise<Health> {
  const parts = {
    upstreams: await Promise.all(upstreams.map((upstream) => upstream.health())),
    governance: services.unitares?.health() ?? ({ state: 'off' } as const),
    ledger: services.ledger.health(),
    configuration: {
      state: services.settingsProblem ? 'not_applied' : 'ok',
      detail: services.settingsProblem,
    } as const,
    halted: services.ledger.controls.halts.length + services.ledger.controls.blocks.length,
  };
  const states = [...parts.upstreams, parts.governance, parts.ledger].map(({ state }) => state);
  const isDown = states.some((state) => state === 'unreachable' || state === 'unavailable' || state === 'opening');
  const status = services.settingsProblem || isDown ? 'degraded' : 'ok';
  return { status, mode: services.settings.mode, ...parts, ungoverned: services.governor.ungoverned };
}
