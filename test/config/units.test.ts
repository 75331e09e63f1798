import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatBytes, formatDuration, parseBytes, parseCount, parseDuration, parseUsd } from '../../src/base/units.ts';

test.each([
  ['500ms', 500],
  ['2s', 2000],
  [' 30 Minutes ', 1_800_000],
  ['1h30m', 5_400_000],
  ['1h 30min', 5_400_000],
  ['1.5h', 5_400_000],
  ['2w', 1_209_600_000],
  ['0', 0],
])('%j is a duration of %i ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each(['', '30', '1h30', '-5m', '1,5h', '3 months', 'h', '1.2.3s', 'in 5m', `${'9'.repeat(30)}d`])(
  '%j is not taken for a duration',
  (text) => {
    expect(parseDuration(text)).toBeUndefined();
  },
);

test('sizes count in 1,024s, and need a unit', () => {
  const sizes = ['64mb', '64 MiB', '64M', '1.5KB', '100 bytes', '1GB', '64', 'MB', '1,5MB'];
  const expected = [2 ** 26, 2 ** 26, 2 ** 26, 1536, 100, 2 ** 30, undefined, undefined, undefined];
  expect(sizes.map(parseBytes)).toEqual(expected);
});

test.each(['1000000', '1,000,000', '1_000_000', '1 000 000', '1e6', '1M', '1000k'])('%j is a million', (text) => {
  expect(parseCount(text)).toBe(1_000_000);
});

test.each(['1.000', '1.000.000', '1,00', '2.5', '-1', '0x10', 'k', ''])('%j is not taken for a count', (text) => {
  expect(parseCount(text)).toBeUndefined();
});

test('dollars may carry their sign, but not another currency or a decimal comma', () => {
  const amounts = ['$2', '2.50 USD', '$1,000.50', '.5', '€2', '2,50', '0,500'];
  expect(amounts.map(parseUsd)).toEqual([2, 2.5, 1000.5, 0.5, undefined, undefined, undefined]);
});

test('durations and sizes print briefly', () => {
  expect([0, 250, 90_000, 5_400_000, 3_601_000, 2_592_000_000].map(formatDuration)).toEqual([
    '0s',
    '250ms',
    '1m30s',
    '1h30m',
    '1h',
    '30d',
  ]);
  expect([0, 1023, 1536, 2 ** 26].map(formatBytes)).toEqual(['0B', '1023B', '1.5KB', '64MB']);
});

test('a printed duration reads back, short by less than its last unit', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2 ** 31 }), (ms) => {
      const read = parseDuration(formatDuration(ms)) ?? 0;
      return read <= ms && read > ms * 0.95;
    }),
    { seed: 1 },
  );
});
