import { sentence, withFullStop } from '../base/text.ts';
import type { Finding, Refusal, RefusalCode } from './decision.ts';
import type { Turn } from './facts.ts';
import { REFUSAL_CODES, ruleFor } from './rules/index.ts';
import type { RefusedSession } from './rules/rule.ts';

const OWN_PREFIX = '[uhaa] ';
const UNITARES_PREFIX = '[UNITARES] ';
/** A refusal reaches the client as an assistant's text. This mark at its end identifies it when the client sends it back. */
const MARK = /\((\w+), session \w+\)\s*$/;
const LONGEST_MARK = 96;

/** The text of a refusal that is sent as an error, without its prefix. */
export function fixedWording(code: RefusalCode, wording = ruleFor(code).fixedWording): string {
  return `${wording} See "uhaa logs" for details (${code}).`;
}

export function prefixOf(code: RefusalCode): string {
  return ruleFor(code).decidedBy === 'unitares' ? UNITARES_PREFIX : OWN_PREFIX;
}

/** Writes a refusal: its cause, how to lift it, and the code and session to look up. */
export function refusalFor(finding: Finding, session: RefusedSession, rule = ruleFor(finding.code)): Refusal {
  const { code, reason } = finding;
  const text = `${prefixOf(code)}${finding.code === 'manual_kill' ? withFullStop(reason) : sentence(reason)} ${rule.wayOut(finding, session)} (${code}, session ${session.id})`;
  const fixedWording = finding.fixedWording ?? (rule === ruleFor(code) ? undefined : rule.fixedWording);
  return fixedWording ? { code, text, fixedWording } : { code, text };
}

/** Returns a refusal's first sentence, without the prefix or the full stop. */
export function causeIn({ code, text }: Refusal): string {
  return text.slice(prefixOf(code).length).replace(/\. .*/s, '');
}

/** The refusal that ends an assistant's text, if one does. */
export function refusalIn(text: string): Refusal | undefined {
  const marked = MARK.exec(text.slice(-LONGEST_MARK))?.[1];
  const code = marked && REFUSAL_CODES.find((known) => known === marked);
  const start = code ? text.lastIndexOf(prefixOf(code)) : -1;
  return code && start >= 0 ? { code, text: text.slice(start) } : undefined;
}

/** Counts the refusals with this code. One turn can hold several, if the client sent nothing between them. */
export function timesRefused(turns: readonly (Turn | undefined)[], code: RefusalCode): number {
  const said = turns.map((turn) => (turn?.role === 'assistant' ? turn.text : '')).join();
  return said.split(`(${code}, session `).length - 1;
}
