import { join } from 'node:path';
import { UserError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { parseObject } from '../../base/json.ts';
import { EVENT, isOwn } from './entry.ts';
import { readText } from './hermes-files.ts';

export function consentFileIn(hermesHome: string): string {
  return join(hermesHome, 'shell-hooks-allowlist.json');
}

export function readConsents(file: string): { readonly approvals: readonly unknown[] } {
  const consents = parseObject(readText(file).trim() || '{}');
  const approvals = consents?.approvals ?? [];
  if (!consents || !Array.isArray(approvals)) {
    throw new UserError(`${file} is not JSON with a list of "approvals"; fix it, or delete it and approve again`);
  }
  return { ...consents, approvals };
}

export function isConsentTo(command: string | undefined, approval: unknown): boolean {
  return isOwn(approval) && approval.event === EVENT && approval.command === command;
}

/**
 * Records consent for this command, and removes any for our other commands. Returns whether the file changed.
 * The file is read just before it is replaced, so that consent which Hermes has recorded meanwhile is kept.
 */
export function setConsent(file: string, command: string | undefined): boolean {
  const consents = readConsents(file);
  const own = consents.approvals.filter(isOwn);
  if (own.length === (command ? 1 : 0) && own.every((approval) => isConsentTo(command, approval))) return false;
  const approvals = consents.approvals.filter((approval) => !isOwn(approval));
  if (command) {
    approvals.push({ approved_at: new Date().toISOString(), command, event: EVENT, script_mtime_at_approval: null });
  }
  replaceFile(file, JSON.stringify({ ...consents, approvals }, null, 2));
  return true;
}
