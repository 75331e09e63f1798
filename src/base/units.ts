// Each parser returns undefined for text that is invalid or ambiguous.

/** Largest first. The first name of each is the one that is printed. */
const TIME_UNITS: readonly (readonly [ms: number, ...names: string[]])[] = [
  [86_400_000, 'd', 'day', 'days'],
  [3_600_000, 'h', 'hr', 'hrs', 'hour', 'hours'],
  [60_000, 'm', 'min', 'mins', 'minute', 'minutes'],
  [1000, 's', 'sec', 'secs', 'second', 'seconds'],
  [1, 'ms', 'msec', 'millisecond', 'milliseconds'],
];

const MS_PER_UNIT = new Map([
  ...TIME_UNITS.flatMap(([ms, ...names]) => names.map((name) => [name, ms] as const)),
  ...['w', 'week', 'weeks'].map((name) => [name, 7 * 86_400_000] as const),
]);

const SIZE_UNITS = ['B', 'KB', 'MB', 'GB'] as const;

/** A number that is not negative: `2.5`, `1e6`, `1,000,000`, `1_000_000` or `1 000 000`. */
export function parseNumber(text: string): number | undefined {
  const trimmed = text.trim();
  const grouped = /^[1-9]\d{0,2}([,_'\s])\d{3}(\1\d{3})*(\.\d+)?$/.test(trimmed);
  const digits = grouped ? trimmed.replace(/[,_'\s]/g, '') : trimmed;
  return /^\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(digits) ? Number(digits) : undefined;
}

/** A whole number, also as `500k` or `1.5M`. */
export function parseCount(text: string): number | undefined {
  // In many countries 1.000 means a thousand, so it is ambiguous.
  if (/^[1-9]\d{0,2}\.\d{3}$/.test(text.trim())) return undefined;
  const [, digits = '', suffix = ''] = /^(.*?)([km]?)$/is.exec(text.trim()) ?? [];
  const amount = parseNumber(digits);
  if (amount === undefined) return undefined;
  const count = suffix ? Math.round(amount * (suffix.toLowerCase() === 'k' ? 1e3 : 1e6)) : amount;
  return Number.isSafeInteger(count) ? count : undefined;
}

/** Dollars: `2`, `$2`, `2.50 USD`. */
export function parseUsd(text: string): number | undefined {
  return parseNumber(text.trim().replace(/^(\$|usd)|(\$|usd)$/gi, ''));
}

/** Milliseconds in `90s`, `1h30m` or `2 days`. Only zero may go without a unit. */
export function parseDuration(text: string): number | undefined {
  const spelled = text.trim().toLowerCase();
  if (spelled === '0') return 0;
  const parts = [...spelled.matchAll(/([\d.,_]+)\s*([a-z]+)\s*/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== spelled) return undefined;
  let total = 0;
  for (const [, digits = '', unit = ''] of parts) {
    const amount = parseNumber(digits);
    const ms = MS_PER_UNIT.get(unit);
    if (amount === undefined || ms === undefined) return undefined;
    total += amount * ms;
  }
  return Number.isSafeInteger(Math.round(total)) ? Math.round(total) : undefined;
}

/** The start of a UTC day, written as `2026-03-01`. */
export function parseDate(text: string): number | undefined {
  const date = new Date(`${text.trim()}T00:00Z`);
  // Dates roll over, so February 30 would be March 2.
  return date.toJSON()?.startsWith(`${text.trim()}T`) ? date.getTime() : undefined;
}

/** Parses a past time, written as a date or as a duration ago, such as `2h`. */
export function parseSince(text: string): number | undefined {
  const ago = parseDuration(text);
  return ago ? Math.max(0, Date.now() - ago) : parseDate(text);
}

/** Bytes in `64MB`, `512 kib` or `1g`. A kilobyte is 1,024 bytes, as in nginx and Docker. */
export function parseBytes(text: string): number | undefined {
  const match = /^([\d.,_]+)\s*(?:([kmg])i?b?|b|bytes?)$/i.exec(text.trim());
  const amount = match ? parseNumber(match[1] ?? '') : undefined;
  if (amount === undefined) return undefined;
  return Math.round(amount * 1024 ** ' kmg'.indexOf(match?.[2]?.toLowerCase() ?? ' '));
}

/** The largest unit and the next one down, such as `1h30m`, in a form that `parseDuration` reads. */
export function formatDuration(ms: number): string {
  let rest = Math.round(ms);
  const largest = TIME_UNITS.findIndex(([size]) => rest >= size);
  if (largest === -1) return '0s';
  let text = '';
  for (const [size, name] of TIME_UNITS.slice(largest, largest + 2)) {
    if (rest >= size) text += `${Math.floor(rest / size)}${name}`;
    rest %= size;
  }
  return text;
}

/** Such as `64MB` or `1.5KB`, in a form that `parseBytes` reads. */
export function formatBytes(bytes: number): string {
  const power = Math.max(
    0,
    SIZE_UNITS.findLastIndex((_, index) => bytes >= 1024 ** index),
  );
  return `${Number((bytes / 1024 ** power).toFixed(1))}${SIZE_UNITS[power]}`;
}
