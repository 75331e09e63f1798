// The words for decisions that the commands and the console share.

import type { Decision, Effect, Evidence } from '../policy/decision.ts';
import { RULES } from '../policy/rules/index.ts';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'quiet';

/** A rule's name in words. It is empty for a resume, a grant, masking and routing, which are not rules. */
export function ruleLabel(code: string): string {
  return RULES.find((rule) => rule.code === code)?.label ?? '';
}

export const EFFECTS: Readonly<Record<Effect, { readonly label: string; readonly tone: Tone }>> = {
  stopped: { label: 'Stopped', tone: 'bad' },
  refused: { label: 'Refused', tone: 'bad' },
  replaced: { label: 'Withheld, with a note to the agent', tone: 'warn' },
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

/** Says what happened. A denied call reads as denied, and a one-call grant that ended by being used reads as used. */
export function headlineOf({ effect, by, evidence }: Pick<Decision, 'effect' | 'by' | 'evidence'>): string {
  if (evidence.answer === 'denied') return 'Denied';
  if (evidence.answer === 'timeout') return 'Not approved in time';
  return effect === 'revoked' && by === 'guard' ? 'Grant used' : EFFECTS[effect].label;
}

export function capitalise(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The reason with a capital letter, unless a person typed it. */
export function reasonOf({ rule, reason }: Pick<Decision, 'rule' | 'reason'>): string {
  return rule === 'manual_kill' || rule === 'grant' ? reason : capitalise(reason);
}

/** One line for each piece of evidence, such as `Repeats: 5`. Digests and internal ids are left to the JSON. */
export function evidenceLines(evidence: Evidence): string[] {
  const inWords = (key: string): string => capitalise(key.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`));
  const rounded = (value: unknown): unknown => (typeof value === 'number' ? Number(value.toFixed(4)) : value);
  return Object.entries(evidence)
    .filter(([key]) => !['steps', 'call', 'question'].includes(key))
    .map(([key, value]) => `${inWords(key)}: ${[rounded(value)].flat().join(', ')}`);
}

/** Adds the rule's name, if there is one, as in `Stopped (over budget)`. */
export function withRule(headline: string, code: string): string {
  const label = ruleLabel(code);
  return label ? `${headline} (${label})` : headline;
}
