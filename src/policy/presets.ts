import { CORE_GUARDS, STRICT_GUARDS } from '../guard/types.ts';
import type { Policy, PresetName } from './policy.ts';

const MINUTE = 60_000;

/** What a preset decides. It says nothing of tools and models, which only an operator can know. */
export const PRESETS = {
  none: { loop: null, budget: {}, guards: [] },
  default: { loop: { repeats: 5, window: 20 }, budget: {}, guards: CORE_GUARDS },
  strict: {
    loop: { repeats: 3, window: 15 },
    budget: { usd: 2, timeMs: 5 * MINUTE },
    guards: [...CORE_GUARDS, ...STRICT_GUARDS],
  },
  'coding-default': { loop: { repeats: 5, window: 20 }, budget: { usd: 25, timeMs: 30 * MINUTE }, guards: CORE_GUARDS },
  permissive: { loop: { repeats: 10, window: 40 }, budget: { usd: 100, timeMs: 120 * MINUTE }, guards: CORE_GUARDS },
} as const satisfies Record<PresetName, Pick<Policy, 'loop' | 'budget' | 'guards'>>;

/** A preset with nothing overridden. */
export function presetPolicy(preset: PresetName): Policy {
  return {
    preset,
    ...PRESETS[preset],
    onError: 'open',
    textCalls: 'auto',
    tools: { allow: null, deny: [] },
    models: { allow: null, attest: false, aliases: {} },
    toolMap: {},
  };
}
