import type { RequestRecord } from '../types.ts';
import { amount, moment } from './columns.ts';

export const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;

/** Sums over requests. */
export interface Tally {
  requests: number;
  inputTokens: number;
  outputTokens: number;
  usd: number;
  unpriced: number;
  estimated: number;
  refused: number;
  ungoverned: number;
}

export function emptyTally(): Tally {
  return { requests: 0, inputTokens: 0, outputTokens: 0, usd: 0, unpriced: 0, estimated: 0, refused: 0, ungoverned: 0 };
}

export function tokensOf({ inputTokens, outputTokens }: Tally): number {
  return inputTokens + outputTokens;
}

/** The start of the UTC minute, day or other span that holds this moment. */
export function startOf(at: number, spanMs: number): number {
  return Math.floor(moment(at) / spanMs) * spanMs;
}

export function addTo<Key>(tallies: Map<Key, Tally>, key: Key, request: RequestRecord): void {
  let tally = tallies.get(key);
  if (!tally) {
    tally = emptyTally();
    tallies.set(key, tally);
  }
  tally.requests += 1;
  tally.inputTokens += Math.round(amount(request.usage.input));
  tally.outputTokens += Math.round(amount(request.usage.output));
  if (request.usd === null) tally.unpriced += 1;
  else tally.usd += amount(request.usd);
  if (request.usage.estimated) tally.estimated += 1;
  if (request.outcome === 'refused') tally.refused += 1;
  if (request.ungoverned) tally.ungoverned += 1;
}
