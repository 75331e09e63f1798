import { formatElapsed } from '../figures.ts';

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const MINUTE = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

export const formatClock = (at: number): string => CLOCK.format(at);
export const formatMinute = (at: number): string => MINUTE.format(at);
export const formatDay = (at: number): string => DAY.format(at);
export const formatNumber = (count: number): string => count.toLocaleString('en-US');

/** Formats a time, with its day unless that is today. */
export function formatMoment(at: number): string {
  return formatDay(at) === formatDay(Date.now()) ? formatClock(at) : `${formatDay(at)}, ${formatClock(at)}`;
}

export function formatAgo(at: number): string {
  const ms = Date.now() - at;
  return ms < 10_000 ? 'just now' : `${formatElapsed(ms)} ago`;
}

export function formatUtcDay(at: number): string {
  return new Date(at).toLocaleDateString('en-US', { month: 'short', day: 'numeric', timeZone: 'UTC' });
}
