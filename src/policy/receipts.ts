import { hash } from 'node:crypto';
import type { Decision } from './decision.ts';

/** An operator's kill, resume, grant or revocation. */
export type Order = Pick<Decision, 'rule' | 'effect' | 'reason' | 'evidence'>;

/** One receipt for each session that the order covers. `family` starts with the session that the order named. */
export function receiptsFor(family: readonly string[], order: Order): Decision[] {
  const [named = ''] = family;
  const at = Date.now();
  const inputsDigest = hash('sha256', JSON.stringify([named, at, order])).slice(0, 16);
  return family.map((session) => ({
    ...order,
    evidence: session === named ? order.evidence : { ...order.evidence, ancestor: named },
    at,
    session,
    by: 'operator',
    applied: true,
    inputsDigest,
    policyDigest: null,
  }));
}
