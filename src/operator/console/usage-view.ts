// What the Usage page shows is all in its address, so that a view can be bookmarked and Back undoes a filter.

import type { UsageField } from '../../store/sql/usage.ts';
import { type Days, periodsAt } from './periods.ts';

export const FIELD_LABELS: Readonly<Record<UsageField, string>> = {
  client: 'Client',
  user: 'Person',
  model: 'Model',
  agent: 'Agent',
  upstream: 'Upstream',
  day: 'Day',
};

const FIELDS = Object.keys(FIELD_LABELS) as UsageField[];

export interface UsageView extends Days {
  /** The name of a period, or empty for dates that were chosen by hand. */
  readonly range: string;
  readonly by: readonly UsageField[];
  readonly filters: readonly (readonly [field: UsageField, name: string])[];
}

export function usageViewOf(query: URLSearchParams): UsageView {
  const periods = new Map(Object.entries(periodsAt(Date.now())));
  const [since, until] = [query.get('since'), query.get('until')];
  const range = [...periods.keys()].find((each) => each === query.get('range')) ?? '7d';
  const period = periods.get(range) as Days;
  const by = (query.get('by') ?? '').split(',').flatMap((name) => FIELDS.filter((field) => field === name));
  return {
    ...(since && until ? { range: '', since, until } : { range, since: period.since, until: period.until }),
    by: by.length > 0 ? [...new Set(by)] : ['client'],
    filters: FIELDS.filter((field) => field !== 'day' && query.has(field)).map((field) => [
      field,
      query.get(field) ?? '',
    ]),
  };
}

export function usageHref({ range, since, until, by, filters }: UsageView): string {
  return `#/usage?${new URLSearchParams({ ...(range ? { range } : { since, until }), by: by.join(), ...Object.fromEntries(filters) })}`;
}

/** The period and the filters, as the API takes them. */
export function usageQuery({ since, until, filters }: UsageView): string {
  return `${new URLSearchParams({ since, until, ...Object.fromEntries(filters) })}`;
}

/** The label that is shown in place of an empty name. */
export function blankName(field: UsageField): string {
  return { client: 'No key', user: 'Nobody named' }[field as string] ?? 'None';
}
