import { UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { TrafficBucket } from '../store/sql/read-history.ts';
import { DAY_MS, emptyTotals, startOf, type TrafficTotals, tokensOf } from '../store/sql/totals.ts';
import { USAGE_FIELDS, USAGE_KEPT_MS, type UsageField, type UsageQuery, usageTotals } from '../store/sql/usage.ts';
import type { Store } from '../store/store.ts';

/** What `uhaa usage --json` and the API give. This shape is public. A `day` is a UTC date, such as 2026-03-01. */
export type UsageRow = Partial<Record<UsageField, string>> & TrafficTotals & { readonly tokens: number };

const COUNTS = [
  'requests',
  'tokens',
  'usd',
  'inputTokens',
  'outputTokens',
  'unpriced',
  'estimated',
  'refused',
  'ungoverned',
] as const;

export function readUsageFields(text: string): UsageField[] {
  const typed = text.toLowerCase().match(/[^\s,]+/g) ?? [''];
  const fields = typed.map((word) => {
    const field = USAGE_FIELDS.find((each) => each === word.replace(/s$/, ''));
    if (!field)
      throw new UsageError(`usage cannot be grouped by "${printable(word, 40)}"; use ${USAGE_FIELDS.join(', ')}`);
    return field;
  });
  return [...new Set(fields)];
}

export async function usageRows(store: Store, query: UsageQuery): Promise<UsageRow[]> {
  // A row that is labelled with a day must have the whole of it.
  const since = query.by.includes('day') ? startOf(query.since, DAY_MS) : query.since;
  return (await usageTotals(store, { ...query, since })).map(({ day, ...totals }) => ({
    ...(day !== undefined && { day: new Date(day).toISOString().slice(0, 10) }),
    ...totals,
    tokens: tokensOf(totals),
    // Rounding removes the floating-point error of the sum.
    usd: Number(totals.usd.toPrecision(12)),
  }));
}

/** For a chart: every day of the period, empty ones included. */
export async function usageByDay(store: Store, query: Omit<UsageQuery, 'by'>): Promise<TrafficBucket[]> {
  const now = Date.now();
  const since = startOf(Math.max(query.since, now - USAGE_KEPT_MS), DAY_MS);
  const used = new Map(
    (await usageTotals(store, { ...query, since, by: ['day'] })).map(({ day, ...totals }) => [day, totals]),
  );
  const days: TrafficBucket[] = [];
  for (let at = since; at < Math.min(query.until ?? now, now); at += DAY_MS) {
    days.push({ at, ...(used.get(at) ?? emptyTotals()) });
  }
  return days;
}

export function usageCsv(by: readonly UsageField[], rows: readonly UsageRow[]): string {
  const lines = rows.map((row) => [
    ...by.map((field) => textCell(row[field] ?? '')),
    ...COUNTS.map((count) => row[count]),
  ]);
  return [[...by, ...COUNTS], ...lines].map((cells) => `${cells.join(',')}\n`).join('');
}

/** Clients choose these names, and a spreadsheet runs a cell that starts like a formula. Some split at a semicolon. */
function textCell(text: string): string {
  const inert = printable(text, 1000).replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return /[",;]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
