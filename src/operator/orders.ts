import { describeError, UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { checkSpend } from '../policy/budget.ts';
import { type Decision, fateOf } from '../policy/decision.ts';
import { type Order, receiptsFor } from '../policy/receipts.ts';
import { narrowestGrant } from '../policy/rules/calls.ts';
import { saveCertificate } from '../store/certificate-files.ts';
import { CONTROL } from '../store/controls/control.ts';
import { fleetTree } from '../store/sql/read-fleet.ts';
import { decisionPage } from '../store/sql/read-history.ts';
import { familyOf, sessionsById } from '../store/sql/read-sessions.ts';
import type { Store } from '../store/store.ts';
import type { SessionRecord } from '../store/types.ts';
import { type Certificate, certificateFor } from './certificate.ts';
import { type Enacted, type OrderContext, readControls, restrict } from './controls.ts';
import { blockInWords, withInherited } from './standing.ts';

// Kills and resumes sessions. A decision is stored for every session that is affected, before the promise resolves.

const MAX_REASON_LENGTH = 500;
export const MATCHES_SHOWN = 5;

export interface OrderOutcome {
  /** The session as it is after the change. */
  readonly session: SessionRecord;
  /** The ids of its sub-agents, which the change also covered. */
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

/** Finds a session by its id, a unique start of its id, or its exact name. */
export async function findSession(store: Store, reference: string): Promise<SessionRecord> {
  const wanted = reference.trim();
  if (wanted === '') throw new UsageError('No session was named. `uhaa fleet` lists their ids.');
  const exact = await store.session(wanted.toLowerCase());
  // A kill of an unknown session makes an empty row, whose id may really be a name. A session with that name is
  // preferred.
  if (exact && (exact.name !== null || exact.totals.requests > 0)) return exact;
  const alike = await store.sessionsLike(wanted, MATCHES_SHOWN + 1);
  const named = alike.filter(({ name }) => name === wanted);
  const matches = named.length > 0 ? named : alike;
  // Only runs can share both a name and a client. The name then means the most recent one.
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
  given?: OrderContext,
): Promise<KillOutcome> {
  const order: Order = { rule: 'manual_kill', effect: 'stopped', reason: checkedReason(reason), evidence: {} };
  const session = await findSession(store, reference);
  const context = given ?? { store, controls: await readControls(store) };
  let enacted: Enacted = {};
  const outcome = await carryOut(store, session, order, async (receipts) => {
    enacted = await restrict(context, context.controls.revise(CONTROL.kill(session.id), order.reason), receipts);
  });
  if (enacted.unstored)
    return { ...outcome, ...enacted, certificate: undefined, saved: { problem: 'the kill is not in the ledger yet' } };
  const certificate = await certificateFor(store, outcome.session);
  try {
    const saved = certificate ? { file: saveCertificate(home, certificate) } : { problem: 'it was resumed at once' };
    return { ...outcome, certificate, saved };
  } catch (error) {
    return { ...outcome, certificate, saved: { problem: describeError(error) } };
  }
}

/** Kills a session while there is no ledger to look it up in. */
export function killUnseen(context: OrderContext, reference: string, reason: string): Promise<Enacted> {
  return restrict(context, context.controls.revise(CONTROL.kill(reference.trim()), checkedReason(reason)));
}

/** Lifts a session's stop. If a resume would not help the session, this changes nothing and says why in `declined`. */
export async function resumeSession(store: Store, reference: string): Promise<ResumeOutcome> {
  const controls = await readControls(store);
  // A kill that still waits in the outbox must be stored before it can be lifted.
  await controls.deliver(store);
  const session = await findSession(store, reference);
  const declined = await whyNotResume(store, session);
  if (declined && !session.stop) await store.dismissFindings(session.id);
  if (declined) return { session, descendants: [], declined };
  const [latest] = await decisionPage(store, { session: session.id, limit: 1 });
  const blocks = controls.blocks
    .filter((block) => block.session === session.id || block.identity === latest?.evidence.identity)
    .map(({ identity }) => controls.revise(CONTROL.block(identity), null));
  const order: Order = { rule: 'resume', effect: 'resumed', reason: 'its budget starts again from zero', evidence: {} };
  return carryOut(store, session, order, (receipts) => store.decide(receipts, blocks));
}

async function whyNotResume(store: Store, session: SessionRecord): Promise<string | undefined> {
  const { id, stop, budget, spent } = session;
  const { heldBy: holder, block } = withInherited(await fleetTree(store, [id])).at(-1) ?? {};
  if (block && !stop && session.wouldStop.length === 0)
    return `\`uhaa resume\` cannot lift this block. ${blockInWords(block)}`;
  if (holder) return `It is held because its ancestor ${holder} is stopped. \`uhaa resume ${holder}\` lets both go on.`;
  const [latest] = await decisionPage(store, { session: id, limit: 1 });
  const fate = latest && fateOf(latest);
  if (!latest || (fate !== 'withheld' && fate !== 'replaced') || checkSpend(budget, spent)) return undefined;
  if ((await sessionsById(store, await familyOf(store, id))).some((member) => member.stop)) return undefined;
  const grant = narrowestGrant(id, latest.evidence);
  const way = grant ? `To allow it: \`${grant}\`` : 'No grant can allow that call.';
  return `It is not stopped: a call was withheld, and a resume would not let that through. ${way}`;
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
  if (line === '') throw new UsageError('The reason is empty. Say why, for whoever reads the logs.');
  if (line.length > MAX_REASON_LENGTH) {
    throw new UsageError(`The reason has ${line.length} characters. Shorten it to ${MAX_REASON_LENGTH}.`);
  }
  return printable(line, MAX_REASON_LENGTH);
}
