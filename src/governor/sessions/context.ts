import type { ClientSettings } from '../../config/settings.ts';
import type { Refusal, RefusalCode } from '../../policy/decision.ts';
import type { StepRecord } from '../../store/types.ts';
import type { Hold } from '../budgets/budgets.ts';
import type { Lineage } from './registry.ts';
import type { Session } from './session.ts';

/** Whoever holds a client key; with no keys, everyone, under the empty name. */
export type Client = Omit<ClientSettings, 'key'>;

/** One request's stay in a session. The mode and the policy are those in force when it began. */
export interface SessionContext {
  readonly session: Session;
  readonly lineage: Lineage;
  readonly client: Client;
  readonly enforcing: boolean;
  /** The run of steps that the request belongs to, and those that it was the first to carry. */
  run: string | undefined;
  steps: readonly StepRecord[];
  hold: Hold | undefined;
  /** It went through without a check that it should have had. */
  ungoverned: boolean;
  /** Set while a reply is in flight, to cut it short. */
  onKill: ((refusal: Refusal) => void) | undefined;
}

/** A grant covers the session that it names and every session below it. */
export function isGranted({ lineage }: SessionContext, code: RefusalCode): boolean {
  return lineage.some(({ grants }) =>
    grants.some(({ expiresAt, symptoms }) => expiresAt > Date.now() && symptoms.some((symptom) => symptom === code)),
  );
}
