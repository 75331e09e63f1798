import { type ParsedScript, parse } from 'unbash';
import type { Budget } from '../budget.ts';
import { liftText } from './lift.ts';

/** Below this, lifting text out would cost more than it saves. */
const LIFT_FROM = 2048;

/** The parser reads on to the end once for each of these that it cannot close. */
const MAY_STAY_OPEN = /[$<>]\((?![^()'"`\\#\n]{0,120}\))|\$\{(?![^{}'"`\\$]{0,120}\})|\$\[|\bcase\s|<</g;

export interface Parsed {
  readonly script: ParsedScript;
  readonly whole: boolean;
}

/** Parses as much of the source as the budget pays for. Long texts in it are moved to `lifted` first. */
export function parseWithin(budget: Budget, source: string, lifted: string[]): Parsed {
  const full = source.length < LIFT_FROM ? source : liftText(budget, budget.carry(source), lifted);
  let text = full;
  // Half of what is left goes to following the commands.
  while (text.length > 0 && !(budget.affords(text.length / 2) && budget.affords(2 * parsingCost(text)))) {
    text = text.slice(0, Math.max(0, text.lastIndexOf('\n', text.length / 2), text.lastIndexOf(';', text.length / 2)));
  }
  budget.spend(parsingCost(text));
  return { script: parse(text), whole: text === full };
}

function parsingCost(text: string): number {
  const open = text.match(MAY_STAY_OPEN)?.length ?? 0;
  return 4 + text.length / 4 + (open * text.length) / 24 + open * open;
}
