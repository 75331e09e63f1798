import { hash } from 'node:crypto';
import { UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { GUARD_NAMES, LIMITS_GUARD } from '../guard/types.ts';
import type { Evidence } from '../policy/objection.ts';
import { type Order, receiptsFor } from '../policy/receipts.ts';
import { GRANTABLE_CODES, type GrantableCode } from '../policy/rules/index.ts';
import { familyOf } from '../store/sql/read-sessions.ts';
import type { Store } from '../store/store.ts';
import type { Grant } from '../store/types.ts';
import { carryOut, checkedReason, findSession, MATCHES_SHOWN, type OrderOutcome, theOnly } from './orders.ts';
import { chooseCall } from './withheld.ts';

const HOUR_MS = 3_600_000;
const NARROW_GUARDS: readonly string[] = [...GUARD_NAMES, LIMITS_GUARD];

export interface GrantTerms {
  readonly symptoms?: readonly string[] | undefined;
  readonly guards?: readonly string[] | undefined;
  readonly once?: boolean | undefined;
  /** The id of the withheld call that a one-call grant is for. It may be left out if only one fits. */
  readonly call?: string | undefined;
  /** The duration and the reason are optional for a grant that names guards or is for one call. */
  readonly durationMs?: number | undefined;
  readonly reason?: string | undefined;
}

/** Gives a grant. The same terms give the same grant id, so sending it twice only extends it. */
export async function grantSymptoms(
  store: Store,
  reference: string,
  terms: GrantTerms,
): Promise<OrderOutcome & { readonly grant: Grant }> {
  const { durationMs, ...asked } = checked(terms);
  const session = await findSession(store, reference);
  const call = asked.once && (await chooseCall(store, session.id, { call: terms.call, guards: asked.guards }));
  const cover = call ? { ...asked, guards: call.guards, call: call.id } : asked;
  const id = `g${hash('sha256', JSON.stringify([session.id, cover])).slice(0, 10)}`;
  const wanted: Grant = { id, session: session.id, ...cover, expiresAt: Date.now() + Math.ceil(durationMs) };
  const evidence = { ...evidenceOf(wanted), until: new Date(wanted.expiresAt).toISOString() };
  const order: Order = { rule: 'grant', effect: 'granted', reason: cover.reason, evidence };
  const outcome = await carryOut(store, session, order, (receipts) => store.grant(wanted, receipts));
  return { ...outcome, grant: outcome.session.grants.find((grant) => grant.id === id) ?? wanted };
}

/** `revoked` is false for a grant that had already ended. */
export async function revokeGrant(
  store: Store,
  reference: string,
): Promise<{ readonly grant: Grant; readonly revoked: boolean }> {
  const wanted = reference.trim();
  const matches = wanted === '' ? [] : await store.grantsLike(wanted, MATCHES_SHOWN + 1);
  const labels = matches.map(({ id }) => id);
  const grant = theOnly('grant', wanted, matches, labels, "`uhaa logs ID` lists a session's grants.");
  const order: Order = {
    rule: 'grant',
    effect: 'revoked',
    reason: `grant ${grant.id} revoked`,
    evidence: evidenceOf(grant),
  };
  const revoked = await store.revoke(grant.id, Date.now(), receiptsFor(await familyOf(store, grant.session), order));
  return { grant, revoked };
}

function evidenceOf({ id, symptoms, guards, once, call }: Grant): Evidence {
  return { grant: id, symptoms, ...(guards && { guards }), ...(once && { once }), ...(call && { call }) };
}

function checked(terms: GrantTerms): Pick<Grant, 'symptoms' | 'guards' | 'once' | 'reason'> & { durationMs: number } {
  const guards = terms.guards && checkedGuards(terms.guards);
  const symptoms = checkedSymptoms([...(terms.symptoms ?? []), ...(guards ? ['guard_block'] : [])]);
  const isOfCalls = symptoms.every((symptom) => symptom === 'guard_block');
  if (terms.call !== undefined && !terms.once)
    throw new UsageError('A grant that names a call is for one use. Add --once.');
  if (terms.once && !isOfCalls)
    throw new UsageError('Only a grant of guards can be for one call. Grant other rules separately.');
  const isNarrow = isOfCalls && (guards !== undefined || terms.once === true);
  const { durationMs = isNarrow ? HOUR_MS : 0, reason = isNarrow ? 'no reason given' : '' } = terms;
  if (!(durationMs > 0 && durationMs <= 24 * HOUR_MS)) {
    throw new UsageError('A grant must last longer than 0 and at most 24 hours. Give a duration such as 1h.');
  }
  return {
    symptoms,
    reason: checkedReason(reason),
    durationMs,
    ...(guards && { guards }),
    ...(terms.once && { once: true }),
  };
}

function checkedGuards(guards: readonly string[]): string[] {
  const choices = `Choose from ${NARROW_GUARDS.join(', ')}.`;
  if (guards.length === 0) throw new UsageError(`No guard was named. ${choices}`);
  const unknown = guards.find((guard) => !NARROW_GUARDS.includes(guard));
  if (unknown === undefined) return NARROW_GUARDS.filter((guard) => guards.includes(guard));
  if (unknown === 'self-protection') throw new UsageError('No grant lifts self-protection. Run that command yourself.');
  throw new UsageError(`There is no guard "${printable(unknown)}". ${choices}`);
}

function checkedSymptoms(symptoms: readonly string[]): GrantableCode[] {
  const choices = `Choose from ${GRANTABLE_CODES.join(', ')}.`;
  if (symptoms.length === 0) throw new UsageError(`No rule or guard was named. ${choices}`);
  return [...new Set(symptoms)].map((symptom) => {
    const code = GRANTABLE_CODES.find((grantable) => grantable === symptom);
    if (code) return code;
    const hint = symptom === 'manual_kill' ? '`uhaa resume` lifts a kill.' : choices;
    throw new UsageError(`"${printable(symptom)}" cannot be granted. ${hint}`);
  });
}
