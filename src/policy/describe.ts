import { formatDuration } from '../base/units.ts';
import { dollars } from './budget.ts';
import { hasRules } from './calls.ts';
import type { Policy } from './policy.ts';

/** The active rules, a few words each. */
export function describeRules(policy: Policy): string[] {
  const { loop, budget, tools, models, guards } = policy;
  return [
    loop && `loop ${loop.repeats}/${loop.window}`,
    budget.usd !== undefined && `budget ${dollars(budget.usd)}`,
    budget.tokens !== undefined && `budget ${budget.tokens} tokens`,
    budget.timeMs !== undefined && `time ${formatDuration(budget.timeMs)}`,
    tools.allow && `tools only [${tools.allow.join(' ')}]`,
    tools.deny.length > 0 && `tools never [${tools.deny.join(' ')}]`,
    models.allow && `models only [${models.allow.join(' ')}]`,
    models.attest && 'model attestation',
    guards.length > 0 && `${guards.length} tool-call guards`,
    hasRules(policy) && 'self-protection',
  ].filter((rule) => typeof rule === 'string');
}

export function rulesInWords(policy: Policy): string {
  return describeRules(policy).join(', ') || 'no rules';
}
