import type { Logger } from 'pino';
import { printable } from '../base/text.ts';
import type { ToolCall } from '../dialects/types.ts';
import { judgeCall } from '../guard/index.ts';
import type { GuardPlace } from '../guard/types.ts';
import { checkScope, guardFinding, hasRules } from '../policy/calls.ts';
import type { Refusal } from '../policy/decision.ts';
import type { Decider } from './decider.ts';
import type { SessionContext } from './sessions/context.ts';

/** The tool scope first, then the guards. One bad call withholds them all. */
export function judgeCalls(
  context: SessionContext,
  calls: readonly ToolCall[],
  { place, decider, log }: { place: GuardPlace; decider: Decider; log: Logger },
): Refusal | undefined {
  const { policy } = context.client;
  if (calls.length === 0 || !hasRules(policy)) return undefined;

  const unanalysed = (tool: string, why: string): Refusal | undefined => {
    if (policy.onError === 'closed') {
      const reason = `a tool call was withheld unanalysed. ${why}`;
      const evidence = { guard: 'limits', tool, saferWay: 'do the work in smaller steps' };
      return decider.refuse(context, { code: 'guard_block', reason, evidence });
    }
    context.ungoverned = true;
    log.warn({ session: context.session.id, tool }, `a tool call passed unanalysed: ${why}`);
    return undefined;
  };

  const outOfScope = checkScope(policy.tools, calls);
  let refusal = outOfScope && decider.stop(context, outOfScope);
  for (const call of calls) {
    if (refusal) break;
    const verdict = judgeCall(call, policy, place);
    if (verdict.verdict === 'block') refusal = decider.refuse(context, guardFinding(verdict, call.name));
    if (verdict.verdict === 'unanalysed') refusal = unanalysed(printable(call.name), verdict.reason);
  }
  return refusal;
}
