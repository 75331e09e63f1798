import type { Pricing } from './budgets/pricing.ts';
import type { Governor } from './governor.ts';
import type { Surroundings } from './surroundings.ts';

/** What all the ports of one process share. `server/` wires them together. */
export interface Services extends Surroundings {
  /** How the settings in force differ from the file. */
  readonly settingsProblem: string | null;
  readonly pricing: Pricing;
  readonly governor: Governor;
}
