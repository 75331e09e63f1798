import type { Logger } from 'pino';
import type { ToolCall } from '../dialects/types.ts';
import { judgeCall } from '../guard/index.ts';
import type { GuardPlace } from '../guard/types.ts';
import { checkScope, guardFinding, hasRules } from '../policy/calls.ts';
import type { Refusal } from '../policy/decision.ts';
import { printable } from '../text.ts';
import type { Decider } from './decider.ts';
import type { Visit } from './visit.ts';

/** The tool scope first, then the guards. One bad call withholds them all. */
export function judgeCalls(
  visit: Visit,
  calls: readonly ToolCall[],
  { place, decider, log }: { place: GuardPlace; decider: Decider; log: Logger },
): Refusal | undefined {
  const { policy } = visit.client;
  if (calls.length === 0 || !hasRules(policy)) return undefined;

  const unanalysed = (tool: string, why: string): Refusal | undefined => {
    if (policy.onError === 'closed') {
      const reason = `a tool call was withheld unanalysed. ${why}`;
      const evidence = { guard: 'limits', tool, saferWay: 'do the work in smaller steps' };
      return decider.refuse(visit, { code: 'guard_block', reason, evidence });
    }
    visit.ungoverned = true;
    log.warn({ session: visit.session.id, tool }, `a tool call passed unanalysed: ${why}`);
    return undefined;
  };

  const outOfScope = checkScope(policy.tools, calls);
  let refusal = outOfScope && decider.stop(visit, outOfScope);
  for (const call of calls) {
    if (refusal) break;
    const verdict = judgeCall(call, policy, place);
    if (verdict.verdict === 'block') refusal = decider.refuse(visit, guardFinding(verdict, call.name));
    if (verdict.verdict === 'unanalysed') refusal = unanalysed(printable(call.name), verdict.reason);
  }
  return refusal;
}
