import type { Logger } from 'pino';
import type { Settings } from '../config/settings.ts';
import type { Ledger } from '../store/ledger.ts';
import type { ProxyGovernance } from '../unitares/governance.ts';
import type { Pricing } from './budgets/pricing.ts';
import type { Events } from './events.ts';

/** What a governor works with. */
export interface Surroundings {
  /** Replaced when the file changes. A request keeps the policy that it began with. */
  readonly settings: Settings;
  readonly log: Logger;
  readonly events: Events;
  readonly ledger: Ledger;
  readonly unitares: ProxyGovernance | undefined;
  readonly pricing: Pick<Pricing, 'cost'>;
  /** Replay runs on the recording's time. */
  readonly now: () => number;
  /** In place of `performance.now`. */
  readonly steady?: () => number;
}
