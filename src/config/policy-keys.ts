import { GUARD_NAMES } from '../guard/types.ts';
import type { Budget, LoopLimit, Policy } from '../policy/policy.ts';
import { PRESETS, type Preset } from '../policy/presets.ts';
import type { CapKeys, PolicyKeys } from './schema.ts';
import type { Caps } from './settings.ts';

/** The presets' ratio of window to repeats, which leaves room for a cycle of four steps. */
const WINDOW_PER_REPEAT = 4;

/** Values in `caps` override those in `base`, and null removes a cap. */
function mergeCaps<Name extends string>(
  base: Partial<Record<Name, number>>,
  caps: Partial<Record<Name, number | null>>,
): Partial<Record<Name, number>> {
  const merged = { ...base };
  for (const [name, cap] of Object.entries(caps) as [Name, number | null | undefined][]) {
    if (cap === null) delete merged[name];
    else if (cap !== undefined) merged[name] = cap;
  }
  return merged;
}

export function applyCapKeys(base: Caps, { daily = {}, monthly = {} }: CapKeys = {}): Caps {
  return { daily: mergeCaps(base.daily, daily), monthly: mergeCaps(base.monthly, monthly) };
}

function mergeLoop(base: LoopLimit | null, keys: PolicyKeys['loop']): LoopLimit | null {
  if (keys === undefined) return base;
  if (keys === null) return null;
  const from = base ?? PRESETS.default.loop;
  const repeats = keys.repeats ?? from.repeats;
  return { repeats, window: keys.window ?? Math.max(from.window, repeats * WINDOW_PER_REPEAT) };
}

function mergeBudget(base: Budget, keys: PolicyKeys['budget']): Budget {
  return keys === null ? {} : mergeCaps(base, { usd: keys?.usd, tokens: keys?.tokens, timeMs: keys?.time });
}

/** `base` with a `policy` section applied: first its preset, if it names one, then its other keys. */
export function applyPolicyKeys(base: Policy, keys: PolicyKeys = {}): Policy {
  const { loop, budget, guards, onBlock, keepFlagged, mask }: Preset = keys.preset ? PRESETS[keys.preset] : base;
  const toolMap = Object.entries(keys.tool_map ?? {}).map(([tool, mapping]) => [tool.toLowerCase(), mapping] as const);
  return {
    preset: keys.preset ?? base.preset,
    onError: keys.on_error ?? base.onError,
    textCalls: keys.text_calls ?? base.textCalls,
    onBlock: keys.on_block ?? onBlock,
    askTimeoutMs: keys.ask_timeout ?? base.askTimeoutMs,
    keepFlagged: keys.keep_flagged ?? keepFlagged,
    mask: keys.mask ?? mask,
    loop: mergeLoop(loop, keys.loop),
    budget: mergeBudget(budget, keys.budget),
    guards: keys.guards === null ? [] : GUARD_NAMES.filter((guard) => keys.guards?.[guard] ?? guards.includes(guard)),
    tools: {
      allow: keys.tools?.allow ?? base.tools.allow,
      // Deny lists add up, so that a client's own list cannot allow a tool that is denied to everyone.
      deny: [...new Set([...base.tools.deny, ...(keys.tools?.deny ?? [])])],
    },
    models: {
      allow: keys.models?.allow ?? base.models.allow,
      attest: keys.models?.attest ?? base.models.attest,
      aliases: { ...base.models.aliases, ...keys.models?.aliases },
    },
    toolMap: { ...base.toolMap, ...Object.fromEntries(toolMap) },
  };
}
