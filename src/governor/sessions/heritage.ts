import { within } from '../../base/deadline.ts';
import { lineOf } from '../../store/sql/read-sessions.ts';
import type { Ledger } from '../../store/types.ts';

/**
 * What holds a session from above, so that a long line need not be walked for each request. The topmost ancestor is
 * enough for the budget, since it has spent the most, and a kill is written to every session that it covers.
 */
export interface Heritage {
  /** How many ancestors the session has. */
  readonly depth: number;
  /** The nearest of them that hold a grant. */
  readonly granted: readonly string[];
  readonly top: string;
  /** An order has come since, which may be a grant. It serves until the store gives a better one. */
  readonly isStale: boolean;
}

const GRANTED_KEPT = 16;
const READ_MS = 1000;

/** For the child of this parent, which is the top if it has no heritage of its own. */
export function passedOn(parent: string, hasGrant: boolean, heritage: Heritage | undefined): Heritage {
  if (!heritage) return { depth: 1, granted: [], top: parent, isStale: false };
  const granted = hasGrant ? [parent, ...heritage.granted].slice(0, GRANTED_KEPT) : heritage.granted;
  return { ...heritage, depth: heritage.depth + 1, granted };
}

/** In one query. Undefined if the store is down or slow, or knows no parent of the session. */
export async function storedHeritage(ledger: Ledger, id: string): Promise<Heritage | undefined> {
  const reading = ledger.query((store) => lineOf(store, id)).catch(() => undefined);
  const unvisited = new Map((await within(READ_MS, reading))?.map((row) => [row.id, row]));
  const line = [];
  // Parents may form a ring, which ends where it closes.
  for (let row = unvisited.get(id); row; row = unvisited.get(row.parent ?? '')) {
    unvisited.delete(row.id);
    line.push(row);
  }
  const top = line.pop();
  if (!top || line.length === 0) return undefined;
  const granted = line.slice(1).flatMap((row) => (row.grants > 0 ? row.id : []));
  return { depth: line.length, granted: granted.slice(0, GRANTED_KEPT), top: top.id, isStale: false };
}
