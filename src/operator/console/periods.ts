// The periods of the Usage page. Usage is kept by UTC day, so each is a run of whole UTC days.

const DAY_MS = 86_400_000;

/** The first and the last day, as dates such as 2026-03-01. */
export interface Days {
  readonly since: string;
  readonly until: string;
}

/** Weeks begin on Monday. */
export function periodsAt(now: number): Record<string, Days & { readonly label: string }> {
  const date = new Date(now);
  const monday = now - ((date.getUTCDay() + 6) % 7) * DAY_MS;
  const month = (offset: number): number => Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + offset, 1);
  const dateOf = (at: number): string => new Date(at).toISOString().slice(0, 10);
  const period = (label: string, first: number, last = now): Days & { label: string } => ({
    label,
    since: dateOf(first),
    until: dateOf(last),
  });
  const lastDays = (count: number): Days & { label: string } =>
    period(`Last ${count} days`, now - (count - 1) * DAY_MS);
  return {
    today: period('Today', now),
    week: period('This week', monday),
    'last-week': period('Last week', monday - 7 * DAY_MS, monday - DAY_MS),
    month: period('This month', month(0)),
    'last-month': period('Last month', month(-1), month(0) - DAY_MS),
    '7d': lastDays(7),
    '30d': lastDays(30),
    '90d': lastDays(90),
    '365d': lastDays(365),
  };
}
