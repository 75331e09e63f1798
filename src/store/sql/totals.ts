import type { RequestRecord } from '../types.ts';
import { amount, moment } from './columns.ts';

export const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;

/** Sums over requests. */
export interface TrafficTotals {
  requests: number;
  inputTokens: number;
  outputTokens: number;
  usd: number;
  unpriced: number;
  estimated: number;
  refused: number;
  ungoverned: number;
}

/** Only sessions keep a count of failures. */
export type WrittenTotals = TrafficTotals & { failed: number };

export function emptyTotals(): TrafficTotals {
  return { requests: 0, inputTokens: 0, outputTokens: 0, usd: 0, unpriced: 0, estimated: 0, refused: 0, ungoverned: 0 };
}

export function tokensOf({ inputTokens, outputTokens }: TrafficTotals): number {
  return inputTokens + outputTokens;
}

/** The start of the UTC minute, day or other span that holds this moment. */
export function startOf(at: number, spanMs: number): number {
  return Math.floor(moment(at) / spanMs) * spanMs;
}

export function addTo<Key>(totalsByKey: Map<Key, WrittenTotals>, key: Key, request: RequestRecord): void {
  let totals = totalsByKey.get(key);
  if (!totals) {
    totals = Object.assign(emptyTotals(), { failed: 0 });
    totalsByKey.set(key, totals);
  }
  totals.requests += 1;
  totals.inputTokens += Math.round(amount(request.usage.input));
  totals.outputTokens += Math.round(amount(request.usage.output));
  if (request.usd === null) totals.unpriced += 1;
  else totals.usd += amount(request.usd);
  if (request.usage.estimated) totals.estimated += 1;
  if (request.outcome === 'refused') totals.refused += 1;
  if (request.outcome === 'failed') totals.failed += 1;
  if (request.ungoverned) totals.ungoverned += 1;
}
