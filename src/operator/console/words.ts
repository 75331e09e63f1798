import type { Decision, Effect } from '../../policy/decision.ts';
import { RULES } from '../../policy/rules/index.ts';
import { formatElapsed } from '../figures.ts';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'quiet';

/** Empty for an operator's order and for the router's choice, which are no rules. */
export function ruleLabel(code: string): string {
  return RULES.find((rule) => rule.code === code)?.label ?? '';
}

export const EFFECTS: Readonly<Record<Effect, { readonly label: string; readonly tone: Tone }>> = {
  stopped: { label: 'Stopped', tone: 'bad' },
  refused: { label: 'Refused', tone: 'bad' },
  replaced: { label: 'Replaced by a note', tone: 'warn' },
  asked: { label: 'Held for approval', tone: 'info' },
  approved: { label: 'Approved', tone: 'warn' },
  would_stop: { label: 'Would have stopped', tone: 'warn' },
  would_refuse: { label: 'Would have refused', tone: 'warn' },
  warned: { label: 'Allowed by a grant', tone: 'warn' },
  lifted: { label: 'Lifted', tone: 'good' },
  resumed: { label: 'Resumed', tone: 'good' },
  granted: { label: 'Granted', tone: 'info' },
  revoked: { label: 'Revoked', tone: 'info' },
  masked: { label: 'Masked', tone: 'good' },
  would_mask: { label: 'Would have masked', tone: 'warn' },
  routed: { label: 'Routed', tone: 'quiet' },
};

/** What happened, where the effect alone would mislead. */
export function headlineOf({ effect, by, evidence }: Pick<Decision, 'effect' | 'by' | 'evidence'>): string {
  if (evidence.answer === 'denied') return 'Denied';
  if (evidence.answer === 'timeout') return 'Not approved in time';
  return effect === 'revoked' && by === 'guard' ? 'Grant used' : EFFECTS[effect].label;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const MINUTE = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

export const formatClock = (at: number): string => CLOCK.format(at);
export const formatMinute = (at: number): string => MINUTE.format(at);
export const formatDay = (at: number): string => DAY.format(at);
export const formatNumber = (count: number): string => count.toLocaleString('en-US');

/** With the day, unless it is today. */
export function formatMoment(at: number): string {
  return formatDay(at) === formatDay(Date.now()) ? formatClock(at) : `${formatDay(at)}, ${formatClock(at)}`;
}

export function formatAgo(at: number): string {
  const ms = Date.now() - at;
  return ms < 10_000 ? 'just now' : `${formatElapsed(ms)} ago`;
}

export function capitalise(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A person's own words keep their case. */
export function reasonOf({ rule, reason }: Pick<Decision, 'rule' | 'reason'>): string {
  return rule === 'manual_kill' || rule === 'grant' ? reason : capitalise(reason);
}

export function formatUtcDay(at: number): string {
  return new Date(at).toLocaleDateString('en-US', { month: 'short', day: 'numeric', timeZone: 'UTC' });
}
