import type { GuardSettings } from '../guard/types.ts';

export const PRESET_NAMES = [
  'none',
  'default',
  'strict',
  'coding-default',
  'permissive',
  'unattended',
  'supervised',
] as const;

export type PresetName = (typeof PRESET_NAMES)[number];

export interface LoopLimit {
  readonly repeats: number;
  readonly window: number;
}

/** A missing cap is no cap. */
export interface Budget {
  readonly usd?: number;
  readonly tokens?: number;
  readonly timeMs?: number;
}

/** A preset with the file's overrides applied. Plain JSON, so that it can be digested and saved. */
export interface Policy extends GuardSettings {
  readonly preset: PresetName;
  /** What happens to a request when a rule throws, the store is down, or a call is past the guard's limits. */
  readonly onError: 'open' | 'closed';
  /** Does the client run commands that the model writes as text? `auto` goes by its prompt and its earlier turns. */
  readonly textCalls: 'auto' | 'on' | 'off';
  /** A flagged call ends the turn, is replaced by a note, or waits for a person. */
  readonly onBlock: 'end' | 'continue' | 'ask';
  readonly askTimeoutMs: number;
  /** A flagged call's text is stored with its receipt. */
  readonly keepFlagged: boolean;
  /** Credentials in a request are replaced by placeholders, and put back in the reply. */
  readonly mask: boolean;
  readonly loop: LoopLimit | null;
  readonly budget: Budget;
  /** Case-insensitive globs. A null allow list admits any name. */
  readonly tools: { readonly allow: readonly string[] | null; readonly deny: readonly string[] };
  readonly models: {
    readonly allow: readonly string[] | null;
    readonly attest: boolean;
    readonly aliases: Readonly<Record<string, readonly string[]>>;
  };
}
