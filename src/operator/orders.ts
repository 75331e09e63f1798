import { createHash, randomBytes } from 'node:crypto';
import { describeError, UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Decision } from '../policy/decision.ts';
import { GRANTABLE_CODES, type GrantableCode } from '../policy/rules/index.ts';
import { saveCertificate } from '../store/certificate-files.ts';
import { familyOf } from '../store/sql/read-sessions.ts';
import type { Store } from '../store/store.ts';
import type { Grant, SessionRecord } from '../store/types.ts';
import { type Certificate, certificateFor } from './certificate.ts';

// Each order is stored, with a receipt for every session that it touches, before its promise resolves.

const MAX_GRANT_MS = 24 * 3_600_000;
const MAX_REASON_LENGTH = 500;
const MATCHES_SHOWN = 5;

export interface OrderOutcome {
  /** As it is after the order. */
  readonly session: SessionRecord;
  /** The ids of its sub-agents, which the order took in. */
  readonly descendants: readonly string[];
}

export interface KillOutcome extends OrderOutcome {
  readonly certificate: Certificate | undefined;
  /** Where the certificate was saved, or why it was not. The kill holds either way. */
  readonly saved: { readonly file: string } | { readonly problem: string };
}

export interface GrantTerms {
  readonly symptoms: readonly string[];
  readonly durationMs: number;
  readonly reason: string;
}

type Order = Pick<Decision, 'rule' | 'effect' | 'reason' | 'evidence'>;

/** By its id, a unique start of its id, or its exact name. */
export async function findSession(store: Store, reference: string): Promise<SessionRecord> {
  const wanted = reference.trim();
  if (wanted === '') throw new UsageError('No session was named. `uhaa fleet` lists their ids.');
  const exact = await store.session(wanted.toLowerCase());
  if (exact) return exact;
  const matches = await store.sessionsLike(wanted, MATCHES_SHOWN + 1);
  // Only runs share a name and a client, and their name means the one that was active last.
  const [latest] = matches;
  if (latest && matches.every(({ name, client }) => name === wanted && client === latest.client)) return latest;
  const labels = matches.map(({ id, name }) => (name === null ? id : `${id} (${printable(name, 40)})`));
  return theOnly('session', wanted, matches, labels, '`uhaa fleet` lists them.');
}

export async function killSession(store: Store, home: string, reference: string, reason: string): Promise<KillOutcome> {
  const order: Order = { rule: 'manual_kill', effect: 'stopped', reason: checkedReason(reason), evidence: {} };
  const outcome = await carryOut(store, await findSession(store, reference), order, (receipts) =>
    store.decide(receipts),
  );
  const certificate = await certificateFor(store, outcome.session);
  try {
    const saved = certificate ? { file: saveCertificate(home, certificate) } : { problem: 'it was resumed at once' };
    return { ...outcome, certificate, saved };
  } catch (error) {
    return { ...outcome, certificate, saved: { problem: describeError(error) } };
  }
}

export async function resumeSession(store: Store, reference: string): Promise<OrderOutcome> {
  const order: Order = { rule: 'resume', effect: 'resumed', reason: 'resumed with a fresh allowance', evidence: {} };
  return carryOut(store, await findSession(store, reference), order, (receipts) => store.decide(receipts));
}

export async function grantSymptoms(
  store: Store,
  reference: string,
  terms: GrantTerms,
): Promise<OrderOutcome & { readonly grant: Grant }> {
  const symptoms = checkedSymptoms(terms.symptoms);
  const reason = checkedReason(terms.reason);
  if (!(terms.durationMs > 0 && terms.durationMs <= MAX_GRANT_MS)) {
    throw new UsageError('A grant must last longer than 0 and at most 24 hours. Give a duration such as 1h.');
  }
  const session = await findSession(store, reference);
  const expiresAt = Date.now() + Math.ceil(terms.durationMs);
  const grant: Grant = { id: `g${randomBytes(5).toString('hex')}`, session: session.id, symptoms, reason, expiresAt };
  const evidence = { grant: grant.id, symptoms, until: new Date(expiresAt).toISOString() };
  const order: Order = { rule: 'grant', effect: 'granted', reason, evidence };
  return { ...(await carryOut(store, session, order, (receipts) => store.grant(grant, receipts))), grant };
}

/** `revoked` is false for a grant that had already expired or been revoked. */
export async function revokeGrant(
  store: Store,
  reference: string,
): Promise<{ readonly grant: Grant; readonly revoked: boolean }> {
  const wanted = reference.trim();
  const matches = wanted === '' ? [] : await store.grantsLike(wanted, MATCHES_SHOWN + 1);
  const labels = matches.map(({ id }) => id);
  const grant = theOnly('grant', wanted, matches, labels, "`uhaa logs ID` lists a session's grants.");
  const evidence = { grant: grant.id, symptoms: grant.symptoms };
  const order: Order = { rule: 'grant', effect: 'revoked', reason: `grant ${grant.id} revoked`, evidence };
  const revoked = await store.revoke(grant.id, Date.now(), receiptsFor(await familyOf(store, grant.session), order));
  return { grant, revoked };
}

async function carryOut(
  store: Store,
  session: SessionRecord,
  order: Order,
  save: (receipts: Decision[]) => Promise<void>,
): Promise<OrderOutcome> {
  const family = await familyOf(store, session.id);
  await save(receiptsFor(family, order));
  return { session: (await store.session(session.id)) ?? session, descendants: family.slice(1) };
}

/** `family` starts with the session that the order named. */
function receiptsFor(family: readonly string[], order: Order): Decision[] {
  const [named = ''] = family;
  const at = Date.now();
  const inputsDigest = createHash('sha256')
    .update(JSON.stringify([named, at, order]))
    .digest('hex')
    .slice(0, 16);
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

function theOnly<Match>(
  noun: string,
  wanted: string,
  matches: readonly Match[],
  labels: readonly string[],
  hint: string,
): Match {
  const [only, another] = matches;
  if (only === undefined) throw new UserError(`No ${noun} matches "${printable(wanted)}". ${hint}`);
  if (another === undefined) return only;
  const listed = `${labels.slice(0, MATCHES_SHOWN).join(', ')}${labels.length > MATCHES_SHOWN ? ' and more' : ''}`;
  throw new UserError(`"${printable(wanted)}" matches several ${noun}s: ${listed}. Give more of the id.`);
}

function checkedReason(reason: string): string {
  const line = reason.trim().replace(/\s+/g, ' ');
  if (line === '') throw new UsageError('The reason is empty. Say why, for whoever reads the receipt.');
  if (line.length > MAX_REASON_LENGTH) {
    throw new UsageError(`The reason has ${line.length} characters. Shorten it to ${MAX_REASON_LENGTH}.`);
  }
  return printable(line, MAX_REASON_LENGTH);
}

function checkedSymptoms(symptoms: readonly string[]): GrantableCode[] {
  const choices = `Choose from ${GRANTABLE_CODES.join(', ')}.`;
  if (symptoms.length === 0) throw new UsageError(`No symptom was named. ${choices}`);
  return [...new Set(symptoms)].map((symptom) => {
    const code = GRANTABLE_CODES.find((grantable) => grantable === symptom);
    if (code) return code;
    const hint = symptom === 'manual_kill' ? '`uhaa resume` lifts a kill.' : choices;
    throw new UsageError(`"${printable(symptom)}" cannot be granted. ${hint}`);
  });
}
