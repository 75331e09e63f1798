import type { Decision } from '../../policy/decision.ts';
import type { Digest } from '../../policy/marks.ts';
import { guardsIn } from '../../policy/rules/calls.ts';
import { identityOf } from '../../policy/shown-call.ts';
import type { Ledger } from '../../store/ledger.ts';
import type { Grant } from '../../store/types.ts';
import type { Lineage } from '../sessions/session.ts';
import type { Flagged } from './inspector.ts';

const CALL_ID_LENGTH = 12;

/** Names the flagged calls of one reply. A one-call grant lets through only a reply with the same id. */
export function callIdOf(flagged: readonly Flagged[], digest: Digest): string {
  const whole = digest(flagged.map((each) => digest(identityOf(each))).join());
  // The id is hexadecimal, so that it never starts with a dash on a command line.
  return Buffer.from(whole, 'base64url').toString('hex').slice(0, CALL_ID_LENGTH);
}

/** Returns the calls flagged by a guard that no lasting grant lifts. */
export function notGranted(lineage: Lineage, flagged: readonly Flagged[]): Flagged[] {
  const lasting = standingGrants(lineage).filter(({ once }) => !once);
  const isLifted = (guard: string): boolean => lasting.some(({ guards }) => guards?.includes(guard) ?? true);
  return flagged.filter(({ finding }) => finding.isFinal || !guardsIn(finding.evidence).every(isLifted));
}

export function grantForCall(lineage: Lineage, callId: string): Grant | undefined {
  return standingGrants(lineage).find(({ call }) => call === callId);
}

/**
 * Ends a one-call grant in the store, so that only one of several requests gets it. Returns false if another request
 * got it, or if the store failed. There is no timeout, because a write that we stopped waiting for could still use the
 * grant up.
 */
export async function useUp(ledger: Ledger, lineage: Lineage, grant: Grant, receipt: Decision): Promise<boolean> {
  const isOurs = await ledger.query((store) => store.revoke(grant.id, receipt.at, [receipt])).catch(() => undefined);
  if (isOurs === undefined) return false;
  for (const session of lineage) session.grants = session.grants.filter(({ id }) => id !== grant.id);
  return isOurs;
}

function standingGrants(lineage: Lineage): Grant[] {
  return lineage
    .flatMap(({ grants }) => grants)
    .filter(({ expiresAt, symptoms }) => expiresAt > Date.now() && symptoms.includes('guard_block'));
}
