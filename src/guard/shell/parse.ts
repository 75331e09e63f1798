import { type ParsedScript, parse } from 'unbash';
import type { WorkMeter } from '../meter.ts';
import { liftText } from './lift.ts';

/** Below this, lifting text out would cost more than it saves. */
const LIFT_FROM = 2048;

/** A pattern for brackets that clearly close soon, with others nested inside up to this depth. */
function closed(depth: number): string {
  const inner = depth > 0 ? closed(depth - 1) : '(?!)';
  const plain = String.raw`(?!case\s|(?<!<)<<(?!<)|(?<=[\s(;&|])#)[^()'"\x60\\]|\\[^]|'[^']{0,400}'`;
  const quoted = String.raw`"(?:[^"\x60\\$]|\\[^]|\$(?!\()|\$${inner}){0,400}"`;
  return String.raw`\((?:${plain}|${quoted}|${inner}){0,400}\)`;
}

/** `$(cat <<'EOF' … EOF)`, the usual way to write a commit message. */
const CLOSED_MESSAGE = String.raw`\(cat <<['"]?(\w{1,32})['"]?(?=\n)(?:(?!\n\1)[^]){1,400}\n\1\n[ \t]{0,32}\)`;

/** Matches openings that may be unclosed. The parser scans to the end of the text once for each of those. */
const MAY_STAY_OPEN = new RegExp(
  String.raw`[$<>](?=\()(?!${closed(2)}|${CLOSED_MESSAGE})|\$\{(?!(?:[^{}'"\x60\\]|"[^{}"\x60\\]{0,120}"|\{\w{0,64}\}){0,120}\})|\$\[`,
  'g',
);

export interface Parsed {
  readonly script: ParsedScript;
  readonly whole: boolean;
}

/** Parses as much of the source as the meter allows. Long texts in it are moved to `lifted` first. */
export function parseWithin(meter: WorkMeter, source: string, lifted: string[]): Parsed {
  const full = source.length < LIFT_FROM ? source : liftText(meter, meter.payFor(source), lifted);
  let text = full;
  // Half of the remaining steps are kept for following the commands.
  while (text.length > 0 && !(meter.affords(text.length / 2) && meter.affords(2 * parsingCost(text)))) {
    text = text.slice(0, Math.max(0, text.lastIndexOf('\n', text.length / 2), text.lastIndexOf(';', text.length / 2)));
  }
  meter.spend(parsingCost(text));
  return { script: parse(text), whole: text === full };
}

function parsingCost(text: string): number {
  const open = text.match(MAY_STAY_OPEN)?.length ?? 0;
  return 4 + text.length / 4 + (open * text.length) / 24 + open * open;
}
