import { expect, it } from 'vitest';
import { periodsAt } from '../../src/operator/console/periods.ts';
import { costFormatFor } from '../../src/operator/figures.ts';

it.each([
  ['week', '2024-02-26', '2024-03-03'],
  ['last-week', '2024-02-19', '2024-02-25'],
  ['month', '2024-03-01', '2024-03-03'],
  ['last-month', '2024-02-01', '2024-02-29'],
  ['7d', '2024-02-26', '2024-03-03'],
])('late on Sunday 3 March 2024 in UTC, the period %s runs from %s to %s', (name, since, until) => {
  expect(periodsAt(Date.parse('2024-03-03T23:30:00Z'))[name]).toMatchObject({ since, until });
});

it.each([
  [
    [12.5, 0.05, 0],
    ['$12.50', '$0.05', '$0.00'],
  ],
  [
    [12.5, 0.002],
    ['$12.5000', '$0.0020'],
  ],
])('the costs %j have one format in a column', (costs, shown) => {
  const rows = costs.map((usd) => ({ usd, unpriced: 0, estimated: 0 }));
  expect(rows.map(costFormatFor(rows))).toEqual(shown);
});
