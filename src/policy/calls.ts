import { matchesGlob } from '../base/glob.ts';
import { printable } from '../base/text.ts';
import type { ToolCall } from '../dialects/types.ts';
import type { GuardVerdict } from '../guard/types.ts';
import type { Finding } from './decision.ts';
import type { Policy } from './policy.ts';

export function checkScope(tools: Policy['tools'], calls: readonly Pick<ToolCall, 'name'>[]): Finding | undefined {
  const outside = calls.filter(({ name }) => {
    const listedIn = (globs: readonly string[]): boolean => globs.some((glob) => matchesGlob(glob, name.trim()));
    return listedIn(tools.deny) || (tools.allow !== null && !listedIn(tools.allow));
  });
  if (outside.length === 0) return undefined;
  return {
    code: 'tool_scope_violation',
    // A tool's name is model output, so it goes in the evidence and not to the client.
    reason: 'the model called a tool outside policy.tools',
    evidence: { tools: outside.slice(0, 10).map(({ name }) => printable(name)) },
  };
}

export function guardFinding(verdict: Extract<GuardVerdict, { verdict: 'block' }>, tool: string): Finding {
  return {
    code: 'guard_block',
    reason: `the ${verdict.guard} guard withheld a tool call. ${verdict.reason}`,
    evidence: { guard: verdict.guard, tool: printable(tool), saferWay: verdict.saferWay },
  };
}

/** Self-protection has no switch, but a policy with no rules leaves it nothing to protect. */
export function hasRules(policy: Policy): boolean {
  return (
    policy.preset !== 'none' ||
    policy.guards.length > 0 ||
    policy.loop !== null ||
    Object.values(policy.budget).some((cap) => cap !== undefined) ||
    policy.tools.allow !== null ||
    policy.tools.deny.length > 0 ||
    policy.models.allow !== null ||
    policy.models.attest
  );
}
