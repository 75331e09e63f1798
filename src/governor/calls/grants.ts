import { within } from '../../base/deadline.ts';
import type { Decision } from '../../policy/decision.ts';
import { isFinalGuard } from '../../policy/rules/calls.ts';
import type { Ledger } from '../../store/ledger.ts';
import type { Grant } from '../../store/types.ts';
import type { Lineage } from '../sessions/session.ts';

const STORE_MS = 2000;

/**
 * The `once` grants that it takes to let all these calls through, each given as the guards that it offends. The
 * second list has the calls that no grant covers, by their index.
 */
export function grantsFor(
  lineage: Lineage,
  calls: readonly (readonly string[])[],
): [used: Grant[], uncovered: number[]] {
  const standing = lineage
    .flatMap(({ grants }) => grants)
    .filter(({ expiresAt, symptoms }) => expiresAt > Date.now() && symptoms.includes('guard_block'))
    // A lasting grant costs nothing to use.
    .sort((a, b) => Number(a.once ?? false) - Number(b.once ?? false));
  const used: Grant[] = [];
  const uncovered = calls.flatMap((guards, index) => {
    const unused = standing.filter((grant) => !used.includes(grant));
    const covering = guards.map((guard) => unused.find((grant) => grant.guards?.includes(guard) ?? true));
    if (guards.some(isFinalGuard) || covering.includes(undefined)) return index;
    used.push(...new Set(covering.flatMap((grant) => (grant?.once ? grant : []))));
    return [];
  });
  return [used, uncovered];
}

/** In the store, so that of several requests and processes only one gets it. False if another did, or the store is down. */
export async function useUp(ledger: Ledger, lineage: Lineage, grant: Grant, receipt: Decision): Promise<boolean> {
  const revoking = ledger.query((store) => store.revoke(grant.id, receipt.at, [receipt]));
  const isOurs = await within(STORE_MS, revoking).catch(() => undefined);
  if (isOurs === undefined) return false;
  for (const session of lineage) session.grants = session.grants.filter(({ id }) => id !== grant.id);
  return isOurs;
}
