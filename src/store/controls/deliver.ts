import { randomUUID } from 'node:crypto';
import { receiptsFor } from '../../policy/receipts.ts';
import { familyOf, wasResumedSince } from '../sql/read-sessions.ts';
import type { Store } from '../store.ts';
import type { SessionUpdate } from '../types.ts';
import { type Control, isNamedBy, subjectOf } from './control.ts';

const CANDIDATES = 100;
const WHOLE_ID = /^[\da-hjkmnp-tv-z]{12}$/;

/** Stores an order from the outbox. Doing so twice, or after a later order has replaced it, changes nothing. */
export async function deliver(store: Store, order: Control): Promise<void> {
  const reference = subjectOf(order, 'kill');
  if (reference === undefined) await store.decide([], [order]);
  else if (order.value !== null) await deliverKill(store, reference, order.value, order.revision);
}

/** A kill applies only to a session that had begun when it was given, and not to a later session with the same name. */
async function deliverKill(store: Store, reference: string, reason: string, givenAt: number): Promise<void> {
  const named = (await store.sessionsLike(reference, CANDIDATES)).filter((session) => isNamedBy(reference, session));
  const session = named.find(({ id, startedAt }) => id === reference || startedAt <= givenAt);
  const kill = { rule: 'manual_kill', effect: 'stopped', reason, evidence: {} } as const;
  if (session) {
    if (session.stop?.code === 'manual_kill' || (await wasResumedSince(store, session.id, givenAt))) return;
    await store.decide(receiptsFor(await familyOf(store, session.id), kill));
  } else if (named.length === 0 && WHOLE_ID.test(reference)) {
    const sessions = [unseenSession(reference, givenAt)];
    await store.write(randomUUID(), 1, { sessions, requests: [], decisions: receiptsFor([reference], kill) });
  }
}

/** The ledger has lost this session or never had it. A row lets `uhaa fleet` show the kill, and `uhaa resume` lift it. */
function unseenSession(id: string, at: number): SessionUpdate {
  const unknown = { client: '', name: null, agent: null, parent: null, model: '', loopState: null };
  return { id, ...unknown, startedAt: at, lastSeenAt: at, budget: {}, epoch: 0, activeMs: 0 };
}
