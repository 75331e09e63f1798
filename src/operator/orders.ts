import { hash } from 'node:crypto';
import { describeError, UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { keysOf } from '../governor/sessions/reply-marks.ts';
import { checkSpend } from '../policy/budget.ts';
import { type Decision, fateOf } from '../policy/decision.ts';
import { narrowestGrant } from '../policy/rules/calls.ts';
import { saveCertificate } from '../store/certificate-files.ts';
import { CONTROL, Controls, killsNaming } from '../store/controls.ts';
import { fleetTree } from '../store/sql/read-fleet.ts';
import { decisionPage } from '../store/sql/read-history.ts';
import { familyOf, lastReplies, sessionsById } from '../store/sql/read-sessions.ts';
import type { Store } from '../store/store.ts';
import type { SessionRecord } from '../store/types.ts';
import { type Certificate, certificateFor } from './certificate.ts';
import { type Desk, deskAt, type Enacted, permit, restrict } from './controls.ts';
import { blockInWords, withInherited } from './standing.ts';

// Each order is stored, with a receipt for every session that it touches, before its promise resolves.

const MAX_REASON_LENGTH = 500;
/** More than one, since a client may retry or edit its last message. */
const REPLIES_KEPT_WITH_KILL = 3;
export const MATCHES_SHOWN = 5;

export interface OrderOutcome {
  /** As it is after the order. */
  readonly session: SessionRecord;
  /** The ids of its sub-agents, which the order took in. */
  readonly descendants: readonly string[];
}

export interface KillOutcome extends OrderOutcome, Enacted {
  readonly certificate: Certificate | undefined;
  /** Where the certificate was saved, or why it was not. The kill holds either way. */
  readonly saved: { readonly file: string } | { readonly problem: string };
}

export interface ResumeOutcome extends OrderOutcome {
  /** Why nothing was done, and what to do instead. */
  readonly declined?: string;
}

export type Order = Pick<Decision, 'rule' | 'effect' | 'reason' | 'evidence'>;

/** By its id, a unique start of its id, or its exact name. */
export async function findSession(store: Store, reference: string): Promise<SessionRecord> {
  const wanted = reference.trim();
  if (wanted === '') throw new UsageError('No session was named. `uhaa fleet` lists their ids.');
  const exact = await store.session(wanted.toLowerCase());
  if (exact) return exact;
  const alike = await store.sessionsLike(wanted, MATCHES_SHOWN + 1);
  const named = alike.filter(({ name }) => name === wanted);
  const matches = named.length > 0 ? named : alike;
  // Only runs share a name and a client, and their name means the one that was active last.
  const [latest] = named;
  if (latest && named.every(({ client }) => client === latest.client)) return latest;
  const labels = matches.map(({ id, name }) => (name === null ? id : `${id} (${printable(name, 40)})`));
  return theOnly('session', wanted, matches, labels, '`uhaa fleet` lists them.');
}

export async function killSession(
  store: Store,
  home: string,
  reference: string,
  reason: string,
  desk?: Desk,
): Promise<KillOutcome> {
  const order: Order = { rule: 'manual_kill', effect: 'stopped', reason: checkedReason(reason), evidence: {} };
  const session = await findSession(store, reference);
  const at = desk ?? (await deskAt(store));
  // A session with no name is known only by its replies, which would be lost with the ledger.
  const marks = session.name === null ? await lastReplies(store, session.id, REPLIES_KEPT_WITH_KILL) : [];
  // The second key finds a client that cuts its history. A looser one would take in any session that had the same reply.
  const keys = new Set(marks.flatMap((mark) => keysOf(mark).slice(0, 2)));
  const replies = [...keys].map((key) => at.controls.revise(CONTROL.reply(key), session.id));
  let enacted: Enacted = {};
  const outcome = await carryOut(store, session, order, async (receipts) => {
    enacted = await restrict(at, [at.controls.revise(CONTROL.kill(session.id), order.reason), ...replies], receipts);
  });
  if (enacted.unstored)
    return { ...outcome, ...enacted, certificate: undefined, saved: { problem: 'the ledger has no stop yet' } };
  const certificate = await certificateFor(store, outcome.session);
  try {
    const saved = certificate ? { file: saveCertificate(home, certificate) } : { problem: 'it was resumed at once' };
    return { ...outcome, certificate, saved };
  } catch (error) {
    return { ...outcome, certificate, saved: { problem: describeError(error) } };
  }
}

/** With no ledger to look the session up in. It stops any whose name is this, or whose id starts so. */
export function killUnseen(desk: Desk, reference: string, reason: string): Promise<Enacted> {
  const spellings = new Set([reference.trim(), reference.trim().toLowerCase()]);
  return restrict(
    desk,
    [...spellings].map((each) => desk.controls.revise(CONTROL.kill(each), checkedReason(reason))),
  );
}

/** Does nothing where the session would be no freer afterwards. */
export async function resumeSession(store: Store, reference: string): Promise<ResumeOutcome> {
  const session = await findSession(store, reference);
  const isKilledUnseen = !session.stop && new Controls(store.controlFile).killOf(session) !== undefined;
  const declined = isKilledUnseen ? undefined : await whyNotResume(store, session);
  if (declined && !session.stop) await store.dismissFindings(session.id);
  if (declined) return { session, descendants: [], declined };
  const order: Order = { rule: 'resume', effect: 'resumed', reason: 'resumed with a fresh allowance', evidence: {} };
  const desk = await deskAt(store);
  const { controls } = desk;
  return carryOut(store, session, order, async (receipts) => {
    const family = await sessionsById(
      store,
      receipts.map((receipt) => receipt.session),
    );
    const kills = new Set(family.flatMap(killsNaming).filter((name) => controls.isSet(name)));
    await permit(
      desk,
      [...kills].map((name) => controls.revise(name, null)),
      receipts,
    );
  });
}

async function whyNotResume(store: Store, session: SessionRecord): Promise<string | undefined> {
  const { id, stop, budget, spent } = session;
  const { heldBy: holder, block } = withInherited(await fleetTree(store, [id])).at(-1) ?? {};
  if (block && !stop && session.wouldStop.length === 0)
    return `\`uhaa resume\` cannot lift what holds it. ${blockInWords(block)}`;
  if (holder) return `Its ancestor ${holder} holds it. \`uhaa resume ${holder}\` lifts that, for both.`;
  const [latest] = await decisionPage(store, { session: id, limit: 1 });
  const fate = latest && fateOf(latest);
  if (!latest || (fate !== 'withheld' && fate !== 'replaced') || checkSpend(budget, spent)) return undefined;
  if ((await sessionsById(store, await familyOf(store, id))).some((member) => member.stop)) return undefined;
  const grant = narrowestGrant(id, latest.evidence);
  const way = grant ? `To allow it: \`${grant}\`` : 'No order allows that one.';
  return `It is not stopped: a call was ${fate}, and a resume would not let that through. ${way}`;
}

export async function carryOut(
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

export function theOnly<Match>(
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

export function checkedReason(reason: string): string {
  const line = reason.trim().replace(/\s+/g, ' ');
  if (line === '') throw new UsageError('The reason is empty. Say why, for whoever reads the receipt.');
  if (line.length > MAX_REASON_LENGTH) {
    throw new UsageError(`The reason has ${line.length} characters. Shorten it to ${MAX_REASON_LENGTH}.`);
  }
  return printable(line, MAX_REASON_LENGTH);
}
