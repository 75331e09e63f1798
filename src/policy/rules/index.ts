import type { Policy } from '../policy.ts';
import { activeTime, clientBudget, reservation, sessionBudget } from './budgets.ts';
import { guard, repeatedBlocks, strayPlaceholder, toolScope } from './calls.ts';
import { loop } from './loop.ts';
import { allowedModel, attestation } from './models.ts';
import { emergencyStop, kill, outage, unitares } from './outside.ts';
import { readableReply, readableRequest } from './readable.ts';
import type { Phase, Rule, RuleIn } from './rule.ts';
import { endlessReply, nesting } from './runaways.ts';

const TABLE = [
  readableRequest,
  kill,
  emergencyStop,
  outage,
  loop,
  nesting,
  activeTime,
  sessionBudget,
  clientBudget,
  allowedModel,
  reservation,
  // Our own rules come before UNITARES, since they need no network request.
  unitares,
  attestation,
  endlessReply,
  readableReply,
  toolScope,
  strayPlaceholder,
  guard,
  repeatedBlocks,
] as const;

type Row = (typeof TABLE)[number];
export type RefusalCode = Row['code'];
/** The symptoms that an operator's grant can turn into warnings. */
export type GrantableCode = Extract<Row, { isGrantable: true }>['code'];
export type ListedRule = Rule & { readonly code: RefusalCode };

/** Every rule, in the order in which they are applied. The rules of one phase are adjacent. */
export const RULES: readonly ListedRule[] = TABLE;

export const REFUSAL_CODES = codesOf(TABLE);
export const GRANTABLE_CODES = codesOf(TABLE.filter((rule) => rule.isGrantable));
export const NOT_REPLAYED = codesOf(RULES.filter(({ replay }) => replay === 'needs-more'));

function codesOf<Code>(rules: readonly { readonly code: Code }[]): Code[] {
  return [...new Set(rules.map(({ code }) => code))];
}

/** Returns the first rule with this code. */
export function ruleFor(code: RefusalCode): ListedRule {
  return RULES.find((rule) => rule.code === code) as ListedRule;
}

/** Finds the rule behind a stored stop, which records only its code. */
export function ruleThatStops(code: RefusalCode): ListedRule {
  return RULES.find((rule) => rule.code === code && rule.effect === 'stop') ?? ruleFor(code);
}

/** The phases that `steps` has a key for, in the order of their rules. */
export function phasesInOrder<Some extends Phase>(steps: Readonly<Record<Some, unknown>>, rules = RULES): Some[] {
  return [...new Set(rules.map(({ phase }) => phase))].filter((phase): phase is Some => phase in steps);
}

const rulesByPolicy = new WeakMap<Policy, ReadonlyMap<Phase, readonly ListedRule[]>>();

/** The rules of one phase that this policy turns on, in order. */
export function activeRules<Now extends Phase>(policy: Policy, phase: Now): readonly (ListedRule & RuleIn<Now>)[] {
  let byPhase = rulesByPolicy.get(policy);
  if (!byPhase) {
    const active = RULES.filter((rule) => rule.isOn?.(policy) ?? true);
    byPhase = new Map(active.map(({ phase: each }) => [each, active.filter((rule) => rule.phase === each)]));
    rulesByPolicy.set(policy, byPhase);
  }
  return (byPhase.get(phase) ?? []) as (ListedRule & RuleIn<Now>)[];
}

const descriptions = new WeakMap<Policy, readonly string[]>();

/** Describes the active rules in a few words each. Self-protection is always on, unless the policy has no rules at all. */
export function describeRules(policy: Policy): readonly string[] {
  const known = descriptions.get(policy);
  if (known) return known;
  const active = RULES.flatMap((rule) => rule.describe(policy)).filter((words) => typeof words === 'string');
  if (active.length > 0 || policy.preset !== 'none') active.push('self-protection');
  descriptions.set(policy, active);
  return active;
}

export function hasRules(policy: Policy): boolean {
  return describeRules(policy).length > 0;
}

export function rulesInWords(policy: Policy): string {
  return describeRules(policy).join(', ') || 'no rules';
}
