import type { GuardName } from '../types.ts';
import { EXEC_RULES } from './exec.ts';
import { FS_RULES } from './fs.ts';
import { GIT_RULES } from './git.ts';
import type { Rule } from './rule.ts';
import { SECRET_RULES } from './secrets.ts';
import { SELF_PROTECTION } from './self-protection.ts';
import { SERVICE_RULES } from './services.ts';

/** A refusal names the first rule that blocks. Self-protection is first, so that no grant for another can hide it. */
export const RULES: Readonly<Record<GuardName | 'self-protection', Rule>> = {
  'self-protection': SELF_PROTECTION,
  ...EXEC_RULES,
  ...SECRET_RULES,
  ...FS_RULES,
  ...GIT_RULES,
  ...SERVICE_RULES,
};
