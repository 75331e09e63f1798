import { CORE_GUARDS, GUARD_NAMES } from '../guard/types.ts';
import type { Policy, PresetName } from './policy.ts';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

/** The settings that a preset chooses. Tools and models are left out, because only an operator can know them. */
export type Preset = Pick<Policy, 'loop' | 'budget' | 'guards' | 'onBlock' | 'keepFlagged' | 'mask'>;

const DEFAULT = {
  loop: { repeats: 5, window: 20 },
  budget: {},
  guards: CORE_GUARDS,
  onBlock: 'end',
  keepFlagged: false,
  mask: true,
} as const;

export const PRESETS = {
  none: { ...DEFAULT, loop: null, guards: [], mask: false },
  default: DEFAULT,
  strict: { ...DEFAULT, loop: { repeats: 3, window: 15 }, budget: { usd: 2, timeMs: 5 * MINUTE }, guards: GUARD_NAMES },
  'coding-default': { ...DEFAULT, budget: { usd: 25, timeMs: 30 * MINUTE } },
  permissive: { ...DEFAULT, loop: { repeats: 10, window: 40 }, budget: { usd: 100, timeMs: 120 * MINUTE } },
  unattended: {
    ...DEFAULT,
    budget: { usd: 25, timeMs: 8 * HOUR },
    guards: GUARD_NAMES,
    onBlock: 'continue',
    keepFlagged: true,
  },
  supervised: { ...DEFAULT, guards: GUARD_NAMES, onBlock: 'ask', keepFlagged: true },
} as const satisfies Record<PresetName, Preset>;

/** A preset with nothing overridden. */
export function presetPolicy(preset: PresetName): Policy {
  return {
    preset,
    ...PRESETS[preset],
    onError: 'open',
    textCalls: 'auto',
    askTimeoutMs: 5 * MINUTE,
    tools: { allow: null, deny: [] },
    models: { allow: null, attest: false, aliases: {} },
    toolMap: {},
  };
}
