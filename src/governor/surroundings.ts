import type { Logger } from 'pino';
import type { Settings } from '../config/settings.ts';
import type { Ledger } from '../store/ledger.ts';
import type { ProxyGovernance } from '../unitares/governance.ts';
import type { Pricing } from './budgets/pricing.ts';
import type { Events } from './events.ts';

/** The services that a governor depends on. */
export interface Surroundings {
  /** Replaced when the file changes. A request keeps the policy that it began with. */
  readonly settings: Settings;
  readonly log: Logger;
  readonly events: Events;
  readonly ledger: Ledger;
  readonly unitares: ProxyGovernance | undefined;
  readonly pricing: Pick<Pricing, 'cost'>;
  /** The clock. Replay supplies the recorded time. */
  readonly now: () => number;
  /** Replaces `performance.now`, for replay. */
  readonly steady?: () => number;
}
