/** On in every preset but `none`. */
export const CORE_GUARDS = [
  'exec-remote',
  'exec-decoded',
  'exec-obfuscated',
  'exec-network-shell',
  'secrets-env',
  'secrets-keys',
  'secrets-exfil',
  'fs-system-tree',
  'fs-home',
  'fs-raw-device',
  'fs-storage-destroy',
  'fs-forkbomb',
  'git-force-push',
  'git-hard-reset',
  'git-clean-force',
  'git-worktree-discard',
  'git-rewrite-force',
  'git-metadata',
  'git-recovery-destroy',
  'db-drop',
  'cloud-destroy',
] as const;

/** On in `strict`, `unattended` and `supervised`. */
export const STRICT_GUARDS = ['package-publish'] as const;

export type GuardName = (typeof CORE_GUARDS)[number] | (typeof STRICT_GUARDS)[number];

export const GUARD_NAMES: readonly GuardName[] = [...CORE_GUARDS, ...STRICT_GUARDS];

/** The guard name that is reported when `on_error: closed` withholds a call that could not be analysed. */
export const LIMITS_GUARD = 'limits';

export const TOOL_KINDS = ['shell', 'read', 'write', 'patch', 'search', 'python', 'javascript'] as const;

/** How to read a tool that the guard does not know: what it does, and which argument holds the command, path or code. */
export interface ToolMapping {
  readonly kind: (typeof TOOL_KINDS)[number];
  readonly argument: string;
}

export interface GuardSettings {
  /** The guards that are on. Self-protection is not among them, since it has no switch. */
  readonly guards: readonly GuardName[];
  /** By lower-case tool name. */
  readonly toolMap: Readonly<Record<string, ToolMapping>>;
}

/** What is known of the agent's machine. On the wire that is often nothing. */
export interface GuardPlace {
  readonly cwd?: string | undefined;
  readonly home?: string | undefined;
  /** `UHAA_HOME` and `HERMES_HOME`, where they are not the defaults. */
  readonly uhaaHome?: string | undefined;
  readonly hermesHome?: string | undefined;
  /** The proxy's configuration file, which may be outside `UHAA_HOME`. */
  readonly configFile?: string | undefined;
}

export type GuardVerdict =
  | { readonly verdict: 'pass' }
  /** `reason` and `saferWay` are fixed wording: they never quote the call. */
  | {
      readonly verdict: 'block';
      readonly guard: GuardName | 'self-protection';
      readonly reason: string;
      readonly saferWay: string;
    }
  /** The call exceeded a limit of size or nesting. The caller's `on_error` decides what happens. */
  | { readonly verdict: 'unanalysed'; readonly reason: string };
