import { UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { guardsIn, isFinalGuard, narrowestGrant } from '../policy/rules/calls.ts';
import { pendingQuestions } from '../store/sql/questions.ts';
import { flaggedCalls } from '../store/sql/read-history.ts';
import { familyOf } from '../store/sql/read-sessions.ts';
import type { Store } from '../store/store.ts';
import { MATCHES_SHOWN } from './orders.ts';

/** The flagged calls of one reply, which a one-call grant can let through. This shape is public. */
export interface WithheldCall {
  readonly id: string;
  /** When it was last sent. */
  readonly at: number;
  readonly tool: string;
  readonly guards: readonly string[];
  /** The text of its question while it waits. After that, the text of each call only with `keep_flagged`. */
  readonly texts: readonly string[];
  readonly isWaiting: boolean;
}

const RECEIPTS_READ = 400;

/** The calls of a session and its sub-agents that were held back and have not been let through since, newest first. */
export async function withheldCalls(store: Store, session: string): Promise<WithheldCall[]> {
  const receipts = await flaggedCalls(store, await familyOf(store, session), RECEIPTS_READ);
  const questions = receipts.some(({ effect }) => effect === 'asked') ? await pendingQuestions(store) : [];
  const ids = new Set(receipts.flatMap(({ evidence }) => (evidence.call ? String(evidence.call) : [])));
  return [...ids].flatMap((id) => {
    const own = receipts.filter(({ evidence }) => evidence.call === id);
    const [latest] = own;
    if (!latest || latest.effect === 'approved' || latest.effect === 'warned') return [];
    const guards = guardsIn(latest.evidence);
    if (guards.some(isFinalGuard)) return [];
    const question = questions.find((each) => each.id === latest.evidence.question);
    const texts = question ? [question.call] : [...new Set(own.toReversed().flatMap(({ call }) => call ?? []))];
    return { id, at: latest.at, tool: String(latest.evidence.tool), guards, texts, isWaiting: question !== undefined };
  });
}

/** The call that a one-call grant means. If several fit, it is an error to guess, since the newest may not be the one seen. */
export async function chooseCall(
  store: Store,
  session: string,
  wanted: { readonly call?: string | undefined; readonly guards?: readonly string[] | undefined },
): Promise<WithheldCall> {
  const withheld = await withheldCalls(store, session);
  const named = wanted.call?.trim().toLowerCase();
  const isCovered = (guard: string): boolean => wanted.guards?.includes(guard) ?? true;
  const fitting = withheld.filter(({ id, guards }) => id === (named ?? id) && guards.every(isCovered));
  const [only, another] = fitting;
  if (only && !another) return only;
  if (withheld.length === 0) {
    const fix = 'To allow calls in advance, grant their guards for a time, as with --duration 5m.';
    throw new UserError(`A one-call grant is for a call that was withheld, and session ${session} has none. ${fix}`);
  }
  const problem = only ? 'Several different calls were withheld' : 'No withheld call fits that';
  const choices = (only ? fitting : withheld).slice(0, MATCHES_SHOWN).map(({ id, at, tool, guards }) => {
    const command = narrowestGrant(session, { call: id, guards });
    return `For the ${printable(tool)} call at ${new Date(at).toISOString().slice(11, 19)} UTC, run \`${command}\`.`;
  });
  throw new UserError(`${problem}. ${choices.join(' ')}`);
}
