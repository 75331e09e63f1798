import type { Client } from '../../config/settings.ts';
import type { Refusal, RefusalCode } from '../../policy/decision.ts';
import type { StepRecord } from '../../store/types.ts';
import type { Subject } from '../../unitares/types.ts';
import type { Reserved } from '../budgets/budgets.ts';
import type { Lineage } from './registry.ts';
import type { Session } from './session.ts';

/** One request, or one event of a host's, in its session. The mode and the policy are those in force when it began. */
export class SessionContext {
  readonly session: Session;
  readonly lineage: Lineage;
  readonly client: Client;
  enforcing: boolean;
  /** The model asked for. Undefined where that is not known, as opposed to a request that names none. */
  model: string | undefined;
  /** The first name in the reply that is not the model asked for, or failing that the last. */
  servedModel: string | undefined;
  /** The chain of steps that the request belongs to, and those that it was the first to carry. */
  run: string | undefined;
  steps: readonly StepRecord[] = [];
  reserved: Reserved | undefined;
  /** It went through without a check that it should have had. */
  ungoverned = false;
  /** Set while a reply is in flight, to cut it short. */
  onKill: ((refusal: Refusal) => void) | undefined;

  constructor(lineage: Lineage, client: Client, enforcing: boolean) {
    this.session = lineage[0];
    this.lineage = lineage;
    this.client = client;
    this.enforcing = enforcing;
  }

  /** The session as UNITARES knows it. An inferred one has the process's identity. */
  get subject(): Subject | undefined {
    return this.session.identity.name === null ? undefined : this.session.identity;
  }

  /** A grant covers the session that it names and every session below it. */
  isGranted(code: RefusalCode): boolean {
    return this.lineage.some(({ grants }) =>
      grants.some(({ expiresAt, symptoms }) => expiresAt > Date.now() && symptoms.some((symptom) => symptom === code)),
    );
  }
}
