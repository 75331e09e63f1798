import { visible } from '../../base/text.ts';
import type { GuardPlace } from '../../guard/types.ts';
import { shownCall, shownScript } from '../../policy/shown-call.ts';
import type { SessionContext } from '../sessions/context.ts';
import { flaggedLines } from './flagged-lines.ts';
import type { Inspection } from './inspector.ts';

/** The text shown to an approver: every call of the reply, each followed by the scripts that it runs. */
export function questionText(context: SessionContext, inspection: Inspection): string {
  return visible(partsOf(context, inspection).join('\n\n'));
}

/** The numbers, from 1, of the lines of `questionText` that the guard objects to. */
export async function flaggedLineNumbers(
  context: SessionContext,
  inspection: Inspection,
  place: GuardPlace | undefined,
): Promise<number[]> {
  const numbers: number[] = [];
  let first = 1;
  for (const [index, part] of partsOf(context, inspection).entries()) {
    const lines = part.split('\n').map((text, offset) => ({ text: text.trim(), number: first + offset }));
    first += lines.length + 1;
    const flagged = inspection.flagged.find((each) => each === inspection.calls[index]);
    if (!flagged) continue;
    const found = new Set<string>();
    for (const offence of flagged.offences) {
      for (const line of await flaggedLines(offence, context.client.policy, place)) found.add(context.conceal(line));
    }
    const exact = lines.filter(({ text }) => found.has(text));
    // If no single line can be named, the call as a whole is marked.
    const whole = lines.slice(0, shownCall(flagged, inspection.calls.length > 1).split('\n').length);
    numbers.push(...(exact.length > 0 ? exact : whole).map(({ number }) => number));
  }
  return numbers;
}

/** One text for each call. A credential that the model saw as a placeholder is shown as that placeholder. */
function partsOf(context: SessionContext, { calls }: Inspection): string[] {
  return calls.map((call) =>
    context.conceal([shownCall(call, calls.length > 1), ...call.scripts.map(shownScript)].join('\n\n')),
  );
}
