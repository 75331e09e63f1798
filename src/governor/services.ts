import type { Pricing } from './budgets/pricing.ts';
import type { Governor } from './governor.ts';
import type { Surroundings } from './surroundings.ts';

/** What all the ports of one process share. `server/` wires them together. */
export interface Services extends Surroundings {
  /** Why the settings file was not applied, if it was not. */
  readonly settingsProblem: string | null;
  readonly pricing: Pricing;
  readonly governor: Governor;
}
